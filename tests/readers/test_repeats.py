import numpy as np
import pandas as pd
import pytest

from neuroharm import load
from neuroharm.errors import DataError, NothingSelectedError


@pytest.fixture
def twice(frame):
    """Everyone's first scan, then everyone's second."""
    frame = frame.assign(participant_id=[f"s{number:02}" for number in range(len(frame))])
    second = frame.assign(age=frame["age"] + 1, **{"Left-Hippocampus": frame["Left-Hippocampus"] - 9})
    return pd.concat([frame, second], ignore_index=True)


def ending(twice, first, second):
    return twice.assign(participant_id=twice["participant_id"] + np.repeat([first, second], len(twice) // 2))


def assert_paired(study, twice):
    assert list(study.factor("participant_id").labels) == list(twice["participant_id"])
    assert study.is_first_scan.sum() == len(twice) // 2
    assert len(set(zip(study.person, study.factor("session_id").codes, strict=True))) == len(twice)
    np.testing.assert_array_equal(study.numbers("age"), twice["age"])


@pytest.mark.parametrize(
    "endings",
    [("_ses-1", "_ses-2"), ("/ses-a", "/ses-b"), ("_tp1", "_tp2"), ("_MR1", "_MR2"), ("_bl", "_m12")],
)
def test_visits_in_the_ids(twice, write, endings):
    study = load(write("t.csv", ending(twice, *endings)))
    assert_paired(study, twice)
    assert study.factor("session_id").present == tuple(end[1:] for end in endings)


def test_ids_that_end_in_their_session(twice):
    assert_paired(load(ending(twice, "_x", "_y").assign(visit=np.repeat(["x", "y"], 12))), twice)


def test_a_column_of_people_beside_the_scans_ids(twice, write):
    scans = twice.rename(columns={"participant_id": "PTID"}).assign(ID=np.arange(100, 124))
    scans.loc[23, "Left-Hippocampus"] = 0
    study = load(write("t.csv", scans))
    assert_paired(study, twice)
    assert [(entry.participant_id, entry.session_id) for entry in study.history.exclusions] == [
        ("s11", "123")
    ]
    assert len(set(load(scans, id_column="ID").person)) == 24


def test_a_qdec_table(twice, write):
    scans = ending(twice, "a", "b")
    people = scans.iloc[:, :5].rename(columns={"participant_id": "fsid"})
    people.insert(1, "fsid-base", twice["participant_id"])
    measures = write("aseg.tsv", scans.drop(columns=people.columns[2:]))
    assert_paired(load(measures, participants=write("long.qdec.tsv", people[::-1])), twice)


def test_sessions_can_be_chosen(twice):
    table = ending(twice, "_ses-1", "_ses-2_run-1")
    np.testing.assert_array_equal(load(table, session_label=2).numbers("age"), twice["age"][12:])
    with pytest.raises(NothingSelectedError, match="--session-label 3"):
        load(table, session_label=["ses-1", 3])


def test_ids_that_start_again_in_each_study(twice):
    table = twice.assign(study=np.repeat(["x", "y"], 12))
    assert len(set(load(table).person)) == 12
    assert len(set(load(table.assign(sex=np.repeat(["F", "M"], 12))).person)) == 24


def test_namesakes_stay_apart(twice):
    men = ending(twice, "_M1", "_M2").assign(sex="M")
    numbered_by_site = men.assign(subject=twice["participant_id"], site=np.repeat(["A", "B"], 12))
    couples = ending(twice, "_v1", "_v2").assign(sex=np.repeat(["F", "M"], 12))
    assert len(set(load(men).person)) == 24
    one_changes = ending(twice, "_v1", "_v2").assign(sex=["F"] + ["M"] * 23)
    scanners = ending(twice, "_20190304", "_20190305").assign(age=np.arange(20, 44))
    for table in (numbered_by_site, couples, one_changes, scanners):
        with pytest.raises(DataError, match=r"--repeats yes.*--repeats no"):
            load(table)
        assert [len(set(load(table, repeats=answer).person)) for answer in ("yes", "no")] == [12, 24]


def test_the_age_at_the_visit_wins_over_the_age_at_entry(twice):
    table = ending(twice, "_ses-1", "_ses-2").assign(
        age_at_visit=twice["age"], age=list(twice["age"][:12]) * 2
    )
    assert_paired(load(table), twice)


@pytest.mark.parametrize("endings", [("_ses-1", "_ses-2"), ("_tp1", "_tp2")])
def test_what_is_stated_at_baseline_holds_later(twice, write, endings):
    table = ending(twice, *endings)
    table.loc[12:, ["group", "sex", "site"]] = None
    study = load(write("t.csv", table))
    for name in ("group", "sex", "site"):
        assert list(study.factor(name).labels) == list(twice[name])
    np.testing.assert_array_equal(study.is_control, twice["group"] == "control")
    assert any("12 scans, a blank group" in note for note in study.history.notes)


def test_nothing_is_carried_over_a_stated_value_or_between_two(twice):
    table = pd.concat([twice, twice[:12]], ignore_index=True).assign(visit=np.repeat([1, 2, 3], 12))
    table.loc[[12, 24, 13], "group"] = ["autism", None, "other"]
    study = load(table, recode={"group": {"other": None}})
    assert np.flatnonzero(study.group.codes < 0).tolist() == [13, 24]


@pytest.mark.parametrize("endings", [("_1", "_2"), ("_T1", "_T2"), ("", "-02")])
def test_numbered_ids_that_look_like_visits_are_asked_about(twice, endings):
    table = ending(twice, *endings)
    with pytest.raises(DataError, match=r"--repeats yes.*--repeats no"):
        load(table)
    assert_paired(load(table, repeats="yes"), twice)
    assert len(set(load(table, repeats="no").person)) == 24


def test_numbered_ids_of_sites_and_couples_are_not(twice):
    assert len(set(load(ending(twice, "_1", "_2").assign(sex=np.repeat(["F", "M"], 12))).person)) == 24
    for sites in (("siteA", "siteB"), ("site1", "site2")):
        ids = [f"{site}_{number}" for site in sites for number in range(1, 13)]
        assert len(set(load(twice.assign(participant_id=ids, sex="F", age=[9, 10] * 12)).person)) == 24


def test_sessions_with_and_without_a_word_before_their_number(twice, write, tmp_path):
    table, about = twice.assign(visit=np.repeat([1, 2], 12)), ["age", "sex", "site", "group"]
    worded = table.assign(visit=np.repeat(["V1", "V2"], 12))[::-1]
    write("left.csv", table[["participant_id", "visit", "Left-Hippocampus"]])
    write("right.csv", worded[["participant_id", "visit", "Right-Hippocampus"]])
    write("people.csv", worded[["participant_id", "visit", *about]])
    study = load(tmp_path)
    assert_paired(study, twice)
    assert not np.isnan(study.values).any()
    write("people.csv", worded[["participant_id", *about]].assign(visit=np.repeat(["V1", "V0"], 12)))
    with pytest.raises(DataError, match="same names in both"):
        load(tmp_path)
