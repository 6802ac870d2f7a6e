"""One site's location and scale in each region, shrunk toward its other regions (Johnson et al., 2007).

All is in units of the pooled SD. The estimates are functions of each region's mean and sum of squares
alone, so the scans are never read again.
"""

from typing import NamedTuple

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray

_TOLERANCE = 1e-9
_MOST_SWEEPS = 1000
MOST_PRIOR_POINTS = 2000
_REGIONS_AT_ONCE = 512


class SiteSummary(NamedTuple):
    """Per region, of one site's standardized residuals."""

    n: FloatArray
    mean: FloatArray
    squares: FloatArray
    """About ``mean``."""

    @property
    def has_spread(self) -> BoolArray:
        return (self.n > 1) & (self.squares > 1e-16)

    @property
    def variance(self) -> FloatArray:
        """The plain estimate, or the pooled variance where the site shows no spread."""
        return np.divide(self.squares, self.n - 1, out=np.ones(self.n.shape), where=self.has_spread)


class SiteEffect(NamedTuple):
    """γ* and δ*² of the paper."""

    location: FloatArray
    variance: FloatArray


def unshrunk(site: SiteSummary, mean_only: bool) -> SiteEffect:
    return SiteEffect(site.mean, np.ones(len(site.n)) if mean_only else site.variance)


def parametric(site: SiteSummary, mean_only: bool) -> SiteEffect:
    """Normal and inverse-gamma priors by moments; the posterior means of Eq. 3.1, by iteration.

    Arrays of sites x regions do all those sites at once.
    """
    prior_mean, prior_variance = _moments(site.mean, np.ones(site.n.shape, dtype=bool))

    def location(n: FloatArray | float, variance: FloatArray) -> FloatArray:
        trust = n * prior_variance / (n * prior_variance + variance)
        return prior_mean + trust * (site.mean - prior_mean)

    if mean_only:
        # As R's sva and neuroCombat do, this shrinks as if every site had one scan.
        ones = np.ones(site.n.shape)
        return SiteEffect(location(1.0, ones), ones)

    variance, spread = site.variance, site.has_spread
    typical, scatter = _moments(variance, spread)
    typical[typical == 0] = 1.0
    # Where a site's variances are all alike, the prior is a point and they all take it.
    scatter = np.maximum(scatter, 1e-16)
    shape, scale = 2 + typical**2 / scatter, typical + typical**3 / scatter
    # With γ* put in, a sweep is δ² ← floor + gain (δ² / (nτ² + δ²))².
    freedom, signal = site.n / 2 + shape - 1, site.n * prior_variance
    floor, gain = (site.squares / 2 + scale) / freedom, site.n * (site.mean - prior_mean) ** 2 / 2 / freedom
    for _ in range(_MOST_SWEEPS):
        previous, variance = variance, floor + gain * (variance / (signal + variance)) ** 2
        if np.abs(variance / previous - 1).max() < _TOLERANCE:
            break
    return SiteEffect(location(site.n, variance), variance)


def _moments(cells: FloatArray, used: BoolArray) -> tuple[FloatArray, FloatArray]:
    """The mean and variance over the ``used`` regions, or zero where they are too few."""
    n = used.sum(axis=-1, keepdims=True)
    mean = np.sum(cells * used, axis=-1, keepdims=True) / np.maximum(n, 1)
    return mean, np.sum((cells - mean) ** 2 * used, axis=-1, keepdims=True) / np.maximum(n - 1, 1)


def nonparametric(site: SiteSummary, mean_only: bool) -> SiteEffect:
    """The other regions' plain estimates, averaged with the likelihood that each gives this region's data."""
    plain = unshrunk(site, mean_only)
    points = np.flatnonzero(site.has_spread) if site.has_spread.sum() > 1 else np.arange(len(site.n))
    if len(points) > MOST_PRIOR_POINTS:
        # Evenly spaced in rank, so that the choice depends on no seed and no order of columns.
        ranks = np.linspace(0, len(points) - 1, MOST_PRIOR_POINTS).astype(int)
        points = points[np.argsort(site.mean[points])[ranks]]
    means, variances = plain.location[points], plain.variance[points]

    # The log-likelihood is bilinear in these statistics of the region and of the prior's point.
    of_regions = np.column_stack([site.squares + site.n * site.mean**2, site.n * site.mean, site.n])
    of_points = np.array([-1 / variances, 2 * means / variances, -(means**2) / variances - np.log(variances)])
    estimates, regions = np.empty((len(site.n), 2)), np.arange(len(site.n))
    for start in range(0, len(regions), _REGIONS_AT_ONCE):
        chunk = regions[start : start + _REGIONS_AT_ONCE]
        log_weights = of_regions[chunk] @ (of_points / 2)
        log_weights[chunk[:, None] == points] = -np.inf
        log_weights -= log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights, out=log_weights)
        estimates[chunk] = weights @ np.column_stack([means, variances]) / weights.sum(axis=1, keepdims=True)
    return SiteEffect(*estimates.T)
