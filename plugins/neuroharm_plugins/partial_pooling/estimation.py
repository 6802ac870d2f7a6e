"""Each site's level and spread in each region, before any shrinkage, with their sampling errors."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from neuroharm.plugin import BoolArray, Factor, FloatArray, Study
from neuroharm.plugin.linear import (
    Design,
    LinearModel,
    design_effects,
    has_travelled,
    indicators,
    site_sums,
    visit_weights,
    within_people,
)
from neuroharm.plugin.stats import ratio
from neuroharm_plugins.partial_pooling.scale import on_scale
from neuroharm_plugins.partial_pooling.shrinkage import Estimates

_CELLS_AT_ONCE = 2**20
_GROSS = 10.0
"""In mean absolute residuals, which is 8 SD: no healthy brain, and no noisy scanner, lies so far out."""
_FEWEST_REPEATS = 5
"""The degrees of freedom that it takes to know how well one person's scans agree."""


class Summary(NamedTuple):
    """A regression on site and covariates. The last axis of each array is the regions."""

    slopes: FloatArray
    counts: FloatArray
    levels: FloatArray
    level_errors: FloatArray
    """In units of the site's residual variance."""
    spreads: FloatArray
    """The mean absolute residual, which a failed scan moves less than it does the SD."""
    sd: FloatArray
    scatter: FloatArray
    """The squared coefficient of variation of an absolute residual: π/2 - 1 if it is normal."""
    design_effects: FloatArray
    """The factor by which relatives raise the errors."""

    def log_spreads(self, scatter: FloatArray) -> Estimates:
        """Two controls give none: with their mean, it would give both away."""
        shown = (self.counts > 2) & (self.spreads > 1e-9 * self.sd)
        # The delta method has n - 1 here. The further half matches the exact variance down to three people.
        error = np.where(shown, ratio(np.fmax(scatter, np.pi / 2 - 1), self.counts - 1.5), np.nan)
        value = np.log(np.where(shown, self.spreads, np.nan)) + error / 2
        return Estimates(value, error * self.design_effects)


class Sample(NamedTuple):
    summary: Summary
    correlations: tuple[float, float]
    """The mean correlation between two regions' residuals, and between their sizes."""


def summarize(
    study: Study, design: Design, years: FloatArray, is_logged: BoolArray, slopes: FloatArray | None = None
) -> Sample:
    """Fit ``design`` and then ``years`` to the controls, or hold their ``slopes`` fixed."""
    matrix = np.column_stack([design.matrix(_with_steady_heads(study)), years])
    site, weights = study.site.codes_in(study.site.present), visit_weights(study)
    applies, travellers = design.coder.applies(study, matrix.shape[1]), has_travelled(study).any()

    def fitted(values: FloatArray, block: slice) -> LinearModel:
        fit = LinearModel(values, matrix, site, weights, applies[:, block])
        if slopes is not None:
            fit.slopes = slopes[:, block]
        return fit

    parts, totals, step = [], np.zeros((2, 3, len(study))), max(_CELLS_AT_ONCE // len(study), 16)
    for block in (slice(start, start + step) for start in range(0, len(study.regions), step)):
        fit = fitted(on_scale(study.values[:, block], is_logged[block]), block)
        residuals, sizes = _residuals(fit)
        if (gross := _gross_cells(fit, sizes)) is not None:
            fit.values[gross] = np.nan
            fit = fitted(fit.values, block)
            residuals, sizes = _residuals(fit)
        part = _summary(fit, residuals, sizes, totals, slopes is None)
        if study.family.max() < study.person.max():
            part.design_effects[:] = design_effects(fit, study.family)
        parts.append(_with_travellers(part, fit, study) if travellers and slopes is None else part)
    summary = Summary(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))
    return Sample(summary, (_correlation(totals[0], weights), _correlation(totals[1], weights)))


def _with_steady_heads(study: Study) -> Study:
    """A traveller has one head. What scanners add to its size must not explain what they add to regions."""
    name = study.size_covariate
    if (
        name not in study.covariates
        or isinstance(study.columns[name], Factor)
        or not has_travelled(study).any()
    ):
        return study
    sizes = np.bincount(study.person, study.numbers(name)) / np.bincount(study.person)
    return study.with_columns(**{name: sizes[study.person]})


def _residuals(fit: LinearModel) -> tuple[FloatArray, FloatArray]:
    """The residuals, with NaN where a cell is not used, and their sizes, with zero there."""
    residuals = fit.residuals()
    sizes = np.abs(residuals)
    return residuals, np.fmax(sizes, 0, out=sizes) if _has_gaps(fit) else sizes


def _has_gaps(fit: LinearModel) -> bool:
    return bool((fit.counts < fit.sizes[:, None]).any())


def _gross_cells(fit: LinearModel, sizes: FloatArray) -> BoolArray | None:
    limit, worst = _GROSS * ratio(fit.weights @ sizes, fit.counts.sum(axis=0)), sizes.max(axis=0)
    if not (worst > limit).any():
        return None
    # A gross value drags its site's level, and so the residuals of the others there.
    gross: BoolArray = sizes > (limit + ratio(worst, fit.counts - 1))[fit.site]
    return gross if gross.any() else None


def _summary(
    fit: LinearModel, residuals: FloatArray, sizes: FloatArray, totals: FloatArray, is_free: bool
) -> Summary:
    """Uses up ``residuals``, and adds to each scan's ``totals`` for :func:`_correlation`."""
    missing = np.isnan(residuals) if _has_gaps(fit) else None
    if missing is not None:
        residuals[missing] = 0.0

    def per_scan(of_regions: FloatArray) -> FloatArray:
        return of_regions.sum() - (np.zeros(len(sizes)) if missing is None else missing @ of_regions)

    squared, counts = np.square(sizes), fit.counts
    fit.squares, absolute = (site_sums(fit.site, len(counts), fit.weights, x) for x in (squared, sizes))
    unit = np.nan_to_num(ratio(counts.sum(axis=0), fit.squares.sum(axis=0) + 0 * fit.sd)) ** 0.5
    mean_size = np.nan_to_num(ratio(absolute.sum(axis=0), counts.sum(axis=0))) * unit
    squares, regions = squared @ unit**2, per_scan((unit > 0).astype(np.float64))
    totals[0] += residuals @ unit, squares, regions
    about_mean = squares - 2 * (sizes @ (unit * mean_size)) + per_scan(mean_size**2)
    totals[1] += sizes @ unit - per_scan(mean_size), about_mean, regions

    # A site with unusual covariates also inherits the error in their slopes.
    gap = fit.design_means - np.average(fit.design_means, axis=0, weights=fit.sizes)
    leverage = np.sum(gap @ fit.inverse(fit.gram) * gap, axis=1, keepdims=True)
    spent = ratio(np.count_nonzero(fit.slopes, axis=0) * is_free, fit.freedom)
    spreads = ratio(absolute, np.sqrt(np.maximum(counts * (counts - 1) * (1 - spent), 0)))
    errors, scatter = ratio(1, counts) + leverage, ratio(1, mean_size**2) - 1
    return Summary(fit.slopes, counts, fit.levels, errors, spreads, fit.sd, scatter, np.ones(counts.shape))


def _correlation(totals: FloatArray, weights: FloatArray) -> float:
    """From each scan's sum, sum of squares and number of standardized cells."""
    sums, squares, n = totals
    correlation = ratio(weights @ (sums**2 - squares), weights @ (squares * (n - 1)))
    return float(np.clip(np.nan_to_num(correlation), 0, 0.99))


def _with_travellers(summary: Summary, fit: LinearModel, study: Study) -> Summary:
    """Weighs in the differences between each person's own scans, in which anatomy cancels.

    The unknowns are the levels and the change per year. Their precision is that of all scans plus k times
    that within people, where k is each region's ratio of the two variances.
    """
    terms = np.column_stack([indicators(study.site, study.site.present), fit.design[:, -1]])
    within = within_people(study, fit.residuals(), fit.design[:, -1])
    across = (terms.T * fit.weights) @ terms + 1e-9 * np.eye(terms.shape[1])
    spectrum, axes = eigh(within.gram, across)
    freedom = within.freedom - np.sum(spectrum > 1e-6)
    noise = ratio(within.squares.sum(axis=0), np.where(freedom >= _FEWEST_REPEATS, freedom, 0))
    k = np.nan_to_num(fit.sd**2 / np.maximum(noise, 1e-6 * fit.sd**2))
    doubt = 1 / (1 + np.outer(np.where(spectrum > 1e-6, spectrum, 0), k))
    correction = axes @ ((1 - doubt) * (axes.T @ across @ within.slopes))

    contrasts = (axes[:-1] - np.average(axes[:-1], axis=0, weights=fit.sizes)) ** 2
    remaining = ratio(contrasts @ doubt, contrasts.sum(axis=1, keepdims=True))
    summary.slopes[-1] += correction[-1]
    return summary._replace(
        levels=summary.levels + correction[:-1], level_errors=summary.level_errors * remaining
    )
