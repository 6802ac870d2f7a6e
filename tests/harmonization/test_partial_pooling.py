"""The default table: no negative sizes, no added site variance, and real differences removed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neuroharm
from neuroharm import Study
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.execution import Context
from neuroharm.plugin import defaults
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.study import Factor, VoxelGrid
from neuroharm_plugins.partial_pooling import estimation
from neuroharm_plugins.partial_pooling.estimation import Summary
from neuroharm_plugins.partial_pooling.scale import changed
from neuroharm_plugins.partial_pooling.shrinkage import Estimates, Prior

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neuroharm.errors.NeuroharmWarning")


def harmonized(study, name=defaults.HARMONIZER):
    return neuroharm.create(name).fit(study).harmonized(study)


def build(values, **scans):
    return Study.build(values, [f"r{index}" for index in range(values.shape[1])], pd.DataFrame(scans))


def alike_sites(sites, controls):
    site, is_control = (
        np.repeat(np.arange(sites), controls + 6),
        np.tile(np.arange(controls + 6) < controls, sites),
    )
    study = simulate_study([Cohort("one", len(site))], regions=30)
    return study.with_columns(site=Factor.of(site)).with_groups(np.where(is_control, "control", "patient"))


def sd_ratio(study, name=defaults.HARMONIZER):
    patients = ~study.is_control
    return np.median(harmonized(study, name)[patients].std(axis=0) / study.values[patients].std(axis=0))


@pytest.mark.parametrize(("sites", "controls"), [(16, 6), (300, 5)])
def test_small_sites_that_do_not_differ_gain_no_variance(sites, controls):
    study = alike_sites(sites, controls)
    assert sd_ratio(study) == pytest.approx(1, abs=0.01)
    assert sd_ratio(study, "sequential") > 1.02


def test_controls_who_are_alike_by_chance_do_not_magnify_their_sites_patients():
    values, site = np.random.default_rng(0).normal(size=(96, 2000)), np.repeat(np.arange(16), 6)
    assert neuroharm.create(defaults.HARMONIZER).fit(build(values, site=site)).scale_.min() > 0.7


def test_relatives_are_not_taken_for_a_site_effect():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(30), 12)
    family = np.arange(360) // 3
    values = 0.9 * rng.normal(size=(120, 40))[family] + 0.44 * rng.normal(size=(360, 40))
    known, unknown = (build(values, site=site, **more) for more in ({"family_id": family}, {}))
    assert np.std(harmonized(known) - values) < 0.1 < 0.25 < np.std(harmonized(unknown) - values)


def test_small_sites_that_differ_end_nearer_the_truth_than_with_plain_offsets():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(100), 5)
    truth = rng.normal(size=(500, 30))
    study = build(truth + 0.5 * rng.normal(size=(100, 30))[site], site=site)
    # The posterior SD of an offset with prior SD 0.5, from five people, is a third.
    assert np.std(harmonized(study) - truth) == pytest.approx(1 / 3, rel=0.08)
    assert np.std(harmonized(study, "sequential") - truth) > 0.42


def test_one_plain_offset_among_alike_sites_is_removed():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(16), 10)
    values = rng.normal(size=(160, 50))
    values[site == 3, 7] += 4
    result = harmonized(build(values, site=site))[:, 7]
    assert abs(result[site == 3].mean() - result[site != 3].mean()) < 0.4


@pytest.mark.parametrize("regions", [1, 30])
def test_a_doubled_spread_is_equalized_and_the_age_effect_kept(regions):
    rng, site = np.random.default_rng(0), np.repeat([0, 1, 2], 150)
    age = rng.uniform(20, 60, (450, 1))
    values = -0.1 * age + rng.normal(size=(450, regions)) * np.array([1, 1, 2])[site, None]
    result = harmonized(build(values, site=site, age=age[:, 0]))
    residuals = result + 0.1 * age
    assert residuals[site == 2].std() / residuals[site != 2].std() == pytest.approx(1, abs=0.1)
    assert np.polyfit(age[site == 2, 0], result[site == 2].mean(axis=1), 1)[0] == pytest.approx(
        -0.1, rel=0.15
    )


def test_an_age_curve_is_not_taken_for_site():
    rng, site = np.random.default_rng(0), np.repeat([0, 1, 2], 200)
    age = rng.uniform(5, 40, 600) + 20 * site
    truth = 4 * np.sin(age / 25)[:, None] + rng.normal(size=(600, 10)) / 2
    assert np.std(harmonized(build(truth, site=site, age=age)) - truth) < 0.1


def test_a_planted_effect_is_kept():
    def patients(effect):
        disease = Disease("d", {"Hippocampus": effect})
        cohorts = [Cohort(site, 100, group) for site in "abcd" for group in (None, disease)]
        study = simulate_study(cohorts, regions=32)
        hit = ["Hippocampus" in name for name in study.region_names]
        return np.array([v[~study.is_control][:, hit].mean() for v in (study.values, harmonized(study))])

    planted, kept = patients(-0.5) - patients(0)
    assert kept == pytest.approx(planted, rel=0.05)


def test_one_gross_cell_moves_nobody_else(study):
    values = study.values.copy()
    values[0, 8] *= 1000
    moved = (harmonized(study.with_values(values)) - harmonized(study))[1:] / study.values.std(axis=0)
    assert np.abs(moved).max() < 0.3


@pytest.mark.parametrize("names", [["size", "other"], ["Left-Inf-Lat-Vent", "Left-Hippocampus"]])
def test_sizes_stay_positive_and_in_order_where_an_offset_exceeds_them(names):
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 100)
    values = np.exp(rng.normal(size=(200, 2)) * [0.6, 0.05]) * np.array([[100, 90], [300, 110]])[site]
    values[100:104] = np.array([[0], [1], [2], [3]])
    study = Study.build(values, names, pd.DataFrame({"site": site}))
    assert (harmonized(study, "sequential")[100:104] < 0).all()
    result = harmonized(study)[100:]
    assert (result[0] == 0).all()
    np.testing.assert_array_equal(result.argsort(axis=0), values[100:].argsort(axis=0))
    assert (np.diff(np.sort(result, axis=0), axis=0) > 0).all()


def test_voxels_with_empty_and_tiny_values_in_several_blocks(monkeypatch):
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 40)
    values = np.maximum(rng.uniform(0, 0.6, 512) + 0.1 * (rng.normal(size=(80, 512)) + site[:, None]), 0)
    values[:, :8], values[::2, 8:16] = 0.0, 1e-12
    study = Study.build(values, VoxelGrid(np.ones((8, 8, 8), bool), np.eye(4)), pd.DataFrame({"site": site}))
    result = harmonized(study)
    np.testing.assert_array_equal(np.sign(result), np.sign(values))
    assert abs(result[site == 1].mean() - result[site == 0].mean()) < 0.01
    monkeypatch.setattr(estimation, "_CELLS_AT_ONCE", 8000)
    np.testing.assert_allclose(harmonized(study), result, atol=1e-9)


def test_signed_values_cross_zero_freely():
    rng, site = np.random.default_rng(0), np.repeat([0, 1], 200)
    truth = rng.normal(size=(400, 2))
    names = ["Left-Hippocampus", "Right-Hippocampus"]
    study = Study.build(truth + 6 * site[:, None] - 3, names, pd.DataFrame({"site": site}))
    assert np.abs(harmonized(study) - truth).max() < 0.3


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.floats(-50, 50), st.floats(0.2, 5), st.booleans())
def test_the_map_of_a_size_is_positive_and_rises(shift, stretch, is_logged):
    values = np.geomspace(1e-3, 1e3, 200)[:, None]
    change = (stretch - 1) * (np.log(values) if is_logged else values) + shift
    result = changed(values, change, np.array([is_logged]), np.array([False]))[:, 0]
    assert result[0] > 0
    assert (np.diff(result) > 0).all()


@pytest.mark.parametrize("n", [3, 6, 30])
def test_a_log_spread_has_the_stated_mean_and_error(n):
    people = np.random.default_rng(0).normal(size=(n, 20_000))
    spreads = np.abs(people - people.mean(axis=0)).sum(axis=0) / np.sqrt(n * (n - 1))
    value, error = Summary(None, np.full(20_000, n), None, None, spreads, 1.0, None, 1.0).log_spreads(0.0)
    assert value.mean() == pytest.approx(np.log(np.sqrt(2 / np.pi)), abs=0.03)
    assert value.var() == pytest.approx(error[0], rel=0.12)


def test_errors_that_a_sites_regions_share_are_not_believed():
    rng = np.random.default_rng(0)
    noise = Estimates(
        np.sqrt(0.5) * (rng.normal(size=(40, 1)) + rng.normal(size=(40, 80))), np.ones((40, 80))
    )
    assert Prior.of(noise, 0.5).posterior(noise).std() < 0.2


@pytest.mark.parametrize("name", ["abide1", "autism_adhd", "fcon1000", "qtim", "travelling_heads"])
def test_real_tables_have_no_negative_size(shared_data, name):
    study = neuroharm.load(shared_data / "tidy" / f"{name}.tsv")
    study = study.take(study.has_covariates & study.site.is_in(*study.controls().site.present))
    result = harmonized(study)
    assert (result[study.values > 0] > 0).all()
    assert np.nanmin(result) >= 0


def test_abides_sites_can_hardly_be_told_apart(shared_data):
    study = neuroharm.load(shared_data / "tidy" / "abide1.tsv")
    table = harmonize(study, neuroharm.create(defaults.HARMONIZER), Options(), Context()).tables[
        "harmonization"
    ]
    accuracy = table.frame.set_index("statistic").loc["site_accuracy"]
    assert accuracy.after <= 2 * accuracy.ideal
