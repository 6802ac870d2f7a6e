"""Two measures of how much site there is in held-out scans whose covariate effects have been removed."""

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm.plugin.linear import site_sums
from neuroharm.plugin.stats import ratio

_PRIOR_PEOPLE = 20
"""A site's variances are shrunk toward the pooled ones with this weight."""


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
