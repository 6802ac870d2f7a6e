"""Measures of how much site there is in held-out scans whose covariate effects have been removed."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neuroharm.plugin import FEWEST_DESCRIBED, FloatArray, IntArray, Study
from neuroharm.plugin.linear import Design, site_sums, within_people
from neuroharm.plugin.stats import column_means, median, ratio

_PRIOR_PEOPLE = 20
"""A site's variances are shrunk toward the pooled ones with this weight."""
_FALSE_ALARMS = 0.01


def variance_sums(deviations: FloatArray, site: IntArray) -> FloatArray:
    """Per region: squares and degrees of freedom between sites, the same within them, and the scans."""
    measured = ~np.isnan(deviations)
    filled, ones, n_sites = np.where(measured, deviations, 0.0), np.ones(len(site)), site.max() + 1
    counts = site_sums(site, n_sites, ones, measured.astype(np.float64))
    sums = site_sums(site, n_sites, ones, filled)
    n, sites = counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    of_means = np.sum(sums**2 / np.maximum(counts, 1), axis=0)
    between = of_means - sums.sum(axis=0) ** 2 / np.maximum(n, 1)
    within = np.einsum("ij,ij->j", filled, filled) - of_means
    return np.array([between, np.maximum(sites - 1, 0), within, n - sites, n])


def site_variance(sums: FloatArray) -> FloatArray:
    """ω² from :func:`variance_sums` added over folds: the share of variance, less what chance gives."""
    between, between_freedom, within, within_freedom, n = sums
    noise = ratio(within, within_freedom)
    signal = np.maximum(ratio(between - between_freedom * noise, n), 0)
    return ratio(signal, signal + noise)


def predicted_sites(training: FloatArray, site: IntArray, held_out: FloatArray) -> IntArray:
    """The likeliest site of each held-out scan, by Gaussians with a site's own means and variances.

    Correlations are shared, and shrunk. A linear classifier would be blind to differences in spread.
    """
    training, held_out = np.nan_to_num(training), np.nan_to_num(held_out)
    known, site, counts = np.unique(site, return_inverse=True, return_counts=True)
    ones, (n, width) = np.ones(len(site)), training.shape
    means = site_sums(site, len(known), ones, training) / counts[:, None]
    residuals = training - means[site]
    spectrum, axes = np.linalg.eigh((residuals.T @ residuals + width * np.eye(width)) / (n + width))
    whitening = (axes / np.sqrt(spectrum)) @ axes.T
    means, held_out = means @ whitening, held_out @ whitening

    squares = site_sums(site, len(known), ones, (residuals @ whitening) ** 2)
    pooled = np.maximum(squares.sum(axis=0) / max(n - len(known), 1), 1e-6)
    variances = (squares + _PRIOR_PEOPLE * pooled) / (counts[:, None] - 1 + _PRIOR_PEOPLE)
    deviance = held_out**2 @ (1 / variances).T - 2 * held_out @ (means / variances).T
    deviance += np.sum(means**2 / variances + np.log(variances), axis=1)
    return known[deviance.argmin(axis=1)]


def spread_excess(controls: Study) -> float:
    """How much the spreads of one site and of all the others differ at most: 1 if one is double the other.

    Differences that chance explains count as none. Each person gives one number, as regions are correlated.
    """
    fit = Design.curved(controls).fit(controls)
    sizes = np.abs(fit.residuals()) / fit.sd * np.sqrt(ratio(fit.counts, fit.counts - 1))[fit.site]
    sizes = column_means(sizes.T)
    used = (sizes > 0) & (fit.sizes >= FEWEST_DESCRIBED)[fit.site]
    _, site, n = np.unique(fit.site[used], return_inverse=True, return_counts=True)
    if len(n) < 2:
        return np.nan
    logs, others = np.log(sizes[used]), n.sum() - n
    gaps = np.abs(np.bincount(site, logs) / n - logs.mean()) * n.sum() / others
    # Wilcoxon's test, since one failed scan would pass for a noisy site. A mean costs one person.
    rank_gaps = np.bincount(site, pd.Series(logs).rank()) / n - (n.sum() + 1) / 2
    errors = np.sqrt((n.sum() + 1) * others / (12 * (n - 1)))
    is_real = np.abs(rank_gaps) > -ndtri(_FALSE_ALARMS / (2 * len(n))) * errors
    return float(np.expm1(gaps[is_real].max(initial=0)))


def site_variance_within_people(travellers: Study, fold: IntArray) -> float:
    """The median region's share of the variance within a person that site explains beyond chance."""
    sums = np.zeros((4, len(travellers.regions)))
    for part in (travellers.take(fold == index) for index in np.unique(fold)):
        fit = within_people(part, part.values)
        left, spent = fit.squares.sum(axis=0), np.linalg.matrix_rank(fit.gram, tol=1e-9)
        total = pd.DataFrame(part.values).groupby(part.person).var(ddof=0).to_numpy()
        sums += left, np.maximum(fit.freedom - spent, 0), np.nansum(total * fit.counts, axis=0), fit.freedom
    return float(median(np.maximum(1 - ratio(ratio(*sums[:2]), ratio(*sums[2:])), 0)))
