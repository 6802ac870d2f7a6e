"""Which scan is first, how long after it the others came, and who is related to whom."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from neuroharm import Study, load
from neuroharm.errors import DataError, DesignError, UsageError
from neuroharm.readers.audit import audit

REGION = "Left-Hippocampus"


def table(**columns):
    """One person's scans, unless there is a ``participant_id``."""
    frame = pd.DataFrame({"participant_id": "P01", **columns})
    return frame.assign(**{REGION: 4000.0 - np.arange(len(frame))})


def built(frame, **options):
    return Study.build(frame[[REGION]].to_numpy(), [REGION], frame.drop(columns=REGION), **options)


@pytest.fixture(params=[load, built])
def read(request):
    return request.param


@pytest.mark.parametrize(
    "sessions",
    [
        ["pre", "post"],
        ["ses-pre", "ses-post", "ses-followup"],
        ["ses-2", "ses-10"],
        ["sc", "bl", "m6", "m12", "y2"],
        ["baseline", "6mo", "1yr"],
        ["baseline_year_1_arm_1", "2_year_follow_up_y_arm_1"],
        ["tp2", "tp10"],
        ["initial", "fu2", "fu10"],
        ["test", "retest"],
        ["ses-2_run-2", "ses-2_run-10", "ses-10_run-1"],
        ["P01_pre", "P01_post"],
        ["b_20181231", "a_20190304"],
    ],
)
def test_names_give_the_order_where_ages_tie(read, sessions):
    study = read(table(session_id=sessions[::-1], age=30))
    assert study.visit.tolist() == list(range(len(sessions)))[::-1]
    assert study.factor("session_id")[study.is_first_scan].present == (sessions[0],)
    assert study.has_visit_order


def test_a_scan_without_a_session_is_before_a_numbered_one(read):
    study = read(table(session_id=["ses-2", None]))
    assert study.has_visit_order
    assert study.is_first_scan.tolist() == [False, True]


def test_dates_in_ids_join_and_order_scans_and_stay_out_of_the_notes():
    study = load(table(participant_id=["P02_20200304", "P02_20190304", "P03_20180101"], age=[31, 30, 50]))
    assert study.is_first_scan.tolist() == [False, True, True]
    assert_allclose(study.years_since_first_scan(), [1, 0, 0], atol=0.01)
    assert "20" not in " ".join(audit(study).notes)


@pytest.mark.parametrize(
    ("column", "dates"),
    [
        ("acq_time", ["1901-03-14T09:00:00", "1900-09-13T10:30:00"]),
        ("scan_date", pd.to_datetime(["2020-03-14", "2019-09-13"])),
        ("scan_date", [20200314, 20190913]),
        ("EXAMDATE", ["3/14/2020", "9/13/2019"]),
        ("EXAMDATE", ["14.03.2020", "12.09.2019"]),
        ("Visit Date", ["14-Mar-2020", "13SEP2019"]),
    ],
)
def test_dates_come_before_ages_and_names(read, column, dates):
    study = read(table(session_id=["ses-1", "ses-2"], age=[30, 31], **{column: dates}))
    assert study.is_first_scan.tolist() == [False, True]
    assert_allclose(study.years_since_first_scan(), [0.5, 0], atol=0.01)
    assert not study.clinical


@pytest.mark.parametrize(
    "dates", [["03/04/2019", "04/03/2019"], ["13/04/2019", "04/14/2019"], ["2019-03-04"] * 2]
)
def test_dates_in_doubt_are_not_used(read, dates):
    assert not read(table(session_id=["x", "y"], scan_date=dates)).has_visit_order


def test_ages_come_before_names_and_a_tie_is_no_interval(read):
    study = read(table(session_id=["ses-1", "ses-3", "ses-2"], age=[32.5, 30, 30]))
    assert study.visit.tolist() == [2, 1, 0]
    assert_array_equal(study.years_since_first_scan(), [2.5, np.nan, 0])


def test_a_stated_order_wins_and_must_fit(read):
    frame = table(session_id=["ses-a", "ses-b", "ses-c"], age=[30, 31, 32])
    assert read(frame, session_order=["c", "ses-a", "b"]).visit.tolist() == [1, 2, 0]
    with pytest.raises(UsageError, match="no session 'd'"):
        read(frame, session_order=["a", "b", "c", "d"])
    with pytest.raises(UsageError, match="omits ses-b"):
        read(frame, session_order=["a", "c"])


def test_one_person_alone_need_not_have_every_session():
    frame = table(participant_id=["1", "1", "2"], session_id=["a", "b", "c"])
    assert load(frame, session_order=list("cba"), participant_label="1").visit.tolist() == [1, 0]


@pytest.mark.parametrize("sessions", [["Siemens", "GE"], ["scanner2", "scanner1"], ["m6", "2"]])
def test_an_unknown_order_goes_by_name_and_says_so(read, sessions):
    study = read(table(session_id=sessions, age=30))
    assert study.is_first_scan.tolist() == [False, True]
    assert any("first by its session's name" in note for note in audit(study).notes)
    with pytest.raises(DesignError, match="--session-order"):
        study.years_since_first_scan()
    assert study.take(slice(1)).has_visit_order


def test_slices_and_blinding_keep_the_order(read):
    study = read(table(session_id=list("abc"), scan_date=["2022-01-01", "2021-01-01", "2019-01-01"]))
    later = study.blinded().take(slice(2))
    assert "scan_date" not in later.columns
    assert later.is_first_scan.tolist() == [False, True]
    assert_allclose(later.years_since_first_scan(), [1, 0], atol=0.01)


SCAN = st.tuples(
    st.sampled_from("pqr"),
    st.sampled_from(["pre", "post", "ses-2", "ses-10", "GE", None]),
    st.sampled_from([30.0, 31.0, np.nan]),
    st.sampled_from(["2019-03-04", "2020-01-01", None]),
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(SCAN, min_size=2, max_size=9), st.randoms())
def test_the_order_of_rows_changes_nothing(scans, random):
    frame = table(**pd.DataFrame(scans, columns=["participant_id", "session_id", "age", "scan_date"]))
    frame["family_id"] = frame["participant_id"].map({"p": "b", "r": "a"})
    order = random.sample(range(len(frame)), len(frame))
    study, shuffled = built(frame), built(frame.iloc[order])
    for name in ("visit", "is_first_scan", "family"):
        assert_array_equal(getattr(shuffled, name), getattr(study, name)[order])
    assert shuffled.has_visit_order == study.has_visit_order
    if study.has_visit_order:
        assert_array_equal(shuffled.years_since_first_scan(), study.years_since_first_scan()[order])


@pytest.mark.parametrize("heading", ["family_id", "FamilyID", "fam_id", "rel_family_id"])
def test_families_survive_blinding_and_a_table(heading):
    study = load(table(participant_id=list("abcde"), **{heading: [7, 10, 7, None, None]}))
    for same in (study, study.blinded(), load(study.to_frame())):
        assert same.family.tolist() == [3, 2, 3, 0, 1]
    assert "The 5 people are from 4 families." in audit(study).notes


def test_which_column_holds_families():
    frame = table(participant_id=list("abcd"), family=["yes", "no"] * 2, family_history=[1, 1, 0, 0])
    assert len(set(load(frame).family)) == 4
    assert set(load(frame).clinical) == {"family", "family_history"}
    assert len(set(load(frame.assign(family=[1, 2, 3, 3])).family)) == 3
    assert len(set(load(frame.assign(home=[1, 1, 1, 2]), family_column="home").family)) == 2
    assert len(set(load(frame.assign(family_id=1), family_column="none").family)) == 4


def test_families_of_different_data_sets_are_apart():
    frame = table(participant_id=list("ab"), family_id=1)
    assert load(frame, add_input=[frame, frame.drop(columns="family_id")]).family.tolist() == [
        0,
        0,
        1,
        1,
        2,
        3,
    ]


def test_a_person_has_one_family(read):
    frame = table(participant_id=list("aab"), session_id=list("121"), family_id=[None, "x", "x"])
    assert read(frame).take(np.array([0, 2])).family.tolist() == [0, 0]
    with pytest.raises(DataError, match="a has two family ids"):
        read(frame.assign(family_id=list("xyy")))


def test_clinical_columns_are_hidden_by_blinding():
    study = load(table(participant_id=list("ab"), age=[20, 30], sex="F", PANSS=[50, 70], family_id=[1, 2]))
    assert {name: column.tolist() for name, column in study.clinical.items()} == {"PANSS": [50, 70]}
    assert not study.blinded().clinical
