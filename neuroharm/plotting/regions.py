"""Charts of regions by name, for values that need no atlas."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError
from neuroharm.plotting.brain import check_series, label_of
from neuroharm.plotting.colours import BLUE, INK, VERMILION
from neuroharm.plotting.labels import room_for, shortened
from neuroharm.plotting.sheet import EDGES, WIDTH, Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_BARS = 15


def plot_regions(
    values: pd.Series,
    label: str | None = None,
    *,
    low: pd.Series | None = None,
    high: pd.Series | None = None,
    top: int = _MOST_BARS,
) -> "Figure":
    """Bars for the ``top`` regions by absolute value, with intervals from ``low`` to ``high`` if given."""
    return draw_bars(check_series(values), label, low, high, top).figure()


def draw_bars(
    values: pd.Series,
    label: str | None,
    low: pd.Series | None = None,
    high: pd.Series | None = None,
    top: int = _MOST_BARS,
) -> Sheet:
    shown = values[values[np.isfinite(values)].abs().nlargest(top).index]
    if shown.empty:
        raise UsageError("No region has a value to draw.")
    rows, left = np.arange(len(shown)), room_for(shown.index)
    height = 0.17 * len(shown) + 0.1
    sheet = Sheet(height + 0.55)
    panel = sheet.panel(
        (left, 0.1, WIDTH - left - 0.3, height), xlabel=shortened(label_of(values, label), 60)
    )
    for row, value in enumerate(shown):
        panel.rectangle((0, value), (row - 0.325, row + 0.325), BLUE if value < 0 else VERMILION)
    if low is not None and high is not None:
        panel.segments((low.reindex(shown.index), high.reindex(shown.index)), (rows, rows), INK, width=0.8)
    panel.line(0, EDGES, INK, width=0.6)
    panel.name_rows(shown.index)
    return sheet
