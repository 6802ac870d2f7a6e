"""Each group's heterogeneity, by a setting of the metric and by sample size."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neuroharm.plotting.colours import colours_for
from neuroharm.plotting.style import WIDTH, Sheet, key_height, shortened, styled

_PANEL_HEIGHT, _ABOVE, _BELOW, _LEFT = 1.4, 0.26, 0.46, 0.6
_MARKERS = "os^Dv<>"


class Trend(NamedTuple):
    title: str
    rows: pd.DataFrame
    """With ``group``, ``value``, ``ci_low``, ``ci_high`` and the column ``along``."""
    along: str
    label: str


@styled
def draw_trends(grid: Sequence[Sequence[Trend]], groups: Sequence[str], controls: str, label: str) -> Figure:
    colours = colours_for(groups, controls)
    markers = [_MARKERS[index % len(_MARKERS)] for index in range(len(groups))]
    top, step = key_height(groups), _ABOVE + _PANEL_HEIGHT + _BELOW
    sheet = Sheet(top + step * len(grid))
    sheet.key(
        [Line2D([], [], color=c, marker=m) for c, m in zip(colours, markers, strict=True)], groups, 0.03
    )
    for row, trends in enumerate(grid):
        cell = min((WIDTH - 0.2) / len(trends), 3.5)
        for column, trend in enumerate(trends):
            left = (WIDTH - 0.2 - cell * len(trends)) / 2 + column * cell + _LEFT
            box = left, top + row * step + _ABOVE, cell - _LEFT, _PANEL_HEIGHT
            axes = sheet.panel(
                box, shortened(trend.title, 26), trend.label, "" if column else shortened(label, 24)
            )
            for group, colour, marker in zip(groups, colours, markers, strict=True):
                rows = trend.rows[trend.rows["group"] == group].sort_values(trend.along)
                along = rows[trend.along].to_numpy(dtype=float)
                axes.fill_between(
                    along, rows["ci_low"], rows["ci_high"], color=colour, alpha=0.16, linewidth=0
                )
                axes.plot(along, rows["value"].to_numpy(), color=colour, marker=marker, markersize=2.6)
    return sheet
