"""The chart of whether the norms can be trusted."""

import numpy as np
import pandas as pd

from neuroharm.plotting.colours import BLUE, FAINT, INK, VERMILION
from neuroharm.plotting.labels import room_for, told_apart
from neuroharm.plotting.sheet import EDGES, GUIDE, WIDTH, Sheet


def draw_calibration(levels: pd.DataFrame) -> Sheet:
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
        panel = sheet.panel((left + number * (width + 0.3), 0.28, width, height), title, label)
        panel.line(ideal, EDGES, **GUIDE)
        panel.segments((ideal, values), (rows, rows), FAINT, width=1)
        for row, (value, colour) in enumerate(zip(values, colours, strict=True)):
            panel.dots(value, row, colour)
        panel.x.reaches = ideal - least, ideal + least
        panel.name_rows([""] * len(labels) if number else labels, most=24)
    return sheet
