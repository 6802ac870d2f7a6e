"""The part of skewed residuals that a resample must keep, where flipping signs would lose it.

If a skewed region spreads more with age, its residuals average zero at every age, but their median drifts.
An AUC sees that drift in older patients, whichever sign the region's weight takes by chance.
"""

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import CovariateCoder, LinearModel, site_sums

_PEOPLE_PER_BAND, _MOST_BANDS = 100, 10
_LEAST_F = 3
"""Covariates that predict the group less well than this are taken to be balanced."""
_PRIOR_PEOPLE = 10
"""A site's spread is drawn towards the whole study's, as if by this many more people."""


def skewed_part(design: StudyDesign, residuals: FloatArray) -> FloatArray | float:
    """Halfway from each residual to its mirror image, which has the opposite rank among similar people.

    Flipping the rest of a residual exchanges the two. A zero is a cell without a residual, and stays zero.
    """
    site = design.study.site.codes_in(design.study.site.present)
    bands = _bands(design, site)
    if not bands:
        return 0.0
    squares, counts = (
        site_sums(site, site.max() + 1, np.ones(len(site)), part) for part in (residuals**2, residuals != 0)
    )
    pooled = squares.sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    sd = np.sqrt((squares + _PRIOR_PEOPLE * np.where(pooled > 0, pooled, 1)) / (counts + _PRIOR_PEOPLE))
    skew = np.empty(residuals.shape)
    for rows in bands:
        scale, labels = sd[site[rows]], design.labels[rows]
        scaled, is_known = residuals[rows] / scale, residuals[rows] != 0
        # A true difference between groups of unequal size would look like skew.
        for label in np.unique(labels):
            scaled[labels == label] = _centred(scaled[labels == label], is_known[labels == label])
        skew[rows] = (scaled + _mirrored(np.where(is_known, scaled, np.inf).T).T) * is_known * scale / 2
    return skew


def _bands(design: StudyDesign, site: IntArray) -> list[IntArray]:
    """Sets of people whose covariates point about as much to either group. Balanced groups need none."""
    study, n_bands = design.study, min(len(site) // _PEOPLE_PER_BAND, _MOST_BANDS)
    if n_bands < 2 or not study.covariates:
        return []
    signs = np.where(design.labels < 0, 0.0, 2.0 * design.labels - 1)
    model = LinearModel(signs[:, None], CovariateCoder.of(study).matrix(study), site)
    leaning = model.centred @ model.slopes[:, 0]
    if leaning @ leaning > _LEAST_F * len(model.slopes) * model.sd[0] ** 2:
        return np.array_split(np.argsort(leaning, kind="stable"), n_bands)
    return []


def _centred(values: FloatArray, is_known: BoolArray) -> FloatArray:
    return (values - values.sum(axis=0) / np.maximum(is_known.sum(axis=0), 1)) * is_known


def _mirrored(values: FloatArray) -> FloatArray:
    """Each row's smallest and largest exchanged, and so on inwards. An infinite cell is skipped, and is 0."""
    order, mirrored = values.argsort(axis=1), np.empty(values.shape)
    opposite = np.isfinite(values).sum(axis=1, keepdims=True) - 1 - np.arange(values.shape[1])
    ranked = np.take_along_axis(values, order, axis=1)
    np.put_along_axis(mirrored, order, np.take_along_axis(ranked, opposite, axis=1), axis=1)
    return np.where(np.isfinite(values), mirrored, 0.0)
