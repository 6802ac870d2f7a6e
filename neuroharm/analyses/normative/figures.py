"""The chart of whether the norms can be trusted."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroharm.plotting.colours import BLUE, FAINT, GUIDE, INK, VERMILION
from neuroharm.plotting.style import WIDTH, Sheet, name_rows, room_for, styled, told_apart


@styled
def draw_calibration(levels: pd.DataFrame) -> Figure:
    """Held-out controls' z by site, sex and age, against what a standard normal gives."""
    sites = iter(told_apart(levels.loc[levels["by"] == "site", "level"], 24))
    labels = [
        "All controls" if by == "all" else next(sites) if by == "site" else f"{by.capitalize()} {level}"
        for by, level in zip(levels["by"], levels["level"], strict=True)
    ]
    left, height = room_for(labels, 24), 0.14 * len(levels) + 0.1
    width = (WIDTH - left - 0.8) / 3
    sheet = Sheet(height + 0.75)
    colours = levels["by"].map({"all": INK, "site": BLUE, "sex": "#009e73"}).fillna(VERMILION).tolist()
    columns = (
        ("Centre", "Mean z", levels["z_mean"], 0, 0.2),
        ("Spread", "SD of z", levels["z_sd"], 1, 0.2),
        ("Tails", "|z| > 1.96 (%)", 100 * levels["share_beyond_1.96"], 5, 4),
    )
    rows = np.arange(len(levels))
    for number, (title, label, values, ideal, least) in enumerate(columns):
        axes = sheet.panel((left + number * (width + 0.3), 0.28, width, height), title, label)
        axes.axvline(ideal, **GUIDE)
        axes.hlines(rows, ideal, values, color=FAINT, linewidth=1)
        axes.scatter(values, rows, s=14, color=colours, linewidths=0, zorder=3)
        axes.update_datalim([(ideal - least, 0), (ideal + least, 0)])
        name_rows(axes, [""] * len(labels) if number else labels, most=24)
    return sheet
