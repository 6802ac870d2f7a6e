"""Each scan's deviations in a few numbers, and their averages by group."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm.analyses.normative.options import Options
from neuroharm.plugin import BoolArray, FloatArray, Study, Table
from neuroharm.plugin.stats import ratio, row_blocks

_SUMMARY_COLUMNS = {
    "n_regions": "Regions with a z.",
    "n_low": "Regions with z below minus the threshold.",
    "n_high": "Regions with z above the threshold.",
    "n_extreme": "The sum of n_low and n_high.",
    "n_expected": "How many extremes chance gives on average. It is empty at an unseen site.",
    "extreme_value": "The mean of the scan's largest |z|: the share ExtremeShare of its regions, rounded up.",
    "extreme_value_p": "(1 + other controls whose extreme value is as large) / (1 + other controls).",
    "most_deviant_region": "The region with the largest |z|.",
    "unseen_site": "The model had too few controls of this site, so the scan is in no group statistic.",
}
_AVERAGED = ("n_low", "n_high", "n_extreme", "extreme_value")


def summary_table(
    study: Study, z: FloatArray, flags: pd.DataFrame, counted: BoolArray, options: Options
) -> Table:
    """``counted`` marks the scans of the group statistics, whose controls are the reference for p."""
    n, low, high, extreme, largest = np.hstack([_summarize(z[rows], options) for rows in row_blocks(z)])
    is_reference = counted & study.is_control
    reference = np.sort(extreme[is_reference])
    as_large = len(reference) - np.searchsorted(reference, extreme) - is_reference
    others = len(reference) - is_reference
    unseen = flags["unseen_site"].to_numpy()
    frame = study.scan_table().assign(
        n_regions=n.astype(int),
        n_low=low.astype(int),
        n_high=high.astype(int),
        n_extreme=(low + high).astype(int),
        n_expected=np.where(unseen, np.nan, n * 2 * ndtr(-options.threshold)),
        extreme_value=extreme,
        extreme_value_p=np.where((n > 0) & (others > 0) & ~unseen, (1 + as_large) / (1 + others), np.nan),
        most_deviant_region=[
            study.region_names[int(region)] if count else None
            for region, count in zip(largest, n, strict=True)
        ],
        **flags,
    )
    outside = "The covariate lies outside the training range: the norms are extrapolated, or give no z."
    return Table(
        frame,
        "Each scan's extreme deviations.",
        {**dict.fromkeys(flags, outside), **_SUMMARY_COLUMNS},
        {"Threshold": options.threshold, "ExtremeShare": options.extreme_share},
    )


def _summarize(z: FloatArray, options: Options) -> list[FloatArray]:
    n, size = np.sum(~np.isnan(z), axis=1), np.nan_to_num(np.abs(z), nan=-1.0)
    kept = np.ceil(options.extreme_share * n - 1e-9)
    largest = np.sort(size, axis=1)[:, ::-1][:, : int(kept.max())]
    total = np.sum(largest, axis=1, where=np.arange(largest.shape[1]) < kept[:, None])
    low, high = np.sum(z < -options.threshold, axis=1), np.sum(z > options.threshold, axis=1)
    return [n, low, high, ratio(total, kept), size.argmax(axis=1)]


def groups_table(study: Study, summary: Table, counted: BoolArray) -> Table:
    scans = summary.frame.assign(is_control=study.is_control)[counted]
    means = {f"mean_{name}": (name, "mean") for name in _AVERAGED}
    frame = scans.groupby(["group", "is_control"], as_index=False).agg(
        n=("n_regions", "size"), **means, n_expected=("n_expected", "mean")
    )
    columns = {
        "group": "The group.",
        "is_control": "Whether it is a reference group.",
        "n": "People, each by their first scan.",
        **{f"mean_{name}": f"The group's mean of {name} in deviation_summary.tsv." for name in _AVERAGED},
        "n_expected": _SUMMARY_COLUMNS["n_expected"],
    }
    frame = frame.sort_values("is_control", ascending=False, kind="stable", ignore_index=True)
    return Table(frame, "Extreme deviations per person, by group.", columns, summary.metadata)
