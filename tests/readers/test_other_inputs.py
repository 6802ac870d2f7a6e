import gzip

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from neuroharm import load, run
from neuroharm.errors import DataError, NeuroharmWarning
from neuroharm.plugin import PluginSpec, Reader, hookimpl, registry
from neuroharm.readers.audit import audit, usable


class Broken(Reader):
    def accepts(self, path):
        raise RuntimeError("no licence")

    def read(self, path):
        raise NotImplementedError


class Records(Reader):
    def accepts(self, path):
        return path.suffix == ".records"

    def read(self, path):
        return pd.read_json(path)


def test_reader_plugins_come_first_and_a_broken_one_is_passed_over(frame, write, monkeypatch):
    class Hooks:
        @hookimpl
        def neuroharm_readers(self):
            return [PluginSpec(name.lower(), "", name) for name in ("Broken", "Records")]

    plugins = registry.Registry()
    plugins.add(Hooks(), "example")
    monkeypatch.setattr(registry.Registration, "load", lambda self: globals()[self.spec.target])
    for name, known in plugins.plugins.items():
        monkeypatch.setitem(registry.installed().plugins, name, known)
    with pytest.warns(NeuroharmWarning, match="'broken'.*no licence"):
        study = load(write("study.records", frame.to_json()))
    np.testing.assert_allclose(study.values, frame.iloc[:, 6:])


@pytest.fixture
def maps(write, tmp_path):
    maps = np.random.default_rng(0).normal(size=(4, 3, 3, 3)).astype(np.float32)
    maps[0, 1, 1, 1], maps[:, 0, 0, 0] = 0, 1
    for number, image in enumerate(maps):
        path = write(f"sub-{number}/anat/sub-{number}_label-GM_probseg.nii.gz", "")
        nib.save(nib.Nifti1Image(image, np.eye(4)), path)
    nib.save(nib.Nifti1Image(np.ones((3, 3, 3), np.uint8), np.eye(4)), tmp_path / "mask.nii.gz")
    write("participants.tsv", "participant_id\tage\n3\t23\n2\t22\n1\t21\n0\t20\n")
    return maps.reshape(4, -1)


def test_a_folder_of_images(maps, tmp_path):
    study = load(tmp_path, mask=tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(study.values, maps)
    assert list(study.numbers("age")) == [20, 21, 22, 23]
    varying = usable(study)
    assert varying.grid.mask.sum() == len(varying.regions) == 26
    assert audit(varying).tables["participants_by_site"].frame["people"].sum() == 4


def test_a_table_of_images(maps, write, tmp_path):
    images = [f"sub-{number}/anat/sub-{number}_label-GM_probseg.nii.gz" for number in (2, 9, 0)]
    table = write("scans.tsv", pd.DataFrame({"id": ["c", "absent", "a"], "age": [1, 2, 3], "image": images}))
    study = load(table, mask=tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(study.values, maps[[2, 0]])
    assert [entry.participant_id for entry in study.history.exclusions] == ["absent"]
    with pytest.raises(DataError, match="no 'image' column"):
        load(tmp_path / "participants.tsv", mask=tmp_path / "mask.nii.gz")


def test_hostile_ids_stay_inside_the_output(frame, write, tmp_path):
    frame.loc[:3, "participant_id"] = ["../../escape", "=HYPERLINK(1)", "<script>x</script>", "/tmp/abs"]
    table = write("in/table.tsv", frame)
    output = tmp_path / "a" / "b" / "out"
    run(table, output, "participant", no_report=True, nprocs=1)
    written = [path for path in tmp_path.rglob("*") if path.is_file() and path != table]
    assert all(path.is_relative_to(output) for path in written)
    assert sum(path.name.endswith("_morph.tsv") for path in written) == len(frame)
    np.testing.assert_array_equal(np.sort(load(output).values, axis=0), np.sort(frame.iloc[:, 6:], axis=0))


@pytest.mark.filterwarnings("ignore:No --mask")
@pytest.mark.parametrize("mask", ["mask.nii.gz", None])
def test_a_damaged_image_is_an_exclusion(maps, tmp_path, mask):
    first, _, third, _ = sorted(tmp_path.glob("sub-*/anat/*"))
    first.write_text("a pointer to the image")
    third.write_bytes(gzip.compress(gzip.decompress(third.read_bytes())[:-20]))
    study = load(tmp_path, mask=mask and tmp_path / mask, image_pattern="sub-*.nii.gz")
    np.testing.assert_array_equal(study.values, maps[[1, 3]][:, study.grid.mask.ravel()])
    assert list(study.numbers("age")) == [21, 23]
    assert [entry.participant_id for entry in study.history.exclusions] == ["sub-0", "sub-2"]
