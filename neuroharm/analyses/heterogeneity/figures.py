"""Each group's heterogeneity, by a setting of the metric and by sample size."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from neuroharm.plotting.colours import colours_for
from neuroharm.plotting.labels import shortened
from neuroharm.plotting.sheet import WIDTH, Sample, Sheet, key_height

_PANEL_HEIGHT, _ABOVE, _BELOW, _LEFT = 1.4, 0.26, 0.46, 0.6
_MARKERS = "os^Dv<>"


class Trend(NamedTuple):
    title: str
    rows: pd.DataFrame
    """With ``group``, ``value``, ``ci_low``, ``ci_high`` and the column ``along``."""
    along: str
    label: str


def draw_trends(grid: Sequence[Sequence[Trend]], groups: Sequence[str], controls: str, label: str) -> Sheet:
    colours = colours_for(groups, controls)
    markers = [_MARKERS[index % len(_MARKERS)] for index in range(len(groups))]
    top, step = key_height(groups), _ABOVE + _PANEL_HEIGHT + _BELOW
    sheet = Sheet(top + step * len(grid))
    styles = list(zip(groups, colours, markers, strict=True))
    sheet.key({group: Sample(c, {"colour": c, "marker": m, "size": 4.5}) for group, c, m in styles}, 0.03)
    for row, trends in enumerate(grid):
        cell = min((WIDTH - 0.2) / len(trends), 3.5)
        for column, trend in enumerate(trends):
            left = (WIDTH - 0.2 - cell * len(trends)) / 2 + column * cell + _LEFT
            box = left, top + row * step + _ABOVE, cell - _LEFT, _PANEL_HEIGHT
            panel = sheet.panel(
                box, shortened(trend.title, 26), trend.label, "" if column else shortened(label, 24)
            )
            for group, colour, marker in styles:
                rows = trend.rows[trend.rows["group"] == group].sort_values(trend.along)
                panel.band(rows[trend.along], rows["ci_low"], rows["ci_high"], colour)
                panel.line(rows[trend.along], rows["value"], colour)
                panel.dots(rows[trend.along], rows["value"], colour, marker=marker, size=3.6)
    return sheet
