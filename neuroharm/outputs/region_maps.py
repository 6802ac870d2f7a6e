"""Which of a run's numbers are maps. The NIfTI files and the report's brain figures both come from here."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from neuroharm.outputs.labels import bids_label
from neuroharm.results import Results


@dataclass(frozen=True, eq=False)
class RegionMap:
    kind: str
    of: str
    """The group, method or fold, where a kind has several maps."""
    label: str
    """What the values are: the colour scale's title."""
    values: pd.Series
    signed: bool
    desc: str = ""
    """Its BIDS ``desc-`` label, unique in the run."""


def region_maps(results: Results) -> list[RegionMap]:
    found = [*_pattern_maps(results), *_deviation_maps(results), *_pooled_maps(results)]
    whose = _labels(entry.of for entry in found)
    return [
        replace(entry, desc=entry.kind + whose[entry.of]) for entry in found if entry.values.notna().any()
    ]


def _labels(names: Iterable[str]) -> dict[str, str]:
    """``disease A`` becomes ``DiseaseA``, unless that would be another name's label too."""
    plain = {
        name: "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", name))
        for name in names
    }
    counts = Counter(label.lower() for label in plain.values())
    return {
        name: label
        if not name or (0 < len(label) < 40 and counts[label.lower()] == 1)
        else bids_label(name, marked=True)
        for name, label in plain.items()
    }


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    return frame.set_index("region")[name].astype(float)


def _pattern_maps(results: Results) -> list[RegionMap]:
    tables = results.tables
    if "pattern" not in tables:
        return []
    first, second = tables["classification"].metadata["Groups"]
    pattern, weight = results["pattern"], f"Weight (positive points to {second})"
    maps = [
        RegionMap("effect", "", f"{second} minus {first} (SD)", _column(pattern, "effect_size"), True),
        RegionMap("weight", "", weight, _column(pattern, "weight"), True),
        RegionMap("selection", "", "Selection frequency", _column(pattern, "selection_frequency"), False),
    ]
    if "pattern_joint" in tables:
        maps.append(RegionMap("jointWeight", "", weight, _column(results["pattern_joint"], "weight"), True))
    if "pattern_folds" in tables:
        folds = results["pattern_folds"]
        for fold, rows in folds[folds["method"] == results["classification"]["method"].iloc[0]].groupby(
            "fold"
        ):
            values = rows.groupby("region")["weight"].mean().reindex(pattern["region"], fill_value=0.0)
            maps.append(RegionMap("weightFold", str(fold), weight, values, True))
    return maps


def _deviation_maps(results: Results) -> list[RegionMap]:
    if (table := results.tables.get("deviation_regions")) is None:
        return []
    threshold = table.metadata["Threshold"]
    explained = 100 * _column(results["normative_fit"], "explained_variance").clip(lower=0)
    maps = [RegionMap("explained", "", "Held-out variance explained (%)", explained, False)]
    for group, rows in table.frame.groupby("group", sort=False):
        share = 100 * (_column(rows, "share_low") + _column(rows, "share_high"))
        maps.append(RegionMap("extreme", group, f"People with |z| > {threshold:g} (%)", share, False))
        if rows["difference"].notna().any():
            maps.append(
                RegionMap(
                    "deviation", group, "Difference from controls (z)", _column(rows, "difference"), True
                )
            )
        elif not rows["is_control"].any():
            maps.append(RegionMap("meanZ", group, "Mean z", _column(rows, "mean_z"), True))
    return maps


def _pooled_maps(results: Results) -> list[RegionMap]:
    if (table := results.tables.get("heterogeneity_regions")) is None:
        return []
    detail, maps = table.metadata["Details"][0], []
    label = "Share of the group's deviations" if detail == "share" else detail
    for group, rows in at_first_setting(table.frame, table.metadata["Settings"]).groupby("group", sort=False):
        values = _column(rows, detail)
        maps.append(RegionMap("heterogeneity", group, label, values, bool((values < 0).any())))
    return maps


def at_first_setting(frame: pd.DataFrame, settings: list[str]) -> pd.DataFrame:
    """The rows of a heterogeneity table at the chosen setting, which comes first."""
    return frame[frame.groupby(["metric", *settings], sort=False, dropna=False).ngroup() == 0]
