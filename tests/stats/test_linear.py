"""The one linear model, against statsmodels and plain dense algebra."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.multitest import multipletests

import neuroharm
from neuroharm import Study
from neuroharm.simulate import Cohort, simulate_study
from neuroharm.simulate.anatomy import region_names
from neuroharm.stats import arrays, linear
from neuroharm.stats.inference import last_slope, leverages, q_values
from neuroharm.stats.linear import LinearModel, least_squares
from neuroharm.stats.splines import SplineCoder
from neuroharm_plugins.combat.smoothing import _PENALTIES, smooth_slopes


def random_study(rng, n_sites, n_regions, missing, n=90):
    values = rng.normal(100, 5, (n, n_regions))
    values[rng.random(values.shape) < missing] = np.nan
    site = rng.permutation(np.arange(n) % n_sites)
    study = Study.build(values, [f"r{index}" for index in range(n_regions)], pd.DataFrame({"site": site}))
    return study, np.eye(n_sites)[site]


@given(st.integers(0, 999), st.integers(1, 4), st.integers(0, 3), st.sampled_from([0, 0.01, 0.3]))
def test_absorbing_sites_equals_least_squares_with_indicators(seed, n_sites, n_covariates, missing):
    rng = np.random.default_rng(seed)
    study, sites = random_study(rng, n_sites, 5, missing)
    design = rng.normal(size=(len(study), n_covariates)) + sites @ rng.normal(size=(n_sites, n_covariates))
    applies = rng.random((n_covariates, 5)) < 0.7
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_CELLS_OF_ROWS", 1)
        patch.setattr(linear, "_GRAM_CELLS_AT_ONCE", 9)
        model = LinearModel(study.values, design, study.site.codes, applies=applies)
        slopes, levels, squares = model.slopes, model.levels, model.squares
    assert not slopes[~applies].any()
    for region, values in enumerate(study.values.T):
        seen, dense = ~np.isnan(values), np.hstack([sites, design[:, applies[:, region]]])
        expected, residual, *_ = np.linalg.lstsq(dense[seen], values[seen])
        found = np.concatenate([levels[:, region], slopes[applies[:, region], region]])
        np.testing.assert_allclose(found, expected, atol=1e-8)
        np.testing.assert_allclose(least_squares(dense, values[:, None])[:, 0], expected, atol=1e-8)
        np.testing.assert_allclose(squares[:, region].sum(), residual[0])


def unbalanced(seed, n=150):
    """Sites of unlike sizes and prevalence, noise that follows the group, families and missing cells."""
    rng = np.random.default_rng(seed)
    site = np.r_[np.arange(4).repeat(5), rng.choice(4, n - 20, p=[0.6, 0.3, 0.08, 0.02])]
    member = rng.random(n) < 0.15 + 0.15 * site
    design = np.column_stack([rng.normal(site[:, None], 1, (n, 2)), member])
    values = 4000 + 90 * site[:, None] + 50 * design.sum(axis=1, keepdims=True)
    values = values + rng.normal(0, 100, (n, 4)) * (1 + member[:, None])
    values[:, 1:][rng.random((n, 3)) < 0.15] = np.nan
    applies = np.ones((3, 4), dtype=bool)
    applies[1, 2:] = False
    return LinearModel(values, design, site, applies=applies), rng.integers(n // 2, size=n)


def outside_fits(model):
    for region, values in enumerate(model.values.T):
        seen = ~np.isnan(values)
        dense = np.hstack([np.eye(4)[model.site], model.design[:, model.applies[:, region]]])
        yield region, seen, sm.OLS(values[seen], dense[seen])


@given(st.integers(0, 9999))
def test_estimates_and_errors_agree_with_statsmodels(seed):
    model, family = unbalanced(seed)
    plain, robust = last_slope(model, robust=False), last_slope(model)
    clustered, leverage, residuals = last_slope(model, clusters=family), leverages(model), model.residuals()
    for region, seen, outside in outside_fits(model):
        fit, families = outside.fit(), np.unique(family[seen], return_inverse=True)[1]
        # statsmodels scales the sum of the jackknife's squares by (clusters - 1) / clusters.
        jackknife = outside.fit(
            cov_type="cluster-crv3", cov_kwds={"groups": families, "use_correction": True}
        )
        pairs = [
            (plain.value[region], fit.params[-1]),
            (plain.se[region], fit.bse[-1]),
            (plain.p_value[region], fit.pvalues[-1]),
            (plain.value[region] + plain.margin[region], fit.conf_int()[-1, 1]),
            (plain.sd[region], np.sqrt(fit.scale)),
            (model.sd[region], np.sqrt(fit.scale)),
            (robust.se[region], fit.HC3_se[-1]),
            (clustered.se[region] * np.sqrt(families.max() / (families.max() + 1)), jackknife.bse[-1]),
            (leverage[seen, region], fit.get_influence().hat_matrix_diag),
            (residuals[seen, region], fit.resid),
        ]
        for found, expected in pairs:
            np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)


def test_sites_own_slopes_blank_cells_and_families_across_sites_agree_with_statsmodels(monkeypatch):
    monkeypatch.setattr("neuroharm.stats.inference._ROWS_AT_ONCE", (8, 8))
    base, family = unbalanced(1)
    own_slopes = np.eye(4)[base.site, 1:] * base.design[:, :1]
    model = LinearModel(base.values, np.hstack([own_slopes, base.design]), base.site)
    clustered, leverage = last_slope(model, clusters=family), leverages(model)
    for region, seen, outside in outside_fits(model):
        families = np.unique(family[seen], return_inverse=True)[1]
        fit = outside.fit(cov_type="cluster-crv3", cov_kwds={"groups": families, "use_correction": True})
        se = clustered.se[region] * np.sqrt(families.max() / (families.max() + 1))
        np.testing.assert_allclose([clustered.value[region], se], [fit.params[-1], fit.bse[-1]], rtol=1e-8)
        np.testing.assert_allclose(leverage[seen, region], fit.get_influence().hat_matrix_diag, atol=1e-8)


def test_weights_agree_with_statsmodels():
    model, _ = unbalanced(0)
    weights = np.random.default_rng(0).choice([1, 0.5, 1 / 3], len(model.site))
    weighted = LinearModel(model.values, model.design, model.site, weights, model.applies)
    for region, seen, outside in outside_fits(model):
        expected = sm.WLS(outside.endog, outside.exog, weights[seen]).fit().params
        found = np.r_[weighted.levels[:, region], weighted.slopes[model.applies[:, region], region]]
        np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize(("members", "spread", "relatives"), [(1, 1, 1), (4, 2, 1), (12, 2, 1), (60, 1, 3)])
def test_small_noisy_or_related_groups_are_not_rejected_too_often(members, spread, relatives):
    rng, is_member = np.random.default_rng(0), np.arange(240) < members
    family = np.arange(240) // relatives
    noise = rng.normal(size=(240, 20_000)) + 1.5 * (relatives > 1) * rng.normal(size=(240, 20_000))[family]
    model = LinearModel(noise * np.where(is_member, spread, 1)[:, None], is_member[:, None] * 1.0, family % 2)
    p = last_slope(model, clusters=family).p_value
    assert 0.025 < np.mean(p < 0.05) < 0.056
    assert np.mean(p < 0.001) < 0.0018


def test_a_slope_that_site_can_stand_in_for_is_not_estimated():
    model, _ = unbalanced(0)
    aliased = LinearModel(model.values, np.column_stack([model.design, model.site == 1]), model.site)
    assert np.isnan(last_slope(aliased)).all()


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_q_values_agree_with_statsmodels_and_pass_over_untested_regions(p):
    found = q_values(np.array([np.nan, *p]))
    assert np.isnan(found[0])
    np.testing.assert_allclose(found[1:], multipletests(p, method="fdr_bh")[1], atol=1e-12)


def test_head_size_is_no_covariate_of_thickness():
    study = simulate_study([Cohort("a", 30), Cohort("b", 30)], regions=region_names("thickness")[30:34])
    model = neuroharm.create("sequential").fit(study)
    assert (model.slopes_[-1] != 0).tolist() == [True, True, False, False]


@given(st.integers(0, 999), st.integers(3, 12))
def test_the_spline_penalty_is_roughness(seed, n_knots):
    spline = SplineCoder.of(np.random.default_rng(seed).uniform(5, 80, 200), n_knots)
    ages = np.linspace(-20, 100, 24001)
    bends = np.diff(spline.matrix(ages), 2, axis=0)
    roughness = bends.T @ bends
    np.testing.assert_allclose(roughness / roughness[0, 0], np.eye(n_knots - 2), atol=1e-3)
    assert np.abs(bends[(ages[2:] < 5) | (ages[:-2] > 80)]).max() < 1e-10


def test_smoothness_maximizes_the_restricted_likelihood():
    rng = np.random.default_rng(0)
    study, sites = random_study(rng, 3, 4, 0)
    ages = rng.uniform(-2, 2, len(study))
    values = study.values + np.outer(np.sin(2 * ages), [0, 3, 10, 30])
    values[:9, 2] = np.nan
    bends = SplineCoder.of(ages, 8).matrix(ages)
    slopes = smooth_slopes(
        LinearModel(values, np.column_stack([ages, bends]), study.site.codes), 6, len(study)
    )
    for region, column in enumerate(values.T):
        seen = ~np.isnan(column)
        y, fixed, random = column[seen], np.column_stack([sites, ages])[seen], bends[seen]
        fits = []
        for penalty in _PENALTIES * 87:
            precision = np.linalg.inv(np.eye(len(y)) + random @ random.T / penalty)
            information = fixed.T @ precision @ fixed
            effects = np.linalg.solve(information, fixed.T @ precision @ y)
            residual = y - fixed @ effects
            deviance = (len(y) - 4) * np.log(residual @ precision @ residual)
            deviance += np.linalg.slogdet(information)[1] - np.linalg.slogdet(precision)[1]
            fits.append((deviance, [effects[-1], *(random.T @ precision @ residual / penalty)]))
        np.testing.assert_allclose(slopes[:, region], min(fits)[1], atol=1e-4)


def test_each_family_of_tests_is_adjusted_apart():
    p, families = np.random.default_rng(0).random(30) ** 3, np.arange(30) % 3
    for family in range(3):
        expected = multipletests(p[families == family], method="fdr_bh")[1]
        np.testing.assert_allclose(q_values(p, families)[families == family], expected)
