"""ENDevs of many subsets of the same people at once.

A person's pattern does not depend on who else is drawn. So the patterns are found once, and the pooled
distributions of all subsets at all thresholds are one sparse product with a matrix of who is in each.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from neuroharm.plugin import DataError, FloatArray, IntArray
from neuroharm_plugins.endevs.patterns import Tail, patterns_of
from neuroharm_plugins.endevs.renyi import log_heterogeneity, log_power_mean

# Few enough subsets that their counts stay in the processor's cache, and enough to fill its vectors.
_FEWEST_AT_ONCE, _MOST_AT_ONCE, _CELLS_AT_ONCE = 16, 64, 2_000_000


class SubsetEndevs:
    """From subsets x people of row numbers to subsets x thresholds of ENDevs."""

    def __init__(self, z: FloatArray, thresholds: Sequence[float], tail: Tail, q: float) -> None:
        (n, m), patterns = z.shape, patterns_of(z, thresholds, tail)
        self.q, self.log_features = q, np.array([pattern.log_features(q) for pattern in patterns])
        self.has_pattern = ~np.isnan(self.log_features)
        self.log_features[~self.has_pattern] = 0.0
        psi = np.hstack([pattern.psi for pattern in patterns])
        rows = np.hstack([p.features + index * m for index, p in enumerate(patterns)], dtype=np.int32)
        starts = np.arange(n + 1, dtype=np.int32) * psi.shape[1]
        self.psi = sparse.csc_array((psi.ravel(), rows.ravel(), starts), shape=(len(patterns) * m, n))
        """(Thresholds and features) x people."""
        self.overlaps = None
        """Thresholds x people x people. Order 2 needs no more, and among voxels it is far smaller."""
        if m > n:
            # The product is quickest when it runs along the longer side, and jumps about in the shorter.
            self.psi = self.psi.tocsr()
            if q == 2:
                parts = (self.psi[start : start + m] for start in range(0, self.psi.shape[0], m))
                self.overlaps = np.array([(part.T @ part).toarray() for part in parts])
                self.psi = self.psi[:0]

    def __call__(self, subsets: IntArray) -> FloatArray:
        step = int(np.clip(_CELLS_AT_ONCE // max(self.psi.shape), _FEWEST_AT_ONCE, _MOST_AT_ONCE))
        return np.vstack([self._of(subsets[start : start + step]) for start in range(0, len(subsets), step)])

    def _of(self, subsets: IntArray) -> FloatArray:
        n_people, n_subsets = self.has_pattern.shape[1], len(subsets)
        cells = subsets * n_subsets + np.arange(n_subsets)[:, None]
        tally = np.bincount(cells.ravel(), minlength=n_people * n_subsets)
        counts = tally.reshape(n_people, n_subsets).astype(np.float64)
        people = self.has_pattern @ counts
        if not people.all():
            raise DataError("In too many people the kept z-scores are all zero. Set fewer endevs.tails.")
        return np.exp(self._log_gamma(counts, people) - self._log_alpha(counts, people)).T

    def _log_gamma(self, counts: FloatArray, people: FloatArray) -> FloatArray:
        if self.overlaps is not None:
            return -np.log(np.einsum("tps,ps->ts", self.overlaps @ counts, counts) / people**2)
        pooled = (self.psi @ counts).reshape(len(people), -1, counts.shape[1])
        pooled /= people[:, None]
        return log_heterogeneity(pooled.mT, self.q)

    def _log_alpha(self, counts: FloatArray, people: FloatArray) -> FloatArray:
        """With equal weights, Eq. 9 is a power mean of each person's effective number."""
        if self.q == 1:
            return self.log_features @ counts / people
        if self.q == 2:
            return -np.log((np.exp(-self.log_features) * self.has_pattern) @ counts / people)
        weights = counts.T * self.has_pattern[:, None] / people[..., None]
        return log_power_mean(self.log_features[:, None], weights, 1 - self.q)
