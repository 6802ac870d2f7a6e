"""``abnormality`` and ``conditional_zscores`` of fitted, adapted and saved models, and in a run."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.plugin.model_file import packed
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.study import Study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:No z for")


def draw(n, seed, sites="ab", **options):
    return simulate_study([Cohort(site, n) for site in sites], regions=24, seed=seed, **options)


@pytest.fixture(scope="module")
def model():
    return neuroharm.create("gp").fit(draw(200, 0))


def test_new_controls_are_calibrated_at_fitted_and_at_adapted_sites(model):
    adapted = model.adapt(draw(15, 2, "mnopqr"))
    for scans in (draw(600, 1), draw(200, 1, "mnopqr")):
        assert 0.025 < np.mean(adapted.abnormality(scans)["p_value"] <= 0.05) < 0.075
        assert adapted.conditional_zscores(scans).to_numpy().std() == pytest.approx(1, abs=0.05)


def test_a_fit_to_few_controls_is_calibrated_on_people_that_it_has_not_seen():
    scans = draw(200, 99, "a")
    p_values = [
        neuroharm.create("gp").fit(draw(20, seed, "a")).abnormality(scans)["p_value"] for seed in range(8)
    ]
    assert np.nanmean(np.where(np.isnan(p_values), np.nan, np.less_equal(p_values, 0.05))) < 0.08


def test_a_lesion_is_found_and_named_in_the_rows_of_the_input(model):
    frame = draw(20, 1).to_frame().set_axis(range(100, 140))
    frame["Left-Hippocampus"] *= 0.55
    frame.loc[100, "Right-Caudate"] = np.nan
    found = model.abnormality(frame)
    assert found.index.equals(frame.index) and found["n_regions"].tolist() == [23] + [24] * 39
    assert (found["p_value"] <= 0.05).mean() > 0.9
    assert (found["oddest_region"] == "Left-Hippocampus").mean() > 0.9


def test_loss_in_both_hippocampi_is_found(model):
    frame = draw(40, 1).to_frame()
    frame[["Left-Hippocampus", "Right-Hippocampus"]] *= 0.7
    found = model.abnormality(frame)
    assert (found["p_value"] <= 0.05).mean() > 0.8 and (found["kind"] == "extreme").mean() > 0.8


def test_an_unseen_site_gets_no_p_value(model):
    with pytest.warns(NeuroharmWarning, match="include the scanner's effect"):
        found = model.abnormality(draw(5, 1, "am"))
    assert found["p_value"].isna().tolist() == found["unseen_site"].tolist() == [False] * 5 + [True] * 5


def test_files_and_pickles_keep_the_scores_but_not_the_controls(tmp_path):
    controls, scans = draw(30, 2, "m"), draw(5, 1, "am")
    adapted = neuroharm.create("gp").fit(draw(30, 0)).adapt(controls)
    pickled = pickle.dumps(adapted)
    assert controls.values[0].tobytes() not in pickled
    neuroharm.save_model(adapted, tmp_path / "model.npz")
    for again in (pickle.loads(pickled), neuroharm.load_model(tmp_path / "model.npz", same_sites=["a", "m"])):
        assert again.abnormality(scans).equals(adapted.abnormality(scans))


def test_a_model_without_them_says_why(model):
    few = neuroharm.create("gp").fit(draw(4, 0))
    assert packed(few)
    with pytest.raises(DesignError, match="at least 10 controls"):
        few.abnormality(draw(4, 0))
    old = neuroharm.create("gp")
    old.set_state({name: value for name, value in model.get_state().items() if name != "brain_norms"})
    with pytest.raises(DesignError, match="without whole-brain scores"):
        old.adapt(draw(10, 0, "m")).conditional_zscores(draw(4, 0))


def test_a_total_does_not_explain_away_the_loss_in_its_part():
    study = draw(150, 0)
    values = np.column_stack([study.values, study.values.sum(axis=1)])
    names, scans = [*study.region_names, "SubCortGrayVol"], study.scan_table(covariates=True)
    with_total = Study.build(values, names, scans)
    conditional = neuroharm.create("gp").fit(with_total).conditional_zscores(with_total)
    assert conditional.pop("SubCortGrayVol").isna().all()
    alone = neuroharm.create("gp").fit(study).conditional_zscores(study)
    assert_allclose(conditional, alone, atol=0.2)


def test_a_run_finds_a_group_whose_lesions_differ_from_person_to_person(tmp_path):
    cohorts = [Cohort("a", 80), Cohort("a", 40, Disease("ill", {})), Cohort("a", 40, Disease("well", {}))]
    frame = simulate_study(cohorts, regions=24, seed=0).to_frame()
    rng = np.random.default_rng(0)
    for row in np.flatnonzero(frame["group"] == "ill"):
        frame.iloc[row, -rng.integers(1, 25)] *= rng.choice([0.6, 1.5])
    results = neuroharm.run(frame, tmp_path, analysis=["normative"], no_report=True, nprocs=1)
    groups = results["abnormality_groups"].set_index("group")
    assert groups.loc["ill", "q_value"] < 0.01 and groups.loc["ill", "difference"] > 0.8
    assert groups.loc["well", "q_value"] > 0.05
    assert results["conditional_zscores"].columns.equals(results["zscores"].columns)
    saved = neuroharm.load_model(tmp_path / "group" / "normative_model.npz")
    assert (
        np.corrcoef(saved.abnormality(frame)["p_value"][80:], results["abnormality"]["p_value"][80:])[0, 1]
        > 0.8
    )
