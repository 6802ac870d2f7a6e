"""The chart of whether harmonization worked."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neuroharm.plotting.colours import BLUE, GUIDE, VERMILION
from neuroharm.plotting.style import ROW, WIDTH, Sheet, draw_forest, room_for, shortened, styled

_MOST_DOTS = 600


def _thinned(values: Any) -> Any:
    return values[:: 1 + len(values) // _MOST_DOTS]


@styled
def draw_harmonization(regions: pd.DataFrame, sites: pd.DataFrame, covariate: str | None) -> Figure:
    """Site's share of variance and a covariate's effect per region, beside each site's offset."""
    checked = "site_variance_before" in regions
    side_by_side = len(sites) <= 12 and room_for(sites["site"], 24) < 0.8
    height = max(ROW * len(sites), 3.3 if checked and covariate and not side_by_side else 1.6)
    sheet = Sheet(height + 1.0)
    keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in (VERMILION, BLUE)]
    sheet.key(
        keys[: 1 + checked], ["Before harmonization", "After, in held-out controls"][: 1 + checked], 0.02
    )
    left = (4.75 if side_by_side and covariate else 3.5) * checked + room_for(sites["site"], 24)
    axes = sheet.panel((left, 0.52, WIDTH - left - 0.2, height), "Site offsets", "Mean offset (SD)")
    axes.axvline(0, **GUIDE)
    draw_forest(axes, sites["site"], sites["offset"], sites["ci_low"], sites["ci_high"], VERMILION)
    if not checked:
        return sheet
    axes.plot(sites["offset_after"], np.arange(len(sites)), "D", color=BLUE, markersize=3.2, mew=0, zorder=4)

    boxes = [(0.6, 0.52, 2.7, height)]
    if covariate and side_by_side:
        boxes = [(0.6, 0.52, 1.7, height), (2.95, 0.52, 1.7, height)]
    elif covariate:
        boxes = [(0.6, top, 2.7, (height - 0.6) / 2) for top in (0.52, 0.52 + (height + 0.6) / 2)]
    axes = sheet.panel(boxes[0], "Variance due to site", "Regions, in order", "Share (%)")
    ordered = _thinned(regions.sort_values("site_variance_before", ascending=False))
    for when, colour in (("before", VERMILION), ("after", BLUE)):
        axes.plot(100 * ordered[f"site_variance_{when}"].to_numpy(), "o", color=colour, markersize=2.4, mew=0)
    axes.axhline(0, **GUIDE)
    axes.set_xticks([])
    axes.xaxis.set_label_coords(0.5, -0.08 / boxes[0][3])
    if covariate:
        title = f"Effect of {shortened(covariate, 18)}"
        axes = sheet.panel(boxes[1], title, "Within sites, before (SD)", "After (SD)", ylabel_gap=0.42)
        effects = _thinned(regions[[f"{covariate}_effect_{when}" for when in ("before", "after")]].to_numpy())
        ends = np.nanmin(effects), np.nanmax(effects)
        axes.plot(ends, ends, **GUIDE)
        axes.plot(*effects.T, "o", color=BLUE, markersize=2.4, mew=0)
    return sheet
