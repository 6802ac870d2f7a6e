"""Centre and scale that a few gross values cannot move. Missing cells are passed over."""

import numpy as np

from neuroharm.study import FloatArray

_MAD_TO_SD = 1.4826
"""One over the normal distribution's upper quartile."""


def median(cells: FloatArray, axis: int = 0) -> FloatArray:
    """The median of the known cells, or NaN. Sorting is several times quicker than ``nanmedian``."""
    ordered, count = np.sort(cells, axis=axis), np.sum(~np.isnan(cells), axis=axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, place // 2, axis) for place in (count - 1, count))
    return np.moveaxis((low + high) / 2, axis, 0)[0]


def robust_sd(deviations: FloatArray, axis: int = 0) -> FloatArray:
    """The SD that the median absolute deviation implies. It is zero where over half of them are."""
    return _MAD_TO_SD * median(np.abs(deviations), axis)


def robust_z(values: FloatArray) -> FloatArray:
    """Distances from each column's median, in robust SDs; NaN where most values are tied."""
    deviations = values - median(values)
    spread = robust_sd(deviations)
    return deviations / np.where(spread > 0, spread, np.nan)
