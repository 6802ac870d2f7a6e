"""A fitted model reads a DataFrame as it read its training scans, and says whom it learnt from."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroharm
from neuroharm.errors import DataError
from neuroharm.simulate import Cohort, Disease, simulate_frame

OPTIONS = {
    "site_column": "magnet",
    "group_column": "arm",
    "control_label": "2",
    "age_column": "old",
    "age_unit": "months",
    "sex_column": "s",
    "recode": {"s": {1: "M", 2: "F"}},
}
ILL = Disease("ill", {"Hippocampus": -2})


def coded(frame):
    codes = {"group": 1 + (frame["group"] == "control"), "sex": 1 + (frame["sex"] == "F")}
    names = {"site": "magnet", "group": "arm", "age": "old", "sex": "s"}
    return frame.assign(age=frame["age"] * 12, **codes).rename(columns=names)


@pytest.fixture(scope="module")
def plain():
    return simulate_frame(
        [Cohort("a", 30, ages=(22, 58)), Cohort("b", 30, ages=(22, 58)), Cohort("b", 9, ILL, ages=(22, 58))],
        regions=10,
    )


@pytest.fixture(scope="module")
def path(plain, tmp_path_factory):
    path = tmp_path_factory.mktemp("roles") / "model.npz"
    neuroharm.save_model(neuroharm.create("gp").fit(neuroharm.load(coded(plain), **OPTIONS)), path)
    return path


@pytest.fixture(scope="module")
def model(path):
    return neuroharm.load_model(path, same_sex_codes=True, same_codes="arm")


@pytest.fixture(scope="module")
def clinic():
    return simulate_frame(
        [Cohort("c", 12, ages=(22, 58)), Cohort("c", 12, ILL, ages=(22, 58))], regions=10, seed=2
    )


@pytest.mark.parametrize(
    ("name", "method"), [("gp", "zscores"), ("sequential", "adapt"), ("combat", "adapt")]
)
def test_a_saved_recoding_of_sex_is_asked_about_unless_the_scans_are_its_own(
    plain, clinic, tmp_path, name, method
):
    neuroharm.save_model(neuroharm.create(name).fit(neuroharm.load(coded(plain), **OPTIONS)), tmp_path / "m")
    loaded = neuroharm.load_model(tmp_path / "m", same_codes=["arm"])
    loaded.transform(coded(plain))
    for frame in (coded(clinic), coded(clinic).astype({"s": float}).rename(columns={"s": "S"})):
        with pytest.raises(DataError, match=r"would read 1 as M, 2 as F.*same_sex_codes=True"):
            getattr(loaded, method)(frame)
    getattr(loaded, method)(coded(clinic).assign(s=clinic["sex"]))
    getattr(loaded, method)(neuroharm.load(coded(clinic), **OPTIONS))


def test_adapting_on_words_does_not_vouch_for_the_codes(path, clinic):
    adapted = neuroharm.load_model(path).adapt(clinic)
    adapted.zscores(coded(clinic))
    for scans in (coded(clinic).head(3), coded(clinic).iloc[:3, :6]):
        with pytest.raises(DataError, match="same_sex_codes"):
            adapted.values_at(scans, 0)


@pytest.mark.parametrize(
    "groups", [{"control_label": "2"}, {"recode": {"arm": {1: "ill", 2: "control"}}, "control_label": []}]
)
def test_saved_codes_of_groups_are_asked_about_before_adapting_but_not_scoring(
    plain, clinic, tmp_path, groups
):
    study = neuroharm.load(coded(plain).assign(s=plain["sex"]), **OPTIONS | {"recode": {}} | groups)
    neuroharm.save_model(neuroharm.create("gp").fit(study), tmp_path / "m")
    loaded, scans = neuroharm.load_model(tmp_path / "m"), coded(clinic).assign(s=clinic["sex"])
    assert_allclose(loaded.z(scans), loaded.z(clinic), atol=1e-6)
    with pytest.raises(DataError, match=r"In column 'arm'.*same_codes=\['arm'\]"):
        loaded.adapt(scans.assign(arm=3 - scans["arm"]))
    vouched = neuroharm.load_model(tmp_path / "m", same_codes=["arm"])
    assert_allclose(vouched.adapt(scans).z(clinic), loaded.adapt(clinic).z(clinic), atol=1e-6)


def test_another_covariates_codes_are_asked_about_but_not_a_code_for_missing(plain, clinic, tmp_path):
    def handed(frame):
        return frame.assign(hand=1 + np.arange(len(frame)) % 2)

    recode = {"hand": {1: "left", 2: "right"}, "sex": {9: None}}
    study = neuroharm.load(handed(plain), covariates=["age", "sex", "hand"], recode=recode)
    neuroharm.save_model(neuroharm.create("gp").fit(study), tmp_path / "m")
    with pytest.raises(DataError, match=r"1 as left, 2 as right.*same_codes=\['hand'\]"):
        neuroharm.load_model(tmp_path / "m").zscores(handed(clinic))
    scans = handed(clinic).assign(sex=["9", *clinic["sex"][1:]])
    with pytest.warns(neuroharm.errors.NeuroharmWarning, match="left empty: 1 scan"):
        neuroharm.load_model(tmp_path / "m", same_codes=["hand"]).zscores(scans)


def test_a_frame_is_read_by_the_roles_and_else_by_the_usual_names(model, plain):
    expected = neuroharm.create("gp").fit(plain)
    for frame in (coded(plain), coded(plain).assign(site="elsewhere"), plain):
        assert_allclose(model.z(frame), expected.z(plain), atol=1e-6)
        assert not model.flags(frame)["unseen_site"].any()
    assert_allclose(model.values_at(coded(plain).iloc[:, :6], 1), expected.values_at(plain, 1), rtol=1e-6)


def test_adapting_learns_from_the_controls_alone(model):
    new = simulate_frame(
        [Cohort("c", 12, ages=(61, 66)), Cohort("c", 20, ILL, ages=(22, 58))], regions=10, seed=1
    )
    adapted = model.adapt(coded(new))
    assert_allclose(adapted.z(coded(new)), model.adapt(new).z(new), atol=1e-6)
    assert adapted.reference_sample_ == (72, ("a", "b", "c"), (20, 70), ("aseg",), None, None, 0)
    assert model.reference_sample_.people == 60


def test_adapting_to_a_study_adds_its_roles(model):
    new = simulate_frame([Cohort("c", 12, ages=(22, 58))], regions=10, seed=1).rename(
        columns={"site": "place"}
    )
    assert not model.adapt(neuroharm.load(new, site_column="place")).flags(new)["unseen_site"].any()


def test_a_harmonizer_reads_by_the_roles(plain):
    study = neuroharm.load(coded(plain), **OPTIONS)
    harmonizer = neuroharm.create("sequential").fit(study)
    assert_array_equal(harmonizer.transform(coded(plain)), harmonizer.transform(study))


def test_an_ignored_site_column_stays_ignored(plain):
    study = neuroharm.load(plain, site_column="none")
    assert not neuroharm.create("gp").fit(study).flags(plain)["unseen_site"].any()


def test_years_where_the_model_read_months_are_refused(model, plain):
    with pytest.raises(DataError, match="'old' in months"):
        model.zscores(coded(plain).assign(old=plain["age"]))


def test_the_manifest_describes_the_sample_and_holds_no_date(plain, tmp_path):
    twice = plain.loc[plain.index.repeat(2)].assign(session_id=["20190304", "20200304"] * len(plain))
    scans = twice.assign(freesurfer_version="7.4.1", scan_date=twice["session_id"])
    neuroharm.save_model(neuroharm.create("sequential").fit(scans), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        text = arrays["manifest"].tobytes().decode()
    assert "20190304" not in text
    assert json.loads(text)["format_version"] == 2
    assert json.loads(text)["reference_sample"] == {
        "name": None,
        "unnamed_sites": 0,
        "people": 60,
        "sites": ["a", "b"],
        "ages": [20, 60],
        "atlases": ["aseg"],
        "freesurfer_versions": ["7.4.1"],
    }


def test_a_file_of_format_1_says_what_it_can():
    model = neuroharm.load_model(Path(__file__).parent / "fixtures" / "format_1_gp.npz")
    sample, (low, high) = model.reference_sample_, model.ranges_["age"]
    assert (sample.people, sample.freesurfer_versions, sample.sites) == (None, None, model.sites_)
    assert sample.ages[0] < low < high < sample.ages[1]
    assert "aseg" in sample.atlases
