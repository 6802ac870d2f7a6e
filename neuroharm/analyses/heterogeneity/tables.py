"""The tables of the heterogeneity analysis. The chosen setting comes first, and within it the controls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.analyses.heterogeneity.estimates import Estimate
from neuroharm.analyses.heterogeneity.permutation import Comparison
from neuroharm.plugin import IntArray, Metric, Study, Table, name_of
from neuroharm.plugin.blame import blamed_on, checked_shape

COLUMNS = {
    "metric": "The plugin that measured heterogeneity",
    "group": "The group measured",
    "n": "People in each sample. Values are comparable only at the same n",
    "value": "The metric",
    "ci_low": "Lower end of the value's 95% interval",
    "ci_high": "Upper end of the value's 95% interval",
    "p_value": "Two-sided permutation p-value against controls of the same site, sex and age",
    "difference": "Patients' value minus controls', in the few samples that the test drew",
    "null_mean": "Mean difference with labels shuffled within site, sex and age",
    "null_sd": "Standard deviation of the difference with labels shuffled",
    "p_adjusted": "The p-value adjusted for every setting in this table, by the largest statistic",
    "growth": "Relative change in the value from half of the group to all of it",
    "levelled_off": "Whether that change is below heterogeneity.plateau",
    "region": "The region",
}


def values_table(
    variants: Sequence[Metric],
    estimates: Mapping[str, tuple[int, Estimate]],
    comparisons: Mapping[str, Comparison],
    metadata: Mapping[str, Any],
) -> Table:
    rows = [
        _row(variant, group, **_interval(variant, index, *at), p_value=_p(comparisons.get(group), index))
        for index, variant in enumerate(variants)
        for group, at in estimates.items()
    ]
    return _table(variants[0], pd.DataFrame(rows), "Heterogeneity of each group's deviations", **metadata)


def comparisons_table(variants: Sequence[Metric], comparisons: Mapping[str, Comparison]) -> Table:
    rows = [
        _row(variant, group, n=test.n, **{name: getattr(test, name)[index] for name in test._fields[1:]})
        for index, variant in enumerate(variants)
        for group, test in comparisons.items()
    ]
    return _table(variants[0], pd.DataFrame(rows), "Permutation tests of each patient group against controls")


def curves_table(
    variants: Sequence[Metric], curves: Mapping[str, Mapping[int, Estimate]], plateau: float
) -> Table:
    rows = []
    for index, variant in enumerate(variants):
        for group, curve in curves.items():
            whole, half = curve[max(curve)].value[index], curve[half_of(max(curve))].value[index]
            growth = (whole - half) / abs(half) if half else np.nan
            verdict = {"growth": growth, "levelled_off": bool(abs(growth) < plateau or whole == half)}
            rows += [
                _row(variant, group, **_interval(variant, index, *at), **verdict) for at in curve.items()
            ]
    return _table(variants[0], pd.DataFrame(rows), "Accumulation curves: heterogeneity by sample size")


def half_of(n: int) -> int:
    return (n + 1) // 2


def detail_tables(variants: Sequence[Metric], z: Study, groups: Mapping[str, IntArray]) -> dict[str, Table]:
    """Whichever details the metric offers."""
    who, regions = z.scan_table(), pd.DataFrame({"region": z.region_names})
    kinds: dict[str, tuple[str, str, Callable[[IntArray], pd.DataFrame]]] = {
        "people": ("per_person", "Each compared person's deviations", lambda rows: who.iloc[rows]),
        "regions": ("per_region", "Where each group's deviations lie", lambda rows: regions),
        "groups": ("per_group", "Each group as a whole", lambda rows: pd.DataFrame({"n": [len(rows)]})),
    }
    tables = {}
    for name, (method, description, leading) in kinds.items():
        frames = []
        for variant in variants:
            for group, rows in groups.items():
                frame = leading(rows)
                with blamed_on(variant):
                    offered = getattr(variant, method)(z.values[rows]).items()
                    details = {k: checked_shape(variant, np.ravel(v), (len(frame),)) for k, v in offered}
                if details:
                    frames.append(frame.assign(**_row(variant, frame.get("group", group), **details)))
        if frames:
            frame = pd.concat(frames, ignore_index=True)
            tables[f"heterogeneity_{name}"] = _table(variants[0], frame, description, Details=list(details))
    return tables


def _interval(variant: Metric, index: int, n: int, estimate: Estimate) -> dict[str, Any]:
    value, low, high = np.clip([part[index] for part in estimate], *variant.bounds(n))
    return {"n": n, "value": value, "ci_low": low, "ci_high": high}


def _p(comparison: Comparison | None, index: int) -> float:
    return comparison.p_value[index] if comparison else np.nan


def _row(variant: Metric, group: Any, **numbers: Any) -> dict[str, Any]:
    return {"metric": name_of(variant), "group": group, **numbers, **_settings(variant)}


def _settings(variant: Metric) -> dict[str, Any]:
    """One cell for each setting, under a name that hides no other column."""
    return {
        f"setting_{name}" if name in COLUMNS else name: str(value) if isinstance(value, Iterable) else value
        for name, value in variant.settings().items()
    }


def _table(metric: Metric, frame: pd.DataFrame, description: str, **metadata: Any) -> Table:
    settings = list(_settings(metric))
    known = {
        **COLUMNS,
        **dict.fromkeys(settings, "A setting of the metric"),
        **dict.fromkeys(metadata.get("Details", ()), "A detail that the metric offers"),
        **metric.descriptions(),
    }
    columns = {name: known[name] for name in frame if name in known}
    return Table(frame, description, columns, {"Settings": settings, "ValueName": known["value"], **metadata})
