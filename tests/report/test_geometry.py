import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm.errors import DataError, NoInputError
from neuroharm.plotting import UserAtlas, brain_image
from neuroharm.plotting.brain import Brain
from neuroharm.regions import vocabulary
from neuroharm.regions.geometry.bundled import label_numbers
from neuroharm.regions.geometry.surfaces import find_annotations, mesh, vertex_labels
from neuroharm.regions.geometry.user_atlas import read_label_table
from neuroharm.regions.names import describe_regions

CORTEX = {"desikan": vocabulary.DESIKAN, "dkt": vocabulary.DKT, "destrieux": vocabulary.DESTRIEUX}
PAIRED = (*vocabulary.ASEG_PAIRED, *vocabulary.ASEG_MINOR_PAIRED)
ASEG = [
    *(f"{side}-{structure}" for side in ("Left", "Right") for structure in PAIRED),
    *vocabulary.ASEG_MIDLINE,
    *vocabulary.ASEG_MINOR_MIDLINE,
]
# Textbook MNI positions, in millimetres.
LANDMARKS = {
    "Left-Hippocampus": (-26, -22, -14),
    "Right-Hippocampus": (27, -21, -14),
    "Left-Amygdala": (-23, -4, -19),
    "Right-Putamen": (26, 3, 0),
    "Left-Caudate": (-13, 10, 10),
    "Right-Thalamus": (11, -18, 7),
    "Left-Accumbens-area": (-9, 11, -7),
    "Brain-Stem": (0, -30, -33),
    "Right-Cerebellum-Cortex": (25, -62, -36),
    "CC_Anterior": (0, 25, 5),
    "lh_insula_volume": (-37, 0, 0),
    "rh_precuneus_volume": (9, -57, 40),
    "lh_parsopercularis_volume": (-49, 15, 14),
    "rh_pericalcarine_volume": (11, -80, 8),
    "lh_transversetemporal_volume": (-45, -21, 9),
    "rh_S_calcarine_volume": (17, -67, 7),
    "lh_G_front_inf-Triangul_volume": (-51, 30, 5),
    "rh_Pole_temporal_volume": (36, 6, -38),
}


def names_of(atlas):
    if atlas == "aseg":
        return ASEG
    if atlas == "wmparc":
        return [f"wm-{side}-{structure}" for side in ("lh", "rh") for structure in vocabulary.DESIKAN]
    return [f"{side}_{structure}_volume" for side in ("lh", "rh") for structure in CORTEX[atlas]]


def brain_of(atlas):
    return Brain(describe_regions(names_of(atlas), "dkt" if atlas == "dkt" else None))


def numbered(brain):
    return pd.Series(np.arange(len(brain.regions)) + 1.0, [region.name for region in brain.regions])


def pixels_of(view, chosen):
    """Where the chosen labels show, when they alone are given a colour."""
    pixels = view.coloured(np.outer(chosen, [255] * 4).astype(np.uint8)).rgba()
    return (pixels[..., 0] > 0) & (pixels[..., 3] > 0)


def centres(image):
    """The mean position of each value of an image."""
    data = np.asarray(image.dataobj)
    positions = nib.affines.apply_affine(image.affine, np.argwhere(data))
    return pd.DataFrame(positions, columns=list("xyz")).groupby(data[data != 0]).mean()


@pytest.mark.parametrize(
    ("atlas", "size"), [("desikan", 68), ("dkt", 62), ("destrieux", 148), ("wmparc", 68)]
)
def test_every_cortical_region_is_visible_and_only_on_its_own_side(atlas, size):
    brain = brain_of(atlas)
    values, visible = numbered(brain), {"Left": {}, "Right": {}}
    (row,) = brain.rows(values)
    for tile in row.tiles:
        for position, value in enumerate(tile.values[1:], 1):
            pixels = pixels_of(tile.view, np.arange(len(tile.values)) == position)[::2, ::2]
            side = visible[tile.view.caption.split()[0]]
            side[value] = side.get(value, 0) + pixels.sum()
    assert len(brain.regions) == size and not brain.undrawn
    for side, areas in visible.items():
        assert set(areas) == {values[r.name] for r in brain.regions if r.hemisphere == side.lower()}
        assert min(areas.values()) >= 10


def test_surface_views_face_the_right_way():
    brain = brain_of("desikan")
    (row,) = brain.rows(numbered(brain))

    def centre(view, structure):
        number = label_numbers("desikan")[view.caption.split()[0].lower(), structure]
        return np.argwhere(pixels_of(view, view.labels == number))

    for tile in row.tiles:
        view, lateral = tile.view, "lateral" in tile.view.caption
        front, back = (
            centre(view, "superiorfrontal").mean(axis=0),
            centre(view, "lateraloccipital").mean(axis=0),
        )
        assert (front[1] < back[1]) == (view.caption in ("Left lateral", "Right medial"))
        assert front[0] < centre(view, "inferiortemporal").mean(axis=0)[0]
        assert (len(centre(view, "supramarginal")) > 0) == lateral
        assert (len(centre(view, "precuneus")) > 1000) != lateral
    assert mesh("left").middle[:, 0].mean() < -20 < 20 < mesh("right").middle[:, 0].mean()


def test_every_aseg_structure_is_in_a_slice_on_its_own_side():
    brain = brain_of("aseg")
    values, checked = numbered(brain), set()
    assert not brain.undrawn
    for tile in (tile for row in brain.rows(values) for tile in row.tiles if tile.view.sided):
        for region in (r for r in brain.regions if r.hemisphere and values[r.name] in tile.values):
            pixels = pixels_of(tile.view, tile.values == values[region.name])
            columns = np.nonzero(pixels)[1]
            assert (columns.mean() < pixels.shape[1] / 2) == (region.hemisphere == "left"), region.name
            checked.add(region.name)
    assert len(checked) == 2 * len(PAIRED)


@pytest.mark.parametrize("atlas", ["aseg", "desikan", "dkt", "destrieux", "wmparc"])
def test_every_region_is_in_the_written_image_on_its_own_side(atlas):
    brain = brain_of(atlas)
    (painting,) = brain.paintings(numbered(brain))
    found = centres(painting.image(painting.volume.coarse))["x"]
    assert len(found) == len(brain.regions)
    for region, x in zip(brain.regions, found, strict=True):
        assert {"left": x < 0, "right": x > 0, None: abs(x) < 6}[region.hemisphere], region.name


@pytest.mark.parametrize(("name", "expected"), LANDMARKS.items())
def test_regions_lie_at_known_mni_coordinates(name, expected):
    assert np.linalg.norm(centres(brain_image(pd.Series({name: 1.0}))).to_numpy() - expected) < 8
    (region,) = describe_regions([name])
    if region.atlas != "aseg":
        number = label_numbers(region.atlas)[region.hemisphere, region.structure]
        vertices = mesh(region.hemisphere).middle[vertex_labels(region.atlas, region.hemisphere) == number]
        assert np.linalg.norm(vertices.mean(axis=0) - expected) < 10


def test_a_studys_own_annotations_replace_the_approximate_borders(tmp_path):
    folder = tmp_path / "derivatives/freesurfer/fsaverage5/label"
    folder.mkdir(parents=True)
    codes = np.repeat([-1, 0, 1], 3414)
    table = np.array([[10, 20, 30, 0], [40, 50, 60, 0]])
    for side in ("lh", "rh"):
        nib.freesurfer.write_annot(
            folder / f"{side}.aparc.a2009s.annot", codes, table, ["G&S_subcentral", "S_central"]
        )
    regions = describe_regions(names_of("destrieux"))
    assert find_annotations([str(tmp_path)]) == folder
    assert vertex_labels("destrieux", "left", folder)[::3414].tolist() == [0, 11104, 11146]
    assert "approximate" in Brain(regions).caveats[0]
    assert not Brain(regions, annotations=folder).caveats


def test_each_measure_gets_its_own_map():
    names = ["lh_insula_thickness", "lh_insula_volume", "Left-Putamen", "IQ"]
    brain, values = Brain(describe_regions(names)), pd.Series([1.0, 2, 3, 4], names)
    images = [set(np.unique(painting.image().dataobj)) for painting in brain.paintings(values)]
    assert images == [{0, 1}, {0, 2, 3}]
    assert len(brain.rows(values)) == 3
    assert brain.undrawn == ("IQ",)


def test_a_users_atlas_keeps_its_grid_and_its_sides(own_atlas):
    values = pd.Series({"blob_l": -1.0, "Blob-R": 2.0})
    image, source = brain_image(values, atlas=own_atlas), nib.load(own_atlas.image)
    np.testing.assert_allclose(image.affine, source.affine)
    labels = np.asarray(source.dataobj)[..., 0]
    np.testing.assert_array_equal(image.dataobj, np.select([labels == 7, labels == 900_000_000], [-1, 2]))
    assert centres(image)["x"].tolist() == [-11, 13]


def test_sri24_draws_as_a_users_atlas(shared_data):
    folder = shared_data / "atlases/sri24"
    atlas = UserAtlas(folder / "tzo116plus.nii.gz", folder / "SRI24-tzo116plus.txt", folder / "spgr.nii.gz")
    names = [name for number, name in read_label_table(atlas.labels) if 1 <= number <= 116]
    brain = Brain(describe_regions(names), atlas)
    assert len(names) == 116 and not brain.undrawn
    x = centres(brain.paintings(numbered(brain))[0].image())["x"].set_axis(names)
    assert all(x[name] < x[f"{name[:-1]}R"] for name in names if name.endswith("_L"))


@given(
    st.dictionaries(
        st.integers(0, 10**6), st.from_regex(r"[A-Za-z][\w&-]{0,8}( [a-z]+)?", fullmatch=True), min_size=1
    ),
    st.sampled_from(
        [
            ("index\tname\n", "{0}\t{1}"),
            ("Name,Index,colour\n", '"{1}",{0},red'),
            ("# a look-up table\n\n", "{0}   {1}   12 200 3 0"),
            ("", "{0}\t{1}\t\t255\t0\t0\t255\t"),
            ("\ufeff", "{0},{1}"),
        ]
    ),
)
def test_label_tables_are_read_in_every_layout(tmp_path_factory, entries, layout):
    path = tmp_path_factory.mktemp("labels") / "labels.txt"
    path.write_text(layout[0] + "\n".join(layout[1].format(*entry) for entry in entries.items()), "utf-8")
    assert read_label_table(path) == list(entries.items())


def test_unusable_atlases_are_refused_with_a_reason(own_atlas, tmp_path):
    regions = describe_regions(["Blob_L"])
    smooth, prose = tmp_path / "smooth.nii", tmp_path / "prose.nii.gz"
    nib.Nifti1Image(np.full((3, 3, 3), 0.5, np.float32), np.eye(4)).to_filename(smooth)
    prose.write_text("Not an image, and not a table.")
    for atlas, message in (
        (UserAtlas(smooth, own_atlas.labels), "nearest-neighbour"),
        (UserAtlas(prose, own_atlas.labels), "not a readable volume"),
        (UserAtlas(own_atlas.image, own_atlas.labels, prose), "--atlas-background"),
        (UserAtlas(own_atlas.image, prose), "columns index and name"),
        (UserAtlas(tmp_path / "absent.nii", own_atlas.labels), "does not exist"),
    ):
        with pytest.raises((DataError, NoInputError), match=message):
            atlas.check(regions)
    with pytest.raises(DataError, match="none of the study's regions"):
        own_atlas.check(describe_regions(["Left-Putamen"]))
