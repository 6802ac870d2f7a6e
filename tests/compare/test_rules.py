"""The rules of ``--exclude`` and ``--flag``, and the count of people after each."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm.errors import Caution, NothingSelectedError, UsageError
from neuroharm.readers.audit.flow import participant_flow
from neuroharm.readers.exclusion import excluded
from neuroharm.simulate import Cohort, Disease, simulate_frame
from neuroharm.study.rules import matching


@pytest.fixture(scope="module")
def frame():
    ill = Disease("ill", {})
    frame = simulate_frame([Cohort(site, 20, who) for site in "AB" for who in (None, ill)], regions=24)
    rng = np.random.default_rng(0)
    frame["QC rating"] = rng.choice(["OK", "maybe", "Fail", None], len(frame))
    frame["FIQ"] = np.where(rng.random(len(frame)) < 0.2, np.nan, rng.normal(100, 15, len(frame)).round())
    frame["euler"] = np.r_[-900, rng.normal(-40, 10, len(frame) - 1).round()]
    return frame


@pytest.fixture(scope="module")
def study(frame):
    return neuroharm.load(frame)


@pytest.mark.parametrize(
    ("rule", "query"),
    [
        ("age>40", "age > 40"),
        (" Age <= 40.5 ", "age <= 40.5"),
        ("fiq<90", "FIQ < 90"),
        ("FIQ=n/a", "FIQ != FIQ"),
        ("FIQ!=100", "FIQ != 100 and FIQ == FIQ"),
        ("qc_rating=fail,MAYBE", "`QC rating` in ['Fail', 'maybe']"),
        ("QC rating!=ok", "`QC rating` in ['Fail', 'maybe']"),
        ("site=a&sex=F&age>30", "site == 'A' and sex == 'F' and age > 30"),
        ("euler<-200", "euler < -200"),
        ("Left-Putamen>5000", "`Left-Putamen` > 5000"),
    ],
)
def test_a_rule_matches_what_pandas_selects(frame, study, rule, query):
    expected = frame.index.isin(frame.query(query).index)
    assert expected.any() and not expected.all()
    assert (matching(study, rule, "--exclude") == expected).all()


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("agee>40", "Did you mean 'age'"),
        ("age", "not a rule"),
        ("age=>40", "not a rule"),
        ("age>forty", "is not one"),
        ("site>1", "use = or !="),
        ("site=C", "no scan has the site"),
        ("qc rating=failed", "Did you mean"),
        ("flagged=motion", "no flag 'motion'"),
    ],
)
def test_a_slip_in_a_rule_is_refused(study, rule, said):
    with pytest.raises(UsageError, match=said):
        excluded(study, [rule])


@given(
    st.lists(st.sampled_from([*"<>=!&,' -.e1", "age", "site", "FIQ", "n/a", "A", "__import__"]), max_size=6)
)
def test_any_text_is_a_rule_or_is_refused_clearly(study, words):
    try:
        assert matching(study, "".join(words), "--exclude").shape == (len(study),)
    except UsageError as error:
        assert str(error).startswith("--exclude")


def test_the_flow_counts_each_person_at_the_first_rule_that_removes_them(frame, study):
    kept = excluded(study, ["flagged=euler", "age>60", "site=B"])
    old = (frame["age"] > 60) & (frame.index > 0)
    removed = [1, old.sum(), ((frame["site"] == "B") & ~old).sum()]
    flow = participant_flow(kept).frame
    assert flow["people_removed"].tolist()[1:] == removed
    assert flow["people_left"].tolist() == [80, *(80 - np.cumsum(removed))]
    assert len(kept) == flow["people_left"].iloc[-1]


def test_someone_with_a_scan_left_is_not_counted_as_removed(frame):
    visits = pd.concat([frame.assign(session_id="1"), frame.assign(session_id="2", age=frame["age"] + 2)])
    flow = participant_flow(excluded(neuroharm.load(visits), ["session_id=2"])).frame
    assert flow.iloc[-1][["scans_removed", "people_removed", "people_left"]].tolist() == [80, 0, 80]


def test_an_id_in_a_rule_stays_out_of_the_reason(frame, study):
    name = frame["participant_id"][5]
    (entry,) = excluded(study, [f"participant_id={name}"]).history.exclusions
    assert entry.participant_id == name
    assert name not in entry.reason


def test_rules_that_leave_nobody_stop_the_run(study):
    with pytest.raises(NothingSelectedError, match="whom to leave out"):
        excluded(study, ["age>0"])


def test_a_rule_hides_ids_under_any_heading_and_nothing_else(frame):
    own = frame.rename(columns={"participant_id": "ursi"}).assign(thyroid=["yes", "no"] * 40)
    rules = [f"ursi={own['ursi'][5]}", "thyroid=yes&site=A"]
    steps = participant_flow(neuroharm.load(own, id_column="ursi", exclude=rules)).frame["step"]
    assert steps.tolist()[1:] == ["matched by --exclude ursi=…", "matched by --exclude thyroid=yes&site=A"]


def test_a_value_that_was_read_as_another_is_matched_or_refused(frame):
    coded = frame.replace({"sex": {"F": "Female", "M": "Male"}, "site": {"A": "A&M"}}).fillna({"FIQ": -9999})
    study = neuroharm.load(coded)
    assert matching(study, "site=A&M&sex=Female", "").sum() == len(frame.query("site == 'A' and sex == 'F'"))
    for rule, said in {
        "FIQ=-9999": "FIQ=n/a",
        "sex=2": "no scan has",
        "qc rating=ok|fail": "no scan",
    }.items():
        with pytest.raises(UsageError, match=said):
            matching(study, rule, "--exclude")


def test_a_rule_on_people_who_were_not_chosen_is_no_slip(frame):
    chosen = frame.query("site == 'A'")["participant_id"].tolist()
    study = neuroharm.load(frame, participant_label=chosen, exclude=["site=B"])
    assert len(study) == 40
    assert any(isinstance(note, Caution) and "matches no scan" in note for note in study.history.notes)
