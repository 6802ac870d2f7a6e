"""Centile charts."""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from neuroharm.plotting.colours import BLUE, INK, MUTED, VERMILION, WHITE, colours_for
from neuroharm.plotting.labels import shortened
from neuroharm.plotting.sheet import WIDTH, Panel, Sample, Sheet, key_height
from neuroharm.study import FloatArray

MARKERS = "D^sv"
_PER_ROW = 3
_PANEL_HEIGHT, _ABOVE, _BELOW, TICK_MARGIN = 1.3, 0.26, 0.42, 0.56
_CONTROL: dict[str, Any] = {"colour": WHITE, "size": 3}
_PATIENT: dict[str, Any] = {"size": 3.6, "edge": INK, "edge_width": 0.5}
_CROWDED: dict[str, Any] = {"size": 1.7, "edge_width": 0.25, "alpha": 0.7}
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


def centile_sheet(titles: Sequence[str], axis: str, top: float = 0.0) -> Sheet:
    """A panel for each title, in rows of three from ``top``."""
    step, cell = _ABOVE + _PANEL_HEIGHT + _BELOW, (WIDTH - 0.12) / _PER_ROW
    sheet = Sheet(top + step * -(-len(titles) // _PER_ROW))
    for number, title in enumerate(titles):
        row, column = divmod(number, _PER_ROW)
        above = top + row * step + _ABOVE
        panel = sheet.panel(
            (column * cell + TICK_MARGIN, above, cell - TICK_MARGIN - 0.08, _PANEL_HEIGHT), xlabel=axis
        )
        panel.y.margin = 0.08
        sheet.write(column * cell + 0.1, above - 0.14, shortened(title, 38), bold=True, size=7.5)
    return sheet


def draw_bands(panel: Panel, ages: FloatArray, centiles: FloatArray, colour: str) -> None:
    """The central 95% and 50%."""
    for low, high in ((0, 4), (1, 3)):
        panel.band(ages, centiles[low], centiles[high], colour)


def draw_centiles(charts: Sequence[Chart], one_person: bool = False) -> Sheet:
    labels = [curves.label for curves in charts[0].curves]
    colours = [BLUE] if len(labels) == 1 else colours_for(labels)
    markers = dict(zip(dict.fromkeys(g for c in charts[0].curves for g in c.groups), MARKERS, strict=False))
    key = {label: Sample(colour) for label, colour in zip(labels, colours, strict=True) if label}
    if markers or (not one_person and any(len(curves.points) for curves in charts[0].curves)):
        key["controls"] = Sample(dot=_CONTROL | {"edge": MUTED})
        key |= {
            name: Sample(dot=_PATIENT | {"colour": MUTED, "marker": own}) for name, own in markers.items()
        }
    sheet = centile_sheet([chart.title for chart in charts], "Age", key_height([*key]) if len(key) > 1 else 0)
    if len(key) > 1:
        sheet.key(key, 0.03)
    for panel, chart in zip(sheet.panels, charts, strict=True):
        coloured = list(zip(chart.curves, colours, strict=False))
        people = list(_people(coloured, markers, one_person))
        is_crowded = sum(len(points) for points, _ in people) > _CROWD
        for curves, colour in coloured:
            draw_bands(panel, curves.ages, curves.centiles, colour)
        # A crowd lies under the medians, which it would hide.
        for points, style in people * is_crowded:
            panel.dots(points[:, 0], points[:, 1], **style | _CROWDED)
        for curves, colour in coloured:
            panel.line(curves.ages, curves.centiles[2], colour)
        for points, style in people * (not is_crowded):
            panel.dots(points[:, 0], points[:, 1], **style)
        panel.make_room_for_ticks(TICK_MARGIN)
    return sheet


def _people(
    coloured: Sequence[tuple[Curves, str]], markers: Mapping[str, str], one_person: bool
) -> Iterator[tuple[FloatArray, dict[str, Any]]]:
    person = {"colour": VERMILION, "size": 6, "edge": WHITE, "edge_width": 1}
    for curves, colour in coloured:
        yield curves.points, person if one_person else _CONTROL | {"edge": colour}
    for curves, colour in coloured:
        for group, marker in markers.items():
            yield curves.groups[group], _PATIENT | {"colour": colour, "marker": marker}
