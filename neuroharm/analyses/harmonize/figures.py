"""The chart of whether harmonization worked."""

from typing import Any

import numpy as np
import pandas as pd

from neuroharm.plotting.colours import BLUE, VERMILION
from neuroharm.plotting.labels import room_for, shortened
from neuroharm.plotting.sheet import EDGES, GUIDE, ROW, WIDTH, Sample, Sheet

_MOST_DOTS = 600


def _thinned(values: Any) -> Any:
    return values[:: 1 + len(values) // _MOST_DOTS]


def draw_harmonization(regions: pd.DataFrame, sites: pd.DataFrame, covariate: str | None) -> Sheet:
    """Site's share of variance and a covariate's effect per region, beside each site's offset."""
    checked = "site_variance_before" in regions
    side_by_side = len(sites) <= 12 and room_for(sites["site"], 24) < 0.8
    height = max(ROW * len(sites), 3.3 if checked and covariate and not side_by_side else 1.6)
    sheet = Sheet(height + 1.0)
    key = {"Before harmonization": VERMILION} | ({"After, in held-out controls": BLUE} if checked else {})
    sheet.key({label: Sample(dot={"colour": colour}) for label, colour in key.items()}, 0.02)
    left = (4.75 if side_by_side and covariate else 3.5) * checked + room_for(sites["site"], 24)
    panel = sheet.panel((left, 0.52, WIDTH - left - 0.2, height), "Site offsets", "Mean offset (SD)")
    panel.line(0, EDGES, **GUIDE)
    panel.estimates(sites["offset"], sites["ci_low"], sites["ci_high"], [VERMILION] * len(sites))
    panel.name_rows(sites["site"], 24)
    if not checked:
        return sheet
    panel.dots(sites["offset_after"], np.arange(len(sites)), BLUE, size=3.2, marker="D")

    boxes = [(0.6, 0.52, 2.7, height)]
    if covariate and side_by_side:
        boxes = [(0.6, 0.52, 1.7, height), (2.95, 0.52, 1.7, height)]
    elif covariate:
        boxes = [(0.6, top, 2.7, (height - 0.6) / 2) for top in (0.52, 0.52 + (height + 0.6) / 2)]
    panel = sheet.panel(boxes[0], "Variance due to site", "Regions, in order", "Share (%)", xlabel_gap=0.14)
    ordered = _thinned(regions.sort_values("site_variance_before", ascending=False))
    panel.line(EDGES, 0, **GUIDE)
    for when, colour in (("before", VERMILION), ("after", BLUE)):
        panel.dots(np.arange(len(ordered)), 100 * ordered[f"site_variance_{when}"], colour, size=2.4)
    panel.x.names = {}
    if covariate:
        title = f"Effect of {shortened(covariate, 18)}"
        panel = sheet.panel(boxes[1], title, "Within sites, before (SD)", "After (SD)", ylabel_gap=0.48)
        effects = _thinned(regions[[f"{covariate}_effect_{when}" for when in ("before", "after")]].to_numpy())
        ends = np.nanmin(effects), np.nanmax(effects)
        panel.line(ends, ends, **GUIDE)
        panel.dots(effects[:, 0], effects[:, 1], BLUE, size=2.4)
    return sheet
