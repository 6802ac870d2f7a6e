from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm.errors import DataError, NeuroharmWarning, UsageError
from neuroharm.plotting import brain_image, plot_brain, plot_regions, view_brain
from neuroharm.plotting.matplotlib_figure import to_svg
from neuroharm.plotting.montage import Scale


def texts_of(figure):
    return [node.text for node in ElementTree.fromstring(to_svg(figure)).findall(".//{*}text")]


def tinted(figure, channel):
    """For each view, whether some pixel is clearly red (0) or blue (2)."""
    pictures = [np.asarray(image.get_array(), dtype=int) for image in figure.axes[0].images[:-1]]
    return [bool((picture[..., channel] - picture[..., 2 - channel] > 40).any()) for picture in pictures]


def test_positive_is_red_and_negative_blue_on_the_named_side():
    figure = plot_brain(
        pd.Series({"lh_supramarginal_thickness": 2.0, "rh_lingual_thickness": -2.0}, name="t")
    )
    assert tinted(figure, 0) == [True, False, False, False]
    assert tinted(figure, 2)[:3] == [False, False, True]
    assert {"t", "−2", "2", "Left lateral"} <= set(texts_of(figure))


@given(st.lists(st.floats(-1e9, 1e9, allow_subnormal=False) | st.just(np.nan), min_size=1))
def test_scales_cover_the_values_and_are_symmetric_where_signed(values):
    scale = Scale.of(values, "label")
    assert scale.low == (-scale.high if any(value < 0 for value in values) else 0)
    assert not any(value < scale.low or value > scale.high for value in values)


def test_a_clipped_scale_says_so():
    assert "end colours" in texts_of(plot_brain(pd.Series({"Left-Putamen": 9.0}), limit=3))[-1]


def test_regions_that_cannot_be_drawn_are_listed():
    with pytest.warns(NeuroharmWarning, match="1 region.*mystery"):
        plot_brain(pd.Series({"Left-Thalamus-Proper": 1.0, "mystery": 2.0}))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (pd.Series({"mystery": 1.0}), {}, "No atlas holds"),
        ([1.0], {}, "Series of numbers"),
        (pd.Series({"Left-Putamen": "big"}), {}, "Series of numbers"),
        (pd.Series([1, 2], ["Left-Putamen"] * 2), {}, "twice"),
        (pd.Series({"Left-Putamen": -1}), {"signed": False}, "negative"),
        (pd.Series({"Left-Putamen": 1}), {"limit": 0}, "positive"),
        (pd.Series({"lh_insula_volume": 1}), {"atlas": "DK"}, "Choose from"),
    ],
)
def test_bad_input_names_its_cause(values, options, message):
    with pytest.raises((UsageError, DataError), match=message):
        plot_brain(values, **options)


def test_one_image_refuses_two_measures():
    with pytest.raises(UsageError, match="one measure"):
        brain_image(pd.Series({"lh_insula_volume": 1, "lh_insula_thickness": 2}))


def test_users_text_stays_text():
    names = [r"$\broken{$", "<b>&amp;", "海馬", "bell\a"]
    texts = texts_of(plot_regions(pd.Series([4.0, -3, 2, 1], names), "$%"))
    assert {*names[:3], "$%"} <= set(texts)


def test_long_names_stay_distinct():
    names = [f"a region whose long name differs at place {n} and nowhere else in it" for n in range(3)]
    (axes,) = plot_regions(pd.Series([3.0, 2, 1], names)).axes
    assert [text.get_text() for text in axes.get_yticklabels()] == [f"…place {n} and…" for n in range(3)]


def test_bars_show_the_largest_values_in_order():
    (axes,) = plot_regions(pd.Series({"a": 1.0, "b": -3, "c": np.nan, "d": 2}), top=2).axes
    assert [text.get_text() for text in axes.get_yticklabels()] == ["b", "d"]
    assert [set(bar.get_xy()[:, 0]) for bar in axes.patches] == [{0, -3}, {0, 2}]


def test_the_viewer_has_no_remote_link_and_shows_inline(own_atlas):
    values = pd.Series({"Blob_L": 1.0, "Blob_R": 0.0})
    page = view_brain(values, atlas=own_atlas)
    assert "http" not in page.html and "<canvas" in page.html
    assert page._repr_html_().startswith("<iframe") and page.html == view_brain(values, atlas=own_atlas).html
