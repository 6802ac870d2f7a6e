import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

import neuroharm
from neuroharm.errors import DataError, NeuroharmWarning, UsageError
from neuroharm_plugins.endevs import (
    decompose,
    density_heterogeneity,
    deviation_patterns,
    endevs,
    renyi_heterogeneity,
)

orders = st.sampled_from([0, 0.5, 1 - 1e-12, 1, 1 + 1e-9, 2, 30, 1e4, np.inf]) | st.floats(0, 5)
thresholds = st.floats(0.01, 1)
tails = st.sampled_from(["abs", "high", "low"])
cells = st.floats(0.01, 9) | st.floats(-9, -0.01) | st.sampled_from([1.0, -1.0])
matrices = arrays(float, st.tuples(st.integers(1, 7), st.integers(1, 9)), elements=cells)


def test_paracou_matches_the_published_values(shared_data):
    counts = pd.read_csv(shared_data / "reference" / "paracou618_counts.tsv", sep="\t", index_col=0).T
    parts = decompose(counts, weights=[643, 481])
    assert (round(parts.alpha, 5), round(parts.beta, 6), round(parts.gamma, 3)) == (
        72.88247,
        1.563888,
        113.98,
    )


def test_the_papers_bootstrap_of_normal_z_matches_its_controls():
    rng = np.random.default_rng(0)
    z, metric = rng.standard_normal((199, 132)), neuroharm.create("endevs")
    assert 44 < metric.measurer(z, [metric])(rng.integers(199, size=(1000, 199))).mean() < 48


@pytest.mark.parametrize("q", [0.3, 2, 5])
def test_weighted_decomposition_follows_the_equations(q):
    rng = np.random.default_rng(1)
    z, w = rng.standard_normal((6, 20)), rng.dirichlet(np.ones(6))
    psi = np.where(np.abs(z) >= np.sort(np.abs(z))[:, [-5]], np.abs(z), 0)
    psi /= psi.sum(axis=1, keepdims=True)
    parts = endevs(z, 0.25, q, weights=7 * w)
    assert_allclose(parts.alpha, (w**q @ (psi**q).sum(axis=1) / (w**q).sum()) ** (1 / (1 - q)))
    assert_allclose(parts.gamma, ((w @ psi) ** q).sum() ** (1 / (1 - q)))
    assert_allclose(parts.per_person, (psi**q).sum(axis=1) ** (1 / (1 - q)))
    assert_allclose(parts.pooled, w @ psi)


@given(matrices, thresholds, orders, tails)
def test_beta_lies_between_one_and_the_number_of_people(z, c, q, tail):
    assert 1 - 1e-9 <= endevs(z, c, q, tail).beta <= len(z) + 1e-9


@given(matrices, thresholds, orders, tails)
def test_identical_people_give_one(z, c, q, tail):
    assert_allclose(endevs(np.tile(z[0], (4, 1)), c, q, tail).beta, 1)


@given(matrices, thresholds, orders, tails)
def test_disjoint_people_give_their_number(z, c, q, tail):
    apart = np.full((len(z), *z.shape), np.nan)
    apart[np.arange(len(z)), np.arange(len(z))] = z
    assert_allclose(endevs(apart.reshape(len(z), -1), c, q, tail).beta, len(z))


@given(matrices, thresholds, orders, st.integers(2, 4))
def test_replication_principle(z, c, q, copies):
    psi = deviation_patterns(z, c)
    one, many = decompose(psi, q), decompose(np.kron(np.eye(copies), psi), q)
    assert_allclose([many.alpha, many.beta, many.gamma], [one.alpha, copies * one.beta, copies * one.gamma])


@given(matrices, thresholds, orders, tails)
def test_the_order_of_columns_does_not_break_ties(z, c, q, tail):
    assert_allclose(endevs(z[::-1, ::-1], c, q, tail).beta, endevs(z, c, q, tail).beta)


@given(matrices, orders)
def test_the_fast_path_equals_the_plain_function(z, q):
    z = np.column_stack([z, np.where(z[:, 0] > 0, np.nan, 2.0)])
    metric = neuroharm.create("endevs", q=q, c=0.4, thresholds=[0.1, 1])
    subsets = np.random.default_rng(0).integers(len(z), size=(3, 5))
    expected = [[variant.measure(z[rows]) for variant in metric.variants()] for rows in subsets]
    assert_allclose(metric.measurer(z, metric.variants())(subsets), expected, rtol=1e-9)


def test_limits_of_the_order():
    p = np.array([0.5, 0.3, 0.2, 0.0])
    assert renyi_heterogeneity(p, 0) == 3
    assert_allclose(renyi_heterogeneity(p, np.inf), 2)
    assert_allclose(renyi_heterogeneity(p, 1e6), 2, rtol=1e-5)
    for q in (1 - 1e-13, 1, 1 + 1e-15, 1 + 1e-11):
        assert_allclose(renyi_heterogeneity(p, q), np.exp(stats.entropy(p)), rtol=1e-11)


@pytest.mark.parametrize(("q", "factor"), [(1, math.e**0.5), (2, 2**0.5), (0.5, 2), (np.inf, 1)])
def test_effective_length_and_area_of_a_gaussian(q, factor):
    x, step = np.linspace(-30, 30, 601, retstep=True)
    density, length = stats.norm.pdf(x, scale=2), 2 * math.sqrt(2 * math.pi) * factor
    assert_allclose(density_heterogeneity(density, step, q), length)
    assert_allclose(density_heterogeneity(np.outer(density, density), step**2, q), length**2)


def test_tails_ties_and_missing_cells():
    z = [[3, -4, 1, 0.5]]
    assert_allclose(deviation_patterns(z, 0.5), [[3 / 7, 4 / 7, 0, 0]])
    assert_allclose(deviation_patterns(z, 0.5, "high"), [[0.75, 0, 0.25, 0]])
    assert_allclose(deviation_patterns(z, 0.25, "low"), [[0, 1, 0, 0]])
    assert_allclose(deviation_patterns([[3, 2, -2, 1]], 0.5), [[0.6, 0.2, 0.2, 0]])
    assert_allclose(deviation_patterns([[np.nan, 1, np.nan, 3]], 0.75), [[0, 0.25, 0, 0.75]])


def test_a_missing_cell_does_not_change_how_many_are_kept():
    z = np.tile(np.arange(1.0, 102), (2, 1))
    z[1, 0] = np.nan
    complete, incomplete = deviation_patterns(z, 0.01)
    assert_allclose(incomplete, complete)


@pytest.mark.parametrize(("features", "c", "kept"), [(132, 0.01, 2), (100, 0.07, 7), (30, 1e-12, 1)])
def test_number_of_features_kept(features, c, kept):
    assert np.count_nonzero(deviation_patterns(np.arange(1.0, features + 1)[None], c)) == kept


def test_a_dataframe_keeps_its_labels_and_aligns_its_weights():
    z = pd.DataFrame([[3.0, 1], [1, -2]], index=["p", "q"], columns=["left", "right"])
    parts = endevs(z, 0.5, weights=pd.Series({"q": 1, "p": 3}))
    assert parts.pooled.to_dict() == {"left": 0.75, "right": 0.25}
    assert list(parts.per_person.index) == ["p", "q"]


def test_a_row_without_deviations_is_left_out_aloud():
    z = np.array([[2, 0], [0, 0], [np.nan, np.nan], [0, 1]])
    with pytest.warns(NeuroharmWarning, match="left out: 1, 2"):
        assert endevs(z).beta == pytest.approx(2)
    metric = neuroharm.create("endevs")
    assert_allclose(metric.measurer(z, [metric])(np.arange(4)[None]), 2)


@pytest.mark.parametrize(
    ("z", "options", "error", "message"),
    [
        ([[1, np.inf]], {}, DataError, "infinite"),
        ([1, 2], {}, DataError, "one row per person"),
        ([[0, 0]], {}, DataError, "No row has a pattern"),
        (pd.DataFrame({"site": ["a"], "z": [1.0]}), {}, DataError, "not numbers: site"),
        ([[1, 2]], {"weights": [1, 2]}, DataError, "one weight for each"),
        ([[1, 2]], {"weights": [-1]}, DataError, "not negative"),
        ([[1, 2]], {"c": 5}, UsageError, "share"),
        ([[1, 2]], {"q": np.nan}, UsageError, "0 or more"),
        ([[1, 2]], {"tail": "upper"}, UsageError, "abs, high, low"),
    ],
)
def test_bad_input(z, options, error, message):
    with pytest.raises(error, match=message):
        endevs(z, **options)


@pytest.mark.parametrize("width", [7, 256, 3000])
@pytest.mark.parametrize("tail", ["abs", "high", "low"])
def test_order_two_equals_its_definition_at_any_width(width, tail):
    rng = np.random.default_rng(width)
    z, subsets = rng.normal(size=(12, width)), rng.integers(12, size=(4, 8))
    extremity = {"abs": np.abs(z), "high": z, "low": -z}[tail]
    psi = np.abs(z) * (extremity >= np.sort(extremity)[:, [-int(np.ceil(0.2 * width))]])
    psi = (psi / psi.sum(axis=1, keepdims=True))[subsets]
    expected = (psi**2).sum(axis=2).mean(axis=1) / (psi.mean(axis=1) ** 2).sum(axis=1)
    metric = neuroharm.create("endevs", c=0.2, q=2, tail=tail)
    assert_allclose(metric.measurer(z, [metric])(subsets)[:, 0], expected)
