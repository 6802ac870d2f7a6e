import json

import numpy as np
import pandas as pd
import pytest

from neuroharm import load
from neuroharm.errors import DataError, UsageError


def people(**columns):
    n = len(next(iter(columns.values())))
    return pd.DataFrame({**columns, "Left-Putamen": 5000.0 + np.arange(n)})


def notes(study):
    return " ".join(study.history.notes)


@pytest.mark.parametrize(
    ("labels", "controls"),
    [
        (["HC", "AD"], ["HC"]),
        (["Healthy volunteer", "unhealthy", "non-control"], ["Healthy volunteer"]),
        (["CN", "CN to MCI"], ["CN"]),
        (["Never-Depressed Control", "disease control"], ["Never-Depressed Control"]),
        (["TD", "ASD"], ["TD"]),
        (["HC", "TD", "PIGD"], ["HC"]),
        (["normal pressure hydrocephalus", "AD"], []),
    ],
)
def test_the_usual_words_for_controls(labels, controls):
    study = load(people(dx=labels))
    assert list(study.group[study.is_control].present) == controls


def test_spellings_of_one_label_are_one():
    study = load(people(group=["Control", "control ", "control", "AD"], site=["NYU", "NYU", "nyu", "NYU"]))
    assert (study.group.present, study.site.present) == (("AD", "control"), ("NYU",))


def test_coded_groups_are_never_guessed():
    frame = people(DX_GROUP=[1, 2, 2, -9999])
    with pytest.raises(DataError, match=r"'DX_GROUP'.*1, 2.*--recode.*--control-label"):
        load(frame)
    assert list(load(frame, control_label=2).is_control) == [False, True, True, False]
    for column in ("DX_GROUP", "group"):
        study = load(frame, recode={column: {1: "autism", 2: "control"}})
        assert list(study.group.labels) == ["autism", "control", "control", None]
    assert not load(frame[:1], control_label=2).is_control.any()
    with pytest.raises(UsageError, match="'3' is not a group"):
        load(frame, control_label=[2, 3])


def test_which_column_holds_the_group():
    frame = people(group=["taskA", "taskB", "taskA"], diagnosis=["HC", "HC", "MDD"], type=["T1"] * 3)
    assert load(frame).group.present == ("HC", "MDD")
    assert load(frame, group_column="none").is_control.all()
    with pytest.raises(DataError, match="--group-column"):
        load(frame.assign(group=["control", "active", "control"]))
    assert "everyone is the reference" in notes(load(frame[["type", "Left-Putamen"]]))
    with pytest.raises(UsageError, match="Did you mean 'diagnosis'"):
        load(frame, group_column="diagnossis")


def test_a_data_set_of_patients_alone_can_say_so():
    study = load(people(age=[20, 30]), recode={"group": {"control": "MDD"}, "site": {"study": "clinic"}})
    assert (study.group.present, study.site.present, study.is_control.any()) == (("MDD",), ("clinic",), False)


def test_ids_under_any_heading():
    assert load(people(Proband=["x1", "x2"])).factor("participant_id").present == ("x1", "x2")
    assert load(people(IQ=["101", "99"])).factor("participant_id").present == ("row-1", "row-2")


def test_groups_in_ids():
    frame = people(id=["sub-CTL01", "sub-ODP01"])
    assert "--group-from-id" in notes(load(frame))
    assert list(load(frame, group_from_id="[A-Z]+").is_control) == [True, False]


def test_sex():
    assert list(load(people(Gender=["MALE", "f", "other", "U"])).factor("sex").labels) == [
        "M",
        "F",
        "O",
        None,
    ]
    coded = people(sex=[1, 2])
    assert load(coded).factor("sex").present == ("1", "2")
    with pytest.raises(DataError, match="--recode sex"):
        load(coded, add_input=people(sex=["M", "F"]))
    with pytest.raises(DataError, match="--recode sex D=n/a"):
        load(people(sex=["M", "D"]))


def test_ages():
    ages = load(people(age=["025", "89+", "030Y", "18 months", "-9999", "999", "unknown"])).numbers("age")
    np.testing.assert_array_equal(ages, [25, 89, 30, 1.5, np.nan, np.nan, np.nan])
    assert list(load(people(interview_age=[120, 126])).numbers("age")) == [10, 10.5]
    with pytest.raises(DataError, match="--age-unit"):
        load(people(age=[240, 300]))
    assert list(load(people(age=[240, 300]), age_unit="months").numbers("age")) == [20, 25]
    assert "no age column" in notes(load(people(sex=["M", "F"])))


def test_age_ranges_come_with_their_remedy():
    frame = people(age=["20-25", "25-30"])
    with pytest.raises(DataError, match=r"--recode age 20-25=22\.5 25-30=27\.5"):
        load(frame)
    assert list(load(frame, recode={"age": {"20-25": 22.5, "25-30": 27.5}}).numbers("age")) == [22.5, 27.5]
    assert load(frame, covariates="none").covariates == ()


def test_sidecars_sessions_and_phenotypes(write, tmp_path):
    write("derivatives/fs/t.tsv", people(id=["sub-01_ses-1", "sub-01_ses-2", "sub-01_ses-3", "sub-02_ses-1"]))
    write("participants.tsv", "participant_id\tage\tsex\tsite\nsub-01\t240\t1\tA\nsub-02\t360\t2\tA\n")
    sidecar = {"age": {"Units": "month"}, "sex": {"Levels": {"1": {"Description": "Female"}, "2": "male"}}}
    write("participants.json", json.dumps(sidecar))
    write("sub-01/sub-01_sessions.tsv", "session_id\tage\tsite\nses-1\t20\tA\nses-02\t22\tB\nses-3\tn/a\tB\n")
    write("phenotype/clinic.tsv", "participant_id\tdx\tIQ\nsub-02\t1\t95\nsub-01\t0\t105\n")
    write("phenotype/clinic.json", json.dumps({"dx": {"Levels": {"0": "healthy control", "1": "epilepsy"}}}))
    study = load(tmp_path, covariates=["age", "sex", "iq"])
    np.testing.assert_array_equal(study.numbers("age"), [20, 22, np.nan, 30])
    assert list(study.site.labels) == ["A", "B", "B", "A"]
    assert list(study.factor("sex").labels) == ["F", "F", "F", "M"]
    assert list(study.is_control) == [True, True, True, False]
    assert list(study.numbers("IQ")) == [105, 105, 105, 95]
    assert list(study.person) == [0, 0, 0, 1]


def test_ids_keep_their_zeros(write):
    both = write("both.tsv", "id\tage\n1\t20\n01\t30\n")
    assert list(load(people(id=["sub-01", "sub-1"]), participants=both).numbers("age")) == [30, 20]
    stripped = write("stripped.tsv", "id\tage\n7\t20\n120\t30\n5\t40\n")
    study = load(people(id=["007", "120", "200"]), participants=stripped)
    np.testing.assert_array_equal(study.numbers("age"), [20, 30, np.nan])
    assert [entry.participant_id for entry in study.history.exclusions] == ["5"]
    with pytest.raises(DataError, match="--id-column"):
        load(people(id=["a", "b"]), participants=both)


def test_two_files_that_disagree(write, tmp_path):
    write("t.tsv", people(id=["a", "b"], sex=["M", "F"]))
    listed = write("participants.tsv", "participant_id\tsex\na\tM\nb\tM\n")
    with pytest.raises(DataError, match=r"b has two values of sex.*--participants"):
        load(tmp_path)
    assert load(tmp_path, participants=listed).factor("sex").present == ("M",)


def test_head_size():
    frame = people(ICV=[1.5e6] * 18 + [9e5, -9999], BrainSegVol=[1e6] * 20)
    study = load(frame)
    assert np.isnan(study.numbers("eTIV")).tolist() == [False] * 18 + [True] * 2
    assert (study.covariates, study.size_covariate) == (("eTIV",), "eTIV")
    worse = load(frame[12:])
    assert worse.covariates == ()
    assert "over a tenth" in notes(worse)
    assert load(frame[12:], covariates="eTIV").covariates == ("eTIV",)


def test_covariates(frame):
    study = load(frame.assign(IQ=100.0, hand="L"), covariates=["Age", "ICV", "IQ", "hand"])
    assert study.covariates == ("age", "eTIV", "IQ", "hand")
    assert [block.covariates for block in study.blocks][1] == ("age", "IQ", "hand")
    assert load(frame, measure="thickness").covariates == ("age", "sex")
    for name, message in (("group", "the answer"), ("site", "always modelled"), ("weight", "no column")):
        with pytest.raises(UsageError, match=message):
            load(frame, covariates=name)
    with pytest.raises(DataError, match="text among its numbers"):
        load(frame.assign(IQ=[*map(str, range(100, 111)), "high"]), covariates="IQ")


def test_several_data_sets(write):
    first = write("north/measures.tsv", people(id=["1", "2"], dx=["HC", "AD"], Lcaud=[1.0, 2.0]))
    second = write("south/measures.tsv", people(id=["1", "2"], ill=["no", "yes"]))
    study = load(first, add_input=[second], group_column="ill", control_label="no")
    assert len(set(study.person)) == 4
    assert study.site.present == ("north_measures", "south_measures")
    assert load(first).site.present == study.site.present[:1]
    assert list(study.is_control) == [True, False, True, False]
    assert study.region_names == ("Left-Putamen",)
    assert [entry.region for entry in study.history.exclusions] == ["Left-Caudate"]
    with pytest.raises(UsageError, match="given twice"):
        load(first, add_input=first)
    with pytest.raises(UsageError, match="no column 'nowhere'"):
        load(first, add_input=second, site_column="nowhere")


def test_numbered_sites_belong_to_their_data_set():
    assert len(load(people(site=[1, 2]), add_input=people(site=[1, 3])).site.present) == 4
    assert load(people(site=["NYU"]), add_input=people(site=["NYU"])).site.present == ("NYU",)
