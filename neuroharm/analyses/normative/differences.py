"""Where each group deviates: shares beyond the threshold, and z ~ site + covariates + group per region.

Patients inherit the error in their site's offset and in the covariates' curves, so a plain test of their z
would reject too often.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit
from scipy.stats import false_discovery_control

from neuroharm.analyses.normative.cells import by_region, column_means, ratio
from neuroharm.plugin.linear import CovariateCoder
from neuroharm.plugin.within_sites import generalized_inverse, site_sums
from neuroharm.results import Table
from neuroharm.study import BoolArray, FloatArray, IntArray, Study

_NEGLIGIBLE = 1e-6
_SHARE_COLUMNS = {
    "n": "People with a z in this region, each by their first scan.",
    "mean_z": "Their mean z.",
    "share_low": "Their share with z below minus the threshold.",
    "share_high": "Their share with z above the threshold.",
}
_TEST_COLUMNS = {
    "difference": "The group's mean z less the controls', with site and covariates in the model.",
    "ci_low": "Lower end of its 95% interval.",
    "ci_high": "Upper end of its 95% interval.",
    "effect_size": "The difference over the pooled residual SD (Cohen's d).",
    "p_value": "Two-sided, with a variance of its own for each group (Welch-Satterthwaite).",
}


def regions_table(study: Study, z: FloatArray, counted: BoolArray, threshold: float) -> Table:
    frames = []
    for group in study.group[counted].present:
        members = counted & study.group.is_in(group)
        is_control = bool(study.is_control[members].all())
        shares = by_region(partial(_shares, threshold=threshold), z, members)
        tests = np.full((len(_TEST_COLUMNS), z.shape[1]), np.nan)
        if not is_control and (controls := counted & study.is_control).any():
            rows = members | controls
            scans = study.keep_regions(np.arange(z.shape[1]) == 0).take(rows)
            site, covariates = scans.site.codes_in(scans.site.present), CovariateCoder.of(scans).matrix(scans)
            tests = by_region(
                partial(group_test, site=site, covariates=covariates, member=members[rows]), z, rows
            )
        frame = pd.DataFrame(np.vstack([shares, tests]).T, columns=[*_SHARE_COLUMNS, *_TEST_COLUMNS])
        names = pd.DataFrame({"group": group, "is_control": is_control, "region": study.region_names})
        frames.append(names.join(frame.astype({"n": int}).assign(q_value=_q_values(tests[-1]))))
    columns = {
        "group": "The group.",
        "is_control": "Whether it is a reference group. These are not tested.",
        **_SHARE_COLUMNS,
        **_TEST_COLUMNS,
        "q_value": "The p-value adjusted over this group's regions (Benjamini-Hochberg).",
    }
    frame = pd.concat(frames).sort_values("is_control", ascending=False, kind="stable", ignore_index=True)
    return Table(frame, "Each group's deviations by region.", columns, {"Threshold": threshold})


def _shares(z: FloatArray, threshold: float) -> list[FloatArray]:
    n = np.sum(~np.isnan(z), axis=0)
    return [n, column_means(z), *(ratio(np.sum(tail > threshold, axis=0), n) for tail in (-z, z))]


def _q_values(p: FloatArray) -> FloatArray:
    q, tested = p.copy(), ~np.isnan(p)
    q[tested] = false_discovery_control(p[tested])
    return q


def group_test(z: FloatArray, site: IntArray, covariates: FloatArray, member: BoolArray) -> list[FloatArray]:
    """Difference, its interval, effect size and p for each column of ``z``, on its own observed rows.

    They are NaN where the group cannot be told from site and covariates.
    """
    present = ~np.isnan(z)
    contrast, residuals, leverage = _partial_out(np.where(present, z, 0.0), present, site, covariates, member)
    size = np.sum(contrast**2, axis=0)
    size = np.where(size > _NEGLIGIBLE, size, np.nan)
    difference = np.sum(contrast * residuals, axis=0) / size
    residuals = residuals - contrast * difference

    sides = np.stack([member, ~member]).astype(np.float64)
    weight, squares = sides @ contrast**2 / size**2, sides @ residuals**2
    freedom = sides @ (present - leverage - contrast**2 / size)
    pooled = ratio(squares.sum(axis=0), freedom.sum(axis=0).round(6))
    # One or two people say too little of their own variance, so then both sides share one.
    own = (freedom >= 1.5).all(axis=0)
    parts = weight * np.where(own, ratio(squares, freedom), pooled)
    variance = parts.sum(axis=0)
    total_freedom = np.where(
        own, ratio(variance**2, ratio(parts**2, freedom).sum(axis=0)), freedom.sum(axis=0)
    )
    error = np.sqrt(variance)
    margin = stdtrit(total_freedom, 0.975) * error
    p = 2 * stdtr(total_freedom, -np.abs(ratio(difference, error)))
    return [difference, difference - margin, difference + margin, ratio(difference, np.sqrt(pooled)), p]


def _partial_out(
    z: FloatArray, present: BoolArray, site: IntArray, covariates: FloatArray, member: BoolArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The group indicator and z, less their fit on site and covariates, and that fit's leverages."""
    # With no gaps one design serves every region.
    observed = present[:, :1] if present.all() else present
    totals = partial(site_sums, site, site.max() + 1, np.ones(len(site)))
    weight = observed / np.maximum(totals(observed.astype(np.float64)), 1)[site]

    def centred(columns: FloatArray) -> FloatArray:
        return observed * (columns - totals(weight * columns)[site])

    design = np.empty((observed.shape[1], len(site), covariates.shape[1]))
    for index, column in enumerate(covariates.T):
        design[:, :, index] = centred(column[:, None]).T
    projector = design @ generalized_inverse(design.mT @ design)

    def left_over(columns: FloatArray) -> FloatArray:
        within = centred(columns)
        return within - (projector @ (design.mT @ within.T[:, :, None]))[:, :, 0].T

    indicator = member[:, None].astype(np.float64)
    return left_over(indicator), left_over(z), weight + np.sum(projector * design, axis=2).T
