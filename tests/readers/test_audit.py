import numpy as np
import pandas as pd
import pytest
from scipy import stats

from neuroharm import load
from neuroharm.errors import DataError
from neuroharm.readers.audit import audit, usable
from neuroharm.simulate import Cohort, Disease, simulate_frame

ILL = Disease("ill", {})


@pytest.fixture
def study_frame():
    return simulate_frame([Cohort("a", 40), Cohort("b", 40), Cohort("b", 30, ILL, ages=(65, 90))], regions=20)


def test_usable_leaves_out_what_cannot_be_fitted(study_frame):
    frame = study_frame
    regions = list(frame.columns[6:])
    for row, name in enumerate(("age", "site", "group", "sex")):
        frame.loc[row, name] = None
    frame.loc[4, regions] = np.nan
    frame.loc[:80, regions[0]] = np.nan
    frame.loc[5:, regions[1]] = 1234.0
    study = usable(load(frame))
    assert (len(study), study.region_names) == (105, tuple(regions[2:]))
    left_out = {entry.participant_id or entry.region for entry in study.history.exclusions}
    assert left_out == {*frame["participant_id"][:5], *regions[:2]}
    assert usable(study).history == study.history


def test_a_covariate_is_dropped_only_if_it_never_varies(study_frame):
    study = usable(load(study_frame.assign(sex="M")))
    assert (len(study), study.covariates) == (110, ("age", "eTIV"))
    assert any("do not adjust for sex" in note for note in study.history.notes)
    male_controls = study_frame.assign(sex=study_frame["sex"].where(study_frame["group"] == "ill", "M"))
    assert usable(load(male_controls)).covariates == ("age", "sex", "eTIV")


def test_a_lone_scan_without_head_size_is_left_out(study_frame):
    study_frame.loc[0, ["site", "eTIV"]] = "elsewhere", np.nan
    study = usable(load(study_frame))
    assert (len(study), study.size_covariate) == (109, "eTIV")


def test_nothing_usable_is_an_error(study_frame):
    with pytest.raises(DataError, match="No region"):
        usable(load(study_frame.iloc[:, :6].assign(Lput=5000.0)))


def test_people_are_counted_once(study_frame):
    later = study_frame[:10].assign(session="2", age=lambda f: f["age"] + 2)
    result = audit(load(pd.concat([later, study_frame.assign(session="1")])))
    first = result.tables["participants_by_site"].frame.iloc[0]
    assert (first["site"], first["people"], first["scans"]) == ("a", 40, 50)
    assert first["age_mean"] == pytest.approx(study_frame["age"][:40].mean())
    assert first["female"] == (study_frame["sex"][:40] == "F").sum()


def test_confounding_agrees_with_scipy(study_frame):
    result = audit(load(study_frame))
    table = result.tables["audit_confounding"].frame.set_index("variable")
    is_ill = study_frame["group"] == "ill"
    welch = stats.ttest_ind(study_frame["age"][is_ill], study_frame["age"][~is_ill], equal_var=False)
    counts = pd.crosstab(study_frame["site"], is_ill)
    assert table.loc["age", "p_value"] == pytest.approx(welch.pvalue, rel=1e-6, abs=0)
    assert table.loc["site", "value"] == pytest.approx(stats.contingency.association(counts))
    assert table["confounded"].to_dict() == {"site": True, "age": True, "sex": False, "eTIV": False}
    assert any("outside the controls' range" in note for note in result.notes)


def test_flags_find_planted_faults_and_notes_name_nobody(study_frame):
    assert audit(load(study_frame)).tables["audit_flags"].frame.empty
    regions = study_frame.columns[6:]
    study_frame["SurfaceHoles"] = [400, *np.random.default_rng(0).integers(20, 60, 109)]
    study_frame["freesurfer_version"] = ["6.0"] * 20 + ["7.4.1"] * 90
    study_frame.loc[1, regions] *= 2
    study_frame.loc[2, regions] = study_frame.loc[3, regions]
    result = audit(load(study_frame))
    flags = result.tables["audit_flags"].frame
    assert list(flags["participant_id"]) == ["sub-0001", "sub-0002", "sub-0003", "sub-0004"]
    assert result.tables["audit_quality"].frame["freesurfer_versions"][0] == "6.0 (20), 7.4.1 (20)"
    assert any("mixed within a" in note for note in result.notes)
    assert "sub-" not in " ".join(result.notes)


def with_smaller_volumes_at_c(factor):
    """Among so many thicknesses that a median over all regions would not move."""
    frame = simulate_frame([Cohort(site, 12) for site in "abc"])
    frame.columns = [name.replace("_volume", "_thickness") for name in frame]
    frame[list(frame.filter(like="_thickness"))] = np.random.default_rng(0).normal(2.5, 0.1, (36, 68))
    frame.loc[frame["site"] == "c", list(frame.filter(regex="^(Left|Right)-"))] /= factor
    return frame


def test_a_site_in_another_unit_is_an_error():
    with pytest.raises(DataError, match=r"At c, volume is about 0\.001 times that at a, b"):
        load(with_smaller_volumes_at_c(1000))


@pytest.mark.parametrize("factor", [1, 3])
def test_a_site_far_from_the_others_is_noted(factor):
    notes = audit(load(with_smaller_volumes_at_c(factor))).notes
    assert any("At c, volume is under half" in note for note in notes) == (factor > 2)
