"""Resamples that are fitted together give what they would alone."""

import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import neuroharm
from neuroharm.analyses.classify import gaps
from neuroharm.analyses.classify.null import NullModel, null_aucs
from neuroharm.execution import Context
from neuroharm.plugin import Classifier
from neuroharm.plugin.linear import LOGISTIC, SQUARED_HINGE, descend, ridge_path
from neuroharm.plugin.stack import Stack
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.stats import margins
from neuroharm_plugins.group_sparse.problem import Problem
from neuroharm_plugins.group_sparse.stacked import _members
from neuroharm_plugins.group_sparse.tableau import Quadratics
from tests.classification import designs
from tests.classification.exhaustive import objective

A, B = Disease("A", {"Hippocampus": -0.4}), Disease("B", {})
SEQUENTIAL = neuroharm.create("sequential")


def validation_with_gaps(diseases, **options):
    cohorts = [
        Cohort(site, 80, who) for site, ill in zip("wxyz", diseases, strict=True) for who in (None, ill)
    ]
    study = simulate_study(cohorts, regions=12)
    values = np.where(np.random.default_rng(0).random(study.values.shape) < 0.05, np.nan, study.values)
    values[study.site.is_in("w"), 0], values[:, 1] = np.nan, 1e7 + values[:, 1] / 100
    values[:, 2], values[:, 3] = 5.0, 0.002 * study.numbers("eTIV")
    return designs.validation_of(study.with_values(values), **options)


@pytest.mark.parametrize("by_site", [False, True])
def test_centred_resamples_in_single_precision_have_the_same_features(by_site):
    validation = validation_with_gaps((A, A, B, B), leave_one_site_out=by_site)
    null, fold = NullModel.of(validation.design), validation.preparations[0]
    exact, quick = (
        model.draw([np.random.default_rng(seed) for seed in range(3)])
        for model in (null, null.centred(validation.design.study.site.codes))
    )
    together = fold.stacked(SEQUENTIAL, quick, is_centred=True)[fold.places]
    assert together.dtype == np.float32 and np.count_nonzero(together.any(axis=(0, 1))) == 10
    for table in range(3):
        np.testing.assert_allclose(together[:, table], fold.features(SEQUENTIAL, exact[:, table]), atol=1e-4)


def test_blanks_give_the_same_features_cell_by_cell_as_row_by_row(monkeypatch):
    def features(share):
        monkeypatch.setattr(gaps, "_MOST_SCATTERED", share)
        validation = validation_with_gaps((A, A, B, B))
        return validation.preparations[0].features(SEQUENTIAL, validation.design.study.values)

    by_row, by_cell = features(0), features(1)
    np.testing.assert_allclose(by_cell, by_row, atol=1e-8)
    assert not np.array_equal(by_cell, by_row)


def test_no_unit_of_measurement_changes_the_null():
    study = simulate_study([Cohort("x", 130), Cohort("x", 130, B)], regions=6)

    def null(units):
        validation = designs.validation_of(study.with_values(study.values * units))
        return null_aucs(validation, designs.method_of(validation), Context(resamples=4))

    np.testing.assert_allclose(null(np.logspace(-30, 30, 6)), null(1), atol=2e-3)


@pytest.mark.parametrize("name", ["logistic", "svm"])
@pytest.mark.parametrize(("diseases", "options"), [((A,) * 4, {"inner_size": 200}), ((A, A, B, B), {})])
def test_a_stack_gives_the_scores_and_the_null_of_one_fit_at_a_time(name, diseases, options, monkeypatch):
    validation = validation_with_gaps(diseases, **options)
    method, context = designs.method_of(validation, classifier=name), Context(resamples=4)

    def outcome():
        return validation.run(method, validation.design.study.values), null_aucs(validation, method, context)

    together, null = outcome()
    monkeypatch.setattr(type(method.model), "takes_stack", Classifier.takes_stack)
    alone, own_null = outcome()
    assert [fold.setting for fold in together.folds] == [fold.setting for fold in alone.folds]
    np.testing.assert_allclose(together.scores, alone.scores, atol=1e-5)
    assert not np.array_equal(together.scores, alone.scores)
    np.testing.assert_allclose(null, own_null, atol=1e-3)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(6, 60), st.integers(1, 20), st.floats(0, 4), st.sampled_from([2, 200]))
@pytest.mark.parametrize("loss", [LOGISTIC, SQUARED_HINGE])
def test_descent_reaches_newtons_minimum_from_any_start(loss, n, p, shift, most_steps):
    rng, signs = np.random.default_rng(n), np.where(np.arange(n) % 3, -1.0, 1.0)
    features = rng.standard_normal((2, n, p)) + shift * signs[:, None]
    costs = np.outer([0.01, 1.0], np.arange(n) != 1)
    expected = [ridge_path(loss, table, signs, costs) for table in features]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(margins, "_MOST_DESCENTS", most_steps)
        found = descend(loss, features, signs, costs[None], rng.standard_normal((2, 2, p + 1)), lambda g: g)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 12))
def test_the_tableau_solves_its_groups_and_leaves_no_swap_that_helps(seed, p):
    rng = np.random.default_rng(seed)
    # Mixing correlates the columns, drawing them again repeats some, and the mask makes some constant.
    x = (rng.standard_normal((3, 30, p)) @ rng.standard_normal((p, p)))[..., rng.integers(p, size=p)]
    x, groups = x * (rng.random(p) < 0.9), rng.integers(p, size=p)
    centred = x - x.mean(axis=1, keepdims=True)
    grams, slopes, names = centred.mT @ centred, rng.standard_normal(30) @ centred, set(groups)
    paths = Quadratics(x.mT @ x, x.sum(axis=1) / np.sqrt(30), slopes, 0.5, _members(groups)).path(
        min(4, len(names))
    )

    for gram, slope, regions, weights in zip(grams, slopes, *paths, strict=True):

        def solved(chosen, gram=gram, slope=slope):
            used, solution = np.isin(groups, list(chosen)), np.zeros(p)
            solution[used] = np.linalg.solve((gram + 0.5 * np.eye(p))[np.ix_(used, used)], slope[used])
            return solution

        for k, (own, found) in enumerate(zip(regions, weights, strict=True), 1):
            chosen = set(groups[own[own >= 0]])
            assert len(chosen) == k
            np.testing.assert_allclose(found[own >= 0], solved(chosen)[own[own >= 0]], atol=1e-8)
            for old, new in product(chosen, names - chosen):
                assert slope @ solved(chosen - {old} | {new}) <= slope @ solved(chosen) * 1.0002 + 1e-5


def stack_of(shifts, n=600):
    rng, labels, groups = np.random.default_rng(0), np.arange(n) % 5 < 2, np.arange(40) // 2
    features = rng.standard_normal((len(shifts), n, 40)) + rng.standard_normal((len(shifts), n, 1))
    features += np.multiply.outer(shifts, np.outer(labels, groups < 2))
    return Stack(
        features,
        labels,
        groups,
        np.arange(n),
        np.arange(n) % 3 != [[0], [1], [2]],
        lambda points: np.ones(len(points), int),
    )


def test_the_groups_of_the_quadratic_model_are_fitted_exactly_and_match_the_exact_search():
    stack, ratios = stack_of([0.0, 0.3] * 5), []
    fitted = neuroharm.create("group-sparse").fit_stack([{"k": 1}, {"k": 4}], stack)
    for x, point in zip(stack.features, fitted.points, strict=True):
        used = point[:-1] != 0
        peer = LogisticRegression(tol=1e-12, solver="newton-cholesky").fit(x[:, used], stack.labels)
        assert used.sum() == 8
        np.testing.assert_allclose(
            point[np.append(used, True)], [*peer.coef_[0], *peer.intercept_], atol=1e-6
        )
        (weights,), (intercept,), _ = Problem(x, stack.labels, stack.groups).solve("swap", [4])
        ratios.append(
            objective(x, stack.labels, point[:-1], point[-1]) / objective(x, stack.labels, weights, intercept)
        )
    assert max(ratios) < 1.002


def test_a_strong_difference_or_a_small_study_gets_the_exact_search():
    stack, model, ks = stack_of([0.0, 2.0]), neuroharm.create("group-sparse"), [{"k": 1}, {"k": 4}]
    exact = Problem(stack.features[1], stack.labels, stack.groups).solve("swap", [4])
    np.testing.assert_array_equal(model.fit_stack(ks, stack).points[1, :-1], exact.weights[0])
    assert model.takes_stack(stack) and not model.takes_stack(stack_of([0.0], n=100))


def test_a_large_study_is_classified_without_the_slow_imports():
    script = """
import sys, neuroharm
from neuroharm.analyses.classify import Options, classify
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_study
study = simulate_study([Cohort("x", 300), Cohort("x", 300, Disease("A", {"Putamen": 0.4}))], regions=32)
classify(study, neuroharm.create("sequential"), None, None, Options(), Context(resamples=3))
print(sorted({"numba", "sklearn"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


@pytest.mark.parametrize("ridge", [1.0, 1e-8])
def test_repeated_and_constant_regions_do_not_upset_single_precision(ridge):
    stack = stack_of([0.1, 0.1], n=12_000)
    features = stack.features[..., [0, 0, 1, 2, 1, 2, *range(6, 40)]] * (np.arange(40) % 20 < 17)
    features[..., 6] = features[..., 0] + features[..., 2]
    model, ks = neuroharm.create("group-sparse", ridge=ridge), [{"k": 1}, {"k": 10}]
    fitted = model.fit_stack(ks, replace(stack, features=features.astype(np.float32)))
    for x, point in zip(features, fitted.points, strict=True):
        (weights,), (intercept,), _ = Problem(x, stack.labels, stack.groups).solve("swap", [10])
        ours = objective(x, stack.labels, point[:-1], point[-1])
        assert ours == pytest.approx(objective(x, stack.labels, weights, intercept), rel=1e-3)


def test_an_inner_fold_may_hold_nobody_but_controls():
    cohorts = [Cohort("x", 30), Cohort("x", 5, Disease("C", {})), Cohort("y", 30), Cohort("y", 5, B)]
    validation = designs.validation_of(simulate_study(cohorts, regions=4), inner_folds=12)
    method = designs.method_of(validation, classifier="logistic")
    assert validation.can_stack(method)
    assert np.isfinite(validation.run(method, validation.design.study.values).scores).all()


def test_sums_that_the_folds_share_give_the_null_that_each_folds_own_give(monkeypatch):
    ill = Disease("ill", {"Putamen": 0.3})
    study = simulate_study([Cohort(site, 120, who) for site in "abc" for who in (None, ill)], regions=30)
    shared = neuroharm.analyse(study, "classify", resamples=19, nprocs=1)["classification"]
    monkeypatch.setattr("neuroharm.analyses.classify.adjustment.Adjustment.is_complete", False)
    own = neuroharm.analyse(study, "classify", resamples=19, nprocs=1)["classification"]
    for column in ("null_mean_auc", "ci_low", "ci_high"):
        np.testing.assert_allclose(shared[column], own[column], atol=1e-4)
