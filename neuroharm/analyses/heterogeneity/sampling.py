"""Random samples of people, in which relatives come together."""

from typing import NamedTuple, Self

import numpy as np

from neuroharm.plugin import IntArray


class Families(NamedTuple):
    """Some rows of a study, with each family's next to each other."""

    rows: IntArray
    starts: IntArray
    sizes: IntArray

    @classmethod
    def of(cls, rows: IntArray, family: IntArray) -> Self:
        """``family`` is the whole study's."""
        own = family[rows]
        edges = np.flatnonzero(np.concatenate([[True], own[1:] != own[:-1], [True]]))
        return cls(rows, edges[:-1], edges[1:] - edges[:-1])

    def members(self, picked: IntArray) -> IntArray:
        """The rows of the picked families, in their order."""
        if len(self.sizes) == len(self.rows):
            return self.rows[picked]
        sizes = self.sizes[picked]
        return self.rows[
            np.repeat(self.starts[picked] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        ]

    def subsamples(self, n: int, count: int, rng: np.random.Generator) -> IntArray:
        """``count`` x ``n`` rows, each sample without replacement. Only a family at a sample's end is cut.

        Samples are evenly spaced runs round a shuffled circle. That uses everyone about equally often, so
        their mean settles sooner than that of independent samples.
        """
        total = len(self.rows)
        runs = min(-(-total // n), count)
        places = (np.arange(runs)[:, None] * total // runs + np.arange(n)) % total
        circles = (self.members(rng.permutation(len(self.sizes))) for _ in range(-(-count // runs)))
        return np.vstack([circle[places] for circle in circles])[:count]

    def bootstrap(self, n: int, count: int, rng: np.random.Generator) -> IntArray:
        """``count`` x ``n`` rows, of families drawn with replacement."""
        return np.array([self.members(picked)[:n] for picked in rng.choice(len(self.sizes), (count, n))])
