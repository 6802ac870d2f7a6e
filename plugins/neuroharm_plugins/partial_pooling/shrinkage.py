"""Shrinks a sites x regions table of estimates toward zero, by how far they exceed their sampling errors.

A row is split into its mean and the rest, since a site's regions come from the same people and err together.
Each part is multiplied by 1 - 1/F, where F is the squared z that the table leads one to expect there (James
and Stein, 1961). Where sites do not differ F is near 1, and next to nothing is left.
"""

from typing import NamedTuple, Self

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm.plugin.stats import column_means, ratio

_PRIOR_CELLS = 4
"""The weight of the whole table in a site's or a region's own F."""
_CHANCE = 2.0
"""In standard errors of such an F."""
_PLAIN = 4.0
"""A squared z that exceeds the largest that chance gives by this much stands alone."""


class Estimates(NamedTuple):
    """Sites x regions, with NaN where there is none."""

    value: FloatArray
    error: FloatArray
    """The sampling variance."""

    def centred(self, weights: FloatArray) -> tuple[Self, FloatArray]:
        """As differences from each region's weighted mean, and that mean. A region's only site has none."""
        weights = np.where(np.isnan(self.value + self.error), 0, weights)
        share = ratio(weights, weights.sum(axis=0))
        mean = ratio(np.nansum(weights * self.value, axis=0), weights.sum(axis=0))
        error = self.error * (1 - 2 * share) + np.nansum(share**2 * self.error, axis=0)
        return type(self)(self.value - mean, np.where(share < 1, error, np.nan)), mean

    def with_long_left_tail(self) -> Self:
        """For log spreads. A few people are often much alike by chance, so low values get the wider errors
        under which their z is that of the variance's cube root (Wilson and Hilferty, 1931)."""
        low = np.minimum(2 * self.value / 3, -1e-9)
        return type(self)(self.value, self.error * (low / np.expm1(low)) ** 2)

    def split(self, correlation: float) -> tuple[Self, Self]:
        """Each row's mean, and the rest. ``correlation`` is the mean one between two regions' errors."""
        value = np.where(np.isnan(self.error), np.nan, self.value)
        regions = np.sum(~np.isnan(value), axis=1, keepdims=True)
        shared = correlation + ratio(1 - correlation, regions)
        mean, error = _row_means(value), _row_means(self.error)
        rest = np.where(regions > 1, self.error * (1 - shared), np.nan)
        return type(self)(mean, error * shared), type(self)(value - mean, rest)

    @property
    def z_squared(self) -> FloatArray:
        return ratio(self.value**2, self.error)

    @property
    def true_variance(self) -> float:
        """The variance that errors do not account for, by moments."""
        excess = self.z_squared - 1
        return float(np.fmax(ratio(np.nansum(excess), np.sum(1 / self.error[~np.isnan(excess)])), 0))

    def shrunk(self, expected: FloatArray) -> FloatArray:
        """Zero where there is no estimate."""
        squares = self.z_squared
        alone = squares + 1 - 2 * np.log(squares.size) - _PLAIN
        trust = 1 - 1 / np.fmax(np.fmax(expected, alone), 1)
        return np.where(np.isnan(squares), 0.0, trust * self.value)


class Prior(NamedTuple):
    """How much sites differ. A new site is shrunk by the prior of the sites that were fitted."""

    correlation: float
    overall: float
    """The variance over sites of a row's mean."""
    regional: float
    """The variance of the rest."""
    by_region: FloatArray
    """Each region's F, as a multiple of its site's."""

    @classmethod
    def of(cls, estimates: Estimates, correlation: float) -> Self:
        mean, rest = estimates.split(correlation)
        regional = rest.true_variance
        relative = rest.z_squared / _by_site(rest, regional)
        freedom = np.maximum(np.sum(~np.isnan(relative), axis=0) - 1, 0)
        by_region = _blend(column_means(relative), freedom, 1.0)
        return cls(correlation, mean.true_variance, regional, by_region)

    def posterior(self, estimates: Estimates) -> FloatArray:
        """The shrunk estimates. A region without one gets the part that its site's regions share."""
        mean, rest = estimates.split(self.correlation)
        shared = mean.shrunk(1 + ratio(self.overall, mean.error))
        return shared + rest.shrunk(_by_site(rest, self.regional) * self.by_region)


def _by_site(rest: Estimates, variance: float) -> FloatArray:
    squares = rest.z_squared
    regions = np.sum(~np.isnan(squares), axis=1, keepdims=True)
    return _blend(_row_means(squares), regions, 1 + ratio(variance, _row_means(rest.error)))


def _blend(own: FloatArray, cells: FloatArray, prior: FloatArray | float) -> FloatArray:
    """The ``prior`` F, moved toward a mean of so many squared z as far as chance does not explain the gap."""
    gap, chance = np.nan_to_num(own) - prior, _CHANCE * prior * np.sqrt(2 / np.maximum(cells, 1))
    return prior + (gap - np.clip(gap, -chance, chance)) * cells / (cells + _PRIOR_CELLS)


def _row_means(cells: FloatArray) -> FloatArray:
    return column_means(cells.T)[:, None]
