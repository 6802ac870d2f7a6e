"""Charts of whether harmonization, classification and the norms can be trusted."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from neuroharm.plotting.montage import Scale
from neuroharm.plotting.style import (
    BLUE,
    FAINT,
    INK,
    MUTED,
    VERMILION,
    WIDTH,
    Sheet,
    name_rows,
    room_for,
    shortened,
    styled,
    told_apart,
)

_ROW = 0.135
_MOST_DOTS = 600
_GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": (0, (3, 2)), "zorder": 1}


def _forest(
    axes: Axes, labels: Sequence[str], value: Any, low: Any, high: Any, colour: Any, most: int = 24
) -> None:
    rows = np.arange(len(labels))
    axes.hlines(rows, low, high, color=colour, linewidth=1)
    axes.scatter(value, rows, s=14, color=colour, linewidths=0, zorder=3)
    name_rows(axes, labels, most)


def _thinned(values: Any) -> Any:
    return values[:: 1 + len(values) // _MOST_DOTS]


@styled
def draw_harmonization(regions: pd.DataFrame, sites: pd.DataFrame, covariate: str | None) -> Figure:
    """Site's share of variance and a covariate's effect per region, beside each site's offset."""
    checked = "site_variance_before" in regions
    side_by_side = len(sites) <= 12 and room_for(sites["site"], 24) < 0.8
    height = max(_ROW * len(sites), 3.3 if checked and covariate and not side_by_side else 1.6)
    sheet = Sheet(height + 1.0)
    keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in (VERMILION, BLUE)]
    sheet.key(
        keys[: 1 + checked], ["Before harmonization", "After, in held-out controls"][: 1 + checked], 0.02
    )
    left = (4.75 if side_by_side and covariate else 3.5) * checked + room_for(sites["site"], 24)
    axes = sheet.panel((left, 0.52, WIDTH - left - 0.2, height), "Site offsets", "Mean offset (SD)")
    axes.axvline(0, **_GUIDE)
    _forest(axes, sites["site"], sites["offset"], sites["ci_low"], sites["ci_high"], VERMILION)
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
    axes.axhline(0, **_GUIDE)
    axes.set_xticks([])
    axes.xaxis.set_label_coords(0.5, -0.08 / boxes[0][3])
    if covariate:
        title = f"Effect of {shortened(covariate, 18)}"
        axes = sheet.panel(boxes[1], title, "Within sites, before (SD)", "After (SD)", ylabel_gap=0.42)
        effects = _thinned(regions[[f"{covariate}_effect_{when}" for when in ("before", "after")]].to_numpy())
        ends = np.nanmin(effects), np.nanmax(effects)
        axes.plot(ends, ends, **_GUIDE)
        axes.plot(*effects.T, "o", color=BLUE, markersize=2.4, mew=0)
    return sheet


@styled
def draw_classification(methods: pd.DataFrame, null: pd.Series) -> Figure:
    """The chosen method, in the first row, against its null distribution and beside the other methods."""
    height = max(1.6, 0.2 * len(methods))
    sheet = Sheet(height + 0.75)
    left = (3.3 if len(null) else 0.8) + room_for(methods["method"], 28)
    axes = sheet.panel(
        (left, 0.28, min(WIDTH - left - 0.2, 4), height), "Methods and baselines", "Held-out AUC"
    )
    axes.axvline(0.5, **_GUIDE)
    colours = methods["role"].map({"chosen": VERMILION, "baseline": MUTED}).fillna(BLUE).tolist()
    _forest(axes, methods["method"], methods["auc"], methods["ci_low"], methods["ci_high"], colours, most=28)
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
    height = _ROW * max(len(weights) for _, weights in panels)
    sheet = Sheet(height + 1.25)
    scale = Scale.of([1], label, signed=True)
    cell = WIDTH / len(panels)
    for number, (title, weights) in enumerate(panels):
        room = room_for(weights.index)
        width = min(cell - room - 0.15, 0.32 * weights.shape[1])
        left = number * cell + (cell + room - width) / 2
        axes = sheet.panel((left, 0.3, width, _ROW * len(weights)), xlabel="Fold")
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
        axes.axvline(ideal, **_GUIDE)
        axes.hlines(rows, ideal, values, color=FAINT, linewidth=1)
        axes.scatter(values, rows, s=14, color=colours, linewidths=0, zorder=3)
        axes.update_datalim([(ideal - least, 0), (ideal + least, 0)])
        name_rows(axes, [""] * len(labels) if number else labels, most=24)
    return sheet
