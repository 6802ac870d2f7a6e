"""Centile charts."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neuroharm.plotting.colours import BLUE, INK, MUTED, VERMILION, colours_for
from neuroharm.plotting.style import WIDTH, Sheet, key_height, shortened, styled
from neuroharm.study import FloatArray

_PER_ROW = 3
MARKERS = "D^sv"
_PANEL_HEIGHT, _ABOVE, _BELOW, _LEFT = 1.3, 0.26, 0.42, 0.56
_CONTROL: dict[str, Any] = {"marker": "o", "ls": "", "ms": 3, "mfc": "white", "mew": 0.6, "zorder": 4}
_PATIENT: dict[str, Any] = {"ls": "", "ms": 3.6, "mec": INK, "mew": 0.5, "zorder": 5}
_CROWDED: dict[str, Any] = {"ms": 1.7, "mew": 0.25, "alpha": 0.7, "zorder": 2}
_CROWD = 120


class Curves(NamedTuple):
    label: str
    ages: FloatArray
    centiles: FloatArray
    """Five rows: the 2.5th, 25th, 50th, 75th and 97.5th."""
    points: FloatArray
    """Ages and values of people, as two columns."""
    groups: Mapping[str, FloatArray] = MappingProxyType({})
    """The same for each patient group."""


class Chart(NamedTuple):
    title: str
    curves: Sequence[Curves]


@styled
def draw_centiles(charts: Sequence[Chart], one_person: bool = False) -> Figure:
    labels = [curves.label for curves in charts[0].curves]
    colours = [BLUE] if len(labels) == 1 else colours_for(labels)
    markers = dict(zip(dict.fromkeys(g for c in charts[0].curves for g in c.groups), MARKERS, strict=False))
    key = {
        label: Line2D([], [], color=colour) for label, colour in zip(labels, colours, strict=True) if label
    }
    if markers or (not one_person and any(len(curves.points) for curves in charts[0].curves)):
        key["controls"] = Line2D([], [], **_CONTROL, color=MUTED)
        key |= {group: Line2D([], [], **_PATIENT, marker=own, color=MUTED) for group, own in markers.items()}
    top = key_height(list(key)) if len(key) > 1 else 0.0
    step = _ABOVE + _PANEL_HEIGHT + _BELOW
    sheet = Sheet(top + step * -(-len(charts) // _PER_ROW))
    if top:
        sheet.key(list(key.values()), list(key), 0.03)
    cell = (WIDTH - 0.12) / _PER_ROW
    for number, chart in enumerate(charts):
        row, column = divmod(number, _PER_ROW)
        above = top + row * step + _ABOVE
        axes = sheet.panel((column * cell + _LEFT, above, cell - _LEFT - 0.08, _PANEL_HEIGHT), xlabel="Age")
        title = shortened(chart.title, 38)
        sheet.write(column * cell + 0.1, above - 0.14, title, weight="bold", size=7.5)
        n_points = sum(
            len(own) for curves in chart.curves for own in (curves.points, *curves.groups.values())
        )
        size = _CROWDED if n_points > _CROWD else {}
        for curves, colour in zip(chart.curves, colours, strict=False):
            for low, high in ((0, 4), (1, 3)):
                band = np.r_[curves.centiles[low], curves.centiles[high, ::-1]]
                axes.fill(np.r_[curves.ages, curves.ages[::-1]], band, color=colour, alpha=0.15, linewidth=0)
            axes.plot(curves.ages, curves.centiles[2], color=colour, zorder=3)
            if one_person:
                axes.plot(*curves.points.T, "o", color=VERMILION, markersize=6, mec="white", zorder=4)
            else:
                axes.plot(*curves.points.T, color=colour, **_CONTROL | size)
            for group, marker in markers.items():
                axes.plot(*curves.groups[group].T, color=colour, marker=marker, **_PATIENT | size)
        axes.margins(0.05, 0.08)
    return sheet
