"""Scatter plots of the clearest associations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm.plotting.colours import BLUE, MUTED, VERMILION
from neuroharm.plotting.labels import shortened
from neuroharm.plotting.sheet import WIDTH, Sheet

_PER_ROW, _HEIGHT, _STEP, _LEFT = 3, 1.4, 2.3, 0.55


class Scatter(NamedTuple):
    region: str
    variable: str
    summary: str
    points: pd.DataFrame
    r: float
    is_found: bool


def draw_scatters(scatters: Sequence[Scatter]) -> Sheet:
    """Both axes are in SDs, so the line's slope is the partial correlation."""
    sheet, cell = Sheet(_STEP * -(-len(scatters) // _PER_ROW)), (WIDTH - 0.1) / _PER_ROW
    for number, scatter in enumerate(scatters):
        row, column = divmod(number, _PER_ROW)
        box = column * cell + _LEFT, row * _STEP + 0.42, cell - _LEFT - 0.1, _HEIGHT
        panel = sheet.panel(
            box, "", f"{shortened(scatter.variable, 20)}, residual (SD)", "Region, residual (SD)"
        )
        sheet.write(column * cell + 0.1, box[1] - 0.3, shortened(scatter.region, 38), bold=True, size=7.5)
        sheet.write(column * cell + 0.1, box[1] - 0.14, shortened(scatter.summary, 44), size=7.5)
        x = scatter.points["x"].to_numpy()
        panel.dots(x, scatter.points["y"], BLUE, size=1.8, alpha=0.5)
        ends = np.array([x.min(), x.max()])
        panel.line(
            ends, scatter.r * ends, VERMILION if scatter.is_found else MUTED, dashed=not scatter.is_found
        )
    return sheet
