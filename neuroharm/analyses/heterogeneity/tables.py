"""The tables of the heterogeneity analysis. The chosen setting comes first, and within it the controls."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.analyses.heterogeneity.checks import Shift, Tests
from neuroharm.analyses.heterogeneity.estimates import Estimate
from neuroharm.plugin import FloatArray, IntArray, Metric, Study, Table, name_of
from neuroharm.plugin.blame import blamed_on, checked_shape

COLUMNS = {
    "metric": "The plugin that measured heterogeneity",
    "group": "The group measured",
    "n": "People in each sample. Values are comparable only at the same n",
    "value": "The metric",
    "ci_low": "Lower end of the value's 95% interval",
    "ci_high": "Upper end of the value's 95% interval",
    "p_value": "Two-sided permutation p-value against comparable controls. Where the groups differ in "
    "image quality, the larger of those with and without it",
    "difference": "Patients' value minus controls', before any correction",
    "null_mean": "Mean difference with labels shuffled among comparable people",
    "null_sd": "Standard deviation of the difference with labels shuffled",
    "p_adjusted": "The p-value adjusted for every setting in this table, by the largest statistic",
    "effect": "The difference less its null mean. Below zero, patients are less heterogeneous",
    "p_without_quality": "The p-value without the Euler number as a covariate, where the groups differ in it",
    "effect_with_quality": "The effect with the Euler number as a covariate",
    "p_with_quality": "The p-value with the Euler number as a covariate",
    "growth": "Relative change in the value from half of the group to all of it",
    "levelled_off": "Whether that change is below heterogeneity.plateau",
    "region": "The region",
}

_Z_COLUMNS = {
    "group": COLUMNS["group"],
    "n": "People in the group",
    "mean_z": "Mean z over all regions. For patients it is adjusted to the controls' sites and covariates",
    "sd_z": "The group's standard deviation of z in the median region",
    "p_value": "Two-sided p-value of the difference in mean z from controls",
}


def values_table(
    variants: Sequence[Metric],
    estimates: Mapping[str, tuple[int, Estimate]],
    tests: Mapping[str, Tests],
    metadata: Mapping[str, Any],
) -> Table:
    rows = [
        _row(variant, group, **_interval(variant, index, *at), p_value=_p(tests.get(group), index))
        for index, variant in enumerate(variants)
        for group, at in estimates.items()
    ]
    return _table(variants[0], pd.DataFrame(rows), "Heterogeneity of each group's deviations", **metadata)


def tests_table(variants: Sequence[Metric], tests: Mapping[str, Tests]) -> Table:
    rows = [
        _row(variant, group, n=own.n, **{name: column[index] for name, column in _test_columns(own).items()})
        for index, variant in enumerate(variants)
        for group, own in tests.items()
    ]
    return _table(variants[0], pd.DataFrame(rows), "Permutation tests of each patient group against controls")


def _test_columns(tests: Tests) -> dict[str, FloatArray]:
    columns = {**tests.verdict._asdict(), "effect": tests.plain.effect}
    if tests.with_quality:
        columns["p_without_quality"] = tests.plain.p_value
        columns["effect_with_quality"] = tests.with_quality.effect
        columns["p_with_quality"] = tests.with_quality.p_value
    return columns


def z_table(shifts: Mapping[str, Shift]) -> Table:
    frame = pd.DataFrame([{"group": group, **shift._asdict()} for group, shift in shifts.items()])
    return Table(frame, "The mean and spread of the z-scores whose heterogeneity was measured", _Z_COLUMNS)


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


def _p(tests: Tests | None, index: int) -> float:
    return tests.verdict.p_value[index] if tests else np.nan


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
