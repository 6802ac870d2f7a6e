"""Learns a new site's offsets, spread and trends from its controls, with the common curves held fixed."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import FEWEST_DESCRIBED, FloatArray, Study
from neuroharm.plugin.stats import median
from neuroharm_plugins.gp.norms import LOG_SD_RANGE, Norms
from neuroharm_plugins.gp.posterior import Trend
from neuroharm_plugins.gp.scans import FEWEST_PEOPLE, SortedScans, measure_groups, trust
from neuroharm_plugins.gp.two_levels import TwoLevels

_ROUNDS = 6
# More directions per person could give those people's values away, and would be noise in any case.
_PEOPLE_PER_DIRECTION, _MOST_DIRECTIONS = 4, 6
_LEAST_OWN_SHARE = 0.3
# However alike the training sites were, a new one's spread may well differ by a tenth in every region.
_LEAST_COMMON = 0.01


def with_new_site(norms: Norms, controls: Study) -> Norms:
    """The site becomes the last known column. Without controls, it is one that nothing is known of."""
    norms = replace(norms, versions=norms.versions and norms.versions.with_site(controls))
    if not len(controls):
        return replace(norms, mean=norms.mean.with_unlearnt_site(), spread=norms.spread.with_unlearnt_site())
    scans = SortedScans.of(controls)
    for_mean, for_spread = (f(controls).matrix for f in (norms.basis.for_mean, norms.basis.for_spread))
    means = [scans.visits @ matrix / scans.visits.sum() for matrix in (for_mean, for_spread)]
    # Everything below is in units of each region's noise SD.
    unit = np.exp(norms.spread.coefficients[:, :1].clip(*LOG_SD_RANGE))
    warped = norms.warp.apply(scans.cells(norms.regions), slice(None))[0]
    people = scans.people(~np.isnan(warped))
    warped[people[:, 0] < FEWEST_PEOPLE] = np.nan
    between = norms.mean.between[:, 0]
    if versions := norms.versions:
        warped -= versions.offsets[
            :, versions.of_scans(controls, np.full(len(controls), len(versions.of_sites) - 1))
        ]
        between = versions.between[:, versions.of_sites[-1]]
    deviations = (warped - norms.mean.coefficients @ for_mean.T) / unit
    log_sd = (norms.spread.coefficients @ for_spread.T).clip(*LOG_SD_RANGE) - np.log(unit)

    centred = (for_mean - means[0])[:, 1:]
    directions, shares, unlearnt = _directions(norms, centred, scans, unit)
    design = np.column_stack([np.ones(len(centred)), centred @ directions])
    between = (between + norms.mean.variance_at(means[0])) / unit[:, 0] ** 2

    coefficients, covariance = (
        np.zeros((len(unit), design.shape[1])),
        np.zeros((len(unit), *[design.shape[1]] * 2)),
    )
    covariance[:] = np.eye(design.shape[1])
    covariance[:, 0, 0], spread = between, np.zeros((2, len(unit), 1))
    for group in measure_groups(controls, norms.regions, people[:, 0] >= FEWEST_PEOPLE):
        mean_fit = _two_levels(design, between[group], norms.priors.mean_share, shares)
        spread_fit = _two_levels(
            design[:, :1], norms.spread.between[group, 0], norms.priors.spread_share, shares[:0]
        )
        _fit(mean_fit, spread_fit, deviations[group], log_sd[group], scans.shares)
        coefficients[group], covariance[group] = mean_fit.coefficients, mean_fit.covariance
        spread[:, group] = spread_fit.coefficients, spread_fit.covariance[:, 0]

    coefficients, covariance = coefficients * unit, covariance * unit[:, None] ** 2
    mean = norms.mean.with_site(coefficients[:, :1], covariance[:, 0, :1], means[0], people)
    if directions.size:
        trend = Trend(means[0][1:], directions, unlearnt, unit[:, 0] ** 2, coefficients[:, 1:], covariance)
        mean = mean.with_trend(trend)
    return replace(norms, mean=mean, spread=norms.spread.with_site(spread[0], spread[1], means[1], people))


def _directions(
    norms: Norms, centred: FloatArray, scans: SortedScans, unit: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The combinations of features that these controls say most about, each with a prior variance of 1.

    Also how much of each variance the regions share, and the prior covariance of all other combinations.
    The prior includes the error of the common curves, which a site mends where it has ages that they lacked.
    """
    shared, own = norms.priors.trends
    error = norms.mean.typical_covariance(unit**2)[1:, 1:]
    prior = np.diag(shared + own) + error
    root, people = np.linalg.cholesky(prior), scans.visits.sum().round(6)
    information, axes = np.linalg.eigh(root.T @ (centred.T * scans.shares) @ centred @ root)
    most = min(int(people) // _PEOPLE_PER_DIRECTION, _MOST_DIRECTIONS, np.sum(information > 1e-6))
    axes = axes[:, ::-1][:, : most if people >= FEWEST_DESCRIBED else 0]
    directions, dual = root @ axes, np.linalg.solve(root.T, axes)
    common = np.diag(shared) + norms.priors.mean_share * error
    return directions, np.sum(dual * (common @ dual), axis=0), prior - directions @ directions.T


def _two_levels(design: FloatArray, between: FloatArray, share: float, shares: FloatArray) -> TwoLevels:
    """With an offset whose variance in each region is ``between``, then the directions."""
    common = share * float(median(between))
    own = np.maximum(between - common, _LEAST_OWN_SHARE * between)
    common = max(common, _LEAST_COMMON)
    return TwoLevels(
        design, np.append(common, shares), np.column_stack([own, np.tile(1 - shares, (len(own), 1))])
    )


def _fit(
    mean: TwoLevels, spread: TwoLevels, deviations: FloatArray, log_sd: FloatArray, shares: FloatArray
) -> None:
    """In turn, from medians, with gross values weighted down. The arrays are regions x scans."""
    mean.start_at(median(deviations, axis=1))
    present, deviations = ~np.isnan(deviations), np.nan_to_num(deviations)
    for _ in range(_ROUNDS):
        precision = np.exp(-2 * (log_sd + spread.predict()).clip(*LOG_SD_RANGE))
        trusted = present * trust((deviations - mean.predict()) ** 2 * precision)
        mean.update(deviations, precision * trusted, shares)
        unexplained = (1 - mean.variance() * precision * trusted).clip(min=0.05)
        ratio = (deviations - mean.predict()) ** 2 * precision / unexplained
        spread.update(spread.predict() + (ratio - 1) / 2, 2 * trusted * unexplained, shares)
