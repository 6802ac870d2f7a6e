"""Scans that are not independent: one person's over time or at several sites, and relatives'."""

import numpy as np

from neuroharm.stats.arrays import ratio, site_sums
from neuroharm.stats.design import indicators
from neuroharm.stats.linear import LinearModel
from neuroharm.study import BoolArray, FloatArray, IntArray, Study

_SAME_TIME = 0.25
"""Years. Within this, a healthy brain changes far less than one scan differs from the next."""
_MOST_LEVERAGE = 0.4
"""What doubt about the rate of change may add to the variance of a site's offset, in units of one scan's.
Five people who are followed as long on one scanner bring it down to this."""


def follow_up_years(study: Study) -> FloatArray:
    """The time since each person's first scan, averaged over the scans of the same visit and site.

    The average is right also where ages are whole years. Visits of known order without times count as yearly.
    """
    if study.is_first_scan.all():
        return np.zeros(len(study))
    first = np.flatnonzero(study.is_first_scan)
    first = first[np.argsort(study.person[first])][study.person]
    by_date, by_age = np.abs(study.visits.clocks - study.visits.clocks[first]).T
    by_order = study.visits.moment - study.visits.moment[first]
    # An age that never changes may be the baseline's. Where scanner follows visit, it proves no same time.
    if not (by_age > 0).any() and aliased_with_time(study, by_order.astype(float)).any():
        by_age = by_order
    years = np.where(np.isnan(by_date), np.where(np.isnan(by_age), by_order, by_age), by_date)
    cell = np.unique(
        (study.visit - study.visit[first]) * len(study.site.levels) + study.site.codes, return_inverse=True
    )[1]
    years = (np.bincount(cell, years) / np.bincount(cell))[cell]
    return np.where(years > _SAME_TIME, years, 0.0)


def aliased_with_time(study: Study, years: FloatArray) -> BoolArray:
    """The scans of the sites whose effect cannot be told from change over these ``years`` of follow-up."""
    if not years.any():
        return np.zeros(len(study), dtype=bool)
    site = study.site.codes_in(study.site.present)
    time = LinearModel(years[:, None], years[:, None], site)
    delay = time.design_means[:, 0] - time.design_means.min()
    people, began = (np.bincount(site, study.first_scans(x, per_site=True)) for x in (None, years == 0))
    began_here = began >= people / 2
    return (~began_here & (delay**2 > _MOST_LEVERAGE * time.gram[0, 0] + 1e-9))[site]


def has_travelled(study: Study) -> BoolArray:
    """The scans of people who were scanned at several sites."""
    if study.is_first_scan.all():
        return np.zeros(len(study), dtype=bool)
    return np.bincount(study.person, study.first_scans(per_site=True))[study.person] > 1


def within_people(study: Study, values: FloatArray, *more: FloatArray) -> LinearModel:
    """``values ~ person + site + more``. The first columns are those of ``study.site.present``."""
    design = np.column_stack([indicators(study.site, study.site.present), *more])
    return LinearModel(values, design, study.person)


def design_effects(fit: LinearModel, family: IntArray) -> FloatArray:
    """Sites x 1: the factor by which relatives raise the variance of a site's mean (Kish, 1965)."""
    unit = np.unique(family * len(fit.sizes) + fit.site, return_inverse=True)[1]
    sizes = np.bincount(unit, fit.weights).round(9)
    related = sizes[unit] > 1
    if not related.any():
        return np.ones((len(fit.sizes), 1))
    residuals = fit.residuals()[related] / fit.sd
    kin, weights = np.unique(unit[related], return_inverse=True)[1], fit.weights[related]
    counts, sums, squares = (
        site_sums(kin, kin.max() + 1, weights, np.nan_to_num(residuals**power * ~np.isnan(residuals)))
        for power in range(3)
    )
    unshared = ratio(np.nansum(squares - ratio(sums**2, counts)), np.maximum(counts - 1, 0).sum())
    correlation = np.clip(np.nan_to_num(1 - unshared), 0, 1)
    relatives = np.bincount(fit.site, fit.weights * (sizes[unit] - 1)) / fit.sizes
    effect = 1 + correlation * relatives
    # Relatives also make the variance within their site look smaller than it is.
    return (effect * np.maximum(fit.sizes - 1, 1) / np.maximum(fit.sizes - effect, 1))[:, None]
