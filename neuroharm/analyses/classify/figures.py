"""Charts of how well the classifier did, and of what it selected."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroharm.plotting.colours import BLUE, FAINT, GUIDE, MUTED, VERMILION
from neuroharm.plotting.montage import Scale
from neuroharm.plotting.style import ROW, WIDTH, Sheet, draw_forest, name_rows, room_for, shortened, styled


@styled
def draw_classification(methods: pd.DataFrame, null: pd.Series) -> Figure:
    """The chosen method, in the first row, against its null distribution and beside the other methods."""
    height = max(1.6, 0.2 * len(methods))
    sheet = Sheet(height + 0.75)
    names = methods["method"].where(methods["role"] != "unadjusted", "the same, ignoring quality")
    left = (3.3 if len(null) else 0.8) + room_for(names, 28)
    axes = sheet.panel(
        (left, 0.28, min(WIDTH - left - 0.2, 4), height), "Methods and baselines", "Held-out AUC"
    )
    axes.axvline(0.5, **GUIDE)
    colours = methods["role"].map({"chosen": VERMILION, "baseline": MUTED}).fillna(BLUE).tolist()
    draw_forest(axes, names, methods["auc"], methods["ci_low"], methods["ci_high"], colours, most=28)
    if len(null):
        observed = methods["auc"].iloc[0]
        axes = sheet.panel((0.55, 0.28, 2.6, height), "Against the null", "Held-out AUC", "Null reruns")
        counts, edges = np.histogram(null, bins=max(5, min(20, len(null) // 8)))
        axes.stairs(counts, edges, fill=True, color=FAINT)
        axes.stairs(counts, edges, color=MUTED, linewidth=0.6)
        axes.axvline(observed, color=VERMILION, linewidth=1.5)
        axes.set_ylim(0, 1.2 * counts.max())
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        on_right = observed > np.mean(axes.get_xlim())
        axes.annotate(
            f"Observed {observed:.2f}",
            (observed, 1.12 * counts.max()),
            xytext=(-4 if on_right else 4, 0),
            textcoords="offset points",
            color=VERMILION,
            va="center",
            ha="right" if on_right else "left",
        )
    return sheet


@styled
def draw_selections(panels: Sequence[tuple[str, pd.DataFrame]], label: str) -> Figure:
    """For each method, regions x folds of weights, scaled to the largest; blank where not selected."""
    height = ROW * max(len(weights) for _, weights in panels)
    sheet = Sheet(height + 1.25)
    scale = Scale.of([1], label, signed=True)
    cell = WIDTH / len(panels)
    for number, (title, weights) in enumerate(panels):
        room = room_for(weights.index)
        width = min(cell - room - 0.15, 0.32 * weights.shape[1])
        left = number * cell + (cell + room - width) / 2
        axes = sheet.panel((left, 0.3, width, ROW * len(weights)), xlabel="Fold")
        sheet.write((number + 0.5) * cell, 0.14, shortened(title), weight="bold", size=8.5, ha="center")
        relative = weights.to_numpy() / np.nanmax(np.abs(weights.to_numpy()))
        columns, rows = np.arange(weights.shape[1] + 1) + 0.5, np.arange(len(weights) + 1) - 0.5
        colours = scale.colours.with_extremes(bad="white")
        axes.pcolormesh(
            columns, rows, relative, cmap=colours, vmin=-1, vmax=1, edgecolors=FAINT, linewidth=0.4
        )
        ticks = np.arange(weights.shape[1])[:: int(np.ceil(0.2 * weights.shape[1] / width))]
        axes.set_xticks(ticks + 1, [str(weights.columns[tick]) for tick in ticks])
        axes.spines["bottom"].set_visible(False)
        name_rows(axes, weights.index)
    scale.draw(sheet, height + 0.76)
    return sheet
