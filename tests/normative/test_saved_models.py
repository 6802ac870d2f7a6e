"""z do not depend on units, order or a trip through a file, and a bad file gets a clear error."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import neuroharm
from neuroharm.errors import DataError, ModelFileError, NeuroharmWarning
from neuroharm.simulate import Cohort, simulate_frame

FIXTURES = Path(__file__).parent / "fixtures"
COHORTS = [Cohort("a", 40), Cohort("b", 30), Cohort("c", 3), Cohort("lone", 1)]


@pytest.fixture(scope="module")
def training():
    return simulate_frame(COHORTS, regions=8)


@pytest.fixture(scope="module")
def new():
    return simulate_frame([Cohort(site, 5) for site in ("a", "c", "lone", "other")], regions=8, seed=1)


@pytest.fixture(scope="module", params=["gp", "gp-exact"])
def make(request):
    return lambda: neuroharm.create(request.param, **({"steps": 5} if request.param == "gp-exact" else {}))


@pytest.fixture
def saved(training, tmp_path):
    neuroharm.save_model(neuroharm.create("gp").fit(training), tmp_path / "model.npz", keep_small_sites=True)
    return tmp_path / "model.npz"


def test_units_do_not_matter(make, training, new):
    def converted(frame):
        study = neuroharm.load(frame)
        study = study.with_values((study.values - 3000) * np.logspace(-9, 9, 8))
        return study.with_columns(age=study.numbers("age") * 12, eTIV=study.numbers("eTIV") / 1e6)

    assert_allclose(make().fit(converted(training)).z(converted(new)), make().fit(training).z(new), atol=1e-7)


def test_order_does_not_matter(make, training, new):
    def shuffled(frame, seed):
        return frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)

    expected = make().fit(training).zscores(new)
    z = make().fit(shuffled(training, 1)).zscores(shuffled(new, 2))
    assert_allclose(z.loc[expected.index, expected.columns], expected, atol=1e-7)


def test_an_adapted_model_survives_a_file_and_scores_one_person(make, training, new, tmp_path):
    model = make().fit(training).adapt(new[new["site"] == "other"])
    neuroharm.save_model(model, tmp_path / "model.npz", keep_small_sites=True)
    loaded = neuroharm.load_model(tmp_path / "model.npz")
    assert_array_equal(loaded.z(new), model.z(new))
    assert_allclose(loaded.z(new.tail(1)), model.z(new)[-1:], atol=1e-9)


def test_an_unknown_level_is_an_error(saved, new):
    with pytest.raises(DataError, match="sex"):
        neuroharm.load_model(saved).zscores(new.assign(sex=(new["sex"] == "M").astype(int)))


@pytest.mark.parametrize("name", ["gp", "sequential", "combat"])
@pytest.mark.parametrize(("factor", "said"), [(1e-3, "1,000 times smaller"), (100, "100 times larger")])
def test_a_site_in_another_unit_is_an_error(training, new, name, factor, said):
    model, regions = neuroharm.create(name).fit(training), list(neuroharm.load(new).region_names)
    converted = new[new["site"] == "other"].copy()
    converted[regions] *= factor
    with pytest.raises(DataError, match=f"site other, volume is about {said}"):
        model.adapt(converted)


def test_a_folder_that_does_not_exist_is_named(saved, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model\.npz"):
        neuroharm.save_model(neuroharm.load_model(saved), tmp_path / "absent" / "model.npz")


def test_a_gp_file_holds_no_participants_data(saved, training):
    with np.load(saved) as arrays:
        manifest = arrays["manifest"].tobytes().decode()
        stored = [arrays[name] for name in arrays if name != "manifest"]
    numbers = [*np.concatenate([array.ravel() for array in stored])]
    json.loads(manifest, parse_float=lambda text: numbers.append(float(text)))
    assert not any(len(training) in array.shape for array in stored)
    assert not np.isin(training.select_dtypes("number"), numbers).any()
    assert not any(person in manifest for person in training["participant_id"])

    model = neuroharm.load_model(saved)
    assert model.sites_ == ("a", "b", "c")
    for posterior in (model.norms_[0].mean, model.norms_[0].spread):
        assert not posterior.offsets[:, model.columns_.index("lone")].any()
        assert not posterior.site_means[2:, 1:].any()
    assert not model.holds_participant_data
    assert neuroharm.create("gp-exact").holds_participant_data


def test_a_file_of_format_1_gives_the_z_that_it_always_gave():
    """The files are never remade: if this fails, users' saved models have changed their meaning."""
    scans, expected = (pd.read_csv(FIXTURES / f"format_1_{name}.tsv", sep="\t") for name in ("scans", "z"))
    model = neuroharm.load_model(FIXTURES / "format_1_gp.npz")
    expected[~scans["age"].between(14.7, 85)] = np.nan
    with pytest.warns(NeuroharmWarning, match="No z for 2 scans: age"):
        pd.testing.assert_frame_equal(model.zscores(scans), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ModelFileError, match="damaged or cut short"):
        neuroharm.load_model(saved)


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_foreign_files_are_refused_and_run_no_code(tmp_path):
    marker = tmp_path / "unpickled"
    (tmp_path / "pickle.npz").write_bytes(pickle.dumps(MakesAFile(marker)))
    np.savez(tmp_path / "objects.npz", manifest=np.array([MakesAFile(marker)]))
    np.savez(tmp_path / "arrays.npz", weights=np.ones(3))
    for name in ("pickle", "objects", "arrays"):
        with pytest.raises(ModelFileError, match="not a neuroharm model file"):
            neuroharm.load_model(tmp_path / f"{name}.npz")
    assert not marker.exists()


def test_a_newer_format_asks_for_an_upgrade(saved):
    with np.load(saved) as stored:
        arrays = dict(stored)
    manifest = {**json.loads(arrays["manifest"].tobytes()), "format_version": 99}
    np.savez(saved, **{**arrays, "manifest": np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)})
    with pytest.raises(ModelFileError, match="Upgrade"):
        neuroharm.load_model(saved)
