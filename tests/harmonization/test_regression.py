"""The shared regression and the age spline, against plain dense algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm import Study
from neuroharm.plugin import within_sites
from neuroharm.plugin.linear import least_squares
from neuroharm.plugin.splines import SplineCoder
from neuroharm.plugin.within_sites import WithinSites
from neuroharm.simulate import Cohort, simulate_study
from neuroharm.simulate.anatomy import region_names
from neuroharm_plugins.combat.smoothing import _PENALTIES, PenalizedSlopes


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
        patch.setattr(within_sites, "_BLOCK_CELLS", 1)
        patch.setattr(within_sites, "_GAPPY_COLUMNS_AT_ONCE", 2)
        regression = WithinSites(study, design)
        slopes = regression.slopes(applies)
        levels, squares = regression.levels(slopes), regression.squares(slopes)
    assert not slopes[~applies].any()
    for region, values in enumerate(study.values.T):
        seen, dense = ~np.isnan(values), np.hstack([sites, design[:, applies[:, region]]])
        expected, residual, *_ = np.linalg.lstsq(dense[seen], values[seen])
        found = np.concatenate([levels[:, region], slopes[applies[:, region], region]])
        np.testing.assert_allclose(found, expected, atol=1e-8)
        np.testing.assert_allclose(least_squares(dense, values[:, None])[:, 0], expected, atol=1e-8)
        np.testing.assert_allclose(squares[:, region].sum(), residual[0])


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
    regression = WithinSites(study.with_values(values), np.column_stack([ages, bends]))
    solver = PenalizedSlopes(6, regression.squares(np.zeros((7, 4))).sum(axis=0), regression.freedom)
    slopes = regression.slopes(solve=solver)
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
