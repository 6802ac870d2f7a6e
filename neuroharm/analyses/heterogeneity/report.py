"""In how many ways does each group deviate?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from neuroharm.analyses.heterogeneity.figures import Trend, draw_trends
from neuroharm.analyses.heterogeneity.verdict import finding, is_shifted, resolving
from neuroharm.plugin import Results, create
from neuroharm.plugin.registry import installed
from neuroharm.plugin.report.blocks import RegionMap, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, intervals, probability, whole
from neuroharm.plugin.report.wording import ALPHA, joined, text

_MOST_PANELS = 3


def section(results: Results, brains: Brains) -> Section:
    values, about = results["heterogeneity"], results.tables["heterogeneity"].metadata
    if "heterogeneity_tests" in results.tables:
        tests, keys = results["heterogeneity_tests"], ["group", *about["Settings"]]
        values = values.merge(tests[[*keys, *tests.columns.difference(values.columns)]], on=keys, how="left")
    chosen = at_first_setting(values, about["Settings"])
    if "heterogeneity_z" in results.tables:
        z = results["heterogeneity_z"]
        chosen = chosen.merge(z[["group", "mean_z", "sd_z"]].assign(is_shifted=is_shifted(z)), on="group")
    labels = _labels(results)
    name = labels["value"]
    blocks: list[ReportBlock] = [
        ReportTable(f"{name} by group", _columns(chosen), _caption(chosen, about)),
        *_quality_table(chosen, name),
    ]
    caption = "Each group's pooled deviations, at the chosen setting. An even map means varied patterns."
    if about.get("Corrected") and len(chosen) > 1:
        caption += " The controls set the norm, so theirs is somewhat more even for that reason alone."
    pooled = brains.compared(brains.of_kind("heterogeneity"), "Where each group's deviations lie", caption)
    trends = _trends(values, results["heterogeneity_curves"], about, labels)
    # The maps' colours stretch to fit, so without a difference they would only look like one.
    is_found = bool(pooled) and bool((chosen["p_value"] <= ALPHA).any())
    blocks += [replace(block, folded=not is_found) for block in pooled if isinstance(block, ReportFigure)]
    blocks.append(replace(trends, folded=is_found))
    if len(values) > len(chosen):
        columns = {key: each(values[key], text) for key in about["Settings"]} | _columns(values)
        if "p_adjusted" in values:
            columns["p, adjusted"] = each(values["p_adjusted"], probability)
        caption = "Adjusted p-values allow for having tried every setting." * ("p_adjusted" in values)
        blocks.append(
            ReportTable(f"{name} at every setting", columns, caption, len(about["Settings"]) + 1, folded=True)
        )
    return Section(blocks, [finding(chosen, values, about, name)])


def _columns(rows: pd.DataFrame) -> dict[str, list[str]]:
    form = resolving(rows)
    return {
        "Group": each(rows["group"], text),
        "N": each(rows["n"], whole),
        "Value": each(rows["value"], form),
        "95% CI": intervals(rows["ci_low"], rows["ci_high"], form),
        "p against controls": each(rows["p_value"], probability),
        **({"Mean z": each(rows["mean_z"]), "SD of z": each(rows["sd_z"])} if "mean_z" in rows else {}),
    }


def _caption(chosen: pd.DataFrame, about: Mapping[str, Any]) -> str:
    setting = joined(f"{key} = {chosen[key].iloc[0]}" for key in about["Settings"])
    caption = (
        f"{about['ValueName'].rstrip('.')}{setting and ', at ' + setting}. Compare values only at equal N."
    )
    if chosen["p_value"].notna().any():
        if about.get("Corrected"):
            caption += " Values are corrected for the gap from controls that shuffled labels give."
        caption += " Judge a difference by p, which matches people by site, sex and age, and not by overlap."
    if "mean_z" in chosen:
        caption += (
            " Mean z is over all regions, and the SD is that of the median region. A group whose z are all "
            "shifted one way looks less heterogeneous, and a wider spread alone may not show in the value."
        )
    return caption


def _quality_table(chosen: pd.DataFrame, name: str) -> list[ReportTable]:
    if "p_with_quality" not in chosen:
        return []
    rows, form = chosen.dropna(subset="p_with_quality"), resolving(chosen)
    columns = {
        "Group": each(rows["group"], text),
        "Difference": each(rows["effect"], form),
        "p": each(rows["p_without_quality"], probability),
        "Difference with quality": each(rows["effect_with_quality"], form),
        "p with quality": each(rows["p_with_quality"], probability),
    }
    caption = (
        "These groups may differ from controls in Euler number, so the test was repeated with that as a "
        "covariate. A difference counts only if both tests find it: the p above is the larger of the two."
    )
    return [ReportTable(f"{name} with image quality allowed for", columns, caption, folded=True)]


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
