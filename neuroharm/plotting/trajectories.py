"""One person's visits on the centile curves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroharm.plotting.centiles import TICK_MARGIN, centile_sheet, draw_bands
from neuroharm.plotting.colours import BLUE, INK, VERMILION, WHITE
from neuroharm.plotting.sheet import Sheet
from neuroharm.study import FloatArray


class Trajectory(NamedTuple):
    title: str
    grid: FloatArray
    """The ages, or visit numbers, of the curves."""
    centiles: FloatArray
    """Five rows: the 2.5th, 25th, 50th, 75th and 97.5th."""
    visits: FloatArray
    """A row for each: its place on the grid's axis, its value, and the two ends of what was expected."""


def draw_trajectories(trajectories: Sequence[Trajectory], axis: str) -> Sheet:
    sheet = centile_sheet([trajectory.title for trajectory in trajectories], axis)
    for panel, (_, grid, centiles, visits) in zip(sheet.panels, trajectories, strict=True):
        draw_bands(panel, grid, centiles, BLUE)
        panel.line(grid, centiles[2], BLUE)
        place, value, low, high = visits[~np.isnan(visits[:, 1])].T
        panel.segments((place, place), (low, high), INK, alpha=0.3, width=7)
        panel.line(place, value, INK, width=1)
        panel.dots(place, value, INK, size=4.5, edge=WHITE)
        outside = (value < low) | (value > high)
        panel.dots(place[outside], value[outside], VERMILION, size=6.5, edge=WHITE, edge_width=1)
        panel.x.margin, panel.x.integer = 0.02, axis == "Visit" or bool(np.ptp(grid) > 2)
        panel.make_room_for_ticks(TICK_MARGIN)
    return sheet
