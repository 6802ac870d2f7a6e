"""The normative analysis, from a study to its tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import neuroharm
from neuroharm.analyses.normative.analysis import Options, normative
from neuroharm.errors import DesignError
from neuroharm.execution import Context
from neuroharm.readers.audit import usable
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.simulate.images import Lesion, simulate_images
from neuroharm.study import Factor

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ATROPHY, NOTHING = Disease("atrophy", {"Left-Hippocampus": -2.0}), Disease("nothing", {})


def run(study, model=None, **options):
    return normative(study, model or neuroharm.create("gp"), Options(**options), Context())


def frame(result, name):
    return result.tables[name].frame


def z_of(result):
    table = frame(result, "zscores")
    return table.iloc[:, table.columns.get_loc("group") + 1 :].to_numpy()


def draw(*cohorts, regions=12, **options):
    return simulate_study(cohorts, regions=regions, **options)


@pytest.fixture(scope="module")
def study():
    return draw(Cohort("a", 80), Cohort("b", 60), Cohort("a", 20, ATROPHY), Cohort("b", 30, ATROPHY))


@pytest.fixture(scope="module")
def result(study):
    return run(study)


def test_the_planted_region_stands_out(result):
    regions = frame(result, "deviation_regions").query("group == 'atrophy'").set_index("region")
    assert regions.index[regions["effect_size"].abs() > 1].tolist() == ["Left-Hippocampus"]
    found = regions.loc["Left-Hippocampus"]
    assert found["ci_low"] < -1.9 < found["ci_high"]
    assert found["q_value"] < 1e-10
    assert found["share_low"] > 0.3
    assert frame(result, "deviation_groups")["n"].tolist() == [140, 50]


def test_the_tables_follow_from_the_zscores(study, result):
    z, summary, fit = z_of(result), frame(result, "deviation_summary"), frame(result, "normative_fit")
    assert_array_equal(summary["n_extreme"], np.sum(np.abs(z) > 1.96, axis=1))
    assert_allclose(summary["extreme_value"], np.abs(z).max(axis=1))
    controls = z[study.is_control]
    assert_allclose(np.sort(summary["extreme_value_p"][study.is_control]), np.arange(1, 141) / 140)
    assert_allclose(fit["z_skew"], stats.skew(controls))
    assert_allclose(fit["z_kurtosis"], stats.kurtosis(controls))
    calibration = frame(result, "normative_calibration").set_index(["by", "level"])
    assert calibration.loc[("site", "b"), "z_sd"] == pytest.approx(controls[80:].std())
    assert (calibration.groupby("by")["n"].sum() == 140).all()
    leading = {"participant_id", "site", "group", "region", *study.region_names}
    assert all(set(table.frame) - leading <= set(table.columns) for table in result.tables.values())


def test_points_scatter_around_the_curves(result):
    curves, points = frame(result, "centiles"), frame(result, "centile_points")
    inside = []
    for (region, sex), shown in points.groupby(["region", "sex"]):
        curve = curves[(curves["region"] == region) & (curves["sex"] == sex)]
        low, high = (np.interp(shown["age"], curve["age"], curve[name]) for name in ("p25", "p75"))
        inside += list((low < shown["value"]) & (shown["value"] < high))
    assert 0.45 < np.mean(inside) < 0.55


def test_no_one_is_scored_by_a_model_that_saw_them(study):
    twice = study.take(np.r_[0, np.arange(len(study))])
    twice = twice.with_columns(session_id=Factor.of(["2"] + ["1"] * len(study)))
    values = twice.values.copy()
    values[0] *= 1.1
    before, after = z_of(run(twice, folds=3)), z_of(run(twice.with_values(values), folds=3))
    assert_array_equal(before[1], after[1])
    assert not np.allclose(before[2:], after[2:])


def test_patients_values_train_nothing_and_rows_may_come_in_any_order(study, result):
    values = np.where(study.is_control[:, None], study.values, study.values * 2)
    z = z_of(run(study.with_values(values).take(slice(None, None, -1))))[::-1]
    assert_allclose(z[study.is_control], z_of(result)[study.is_control], atol=1e-8)


def test_repeat_scans_do_not_sharpen_the_tests(study, log_normal):
    repeated = study.take(np.tile(np.arange(len(study)), 3))
    repeated = repeated.with_columns(session_id=Factor.of(np.repeat(list("123"), len(study))))
    once, thrice = (frame(run(s, log_normal), "deviation_regions") for s in (study, repeated))
    pd.testing.assert_frame_equal(once, thrice)


def test_null_studies_with_group_confounded_by_site_and_age():
    cohorts = Cohort("a", 60), Cohort("a", 15, NOTHING), Cohort("b", 15), Cohort("b", 60, NOTHING, (45, 75))
    tables = [frame(run(draw(*cohorts, seed=seed), folds=5), "deviation_regions") for seed in range(25)]
    assert sum((table["q_value"] < 0.05).any() for table in tables) <= 4
    assert np.mean(pd.concat(tables)["p_value"].dropna() < 0.05) < 0.09


def test_a_site_without_controls_is_scored_flagged_and_not_tested():
    result = run(draw(Cohort("a", 40), Cohort("b", 40), Cohort("a", 10, ATROPHY), Cohort("c", 7, ATROPHY)))
    summary = frame(result, "deviation_summary")
    assert np.isfinite(z_of(result)).all()
    assert_array_equal(summary["unseen_site"], summary["site"] == "c")
    assert frame(result, "deviation_groups")["n"].tolist() == [80, 10]
    assert len(result.exclusions) == 7
    assert any("Site c (7 scans)" in note for note in result.notes)


def test_empty_regions_and_rare_levels_are_listed_not_fatal(study):
    values, sex = study.values.copy(), study.factor("sex").labels
    values[3:140, 0], sex[5] = np.nan, "X"
    result = run(study.with_values(values).with_columns(sex=Factor.of(sex)))
    expected = np.zeros(values.shape, dtype=bool)
    expected[5] = expected[:, 0] = True
    assert_array_equal(np.isnan(z_of(result)), expected)
    assert {(e.participant_id, e.region) for e in result.exclusions} == {
        ("sub-0006", None),
        (None, study.region_names[0]),
    }


def test_the_papers_filter_keeps_well_explained_regions(study, result):
    explained = frame(result, "normative_fit")["explained_variance"]
    filtered = run(study, least_explained=explained.median())
    assert (frame(filtered, "deviation_summary")["n_regions"] == 6).all()
    tested = frame(filtered, "deviation_regions").query("group == 'atrophy'")["p_value"].notna()
    assert_array_equal(tested, explained > explained.median())


def test_a_study_of_one_age_has_z_but_no_curves(study):
    result = run(study.with_columns(age=np.full(len(study), 20.0)), folds=3)
    assert np.isfinite(z_of(result)).all()
    assert "centiles" not in result.tables


def test_a_very_small_study_is_refused_norms_of_its_own(log_normal):
    with pytest.raises(DesignError, match="at least 10 controls"):
        run(draw(Cohort("a", 9), Cohort("a", 30, ATROPHY)), log_normal)


def test_minimal_models_get_what_they_can_support(study, log_normal, relative):
    simple, joint = run(study, log_normal), run(study, relative)
    assert frame(simple, "normative_fit")["msll"][0] < -0.05
    assert "centiles" in simple.tables
    assert frame(joint, "normative_fit")[["msll", "explained_variance"]].isna().all(axis=None)
    assert set(simple.tables) - set(joint.tables) == {"centiles", "centile_points"}


def test_a_saved_model_is_adapted_with_its_new_controls_out_of_sample(result):
    new = draw(Cohort("a", 5), Cohort("new", 8), Cohort("bare", 4, ATROPHY), seed=1, site_shift=2)
    scored = run(new, result.model)
    z = z_of(scored)
    assert_allclose(z[:5], result.model.z(new)[:5])
    assert np.abs(z[5:13]).mean() > 1.05 * np.abs(scored.model.z(new)[5:13]).mean()
    assert np.abs(z[5:13].mean(axis=0)).mean() < 0.4
    assert (result.model.sites_, scored.model.sites_) == (("a", "b"), ("a", "b", "new"))
    assert frame(scored, "deviation_summary")["unseen_site"].sum() == 4
    assert any("already knows site a" in note for note in scored.notes)


def test_a_saved_model_scores_one_patient_and_knows_its_own_controls(study, result):
    assert_allclose(z_of(run(study.take(slice(-1, None)), result.model)), result.model.z(study)[-1:])
    assert any("in-sample" in note for note in run(study, result.model).notes)


def test_a_saved_model_that_cannot_adapt_says_so(study, log_normal):
    result = run(draw(Cohort("new", 12)), log_normal.fit(study))
    assert frame(result, "deviation_summary")["unseen_site"].all()
    assert any("not adapted" in note for note in result.notes)


def test_a_lesion_is_found_among_voxels():
    lesion = Lesion()
    study = simulate_images([Cohort("a", 40), Cohort("a", 20, NOTHING)], voxel_mm=14, lesion=lesion)
    result = run(study, folds=3)
    patients = frame(result, "deviation_regions").query("not is_control")
    assert lesion.voxels(study.grid)[patients["p_value"].argmin()]
    assert "centiles" not in result.tables


@pytest.mark.parametrize("source", ["tidy/abide1.tsv", "freesurfer/fs741_ds004604"])
def test_real_controls_are_calibrated(shared_data, source):
    overall = frame(run(usable(neuroharm.load(shared_data / source))), "normative_calibration").iloc[0]
    assert 0.04 < overall["share_beyond_1.96"] < 0.06
    assert overall["share_beyond_3.29"] < 0.004


def test_a_region_in_which_half_of_the_controls_lie_on_a_floor_gets_no_z():
    study = draw(Cohort("a", 100), Cohort("b", 100))
    values = study.values.copy()
    for region, share in enumerate((0.5, 0.3)):
        values[:, region] = values[:, region].clip(min=np.quantile(values[:, region], share))
    result = run(study.with_values(values))
    assert np.isnan(z_of(result)[:, 0]).all()
    assert 0.8 < np.nanstd(z_of(result)[:, 1]) < 1.3
    assert any(entry.region == study.region_names[0] for entry in result.exclusions)
