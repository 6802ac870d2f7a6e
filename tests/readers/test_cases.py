"""Inputs as researchers save them: each gives the right study, or a stop whose options lead to it."""

import numpy as np
import pandas as pd
import pytest

from neuroharm.errors import DataError
from tests.readers.test_questions import analysed


@pytest.fixture
def cases(shared_data):
    return shared_data.parent / "cases" / "reading"


def counts(study):
    return len(study), int(study.is_first_scan.sum()), len(study.regions)


@pytest.mark.parametrize(
    ("case", "scans", "people", "regions"),
    [
        ("baseline-dropped", 110, 80, 32),
        ("repeats-without-session", 72, 60, 16),
        ("files-skipped/gz", 80, 80, 32),
        ("files-skipped/utf16", 80, 80, 32),
        ("files-skipped/sub", 246, 246, 100),
        ("ordinary-formats/cp1252.csv", 80, 80, 32),
        ("ordinary-formats/utf16.txt", 80, 80, 32),
        ("ordinary-formats/t.csv.gz", 80, 80, 32),
        ("ordinary-formats/nda_second_header.txt", 80, 80, 32),
        ("xlsx-hang", 80, 80, 32),
        ("wrong-reference/typical.csv", 80, 80, 32),
        ("etiv-dropped", 183, 183, 32),
    ],
)
def test_cases_that_need_no_option(cases, case, scans, people, regions):
    study = analysed(cases / case)
    assert counts(study) == (scans, people, regions)
    assert "age" in study.covariates
    assert study.has_visit_order
    assert ("eTIV" in study.covariates) == ("eTIV" in study.columns)


@pytest.mark.parametrize(
    ("case", "options", "scans", "controls"),
    [
        ("diagnosis-column-ignored", "--group-column asd --control-label 0", 60, 30),
        ("wrong-reference/td_pigd.csv", "--recode group TD=TD-patient", 80, 0),
        ("second-scanner-column", "--site-column mri_centre", 60, 60),
        ("ages/one_site_months.csv", "--age-unit-at ABIDE_STANFORD=months", 327, None),
        ("ages/years_and_mo.csv", "--age-column age_years", 80, 46),
    ],
)
def test_cases_that_stop(cases, case, options, scans, controls):
    with pytest.raises(DataError, match=options):
        analysed(cases / case)
    study = analysed(cases / case, options)
    assert len(study) == scans
    assert controls in (None, study.is_control.sum())


def test_cases_with_contradictions(cases):
    with pytest.raises(DataError, match=r"id columns.*disagree"):
        analysed(cases / "two-id-columns")
    with pytest.raises(DataError, match="--group-column diagnosis"):
        analysed(cases / "wrong-reference/arm_and_diagnosis.csv")
    with pytest.raises(DataError, match=r"(?s)_bl.*age never changes"):
        analysed(cases / "adni-tadpole/merge_two_visits.csv")


def test_wrong_join(cases):
    study, people = analysed(cases / "wrong-join/in"), pd.read_csv(cases / "wrong-join/in/participants.csv")
    ages = people.set_index(people["subject_id"].map("{:.0f}".format))["age"]
    np.testing.assert_array_equal(study.numbers("age"), ages[study.factor("participant_id").labels])
    assert len(study) == 79


def test_people_in_their_own_folder_with_coded_headings(cases, write):
    names = write(
        "names.csv",
        "DL_MUSE_Volume_702,ICV\nDL_MUSE_Volume_47,Right-Hippocampus\nDL_MUSE_Volume_48,Left-Hippocampus\n",
    )
    with pytest.raises(DataError, match="--column-names"):
        analysed(cases / "nichart-folder")
    study = analysed(cases / "nichart-folder", f"--column-names {names} --regions known")
    assert (counts(study), study.covariates) == ((60, 60, 2), ("age", "sex", "eTIV"))


def test_age_99(cases):
    table = pd.read_csv(cases / "ages/age99.csv")
    left_out = {
        x.participant_id for x in analysed(cases / "ages/age99.csv").history.exclusions if not x.region
    }
    assert left_out == set(table["participant_id"][table["age"] == 99])


def test_redcap_events(cases):
    study = analysed(cases / "ordinary-formats/redcap_events.csv", "--covariates sex")
    assert counts(study) == (160, 80, 32)
