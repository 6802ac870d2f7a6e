"""Sheets, pictures and the viewer, against the libraries that they spare a report from importing."""

import io
import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.ticker import MaxNLocator
from nibabel.affines import apply_affine
from PIL import Image

from neuroharm.plotting import brain_image, view_brain
from neuroharm.plotting.axis import round_ticks
from neuroharm.plotting.brain import Brain
from neuroharm.plotting.centiles import Chart, Curves, draw_centiles
from neuroharm.plotting.montage import Scale, draw_rows
from neuroharm.plotting.pictures import Stencil
from neuroharm.plotting.sheet import EDGES, Sheet
from neuroharm.regions.geometry.surfaces import mesh
from neuroharm.regions.geometry.volumes import freesurfer_volume


def decoded(uri):
    return Image.open(io.BytesIO(b64decode(uri.partition(",")[2]))).convert("RGBA")


@given(st.integers(-3000, 3000), st.integers(1, 3000), st.integers(-12, 9))
def test_ticks_are_matplotlibs_and_their_text_is_their_value(start, span, power):
    low, high = (start + 0.013) * 10.0**power, (start + span + 0.029) * 10.0**power
    ticks = round_ticks(low, high)
    theirs = MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(low, high)
    near = {"rtol": 0, "atol": 1e-6 * (high - low)}
    np.testing.assert_allclose([*ticks], theirs[(theirs >= low) & (theirs <= high)], **near)
    np.testing.assert_allclose([float(text.replace("−", "-")) for text in ticks.values()], [*ticks], **near)


def test_the_svg_puts_marks_where_matplotlib_does():
    sheet = Sheet(3)
    panel = sheet.panel((1, 0.5, 4, 2))
    panel.line([10, 20, np.nan, 30, 70], [-1, 3, 0, 2, 0.5], "#000001")
    panel.line(EDGES, 1, "#000002")
    paths = {p.get("stroke"): p.get("d") for p in ElementTree.fromstring(sheet.svg()).iterfind(".//{*}path")}
    figure = sheet.figure()
    for line in figure.axes[0].lines:
        points = line.get_transform().transform(line.get_xydata()) * 72 / figure.dpi * [1, -1] + [0, 3 * 72]
        ours = np.array(re.findall(r"[ML](\S+) ([\d.]+)", paths[line.get_color()]), dtype=float)
        np.testing.assert_allclose(ours, points[~np.isnan(points[:, 0])], atol=0.01)
    assert paths["#000001"].count("M") == 2
    assert re.findall(r"[ML](\S+)", paths["#000002"]) == ["72.00", "360.00"]


@given(st.text(), st.lists(st.floats(-1e12, 1e12) | st.sampled_from([np.nan, np.inf]), max_size=4))
def test_any_text_and_numbers_give_a_well_formed_svg(text, values):
    sheet = Sheet(2)
    panel = sheet.panel((1, 0.5, 4, 1))
    panel.dots(values, values, "#000")
    panel.band(values, 0, values, "#000")
    sheet.write(0, 0, f"[{text}]")
    root = ElementTree.fromstring(sheet.svg())
    assert root[-1].text == "[" + "".join(c if c.isprintable() else " " for c in text) + "]"
    assert not any(re.search("nan|inf", path.get("d")) for path in root.iterfind(".//{*}path"))


@pytest.mark.parametrize("n_regions", [1, 256, 5000])
def test_pillow_reads_a_stencil_in_its_palettes_colours(n_regions):
    rng = np.random.default_rng(0)
    codes, values = rng.integers(n_regions, size=(70, 90)), rng.normal(size=n_regions)
    palette = Scale.of(values, "").palette(values)
    palette[0, 3] = 0
    np.testing.assert_array_equal(decoded(Stencil(codes).uri(palette)), palette[codes])


@pytest.mark.parametrize(("low", "name"), [(-2, "RdBu_r"), (0, "YlOrBr")])
def test_the_colour_scales_are_colorbrewers(low, name):
    values = np.linspace(low, 2, 41)
    theirs = matplotlib.colormaps[name](np.linspace(0, 1, 41), bytes=True)
    np.testing.assert_allclose(Scale.of(values, "").palette(values), theirs.astype(int), atol=4)


def test_a_views_two_layers_make_the_picture_that_matplotlib_is_given():
    brain, values = Brain.of(pd.Series({"lh_insula_volume": 2.0, "lh_fusiform_volume": -1.0}), None)
    sheet = draw_rows(brain.rows(values), Scale.of(values, "z"))
    root, link = ElementTree.fromstring(sheet.svg()), "{http://www.w3.org/1999/xlink}href"
    colours, use = root.find("{*}g")
    shading = root.find(f".//*[@id='{use.get(link)[1:]}']")
    shown = np.asarray(
        Image.alpha_composite(decoded(colours.get(link)), decoded(shading.get(link))), dtype=int
    )
    expected = sheet.figure().axes[0].images[0].get_array()
    assert np.array_equal(shown[..., 3], expected[..., 3])
    assert np.abs(shown - expected)[shown[..., 3] > 0].max() <= 1


def test_the_viewer_shows_each_value_at_its_own_coordinates(own_atlas):
    values = pd.Series({"Blob_L": -1.0, "Blob_R": 2.0})
    html, image = view_brain(values, atlas=own_atlas).html, brain_image(values, atlas=own_atlas)
    settings = json.loads(re.search(r"= brainsprite\((.*)\);", html)[1])
    sprite = np.asarray(decoded(re.search(r'id="values".*?src="(.*?)"', html)[1]), dtype=int)
    _, along, up = settings["nbSlice"].values()
    rows, columns = np.nonzero(sprite[..., 3])
    voxels = np.c_[rows // up * (sprite.shape[1] // along) + columns // along, columns % along, ~rows % up]
    # The viewer's own read-out of coordinates counts from 1.
    found = apply_affine(np.linalg.solve(image.affine, settings["affine"]), voxels + 1).round().astype(int)
    is_red = sprite[rows, columns, 0] > sprite[rows, columns, 2]
    np.testing.assert_array_equal(image.get_fdata()[tuple(found.T)], np.where(is_red, 2, -1))
    assert is_red.mean() == 0.5 and [*settings["numSlice"].values()] in voxels[is_red].tolist()


def test_meshes_and_anatomy_are_what_nilearn_loads():
    from nilearn import datasets, image

    volume = freesurfer_volume("desikan").coarse
    theirs = image.resample_img(
        datasets.load_mni152_template(), volume.affine, volume.labels.shape, "nearest"
    )
    for axis in range(3):
        ours = volume.anatomy_in_slice(axis, 30)
        assert np.corrcoef(ours.ravel(), theirs.get_fdata().take(30, axis).ravel())[0, 1] > 0.9999
    inflated = datasets.load_fsaverage()["inflated"].parts["right"]
    np.testing.assert_array_equal(mesh("right").inflated, inflated.coordinates)
    np.testing.assert_array_equal(mesh("right").faces, inflated.faces)


@pytest.mark.parametrize(("middle", "step"), [(4000, 300), (-4e7, 3e6), (1e6, 0.01)])
def test_a_centile_chart_cuts_no_digit_off_its_ticks(middle, step):
    centiles = middle + step * np.outer(np.arange(-2, 3), [1, 1])
    curves = Curves("", np.array([20.0, 70.0]), centiles, np.empty((0, 2)))
    figure = draw_centiles([Chart("a", [curves])]).figure()
    figure.draw_without_rendering()
    assert min(label.get_window_extent().x0 for label in figure.axes[0].get_yticklabels()) >= 0
