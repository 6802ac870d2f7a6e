"""One person's visits on the centile curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from neuroharm.plotting.colours import BLUE, INK, VERMILION
from neuroharm.plotting.style import WIDTH, Sheet, shortened, styled
from neuroharm.study import FloatArray

_PER_ROW = 3
_PANEL_HEIGHT, _ABOVE, _BELOW, _LEFT = 1.3, 0.26, 0.42, 0.56


class Trajectory(NamedTuple):
    title: str
    grid: FloatArray
    """The ages, or visit numbers, of the curves."""
    centiles: FloatArray
    """Five rows: the 2.5th, 25th, 50th, 75th and 97.5th."""
    visits: FloatArray
    """A row for each: its place on the grid's axis, its value, and the two ends of what was expected."""


@styled
def draw_trajectories(trajectories: Sequence[Trajectory], axis: str) -> Figure:
    step, cell = _ABOVE + _PANEL_HEIGHT + _BELOW, (WIDTH - 0.12) / _PER_ROW
    sheet = Sheet(step * -(-len(trajectories) // _PER_ROW))
    for number, (title, grid, centiles, visits) in enumerate(trajectories):
        row, column = divmod(number, _PER_ROW)
        above = row * step + _ABOVE
        axes = sheet.panel((column * cell + _LEFT, above, cell - _LEFT - 0.08, _PANEL_HEIGHT), xlabel=axis)
        sheet.write(column * cell + 0.1, above - 0.14, shortened(title, 38), weight="bold", size=7.5)
        for lower, upper in ((0, 4), (1, 3)):
            axes.fill_between(grid, centiles[lower], centiles[upper], color=BLUE, alpha=0.15, linewidth=0)
        axes.plot(grid, centiles[2], color=BLUE)
        place, value, low, high = visits[~np.isnan(visits[:, 1])].T
        axes.vlines(place, low, high, color=INK, alpha=0.3, linewidth=7, zorder=3)
        axes.plot(place, value, "o-", color=INK, linewidth=1, markersize=4.5, mec="white", mew=0.6, zorder=4)
        outside = (value < low) | (value > high)
        axes.plot(place[outside], value[outside], "o", color=VERMILION, markersize=6.5, mec="white", zorder=5)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axes.margins(0.02, 0.08)
    return sheet
