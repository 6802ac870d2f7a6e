"""Charts of regions by name, for values that need no atlas."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroharm.errors import UsageError
from neuroharm.plotting.brain import check_series, label_of
from neuroharm.plotting.colours import BLUE, INK, VERMILION
from neuroharm.plotting.style import WIDTH, Sheet, name_rows, room_for, shortened, styled


@styled
def plot_regions(
    values: pd.Series,
    label: str | None = None,
    *,
    low: pd.Series | None = None,
    high: pd.Series | None = None,
    top: int = 15,
) -> Figure:
    """Bars for the ``top`` regions by absolute value, with intervals from ``low`` to ``high`` if given."""
    values = check_series(values)
    shown = values[values[np.isfinite(values)].abs().nlargest(top).index]
    if shown.empty:
        raise UsageError("No region has a value to draw.")
    rows, left = np.arange(len(shown)), room_for(shown.index)
    height = 0.17 * len(shown) + 0.1
    sheet = Sheet(height + 0.55)
    axes = sheet.panel((left, 0.1, WIDTH - left - 0.3, height), xlabel=shortened(label_of(values, label), 60))
    axes.barh(rows, shown, height=0.65, color=np.where(shown < 0, BLUE, VERMILION).tolist())
    if low is not None and high is not None:
        axes.hlines(rows, low.reindex(shown.index), high.reindex(shown.index), color=INK, linewidth=0.8)
    axes.axvline(0, color=INK, linewidth=0.6)
    name_rows(axes, shown.index)
    return sheet
