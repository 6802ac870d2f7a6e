"""Each site's offset from the controls' mean, by least squares, with a 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from neuroharm.stats.arrays import ratio
from neuroharm.stats.design import Design
from neuroharm.stats.linear import LinearModel
from neuroharm.study import FloatArray, Study
from neuroharm.study.selection import scans_only

_PRIOR_FREEDOM = 4
"""The weight of the pooled variance in a site's own, which two or three controls could not give."""


class Offsets(NamedTuple):
    """Sites x regions."""

    estimate: FloatArray
    margin: FloatArray


def site_offsets(fit: LinearModel) -> Offsets:
    counts, freedom = fit.counts, np.maximum(fit.counts - 1, 0) + _PRIOR_FREEDOM
    variance = (fit.squares + _PRIOR_FREEDOM * fit.sd**2) / freedom
    share = ratio(counts, counts.sum(axis=0))
    of_level = ratio(variance, counts)
    of_contrast = of_level * (1 - 2 * share) + np.nansum(share**2 * of_level, axis=0)
    # A site with unusual covariates also inherits the error in their slopes.
    gap = fit.design_means - np.average(fit.design_means, axis=0, weights=fit.sizes)
    leverage = np.sum(gap @ fit.inverse(fit.gram) * gap, axis=1, keepdims=True)
    distinct, which = np.unique(freedom, return_inverse=True)
    margin = stdtrit(distinct, 0.975)[which] * np.sqrt(of_contrast + leverage * fit.sd**2)
    return Offsets(fit.levels - fit.centre, margin)


def overall_offsets(study: Study, design: Design, fit: LinearModel) -> Offsets:
    """Sites x 1, in SDs: the offsets of each scan's mean deviation, as regions are far from independent."""
    deviations = fit.standardized(study.values, fit.design)
    measured = np.sum(~np.isnan(deviations), axis=1, keepdims=True)
    mean = ratio(np.nan_to_num(deviations, copy=False).sum(axis=1, keepdims=True), measured)
    return site_offsets(design.fit(scans_only(study).with_values(mean)))
