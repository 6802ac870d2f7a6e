"""What keeps a few grossly wrong values from moving a fit."""

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm_plugins.gp.arrays import Array

_MAD_TO_SD = 1.4826
_FULL_TRUST_SDS = 2.7


def trust(squared_z: Array) -> Array:
    """A value's weight. It falls as z⁻⁴, so a far value's pull on both mean and variance goes to zero."""
    ratio = _FULL_TRUST_SDS**2 / squared_z.clip(min=_FULL_TRUST_SDS**2)
    return ratio * ratio


def median(cells: FloatArray) -> FloatArray:
    """Of each row's known cells, or 0 where it has none."""
    ordered, count = np.sort(cells, axis=1), np.sum(~np.isnan(cells), axis=1)
    rows = np.arange(len(cells))
    return np.where(count > 0, (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2, 0.0)


def robust_sd(deviations: FloatArray) -> FloatArray:
    """Of each row. It is zero where over half of the deviations are."""
    return _MAD_TO_SD * median(np.abs(deviations))
