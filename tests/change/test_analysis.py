import html
import re

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.errors import DesignError
from neuroharm.plugin.analysis import Inputs
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame, simulate_study

HIPPOCAMPUS, REGIONS = "Left-Hippocampus", 12
ILL, PLAN = Disease("dementia", rates={"Hippocampus": -6.0}), FollowUp(3, (0.5, 3), 0.2, noise=0.04)
QUICK = {"nprocs": 1, "resamples": 0, "set": {"normative.folds": 3}}


def frame_of(*cohorts, seed=0):
    return simulate_frame(cohorts, regions=REGIONS, seed=seed)


def analysed(data, model=None):
    study = neuroharm.load(data) if isinstance(data, pd.DataFrame) else data
    given = {"normative_model": model, "as_read": study} if model else {}
    normative = neuroharm.create("normative", folds=3).run(Inputs(study, **given))
    return neuroharm.create("change").run(Inputs(study, results={"normative": normative}, **given))


def words_of(page):
    return html.unescape(re.sub(r"<(style|iframe).*?</\1>|<[^>]*>", "", page.read_text(), flags=re.S))


@pytest.fixture(scope="module")
def frame():
    rare = Cohort("a", 3, Disease("rare"), follow_up=PLAN)
    cohorts = [Cohort(site, n, who, follow_up=PLAN) for site in "ab" for who, n in ((None, 40), (ILL, 20))]
    return frame_of(*cohorts, rare)


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("change")
    return neuroharm.run(frame, folder, analysis=["change"], **QUICK), folder


def test_the_tables_have_each_later_scan_and_the_planted_rate(frame, run):
    results, later = run[0], frame[frame["session_id"] != "ses-1"]
    scores, leading = results["change_zscores"], ["participant_id", "session_id", "site", "group"]
    assert list(scores) == list(results["zscores"]) == list(results["change_conditional_zscores"])
    assert scores[leading].to_numpy().tolist() == later[leading].to_numpy().tolist()
    means = scores.groupby("group")[HIPPOCAMPUS].mean()
    assert means["dementia"] < -2 and abs(means["control"]) < 0.3
    assert 0.9 < results["change_calibration"]["z_sd"][0] < 1.1
    regions = results["change_regions"].set_index("region")
    assert set(regions["group"]) == {"dementia"} and regions["p_value"].idxmin() == HIPPOCAMPUS
    assert regions.loc[HIPPOCAMPUS, "ci_low"] < -6 < regions.loc[HIPPOCAMPUS, "ci_high"]


def test_the_report_has_a_finding_and_a_map_and_no_one_in_particular(run):
    text = words_of(run[1] / "report.html")
    assert "The rate of change in dementia differs from the controls' in 1 of 12 regions" in text
    assert "first scan only" in text and "The rate of change in rare was not tested" in text
    assert "sub-0" not in text and "% in rare" not in text
    assert list(run[1].glob("figures/map_change*.svg")) and list(
        run[1].glob("tpl-*/anat/*desc-change*.nii.gz")
    )


def test_the_saved_model_scores_a_new_patient_in_python_and_in_a_run(run, tmp_path):
    path, patients = (
        run[1] / "group" / "normative_model.npz",
        frame_of(Cohort("a", 8, ILL, follow_up=PLAN), seed=1),
    )
    expected = neuroharm.load_model(path, same_sites=["a"]).change_scores(patients).dropna()
    options = {"model": path, "same_site": ["a"], "analysis": ["change"], "no_report": True}
    scores = neuroharm.run(patients, tmp_path, **options, **QUICK)["change_zscores"]
    np.testing.assert_allclose(scores[list(expected)], expected)
    assert expected[HIPPOCAMPUS].mean() < -2


def test_a_saved_model_without_repeats_learns_change_from_the_study(frame):
    model = neuroharm.create("gp").fit(frame_of(Cohort("elsewhere", 150, ages=(18, 85))))
    result = analysed(frame, model)
    assert 0.9 < result.tables["change_calibration"].frame["z_sd"][0] < 1.1
    assert result.model.change_norms_[-1].sites == ("a", "b") and not model.change_norms_


def test_a_saved_models_own_controls_are_not_passed_off_as_held_out(frame, run):
    result = analysed(frame, neuroharm.load_model(run[1] / "group" / "normative_model.npz"))
    assert "change_calibration" not in result.tables and "these very controls" in result.notes[0]


def test_people_without_a_group_do_not_teach_a_saved_model(frame):
    model = neuroharm.create("gp").fit(frame_of(Cohort("elsewhere", 150, ages=(18, 85))))
    with pytest.raises(DesignError, match="No control has a repeat scan"):
        analysed(frame.drop(columns="group"), model)


def test_no_one_is_scored_by_what_their_own_family_taught():
    study = simulate_study([Cohort("a", 24, follow_up=FollowUp(), family_size=2)], regions=REGIONS)
    normative = neuroharm.create("normative", folds=3).run(Inputs(study))

    def scores():
        result = neuroharm.create("change").run(Inputs(study, results={"normative": normative}))
        return result.tables["change_zscores"].frame[HIPPOCAMPUS]

    before = scores()
    normative.tables["zscores"].frame.loc[1, HIPPOCAMPUS] += 2
    moved = np.abs(scores() / before - 1)
    assert moved[1] == 0 and moved[2:].median() > 0.1


def test_with_few_control_pairs_groups_are_tested_but_no_one_is_scored():
    plan = FollowUp(2, (2, 3), noise=0.04)
    result = analysed(
        frame_of(Cohort("a", 30), Cohort("a", 6, follow_up=plan), Cohort("a", 25, ILL, follow_up=plan))
    )
    assert "change_zscores" not in result.tables and "Only 6 controls have a repeat scan" in result.notes[0]
    assert result.tables["change_regions"].frame.set_index("region").loc[HIPPOCAMPUS, "q_value"] < 0.05


@pytest.mark.parametrize(
    ("plan", "change", "why"),
    [
        (FollowUp(moved_to="new"), {}, "Scanner and visit cannot be told apart"),
        (
            FollowUp(),
            {"session_id": ["north", "south"] * 30, "age": np.repeat(np.arange(30, 60), 2)},
            "--session-order",
        ),
        (FollowUp(dropout=0.9), {}, "a repeat scan, and it takes 10"),
    ],
)
def test_where_change_cannot_be_analysed_the_reason_says_what_the_rest_used(plan, change, why):
    with pytest.raises(DesignError, match=f"{why}.* first scan only"):
        analysed(frame_of(Cohort("old", 30, follow_up=plan)).assign(**change))


def test_one_person_in_no_known_order_is_left_out_and_recorded():
    frame = frame_of(Cohort("a", 30, follow_up=FollowUp()))
    frame.loc[:1, "session_id"], frame.loc[:1, "age"] = ["north", "south"], 40.0
    result = analysed(frame)
    assert result.tables["change_summary"].frame["p_value"].isna().tolist() == [True] + [False] * 29
    assert [entry.participant_id for entry in result.exclusions] == ["sub-0001"] * 2


def test_a_new_freesurfer_version_between_visits_gives_no_number():
    frame = frame_of(Cohort("a", 20, follow_up=FollowUp()))
    versions = ["6.0.0", "7.4.1"] * 3 + ["7.4.1"] * 34
    mixed = frame.assign(freesurfer_version=versions)
    with pytest.raises(DesignError, match="differs between the visits of 3 people"):
        analysed(mixed)
    with pytest.raises(DesignError, match="differs between the visits of 3 people"):
        neuroharm.create("gp").fit(frame).change_scores(mixed)
    assert "change_summary" in analysed(mixed.assign(site=versions)).tables


def test_later_scans_that_were_left_out_are_not_called_absent(frame):
    study = neuroharm.load(frame, exclude=["session_id!=1"])
    with pytest.raises(DesignError, match=r"other scans of these people could not be used.*--exclude"):
        analysed(study)


def test_a_study_of_single_scans_gets_a_short_line():
    with pytest.raises(DesignError, match=r"^Everyone has one scan\.$"):
        analysed(frame_of(Cohort("a", 30)))


@pytest.mark.parametrize("name", ["qtim", "eso_psychosis"])
def test_real_controls_are_calibrated(shared_data, tmp_path, name):
    source = shared_data / "tidy" / f"{name}.tsv"
    overall = neuroharm.run(source, tmp_path, analysis=["change"], no_report=True, **QUICK)[
        "change_calibration"
    ].iloc[0]
    assert 0.9 <= overall["z_sd"] <= 1.1 and 0.04 <= overall["share_beyond_1.96"] <= 0.065
