import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.errors import DataError, NeuroharmWarning, NoInputError, UsageError
from neuroharm.outputs.images import read_image_table, write_image_table
from neuroharm.outputs.tsv import read_tsv, text_columns, write_tsv
from neuroharm.readers.files.images import find_images, read_images
from neuroharm.results import Table
from neuroharm.simulate import Cohort, Disease
from neuroharm.simulate.images import Lesion, simulate_images, write_images
from neuroharm.study import VoxelGrid


@pytest.fixture(scope="module")
def study():
    return simulate_images([Cohort("a", 3), Cohort("b", 2, Disease("stroke", {}))], voxel_mm=16)


@pytest.fixture
def folder(study, tmp_path):
    return write_images(study, tmp_path / "maps")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def rewrite(path, change=lambda volume: volume, shift=0.0):
    image = nib.load(path)
    affine = image.affine + np.pad(np.full((3, 1), shift), ((0, 1), (3, 0)))
    nib.Nifti1Image(change(image.get_fdata(dtype=np.float32)), affine).to_filename(path)


def test_maps_come_back_as_written(study, folder):
    scans = find_images(folder, None)
    values, grid = read_images(scans["path"], folder / "mask.nii.gz")
    assert list(scans["participant_id"]) == list(study.factor("participant_id").labels)
    assert scans["session_id"].isna().all()
    np.testing.assert_allclose(values, study.values, rtol=1e-6)
    np.testing.assert_array_equal(grid.affine, study.grid.affine)


def test_without_a_mask_the_background_is_left_out(study, folder):
    with pytest.warns(NeuroharmWarning, match="No --mask"):
        _, grid = read_images(find_images(folder, None)["path"], None)
    np.testing.assert_array_equal(grid.mask, study.grid.mask)


def test_a_missing_voxel_is_not_a_zero(study, folder):
    paths = find_images(folder, None)["path"]
    hole = study.grid.unmask(np.arange(len(study.regions)) == 7)
    rewrite(paths[1], lambda volume: np.where(hole, np.nan, volume)[..., None])
    values, _ = read_images(paths, folder / "mask.nii.gz")
    assert np.argwhere(np.isnan(values)).tolist() == [[1, 7]]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: rewrite(path, shift=2.0), "affine"),
        (lambda path: rewrite(path, lambda volume: volume[1:]), "shape"),
        (lambda path: rewrite(path, lambda volume: np.stack([volume, volume], -1)), "one 3-D volume"),
        (lambda path: path.write_text("not an image"), "not a readable"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "not a readable"),
    ],
)
def test_a_bad_map_is_named(folder, damage, cause):
    paths = find_images(folder, None)["path"]
    damage(paths[2])
    with pytest.raises(DataError, match=f"sub-0003_.*{cause}"):
        read_images(paths, folder / "mask.nii.gz")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"shift": 1.0}, "not on the grid"),
        ({"change": lambda volume: volume * 0.7}, "fractions"),
        ({"change": lambda volume: volume * 0}, "empty"),
    ],
)
def test_a_bad_mask_is_named(folder, damage, cause):
    rewrite(folder / "mask.nii.gz", **damage)
    with pytest.raises(DataError, match=f"mask.nii.gz.*{cause}"):
        read_images(find_images(folder, None)["path"], folder / "mask.nii.gz")


def test_a_dangling_link_suggests_datalad(folder):
    path = find_images(folder, None)["path"][0]
    path.unlink()
    path.symlink_to("annex/object")
    with pytest.raises(NoInputError, match="datalad get"):
        read_images(find_images(folder, None)["path"], folder / "mask.nii.gz")


def test_raw_scans_and_masks_are_not_maps(tmp_path):
    touch(tmp_path, "sub-1/anat/sub-1_T1w.nii.gz", "derivatives/p/sub-1/anat/sub-1_desc-brain_mask.nii.gz")
    assert find_images(tmp_path, None).empty
    touch(tmp_path, *(f"derivatives/p/sub-1/ses-{s}/anat/sub-1_ses-{s}_label-GM_probseg.nii" for s in "ab"))
    assert list(find_images(tmp_path, None)["session_id"]) == ["ses-a", "ses-b"]


def test_several_kinds_need_a_pattern(tmp_path):
    touch(tmp_path, *(f"sub-1/sub-1_space-X_label-{tissue}_probseg.nii.gz" for tissue in ("GM", "WM")))
    with pytest.raises(UsageError, match=r"--image-pattern '\*_space-X_label-GM_probseg"):
        find_images(tmp_path, None)
    with pytest.raises(UsageError, match="several maps"):
        find_images(tmp_path, "*.nii.gz")
    assert len(find_images(tmp_path, "*_space-X_label-GM_probseg.nii*")) == 1


def test_a_pattern_reads_names_that_are_not_bids(tmp_path):
    touch(tmp_path, "cat12/mwp1sub-07_T1w.nii", "flat/p01.nii.gz")
    assert list(find_images(tmp_path, "mwp1*")["participant_id"]) == ["sub-07"]
    assert list(find_images(tmp_path, "flat/*")["participant_id"]) == ["p01"]


def round_trip(frame, grid, folder):
    remainder = write_image_table("t", Table(frame, ""), grid, folder)
    write_tsv(remainder, folder / "t.tsv")
    return remainder, read_image_table("t", read_tsv(folder / "t.tsv", text_columns(remainder)), grid, folder)


def test_a_table_of_scans_is_one_4d_image(study, tmp_path):
    values = study.values.copy()
    values[2, 5] = np.nan
    frame = study.to_frame(values)
    remainder, back = round_trip(frame, study.grid, tmp_path)
    image = nib.load(tmp_path / "t.nii.gz")
    assert list(remainder) == ["participant_id", "site", "group", "age", "sex", "image_volume"]
    np.testing.assert_array_equal(image.affine, study.grid.affine)
    assert image.header.get_zooms()[:3] == (16, 16, 16)
    np.testing.assert_allclose(image.get_fdata(), np.moveaxis(study.grid.unmask(values), 0, -1), rtol=1e-6)
    pd.testing.assert_frame_equal(back, frame, check_dtype=False, rtol=1e-6)


def test_a_table_of_regions_is_an_image_per_column_and_group(study, tmp_path):
    rng, names = np.random.default_rng(0), list(study.region_names)
    frame = pd.concat(
        [
            pd.DataFrame({"group": group, "c": c, "region": names, "share": rng.random(len(names))})
            for group, c in [("a/b", 0.1), ("a/b", 0.2), ("ab", 0.1)]
        ],
        ignore_index=True,
    )
    remainder, back = round_trip(frame, study.grid, tmp_path)
    assert list(remainder["c"]) == [0.1, 0.2, 0.1]
    second = nib.load(tmp_path / remainder["share"][1]).get_fdata()[study.grid.mask]
    np.testing.assert_array_equal(second, frame["share"][len(names) : 2 * len(names)])
    pd.testing.assert_frame_equal(back, frame, check_dtype=False)


def test_rows_in_any_order_land_on_their_voxels(tmp_path):
    grid = VoxelGrid(np.array([[True, False], [True, True]]))
    frame = pd.DataFrame({"region": ["voxel_1_1", "voxel_0_0", "voxel_1_0"], "n": [3, 1, 2]})
    round_trip(frame, grid, tmp_path)
    assert nib.load(tmp_path / "t_n.nii.gz").get_fdata()[..., 0].tolist() == [[1, 0], [2, 3]]


def test_a_table_of_a_few_voxels_stays_a_table(study, tmp_path):
    frame = pd.DataFrame({"region": study.region_names[:3], "reason": "constant"})
    remainder, back = round_trip(frame, study.grid, tmp_path)
    assert remainder is frame
    pd.testing.assert_frame_equal(back, frame, check_dtype=False)


def test_a_lesion_comes_out_of_a_run_in_its_place(tmp_path):
    lesion = Lesion(centre_mm=(-32, -18, -4), radius_mm=20)
    cohorts = [
        Cohort(site, n, group) for site in "ab" for n, group in ((20, None), (8, Disease("stroke", {})))
    ]
    maps = write_images(simulate_images(cohorts, voxel_mm=16, lesion=lesion), tmp_path / "maps")
    options = {"mask": maps / "mask.nii.gz", "harmonizer": "combat", "resamples": 0, "nprocs": 1}
    neuroharm.run(maps, tmp_path / "out", no_report=True, **options)

    group = tmp_path / "out" / "group"
    scans = read_tsv(group / "harmonized.tsv")
    harmonized = nib.load(group / "harmonized.nii.gz").get_fdata()[..., scans["image_volume"]]
    patients = scans["group"] == "stroke"
    mean_z = nib.load(group / "deviation_regions_group-stroke_mean_z.nii.gz")
    loss = harmonized[..., patients].mean(axis=-1) - harmonized[..., ~patients].mean(axis=-1)
    for volume in (mean_z.get_fdata(), loss):
        found = nib.affines.apply_affine(mean_z.affine, np.argwhere(volume < volume.min() / 2))
        assert np.linalg.norm(found - lesion.centre_mm, axis=1).max() <= lesion.radius_mm
