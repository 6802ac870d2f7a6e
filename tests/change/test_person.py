import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.outputs.participant.change import _verdict
from neuroharm.pipeline.histories import _histories
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame
from tests.change.test_analysis import words_of

HIPPOCAMPUS = "Left-Hippocampus"
PLAN = FollowUp(3, (1, 2), noise=0.04)


def frame_of(*cohorts, seed=0):
    return simulate_frame(cohorts, regions=12, seed=seed)


def saved(folder, follow_up):
    model = neuroharm.create("gp").fit(frame_of(Cohort("a", 100, follow_up=follow_up)))
    neuroharm.save_model(model, folder / "model.npz")
    return model, {"model": folder / "model.npz", "same_site": ["a"], "nprocs": 1}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("model"), PLAN)


@pytest.fixture
def patient():
    return frame_of(
        Cohort("a", 1, Disease("ill", rates={"Hippocampus": -12}), (50, 50), follow_up=PLAN), seed=1
    )


def test_a_person_gets_one_page_and_a_table_that_a_run_on_one_visit_leaves(trained, patient, tmp_path):
    model, options = trained
    neuroharm.run(patient, tmp_path, "participant", **options)
    stem = tmp_path / "sub-0001" / "sub-0001_desc-change"
    page, table = stem.with_name(f"{stem.name}_report.html"), pd.read_csv(f"{stem}_zscores.tsv", sep="\t")
    assert "is unusual for a healthy person" in words_of(page) and "Left hippocampus" in words_of(page)
    np.testing.assert_allclose(table["change_z"], model.change_scores(patient).to_numpy().ravel())
    outside = (table["z"] < table["expected_low"]) | (table["z"] > table["expected_high"])
    assert outside.any() and outside.equals(table["change_z"].abs() > 1.96)
    visits = json.loads(stem.with_name(f"{stem.name}_zscores.json").read_text())["Visits"]
    assert visits[0]["p_value"] is None and visits[2]["p_value"] < 0.05

    neuroharm.run(patient[2:], tmp_path, "participant", no_report=True, **options)
    assert page.exists()
    neuroharm.run(patient, tmp_path, "participant", no_report=True, **options)
    assert not page.exists()


def test_the_trajectory_is_the_persons_own_values_in_time_order(trained, patient):
    model = trained[0]
    study = model.aligned(patient[::-1])
    (history,) = _histories(study, model, [Path("sub-0001")] * 3, True)
    first, axis = history.charts.trajectories[0], history.charts.axis
    assert (first.title, axis) == ("Left hippocampus (mm³)", "Age")
    np.testing.assert_allclose(first.visits[:, :2], patient[["age", HIPPOCAMPUS]], rtol=1e-6)
    assert np.isnan(first.visits[0, 2:]).all() and (first.visits[1:, 1] < first.visits[1:, 2]).all()

    (history,) = _histories(model.aligned(patient.assign(age=50)), model, [history.folder] * 3, True)
    assert history.charts.axis == "Visit" and "No date or age" in history.cautions[0]


def test_a_steady_loss_that_no_one_visit_shows_is_found_over_the_whole_period(trained):
    model, ill = trained[0], Disease("ill", rates={"Hippocampus": -3})
    study = model.aligned(frame_of(Cohort("a", 20, ill, (40, 60), follow_up=FollowUp(8, (1, 1), noise=0.04))))
    people = _histories(study, model, [Path("sub")] * len(study), False)
    assert np.mean([person.change.p_value[1:] <= 0.05 for person in people]) < 0.3
    assert np.mean([_verdict(person).p_value <= 0.05 for person in people]) > 0.7


def test_a_model_that_knows_no_change_draws_the_trajectory_and_says_so(patient, tmp_path):
    neuroharm.run(patient[:2], tmp_path / "out", "participant", **saved(tmp_path, None)[1])
    (page,) = (tmp_path / "out" / "sub-0001").glob("*desc-change*")
    assert "learnt nothing about change" in words_of(page) and "grey bar" not in words_of(page)
    assert "There are no change scores" in next(tmp_path.glob("out/logs/participant_*.log")).read_text()
