"""The answer on the report's first screen."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from neuroharm.analyses.heterogeneity.tables import COLUMNS
from neuroharm.plugin.report.blocks import Finding
from neuroharm.plugin.report.numbers import interval, measured, number, p_is
from neuroharm.plugin.report.wording import ALPHA, count, joined

_LEAST_SHIFT = 0.2
"""In SDs. A few deviant regions in each person move the mean z by less."""
_MOST_GROUPS = 3


def is_shifted(z: pd.DataFrame) -> pd.Series:
    """For each row of ``heterogeneity_z``, whether the group's z differ from the controls' overall."""
    return (z["p_value"] <= ALPHA) & ((z["mean_z"] - z["mean_z"].iloc[0]).abs() >= _LEAST_SHIFT)


def resolving(rows: pd.DataFrame) -> Callable[[Any], str]:
    """A format with the digits that it takes to tell values apart within their intervals."""
    width = (rows["ci_high"] - rows["ci_low"]).median()
    if not 0 < width < rows["value"].abs().median() / 10:
        return measured
    return partial(number, digits=min(max(1 - math.floor(math.log10(width)), 0), 8))


def finding(rows: pd.DataFrame, every: pd.DataFrame, about: Mapping[str, Any], name: str) -> Finding:
    """``rows`` are those of the chosen setting, the controls first, and ``every`` those of all settings."""
    detail, tested = _numbers(rows, about, name), rows.dropna(subset="p_value")
    if len(rows) == 1:
        return Finding("There is one group, so nothing to compare.", detail)
    if tested.empty:
        return Finding("The groups' heterogeneity was measured, but not tested.", detail, "caution")
    if 1 / (1 + about["Resamples"]) > ALPHA:
        return Finding("Too few resamples to tell whether heterogeneity differs.", detail, "caution")
    if len(tested) > 1:
        detail += " Each group has its own test, unadjusted."
    if (tested["p_value"] <= ALPHA).any():
        return _difference(tested[tested["p_value"] <= ALPHA], rows.iloc[0], detail)
    if "p_without_quality" in tested and len(lost := tested[tested["p_without_quality"] <= ALPHA]):
        groups = joined(lost["group"], _MOST_GROUPS)
        return Finding(
            f"A difference in heterogeneity in {groups} may be due to image quality.", detail, "caution"
        )
    if len(elsewhere := every[every["p_adjusted"] <= ALPHA]):
        best = elsewhere.loc[elsewhere["p_adjusted"].idxmin()]
        setting = ", ".join(f"{key} = {best[key]}" for key in about["Settings"])
        direction = "lower" if best["difference"] < best["null_mean"] else "higher"
        detail += (
            f" At {setting} it is {direction} in {best['group']} than in controls "
            f"({p_is(best['p_adjusted'])}, adjusted for trying every setting)."
        )
        return Finding(
            "Heterogeneity does not clearly differ in the main test, but does under another setting.",
            detail,
            "caution",
        )
    groups = joined(tested["group"], _MOST_GROUPS)
    verdict = f"No evidence that deviations are more or less heterogeneous in {groups} than in controls."
    return Finding(verdict, detail, "none")


def _difference(differing: pd.DataFrame, controls: pd.Series, detail: str) -> Finding:
    is_less = differing["difference"] < differing["null_mean"]
    parts = [
        f"{word} heterogeneous in {joined(groups, _MOST_GROUPS)}"
        for word, groups in (("less", differing["group"][is_less]), ("more", differing["group"][~is_less]))
        if len(groups)
    ]
    verdict = f"Deviations are {', and '.join(parts)} than in controls"
    if (is_less != (differing["value"] < controls["value"])).any():
        detail += " The values above do not show this: the test compares only people who are alike."
        return Finding(f"{verdict} of the same site, sex and age.", detail, "caution")
    # A shift is something that a group shares, so it cannot explain more heterogeneity.
    if "is_shifted" in differing and len(shifted := differing[differing["is_shifted"] & is_less]):
        shifts = (
            f"{'lower' if row.mean_z < controls['mean_z'] else 'higher'} overall in {row.group}"
            for row in shifted.itertuples()
        )
        detail += (
            " A shift across the brain changes the value by itself, so this is no evidence about subtypes or "
            "a focal pattern."
        )
        return Finding(f"{verdict}, but that may be only because z is {joined(shifts)}.", detail, "caution")
    return Finding(f"{verdict}.", detail, "found")


def _numbers(rows: pd.DataFrame, about: Mapping[str, Any], name: str) -> str:
    form = resolving(rows)

    def stated(row: Any) -> str:
        test = "" if pd.isna(row.p_value) else f"; {p_is(row.p_value)}"
        if pd.notna(getattr(row, "p_with_quality", None)):
            plain, adjusted = p_is(row.p_without_quality), p_is(row.p_with_quality)
            test = f"; {plain}, and {adjusted} with image quality allowed for"
        return f"{form(row.value)} in {row.group} ({interval(row.ci_low, row.ci_high, form)}{test})"

    what = name if about["ValueName"] == COLUMNS["value"] else about["ValueName"].rstrip(".")
    size = (
        f" in samples of {count(rows['n'].iloc[0], 'person', 'people')}" if rows["n"].nunique() == 1 else ""
    )
    detail = f"{what}{size}, with 95% CI: {joined(map(stated, rows.itertuples()), 4, 'more groups')}."
    if "mean_z" not in rows or len(rows) == 1:
        return detail
    z = (f"{number(row.mean_z)} (SD {number(row.sd_z)}) in {row.group}" for row in rows.itertuples())
    return f"{detail} Mean z is {joined(z, 4, 'more groups')}."
