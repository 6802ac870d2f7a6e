"""In how many ways does each group deviate?"""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from neuroharm.analyses.heterogeneity.figures import Trend, draw_trends
from neuroharm.analyses.heterogeneity.tables import COLUMNS
from neuroharm.plugin import Results, create
from neuroharm.plugin.registry import installed
from neuroharm.plugin.report.blocks import Finding, RegionMap, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, interval, intervals, measured, p_is, probability, whole
from neuroharm.plugin.report.wording import ALPHA, count, joined, text

_MOST_PANELS = 3


def section(results: Results, brains: Brains) -> Section:
    values, about = results["heterogeneity"], results.tables["heterogeneity"].metadata
    if "heterogeneity_tests" in results.tables:
        keys = ["group", *about["Settings"]]
        tests = results["heterogeneity_tests"][[*keys, "difference", "null_mean", "p_adjusted"]]
        values = values.merge(tests, on=keys, how="left")
    chosen = at_first_setting(values, about["Settings"])
    labels = _labels(results)
    name = labels["value"]
    setting = joined(f"{key} = {chosen[key].iloc[0]}" for key in about["Settings"])
    caption = (
        f"{about['ValueName'].rstrip('.')}{setting and ', at ' + setting}. Compare values only at equal N."
    )
    if chosen["p_value"].notna().any():
        caption += " Judge a difference by p, which matches people by site, sex and age, and not by overlap."
    blocks: list[ReportBlock] = [
        ReportTable(f"{name} by group", _columns(chosen), caption),
        _trends(values, results["heterogeneity_curves"], about, labels),
    ]
    caption = "Each group's pooled deviations, at the chosen setting. An even map means varied patterns."
    blocks += brains.compared(brains.of_kind("heterogeneity"), "Where each group's deviations lie", caption)
    if len(values) > len(chosen):
        columns = {key: each(values[key], text) for key in about["Settings"]} | _columns(values)
        if "p_adjusted" in values:
            columns["p, adjusted"] = each(values["p_adjusted"], probability)
        caption = "Adjusted p-values allow for having tried every setting." * ("p_adjusted" in values)
        blocks.append(
            ReportTable(f"{name} at every setting", columns, caption, len(about["Settings"]) + 1, folded=True)
        )
    return Section(blocks, [_finding(chosen, values, about, name)])


def _columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    return {
        "Group": each(rows["group"], text),
        "N": each(rows["n"], whole),
        "Value": each(rows["value"], measured),
        "95% CI": intervals(rows["ci_low"], rows["ci_high"], measured),
        "p against controls": each(rows["p_value"], probability),
    }


def _finding(rows: pd.DataFrame, every: pd.DataFrame, about: Mapping[str, Any], name: str) -> Finding:
    def stated(row: Any) -> str:
        test = "" if pd.isna(row.p_value) else f"; {p_is(row.p_value)}"
        return f"{measured(row.value)} in {row.group} ({interval(row.ci_low, row.ci_high, measured)}{test})"

    what = name if about["ValueName"] == COLUMNS["value"] else about["ValueName"].rstrip(".")
    size = (
        f" in samples of {count(rows['n'].iloc[0], 'person', 'people')}" if rows["n"].nunique() == 1 else ""
    )
    detail = f"{what}{size}, with 95% CI: {joined(map(stated, rows.itertuples()), 4, 'more groups')}."
    tested = rows.dropna(subset="p_value")
    if len(rows) == 1:
        return Finding("There is one group, so nothing to compare.", detail)
    if tested.empty:
        return Finding("The groups' heterogeneity was measured, but not tested.", detail, "caution")
    if 1 / (1 + about["Resamples"]) > ALPHA:
        return Finding("Too few resamples to tell whether heterogeneity differs.", detail, "caution")
    if len(tested) > 1:
        detail += " Each group has its own test, unadjusted."
    differing = tested[tested["p_value"] <= ALPHA]
    elsewhere = every[every["p_adjusted"] <= ALPHA]
    if differing.empty and len(elsewhere):
        best = elsewhere.loc[elsewhere["p_adjusted"].idxmin()]
        setting = ", ".join(f"{key} = {best[key]}" for key in about["Settings"])
        direction = "lower" if best["difference"] < best["null_mean"] else "higher"
        detail += (
            f" At {setting} it is {direction} in {best['group']} than in controls "
            f"({p_is(best['p_adjusted'])}, adjusted for trying every setting)."
        )
        return Finding(
            "No evidence of a difference at the chosen setting, but some at another.", detail, "caution"
        )
    if differing.empty:
        return Finding(
            "No evidence that patients are more or less heterogeneous than controls.", detail, "none"
        )
    is_less = differing["difference"] < differing["null_mean"]
    parts = [
        f"{word} heterogeneous in {joined(groups, most=3)}"
        for word, groups in (("less", differing["group"][is_less]), ("more", differing["group"][~is_less]))
        if len(groups)
    ]
    return Finding(f"Deviations are {', and '.join(parts)} than in controls.", detail, "found")


def _trends(
    values: pd.DataFrame, curves: pd.DataFrame, about: Mapping[str, Any], labels: Mapping[str, str]
) -> ReportFigure:
    name, varying = labels["value"], [key for key in about["Settings"] if values[key].nunique() > 1]
    along = next((key for key in varying if pd.api.types.is_float_dtype(values[key])), None)
    apart = [key for key in varying if curves[key].nunique() > 1]
    grid = [_panels(curves, apart, "n", {**labels, "n": "People sampled"})]
    title, caption = f"{name} by sample size", "Bands are 95% intervals."
    if along:
        grid.insert(0, _panels(values, [key for key in varying if key != along], along, labels))
        title = f"{name} by {along} and sample size"
    ends = at_first_setting(curves, about["Settings"]).drop_duplicates("group")
    if len(rising := ends.loc[~ends["levelled_off"].astype(bool), "group"]):
        caption += (
            f" The curve has not levelled off for {joined(rising, most=6)}: a larger sample would "
            "give another "
            "value, so this one describes the sample and not the population."
        )
    else:
        caption += " Every group's curve has levelled off."
    drawn = draw_trends(grid, list(values["group"].unique()), about["Controls"], name)
    return ReportFigure.of("heterogeneity", title, caption, drawn)


def _panels(rows: pd.DataFrame, settings: list[str], along: str, labels: Mapping[str, str]) -> list[Trend]:
    label = labels.get(along, along)
    if not settings:
        return [Trend("", rows, along, label)]
    panels = []
    for setting, part in rows.groupby(settings, sort=False, dropna=False):
        words = [f"{key} = {value}" for key, value in zip(settings, setting, strict=True)]
        panels.append(Trend(", ".join(labels.get(word, word) for word in words), part, along, label))
    return panels[:_MOST_PANELS]


def maps(results: Results) -> Iterator[RegionMap]:
    if (table := results.tables.get("heterogeneity_regions")) is None:
        return
    detail = table.metadata["Details"][0]
    label = _labels(results).get(detail, detail)
    for group, rows in at_first_setting(table.frame, table.metadata["Settings"]).groupby("group", sort=False):
        values = rows.set_index("region")[detail]
        yield RegionMap("heterogeneity", group, label, values, signed=bool((values < 0).any()))


def _labels(results: Results) -> Mapping[str, str]:
    metric = results["heterogeneity"]["metric"].iloc[0]
    own = create(metric).labels() if metric in installed().names("metric") else {}
    return {"value": metric.capitalize(), **own}


def at_first_setting(frame: pd.DataFrame, settings: list[str]) -> pd.DataFrame:
    """The rows of a heterogeneity table at the chosen setting, which comes first."""
    return frame[frame.groupby(["metric", *settings], sort=False, dropna=False).ngroup() == 0]
