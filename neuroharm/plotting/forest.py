"""Forest plots of the sites' effects."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from neuroharm.errors import UsageError, suggestion
from neuroharm.plotting.colours import BLUE, VERMILION
from neuroharm.plotting.labels import room_for, shortened
from neuroharm.plotting.sheet import EDGES, GUIDE, ROW, WIDTH, Sheet
from neuroharm.regions.names import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_REGIONS = 4


def plot_forest(sites: pd.DataFrame, pooled: pd.DataFrame, regions: str | Sequence[str]) -> "Figure":
    """Each site's d with its 95% interval, above the pooled d, for up to four regions side by side.

    ``sites`` and ``pooled`` are one group's rows of ``differences_sites`` and ``differences``.
    """
    return draw_forest(sites, pooled, [regions] if isinstance(regions, str) else list(regions)).figure()


def draw_forest(sites: pd.DataFrame, pooled: pd.DataFrame, regions: Sequence[str]) -> Sheet:
    if pooled["region"].duplicated().any():
        raise UsageError(
            "These rows are of several groups. Choose one, as in table.query('group == \"ill\"')."
        )
    if not 0 < len(regions) <= _MOST_REGIONS:
        raise UsageError(f"A forest plot holds 1 to {_MOST_REGIONS} regions.")
    for name in (name for name in regions if name not in pooled["region"].to_numpy()):
        raise UsageError(f"There is no region {name!r}. {suggestion(name, pooled['region'])}")
    sites = sites[sites["region"].isin(regions)].dropna(subset="d")
    names = list(sites.groupby("site")["se"].mean().sort_values(kind="stable").index)
    labels, left, height = [*names, "", "Pooled"], room_for([*names, "Pooled"], 22), ROW * (len(names) + 2)
    sheet, cell = Sheet(height + 0.9), min((WIDTH - left) / len(regions), 3.0)
    ends = pooled.loc[pooled["region"].isin(regions), ["meta_ci_low", "meta_ci_high"]].abs().to_numpy(float)
    reach = np.nanmax([0.5, *ends.flat, *(sites["d"].abs() + 1.96 * sites["se"])])
    for number, region in enumerate(regions):
        own = sites[sites["region"] == region].set_index("site").reindex(names)
        (mean,) = pooled[pooled["region"] == region].itertuples()
        panel = sheet.panel((left + number * cell, 0.42, cell - 0.25, height), xlabel="Cohen's d")
        title = shortened(describe(region).label, int(cell / 0.062))
        sheet.write(left + number * cell, 0.12, title, bold=True, size=7.5)
        disagreement = "" if pd.isna(mean.i2) else f", I² = {mean.i2:.0f}%"
        sheet.write(
            left + number * cell,
            0.28,
            f"Pooled d = {mean.meta_d:.2f}{disagreement}".replace("-", "−"),
            size=7.5,
        )
        rows, weight = np.arange(len(names)), (own["se"].min() / own["se"]).fillna(0) ** 2
        panel.line(0, EDGES, **GUIDE)
        panel.segments(
            (own["d"] - 1.96 * own["se"], own["d"] + 1.96 * own["se"]), (rows, rows), BLUE, width=0.8
        )
        for row, (d, size) in enumerate(zip(own["d"], np.sqrt(5 + 22 * weight), strict=True)):
            panel.dots(d, row, BLUE, size=size, marker="s")
        corners = [mean.meta_ci_low, mean.meta_d, mean.meta_ci_high, mean.meta_d]
        panel.area(corners, len(names) + 1 + np.array([0, -0.45, 0, 0.45]), VERMILION)
        panel.x.limits = -reach, reach
        panel.name_rows([""] * len(labels) if number else labels, 22)
    return sheet
