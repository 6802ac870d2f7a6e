"""Charts of how well the classifier did, and of what it selected."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neuroharm.plotting.axis import Axis
from neuroharm.plotting.colours import BLUE, FAINT, MUTED, VERMILION, WHITE
from neuroharm.plotting.labels import room_for, shortened
from neuroharm.plotting.montage import Scale
from neuroharm.plotting.sheet import EDGES, GUIDE, ROW, WIDTH, Sheet


def draw_classification(methods: pd.DataFrame, null: pd.Series) -> Sheet:
    """The chosen method, in the first row, against its null distribution and beside the other methods."""
    height = max(1.6, 0.2 * len(methods))
    sheet = Sheet(height + 0.75)
    names = methods["method"].where(methods["role"] != "unadjusted", "the same, ignoring quality")
    left = (3.3 if len(null) else 0.8) + room_for(names, 28)
    panel = sheet.panel(
        (left, 0.28, min(WIDTH - left - 0.2, 4), height), "Methods and baselines", "Held-out AUC"
    )
    panel.line(0.5, EDGES, **GUIDE)
    colours = methods["role"].map({"chosen": VERMILION, "baseline": MUTED}).fillna(BLUE).tolist()
    panel.estimates(methods["auc"], methods["ci_low"], methods["ci_high"], colours)
    panel.name_rows(names, 28)
    if len(null):
        observed = methods["auc"].iloc[0]
        panel = sheet.panel((0.55, 0.28, 2.6, height), "Against the null", "Held-out AUC", "Null reruns")
        counts, edges = np.histogram(null, bins=max(5, min(20, len(null) // 8)))
        panel.area(np.repeat(edges, 2), np.r_[0, np.repeat(counts, 2), 0], FAINT, edge=MUTED)
        panel.line(observed, EDGES, VERMILION, width=1.5)
        panel.y = Axis((0, 1.2 * counts.max()), integer=True)
        low, high = panel.limits[0]
        gap, align = (-0.02, "right") if observed > (low + high) / 2 else (0.02, "left")
        text = f"Observed {observed:.2f}"
        panel.write(observed + gap * (high - low), 1.12 * counts.max(), text, colour=VERMILION, align=align)
    return sheet


def draw_selections(panels: Sequence[tuple[str, pd.DataFrame]], label: str) -> Sheet:
    """For each method, regions x folds of weights, scaled to the largest; blank where not selected."""
    height = ROW * max(len(weights) for _, weights in panels)
    sheet = Sheet(height + 1.25)
    scale = Scale.of([1], label, signed=True)
    cell = WIDTH / len(panels)
    for number, (title, weights) in enumerate(panels):
        room = room_for(weights.index)
        width = min(cell - room - 0.15, 0.32 * weights.shape[1])
        left = number * cell + (cell + room - width) / 2
        panel = sheet.panel((left, 0.3, width, ROW * len(weights)), xlabel="Fold")
        sheet.write((number + 0.5) * cell, 0.14, shortened(title), bold=True, size=8.5, align="center")
        relative = weights.to_numpy() / np.nanmax(np.abs(weights.to_numpy()))
        colours = scale.palette(relative)
        for (row, fold), weight in np.ndenumerate(relative):
            colour = WHITE if np.isnan(weight) else f"#{colours[row, fold, :3].tobytes().hex()}"
            panel.rectangle((fold, fold + 1), (row - 0.5, row + 0.5), colour, edge=FAINT, edge_width=0.4)
        ticks = range(0, weights.shape[1], int(np.ceil(0.2 * weights.shape[1] / width)))
        panel.x = Axis(
            (0, weights.shape[1]), names={tick + 0.5: str(weights.columns[tick]) for tick in ticks}
        )
        panel.name_rows(weights.index)
    scale.draw(sheet, height + 0.76)
    return sheet
