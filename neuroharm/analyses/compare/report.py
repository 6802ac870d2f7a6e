"""Where do the groups differ, and what goes with the clinical columns?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from neuroharm.analyses.compare.associations import EVERYONE
from neuroharm.analyses.compare.figures import Scatter, draw_scatters
from neuroharm.analyses.compare.findings import difference_finding, found_in, relation_finding, share_found
from neuroharm.plotting.forest import draw_forest
from neuroharm.plugin import FEWEST_DESCRIBED, Results
from neuroharm.plugin.report.blocks import Finding, RegionMap, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, intervals, measured, number, p_is, probability, whole
from neuroharm.plugin.report.wording import ALPHA, count, joined, text

_TOP_REGIONS, _FOREST_REGIONS, _MOST_SITES, _MOST_SCATTERS, _MOST_PAIRS = 8, 3, 30, 6, 4
_MOST_ROWS = 400
_COLOURED = "Only what passes a false discovery rate of 5% is coloured."


def maps(results: Results) -> Iterator[RegionMap]:
    kinds = {
        "differences": ("difference", "d"),
        "associations": ("association", "r"),
        "interactions": ("interaction", "d"),
    }
    for name, (kind, size) in kinds.items():
        for of, rows in _shown(results, name).set_index("region").groupby("of", sort=False):
            label = {"difference": "Cohen's d", "association": "Partial r"}.get(kind, "Change in d")
            passes = rows["q_value"] <= ALPHA
            yield RegionMap(kind, of, label, rows[size], leads=kind == "difference", significant=passes)


def _shown(results: Results, name: str) -> pd.DataFrame:
    """A table without the samples that are too small to show, and with what each map and sample is called."""
    if name not in results.tables:
        return pd.DataFrame(columns=["region", "of", "group", "variable"])
    frame = results[name]
    sizes = frame.filter(["n", "n_controls"]).min(axis=1)
    sample = frame["group"].replace({EVERYONE: "everyone"} if name == "associations" else {})
    frame = frame.assign(
        sample=sample, of=frame["variable"] + " in " + sample if "variable" in frame else sample
    )
    # A region may be measured in only a few of a large group.
    for column in frame.columns.intersection(["mean_controls", "percent_difference"]):
        frame[column] = frame[column].where(sizes >= FEWEST_DESCRIBED)
    return frame[sizes.groupby(frame["of"]).transform("max") >= FEWEST_DESCRIBED]


def _ranked(results: Results, name: str, brains: Brains, about: Mapping[str, Any]) -> pd.DataFrame:
    """Each sample's rows with the clearest first. Minor structures come last, unless they were asked for."""
    frame = _shown(results, name)
    if frame.empty:
        return frame
    minor = [] if about["MinorRegions"] else [region.name for region in results.regions if region.is_minor]
    frame = frame.assign(
        can_lead=~frame["region"].isin(minor),
        order=pd.factorize(frame["of"])[0],
        missed=~(frame["q_value"] <= ALPHA),
    )
    frame = frame.sort_values(["order", "can_lead", "missed", "p_value"], ascending=[True, False, True, True])
    units = frame["region"].map({region.name: region.unit for region in results.regions})
    frame = frame.assign(label=brains.labels(frame["region"]), units=units)
    if results.grid:
        leading = frame.groupby("of").head(_TOP_REGIONS).index
        frame.loc[leading, "label"] = brains.in_words(frame.loc[leading, "region"])
    return frame


def section(results: Results, brains: Brains) -> Section:
    own = next(name for name in ("differences", "associations") if name in results.tables)
    about, unit = results.tables[own].metadata, brains.unit
    blocks: list[ReportBlock] = []
    differences = _ranked(results, "differences", brains, about)
    pairs = [rows for _, rows in differences.groupby("group", sort=False)]
    findings = [difference_finding(rows, about, unit) for rows in pairs[:_MOST_PAIRS]]
    if rest := pairs[_MOST_PAIRS:]:
        counts = joined(f"{rows['group'].iloc[0]} in {share_found(rows, unit)}" for rows in rest)
        findings.append(Finding("The other groups differ as follows:", f"{counts}."))
    if unseen := [name for name in about["Pairs"] if name not in set(differences["group"])]:
        why = f"That needs {FEWEST_DESCRIBED} people on each side, at sites that can tell the two apart."
        findings.append(Finding(f"No result is shown for {joined(unseen, most=4)}.", why, "none"))
    if pairs:
        blocks += _difference_maps(brains)
        blocks += [_differences_table(pairs[0], about, _TOP_REGIONS), *_forest(results, pairs[0])]
        blocks += [_differences_table(rows, about, None) for rows in pairs]
    for name, size in (("associations", "r"), ("interactions", "d")):
        if len(rows := _ranked(results, name, brains, about)):
            findings += [
                relation_finding(own, about, unit, size) for _, own in rows.groupby("variable", sort=False)
            ]
            # One map for each variable: the first sample in which anything was found.
            first = set(found_in(rows).drop_duplicates("variable")["of"])
            found = [entry for entry in brains.of_kind(name[:-1]) if entry.of in first]
            title = "Associations with the clinical columns" if size == "r" else "Interactions with group"
            drawn = brains.compared(
                found, title if len(found) > 1 else f"{title}: {joined(m.of for m in found)}", _COLOURED
            )
            blocks += [
                *(_scatters(results, rows) if size == "r" else []),
                *(replace(block, folded=True) for block in drawn if isinstance(block, ReportFigure)),
                _relations_table(rows, size, title),
            ]
    return Section(blocks, findings)


def _difference_maps(brains: Brains) -> list[ReportBlock]:
    """The main pair's map at full size, and the others' together. A map with no finding is not drawn."""
    found = [entry for entry in brains.of_kind("difference") if entry.shown.any()]
    caption = (
        f"Cohen's d, with site and the covariates in the model: blue is lower, and red higher. {_COLOURED}"
    )
    first = [brains.figure(entry, f"Regional differences in {entry.of}", caption) for entry in found[:1]]
    return [
        *first,
        *brains.compared(
            found[1:], f"Regional differences in {joined((m.of for m in found[1:]), 3)}", caption
        ),
    ]


def _check_columns(rows: pd.DataFrame, size: str) -> dict[str, list[str]]:
    headings = {"with_quality": "With quality", "unflagged": "Unflagged scans"}
    return {
        f"{heading}: {size} (q)": [
            f"{number(a)} ({probability(q)})" for a, q in rows[[f"{size}_{check}", f"q_{check}"]].to_numpy()
        ]
        for check, heading in headings.items()
        if f"q_{check}" in rows and rows[f"q_{check}"].notna().any()
    }


def _differences_table(rows: pd.DataFrame, about: Mapping[str, Any], most: int | None) -> ReportTable:
    reference, group = about["Pairs"][rows["group"].iloc[0]]
    top = rows.dropna(subset="d")[: most or _MOST_ROWS]
    columns = {"Region": top["label"].tolist()}
    if "mean" in top:
        columns["Reference mean"] = [
            f"{measured(row.mean_controls)} {row.units * pd.notna(row.mean_controls)}".strip()
            for row in top.itertuples()
        ]
        columns["Difference (%)"] = each(top["percent_difference"], lambda share: number(share, 1))
    columns |= {"d": each(top["d"]), "95% CI": intervals(top["ci_low"], top["ci_high"])}
    columns["q"] = each(top["q_value"], probability)
    if top["i2"].notna().any():
        columns["I² (%)"] = each(top["i2"], whole)
    caption = (
        f"{whole(rows['n'].max())} against {count(rows['n_controls'].max(), 'person', 'people')}. q is the "
        "false discovery rate within each measure. Click a heading to sort. The file group/differences.tsv "
        "has every column."
    )
    title = (
        f"{'The clearest differences' if most or len(top) < rows['d'].count() else 'Every region'}, {group} "
        f"against {reference}"
    )
    return ReportTable(title, columns | _check_columns(top, "d"), caption, folded=not most)


def _forest(results: Results, rows: pd.DataFrame) -> list[ReportBlock]:
    leading = rows[rows["n_sites"] > 1].head(_FOREST_REGIONS)
    if leading.empty:
        return []
    sites = results["differences_sites"]
    sites = sites[(sites["group"] == rows["group"].iloc[0]) & sites["region"].isin(leading["region"])]
    large = sites[sites[["n", "n_controls"]].min(axis=1) >= FEWEST_DESCRIBED]
    shown = large[large["site"].isin(large.groupby("site")["se"].mean().nsmallest(_MOST_SITES).index)]
    ranges = joined(intervals(leading["leave_one_out_low"], leading["leave_one_out_high"]))
    caption = (
        "Each site's own d with its 95% interval, the most precise first, and their random-effects mean. "
        f"With one site left out at a time, that mean runs from {ranges}."
    )
    if hidden := sites["site"].nunique() - shown["site"].nunique():
        caption += f" The mean includes {count(hidden, 'smaller site')} that the plot leaves out."
    if missed := len(leading) - len(found_in(leading)):
        caption += f" {whole(missed)} of these regions did not pass the false discovery rate."
    title = f"The clearest differences in {rows['group'].iloc[0]}, site by site"
    return [ReportFigure.of("forest", title, caption, draw_forest(shown, rows, leading["region"].tolist()))]


def _scatters(results: Results, rows: pd.DataFrame) -> list[ReportBlock]:
    if "association_points" not in results.tables:
        return []
    keys = ["variable", "group", "region"]
    points = dict(list(results["association_points"].groupby(keys)))
    drawn = rows[pd.MultiIndex.from_frame(rows[keys]).isin(list(points))]
    scatters = [
        Scatter(
            row.label,
            row.variable,
            f"In {row.sample}: r = {number(row.r)}, {p_is(row.q_value, 'q')}",
            points[row.variable, row.group, row.region],
            row.r,
            row.q_value <= ALPHA,
        )
        for row in drawn.nsmallest(_MOST_SCATTERS, "p_value").sort_values("order").itertuples()
    ]
    caption = (
        "The region with the smallest p-value in each sample, after site, the covariates and group are "
        "taken out of both. Picking the best of many regions overstates r. A dashed line did not pass the "
        "false discovery rate."
    )
    return (
        [ReportFigure.of("associations", "The clearest associations", caption, draw_scatters(scatters))]
        if scatters
        else []
    )


def _relations_table(rows: pd.DataFrame, size: str, title: str) -> ReportTable:
    top = rows.dropna(subset=size).groupby("of", sort=False).head(3)
    columns = {
        "Variable": each(top["variable"], text),
        "In": each(top["sample"], text),
        "Region": top["label"].tolist(),
    }
    columns |= {"n": each(top["n"], whole), size: each(top[size], lambda value: number(value, 3))}
    columns["95% CI"] = intervals(top["ci_low"], top["ci_high"], lambda end: number(end, 3))
    columns["q"] = each(top["q_value"], probability)
    caption = f"The file group/{'associations' if size == 'r' else 'interactions'}.tsv has every region."
    return ReportTable(
        f"{title}, the clearest of each", columns | _check_columns(top, size), caption, 3, folded=True
    )
