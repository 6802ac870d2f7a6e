from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from sklearn.linear_model import LogisticRegression

import neuroharm
from examples import zhang2016_figure2
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm_plugins.group_sparse.kernels import logistic_loss
from neuroharm_plugins.group_sparse.problem import EXACT, Problem
from tests.classification.algorithm1 import algorithm_1, as_problem, paper_arrays
from tests.classification.exhaustive import finds_optimum


@pytest.fixture(scope="module")
def two_sets():
    first, second = Disease("A", {"Putamen": 1.5}), Disease("B", {"Thalamus": -1.5})
    cohorts = [Cohort("I", 17), Cohort("I", 12, first), Cohort("II", 14), Cohort("II", 16, second)]
    return paper_arrays(simulate_study(cohorts, regions=32))


@given(st.lists(st.floats(-800, 800), min_size=1, max_size=5), st.sampled_from([1, 150]))
def test_the_loss_kernel_matches_numpy(margins, copies):
    scores = np.tile(margins, copies)
    y, (slope, curvature) = np.resize([1.0, -1.0], len(scores)), np.empty((2, len(scores)))
    wrong = np.exp(-np.logaddexp(0, y * scores))
    assert logistic_loss.py_func(scores, y, slope, curvature) == pytest.approx(
        np.logaddexp(0, -y * scores).mean()
    )
    np.testing.assert_allclose(slope * len(y), -y * wrong, atol=1e-10)
    np.testing.assert_allclose(curvature * len(y), wrong * (1 - wrong), atol=1e-10)


@pytest.mark.parametrize(("k", "lam"), [(1, 0.2), (3, 0.5), (20, 0.9)])
def test_penalty_decomposition_agrees_with_the_transcription(two_sets, k, lam):
    x, y, is_control, _ = two_sets
    u, v, w = algorithm_1(*two_sets, k, lam, precise=True)
    problem = as_problem(*two_sets)
    (weights,), (intercept,), (shifts,) = problem.solve("penalty-decomposition", [k], lam)
    np.testing.assert_allclose(-weights, w, atol=1e-4)
    expected = ((np.column_stack([np.ones(len(y)), y]) @ u.T - x) @ w + v)[~is_control]
    scores = problem.residuals @ weights + intercept + shifts[problem.sites.of_scan]
    np.testing.assert_allclose(scores, expected, atol=1e-3)


def test_the_default_solver_minimizes_equation_4(two_sets):
    (x, y, is_control, _), lam = two_sets, 0.4
    problem = replace(as_problem(*two_sets), tolerance=EXACT)
    (weights,), (intercept,), (shifts,) = problem.solve("swap", [2], lam)
    used, site = weights != 0, (y > 0).astype(int)

    def equation_4(flat):
        levels, w = flat[1 + used.sum() :].reshape(2, -1), flat[1 : 1 + used.sum()]
        residuals = x[:, used] - levels[site]
        loss = np.logaddexp(0, -y * (residuals @ w + flat[0]))[~is_control].mean() + w @ w / (2 * 28)
        return (1 - lam) * loss + lam * (residuals[is_control] ** 2).sum(axis=1).mean()

    levels = (problem.sites.levels - np.outer(shifts, weights) / (weights @ weights))[:, used]
    ours = np.r_[intercept, weights[used], levels.ravel()]
    assert np.abs(shifts).max() > 0.1
    for start in (ours, np.full(len(ours), 0.1)):
        assert equation_4(ours) <= minimize(equation_4, start).fun + 1e-8


def test_the_default_solver_finds_the_exhaustive_optimum():
    pool, rng = simulate_study([Cohort("a", 200)]), np.random.default_rng(0)
    assert sum(finds_optimum(pool, rng, 40, 8, k) for k in (1, 2, 3, 4) * 15) >= 57


def test_without_a_limit_it_is_ridge_logistic_regression():
    rng = np.random.default_rng(0)
    x, labels = rng.standard_normal((60, 9)), rng.random(60) < 0.3
    ours = neuroharm.create("group-sparse", k=None, ridge=2.0)
    ours.learn(x, labels, np.arange(9) // 2)
    theirs = LogisticRegression(C=0.5, tol=1e-12, solver="newton-cholesky").fit(x, labels)
    np.testing.assert_allclose(ours.scores(x), theirs.decision_function(x), atol=1e-6)


@pytest.mark.parametrize("solver", ["swap", "penalty-decomposition"])
def test_scattered_groups_of_any_size_are_selected_whole(solver):
    rng = np.random.default_rng(1)
    groups = rng.permutation(np.repeat([0, 1, 2, 5, 7], [1, 5, 2, 1, 3]))
    labels = np.arange(300) % 2 == 0
    x = rng.standard_normal((300, 12)) + np.outer(labels, 0.8 * (groups == 1) + 1.2 * (groups == 5))
    weights = Problem(x, labels, groups).solve(solver, [2]).weights[0]
    np.testing.assert_array_equal(weights != 0, np.isin(groups, [1, 5]))


@given(st.integers(0, 10_000), st.integers(2, 30), st.integers(1, 12))
def test_any_problem_gives_a_finite_path_that_never_gets_worse(seed, n, p):
    rng = np.random.default_rng(seed)
    # Drawing columns with replacement repeats some, and the mask makes some constant.
    x = rng.standard_normal((n, p))[:, rng.integers(p, size=p)] * (rng.random(p) < 0.8)
    labels, groups = np.arange(n) < rng.integers(1, n), rng.integers(p, size=p)
    fit = Problem(x, labels, groups).solve("swap", range(1, 6))
    loss = np.logaddexp(0, -(2 * labels - 1) * (fit.weights @ x.T + fit.intercepts[:, None])).mean(axis=1)
    assert np.all(np.diff(loss + (fit.weights**2).sum(axis=1) / (2 * n)) < 1e-4)
    assert all(len(set(groups[weights != 0])) <= k for k, weights in enumerate(fit.weights, 1))


def test_figure_2():
    summary = zhang2016_figure2.summary(20)
    assert summary.loc["joint, λ = 0.5", "every patient correct"] >= 0.95
    assert summary.loc["sequential", "every patient correct"] <= 0.1
    assert summary.loc["joint, λ = 0.5", "control AUC"] > 0.95
