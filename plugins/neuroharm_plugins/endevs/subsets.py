"""ENDevs of many subsets of the same people at once.

A person's pattern does not depend on who else is drawn. So the patterns are found once, and the pooled
distributions of all subsets are one sparse product with a matrix that counts who is in each.
"""

from collections.abc import Sequence

import numpy as np

from neuroharm.plugin import DataError, FloatArray, IntArray
from neuroharm_plugins.endevs.patterns import BLOCK_CELLS, Patterns
from neuroharm_plugins.endevs.renyi import log_heterogeneity, log_power_mean

# Few enough subsets that their counts stay in the processor's cache, and enough to fill its vectors.
_SUBSETS_AT_ONCE = 64


class SubsetEndevs:
    def __init__(self, patterns: Sequence[Patterns], orders: Sequence[float]) -> None:
        self.orders = orders
        self.by_feature = [pattern.psi.T.tocsr() for pattern in patterns]
        logs = np.array([pattern.log_features(q) for pattern, q in zip(patterns, orders, strict=True)])
        self.has_pattern = ~np.isnan(logs)
        self.log_features = np.nan_to_num(logs)

    def __call__(self, subsets: IntArray) -> FloatArray:
        step = int(np.clip(BLOCK_CELLS // max(self.by_feature[0].shape), 8, _SUBSETS_AT_ONCE))
        return np.vstack([self._of(subsets[start : start + step]) for start in range(0, len(subsets), step)])

    def _of(self, subsets: IntArray) -> FloatArray:
        n_subsets, n_people = len(subsets), self.has_pattern.shape[1]
        cells = subsets * n_subsets + np.arange(n_subsets)[:, None]
        counts = np.bincount(cells.ravel(), minlength=n_people * n_subsets).reshape(n_people, n_subsets)
        equal_weights = counts / subsets.shape[1]
        log_beta = np.empty((n_subsets, len(self.orders)))
        for index, q in enumerate(self.orders):
            weights = equal_weights
            if not self.has_pattern[index].all():
                weights = counts * self.has_pattern[index][:, None]
                if not weights.any(axis=0).all():
                    raise DataError(
                        "In too many people the kept z-scores are all zero. Set fewer endevs.tails."
                    )
                weights = weights / weights.sum(axis=0)
            log_gamma = log_heterogeneity((self.by_feature[index] @ weights).T, q)
            # With equal weights, Eq. 9 is a power mean of each person's effective number.
            log_beta[:, index] = log_gamma - log_power_mean(self.log_features[index], weights.T, 1 - q)
        return np.exp(log_beta)
