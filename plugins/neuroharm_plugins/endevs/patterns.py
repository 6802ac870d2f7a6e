"""Each person's distribution over their most deviant features (Nunes et al. 2020, Eq. 4)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy import sparse

from neuroharm.plugin import FloatArray
from neuroharm_plugins.endevs.renyi import log_heterogeneity

Tail: TypeAlias = Literal["abs", "high", "low"]

BLOCK_CELLS = 2_000_000
"""Work on about this many cells at a time, so that voxel maps need little memory."""


@dataclass(frozen=True, eq=False)
class Patterns:
    psi: sparse.csr_array
    """People x features. A row sums to one, or is empty where a person has no deviation at all."""

    @classmethod
    def of(cls, z: FloatArray, thresholds: Sequence[float], tail: Tail) -> list[Self]:
        """The patterns at each threshold. Every person's values are sorted only once."""
        step = max(1, BLOCK_CELLS // z.shape[1])
        blocks = [list(_psi(z[start : start + step], thresholds, tail)) for start in range(0, len(z), step)]
        return [cls(sparse.vstack(parts, format="csr")) for parts in zip(*blocks, strict=True)]

    def log_features(self, q: float) -> FloatArray:
        """The log of each person's effective number of features (Eq. 5), or NaN without a pattern."""
        lengths = np.diff(self.psi.indptr)
        packed = np.zeros((len(lengths), lengths.max()))
        packed[np.arange(lengths.max()) < lengths[:, None]] = self.psi.data
        logs = np.full(len(lengths), np.nan)
        if lengths.any():
            logs[lengths > 0] = log_heterogeneity(packed[lengths > 0], q)
        return logs


def _psi(z: FloatArray, thresholds: Sequence[float], tail: Tail) -> Iterator[sparse.csr_array]:
    n, m = z.shape
    extremity = np.abs(z) if tail == "abs" else z if tail == "high" else -z
    # NaN sorts last and fails every comparison, so a missing cell is never kept.
    ascending = np.sort(extremity, axis=1)
    measured = m - np.isnan(z).sum(axis=1)

    def places_and_cutoff(c: float) -> tuple[FloatArray, FloatArray]:
        # Everyone keeps the same number. Otherwise one missing cell could halve it, and a group with more
        # failed segmentations would look more heterogeneous.
        places = np.clip(measured, 1, max(math.ceil(c * m - 1e-9), 1))
        return places, ascending[np.arange(n), measured - places]

    rows, columns = np.nonzero(extremity >= places_and_cutoff(max(thresholds))[1][:, None])
    candidates = extremity[rows, columns]
    for c in thresholds:
        places, cutoff = places_and_cutoff(c)
        above, tied = candidates > cutoff[rows], candidates == cutoff[rows]
        # Values tied at the cutoff share the places that are left, so the columns' order cannot matter.
        share = (places - np.bincount(rows, above, n)) / np.maximum(np.bincount(rows, tied, n), 1)
        mass = np.abs(candidates) * (above + tied * share[rows])
        kept = np.flatnonzero(mass)
        owner = rows[kept]
        starts = np.searchsorted(owner, np.arange(n + 1)).astype(np.int32)
        psi = mass[kept] / np.bincount(rows, mass, n)[owner]
        yield sparse.csr_array((psi, columns[kept].astype(np.int32), starts), shape=(n, m))
