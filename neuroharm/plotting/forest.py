"""Forest plots of the sites' effects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroharm.errors import UsageError, suggestion
from neuroharm.plotting.colours import BLUE, GUIDE, VERMILION
from neuroharm.plotting.style import ROW, WIDTH, Sheet, name_rows, room_for, shortened, styled
from neuroharm.regions.names import describe

_MOST_REGIONS = 4


@styled
def plot_forest(sites: pd.DataFrame, pooled: pd.DataFrame, regions: str | Sequence[str]) -> Figure:
    """Each site's d with its 95% interval, above the pooled d, for up to four regions side by side.

    ``sites`` and ``pooled`` are one group's rows of ``differences_sites`` and ``differences``.
    """
    regions = [regions] if isinstance(regions, str) else list(regions)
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
    reach = np.max(sites["d"].abs().to_numpy() + 1.96 * sites["se"].to_numpy(), initial=0.5)
    for number, region in enumerate(regions):
        own = sites[sites["region"] == region].set_index("site").reindex(names)
        (mean,) = pooled[pooled["region"] == region].itertuples()
        axes = sheet.panel((left + number * cell, 0.42, cell - 0.25, height), xlabel="Cohen's d")
        title = shortened(describe(region).label, int(cell / 0.062))
        sheet.write(left + number * cell, 0.12, title, weight="bold", size=7.5)
        disagreement = "" if pd.isna(mean.i2) else f", I² = {mean.i2:.0f}%"
        sheet.write(
            left + number * cell,
            0.28,
            f"Pooled d = {mean.meta_d:.2f}{disagreement}".replace("-", "−"),
            size=7.5,
        )
        rows, weight = np.arange(len(names)), (own["se"].min() / own["se"]).fillna(0) ** 2
        axes.axvline(0, **GUIDE)
        axes.hlines(rows, own["d"] - 1.96 * own["se"], own["d"] + 1.96 * own["se"], color=BLUE, linewidth=0.8)
        axes.scatter(own["d"], rows, s=5 + 22 * weight, marker="s", color=BLUE, linewidths=0, zorder=3)
        corners = [mean.meta_ci_low, mean.meta_d, mean.meta_ci_high, mean.meta_d]
        axes.fill(
            corners, len(names) + 1 + np.array([0, -0.45, 0, 0.45]), color=VERMILION, linewidth=0, zorder=3
        )
        axes.set_xlim(-reach, reach)
        name_rows(axes, [""] * len(labels) if number else labels, 22)
    return sheet
