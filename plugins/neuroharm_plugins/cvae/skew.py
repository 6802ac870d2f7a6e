"""Evens out skewed regions, such as the ventricles, so that a Gaussian likelihood suits them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import boxcox1p

from neuroharm.plugin import FloatArray

# Between 0 and 2 the transform is unbounded on both sides, so an extreme value always gets an extreme z.
_POWERS = np.linspace(0, 2, 11)
_POWER_PRIOR_SD = 0.3


@dataclass(frozen=True, eq=False)
class Unskew:
    """A power transform per region (Yeo and Johnson 2000), from standardized residuals to the same."""

    power: FloatArray
    centre: FloatArray
    scale: FloatArray

    @classmethod
    def fit(cls, residuals: FloatArray) -> Self:
        n = np.isfinite(residuals).sum(axis=0)
        log_slope = np.nansum(np.sign(residuals) * np.log1p(np.abs(residuals)), axis=0)
        centres, variances = np.empty((2, len(_POWERS), len(n)))
        for index, power in enumerate(_POWERS):
            transformed = _yeo_johnson(residuals, power)
            centres[index] = np.nansum(transformed, axis=0) / np.maximum(n, 1)
            variances[index] = np.nansum((transformed - centres[index]) ** 2, axis=0) / np.maximum(n, 1)
        variances[variances < 1e-12] = 1.0
        bend = _POWERS[:, None] - 1
        best = (bend * log_slope - n / 2 * np.log(variances) - (bend / _POWER_PRIOR_SD) ** 2 / 2).argmax(
            axis=0
        )
        regions = np.arange(len(n))
        return cls(_POWERS[best], centres[best, regions], np.sqrt(variances[best, regions]))

    def __call__(self, residuals: FloatArray) -> FloatArray:
        return (_yeo_johnson(residuals, self.power) - self.centre) / self.scale


def _yeo_johnson(values: FloatArray, power: FloatArray) -> FloatArray:
    return np.sign(values) * boxcox1p(np.abs(values), np.where(values < 0, 2 - power, power))
