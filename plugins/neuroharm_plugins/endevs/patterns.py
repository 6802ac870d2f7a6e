"""Each person's distribution over their most deviant features (Nunes et al. 2020, Eq. 4)."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.endevs.renyi import log_heterogeneity

Tail: TypeAlias = Literal["abs", "high", "low"]

# Temporary arrays of this size stay in the processor's cache.
_CELLS_AT_ONCE, _MOST_TO_SORT = 30_000, 256


class Patterns(NamedTuple):
    features: IntArray
    """People x places: which features each person keeps."""
    psi: FloatArray
    """Their shares. A row sums to one, or is zero where a person has no deviation at all."""

    def log_features(self, q: float) -> FloatArray:
        """The log of each person's effective number of features (Eq. 5), or NaN without a pattern."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(np.einsum("ij->i", self.psi) > 0, log_heterogeneity(self.psi, q), np.nan)


def patterns_of(z: FloatArray, thresholds: Sequence[float], tail: Tail) -> list[Patterns]:
    """The patterns at each threshold. Every person's values are sorted only once."""
    # Everyone keeps the same number. Otherwise one missing cell could halve it, and a group with more
    # failed segmentations would look more heterogeneous.
    m = z.shape[1]
    places = [max(math.ceil(c * m - 1e-9), 1) for c in thresholds]
    most = max(places)
    features, extremity = _most_extreme(z, min(most + 1, m), tail)
    while extremity.shape[1] < m and _are_tied(extremity, most - 1, -1):
        features, extremity = _most_extreme(z, min(2 * extremity.shape[1], m), tail)
    magnitude, patterns = np.where(np.isinf(extremity), 0, np.abs(extremity)), []
    for k in places:
        mass = magnitude[:, :k]
        if k < m and _are_tied(extremity, k - 1, k):
            # Values tied at the cutoff share the places that are left, so the columns' order cannot matter.
            above, tied = extremity > extremity[:, [k - 1]], extremity == extremity[:, [k - 1]]
            mass = magnitude * (above + tied * ((k - above.sum(axis=1)) / tied.sum(axis=1))[:, None])
        total = np.einsum("ij->i", mass)
        patterns.append(Patterns(features[:, : mass.shape[1]], mass / np.where(total, total, 1)[:, None]))
    return patterns


def _most_extreme(z: FloatArray, count: int, tail: Tail) -> tuple[IntArray, FloatArray]:
    """Each person's ``count`` most extreme features, in order, and how extreme: -inf for a missing cell."""
    features, extremity = np.empty((len(z), count), dtype=np.intp), np.empty((len(z), count))
    step = max(1, _CELLS_AT_ONCE // z.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(z), step)):
        key = np.fmin(-np.abs(z[rows]) if tail == "abs" else -z[rows] if tail == "high" else z[rows], np.inf)
        features[rows] = _smallest(key, count)
        extremity[rows] = -key.take(features[rows] + z.shape[1] * np.arange(len(key))[:, None])
    return features, extremity


def _smallest(key: FloatArray, count: int) -> IntArray:
    """The start of each row's argsort. A plain sort is far quicker, so the columns ride in the last bits."""
    bits, column_bits = key.view(np.int64), (1 << key.shape[1].bit_length()) - 1
    # As integers, negative floats run backwards.
    tagged = bits ^ (bits >> 63 & np.iinfo(np.int64).max)
    tagged &= ~column_bits
    tagged |= np.arange(key.shape[1])
    if key.shape[1] > _MOST_TO_SORT:
        tagged = np.partition(tagged, count - 1, axis=1)[:, :count]
    tagged.sort(axis=1)
    return tagged[:, :count] & column_bits


def _are_tied(extremity: FloatArray, place: int, other: int) -> bool:
    """Whether anyone has the same value in two places. Zeros and missing cells have no mass to share."""
    tied = extremity[extremity[:, place] == extremity[:, other], place]
    return bool(len(tied) and np.any((tied != 0) & np.isfinite(tied)))
