"""How well do the norms fit, and where does each group deviate from them?"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm.analyses.normative import whole_brain_report
from neuroharm.analyses.normative.figures import draw_calibration
from neuroharm.plotting.group_centiles import PEOPLE_IN_A_BAND, draw_group_centiles
from neuroharm.plugin import FEWEST_DESCRIBED, Results
from neuroharm.plugin.report.blocks import (
    Finding,
    Paragraph,
    RegionMap,
    ReportBlock,
    ReportFigure,
    ReportTable,
    Section,
)
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, intervals, number, percent, probability, whole
from neuroharm.plugin.report.wording import ALPHA, count, discoveries, joined, text

_MOST_CHARTS, _PER_ROW, _MOST_SITES, _TOP_REGIONS, _MOST_LARGE_MAPS = 6, 3, 30, 8, 2
_CALIBRATED_SD = (0.8, 1.2)
_FEWEST_TO_JUDGE = 10


def section(results: Results, brains: Brains) -> Section:
    blocks: list[ReportBlock] = [Paragraph(fit)] if (fit := _fit(results, brains.unit)) else []
    if brains.leading and brains.leading.kind == "explained":
        caption = "The share of held-out controls' variance that the model explains; 0 where it is negative."
        blocks.append(brains.figure(brains.leading, "How well the norms fit", caption))
    if "centiles" in results.tables:
        blocks.append(_centiles(results))
    if _overall(results) is not None:
        blocks.append(_calibration(results["normative_calibration"]))
    if "deviation_groups" not in results.tables:
        return Section(_with_one_open_figure(blocks, brains), [_with_reference(results, _ungrouped(results))])
    groups, regions = results["deviation_groups"], _shown_regions(results)
    threshold = results.tables["deviation_groups"].metadata["Threshold"]
    has_brains, is_compared = "abnormality_groups" in results.tables, "differences" in results.tables
    if has_brains:
        blocks.append(whole_brain_report.table(results["abnormality_groups"]))
    blocks.append(replace(_groups_table(groups, threshold, brains.unit), folded=has_brains))
    blocks += _deviation_maps(regions, brains, with_counts=not is_compared)
    caption = (
        f"The share of each group with |z| > {threshold:g}. Chance gives {percent(2 * ndtr(-threshold), 1)}."
    )
    blocks += brains.compared(brains.of_kind("extreme"), "Where extreme values occur", caption)
    # Which regions differ has one source: the comparison of the measures, wherever that was made.
    tested = regions.dropna(subset="q_value")[: 0 if is_compared else None]
    if len(tested):
        blocks.append(_regions_table(tested, brains))
    whole_brain = whole_brain_report.finding(results["abnormality_groups"]) if has_brains else None
    findings = [whole_brain] if whole_brain else []
    if len(tested) or not findings:
        findings.append(_finding(results, tested, threshold, brains))
    findings[0] = _with_reference(results, findings[0])
    return Section(_with_one_open_figure(blocks, brains), [*_doubts(results), *findings])


def _ungrouped(results: Results) -> Finding:
    if "deviation_summary" in results.tables and results["deviation_summary"]["unseen_site"].all():
        detail = (
            "The norms have seen no controls from this study's sites, so nothing can be said of what chance "
            "would give. The scores are in group/zscores.tsv."
        )
        return Finding("People were scored, but their z include the scanner's effect.", detail, "caution")
    detail = "No scan has both a group and a site whose controls the model has seen. See group/zscores.tsv."
    return Finding("People were scored, but no group can be summarized.", detail, "caution")


def _with_reference(results: Results, finding: Finding) -> Finding:
    about = results.tables["zscores"].metadata
    if not about.get("Norms"):
        return finding
    source = f"These are the {about['Norms']} norms, from {about['ReferenceSample']}."
    return replace(finding, detail=f"{finding.detail} {source}")


def _with_one_open_figure(blocks: list[ReportBlock], brains: Brains) -> list[ReportBlock]:
    """The centile curves, or else the first group's deviations. The report's leading map stays open too."""
    leading = f"map_{brains.leading.desc}" if brains.leading else ""
    names = [block.name for block in blocks if isinstance(block, ReportFigure) and block.name != leading]
    names.sort(key=lambda name: (name != "centiles", not name.startswith(("map_deviation", "map_meanZ"))))
    return [
        replace(block, folded=True) if isinstance(block, ReportFigure) and block.name in names[1:] else block
        for block in blocks
    ]


def _shown_regions(results: Results) -> pd.DataFrame:
    """Without the groups that are too small for anything but a count."""
    groups, regions = results["deviation_groups"], results["deviation_regions"]
    shown = regions["group"].isin(groups.loc[groups["n"] >= FEWEST_DESCRIBED, "group"])
    few = regions["n"] < FEWEST_DESCRIBED
    numbers = regions.select_dtypes("float").columns
    return regions.assign(**{name: regions[name].mask(few) for name in numbers})[shown]


def _large_levels(levels: pd.DataFrame) -> pd.DataFrame:
    return levels[levels.get("people", levels["n"]) >= FEWEST_DESCRIBED]


def _overall(results: Results) -> pd.Series | None:
    if "normative_calibration" not in results.tables:
        return None
    levels = _large_levels(results["normative_calibration"])
    return levels[levels["by"] == "all"].iloc[0] if len(levels) else None


def _fit(results: Results, unit: str) -> str:
    if (overall := _overall(results)) is None:
        return ""
    sentence = (
        f"In {count(overall['n'], 'held-out control scan')}, z had mean {number(overall['z_mean'])} and SD "
        f"{number(overall['z_sd'])}; {percent(overall['share_beyond_1.96'], 1)} of values lay beyond ±1.96 "
        f"(ideally 5%) and {percent(overall['share_beyond_3.29'], 2)} beyond ±3.29 (ideally 0.1%)."
    )
    explained = results["normative_fit"]["explained_variance"].dropna()
    if len(explained) and overall["n"] >= _FEWEST_TO_JUDGE:
        sentence += (
            f" The model explained {percent(explained.median())} of the median {unit}'s variance (range "
            f"{percent(explained.min())} to {percent(explained.max())}), with a mean standardized log "
            "loss of "
            f"{number(results['normative_fit']['msll'].mean())} (lower is better; 0 is no better than "
            "the mean)."
        )
    return sentence


def _doubts(results: Results) -> list[Finding]:
    overall = _overall(results)
    low, high = _CALIBRATED_SD
    if overall is None or (low <= overall["z_sd"] <= high and abs(overall["z_mean"]) <= 0.2):
        return []
    detail = (
        f"Held-out controls' z has mean {number(overall['z_mean'])} and SD {number(overall['z_sd'])}, "
        "where 0 "
        "and 1 are ideal, so read z-scores and counts of extremes with care."
    )
    return [Finding("The norms are poorly calibrated.", detail, "caution")]


def _finding(results: Results, tested: pd.DataFrame, threshold: float, brains: Brains) -> Finding:
    groups, everyone, unit = results["deviation_groups"], results["audit_groups"], brains.unit
    patients = everyone[~everyone["is_control"]].dropna(subset="group")
    if (groups := groups[groups["n"] >= FEWEST_DESCRIBED]).empty:
        detail = "Every group has under five people, so the report shows only counts. See group/zscores.tsv."
        return Finding("People were scored.", detail)
    extremes = joined(
        (f"{number(g.mean_n_extreme, 1)} in {g.group}" for g in groups.itertuples()), 4, "more groups"
    )
    detail = (
        f"Mean count of {unit}s per person beyond ±{threshold:g}: {extremes}; "
        f"chance gives {number(groups['n_expected'].iloc[0], 1)}."
    )
    if patients.empty:
        return Finding("People were scored; there are no patients to compare.", detail)
    if tested.empty and "differences" in results.tables:
        return Finding("People were scored against the norms.", detail)
    if tested.empty:
        return Finding(
            "People were scored, but no group could be tested against controls.", detail, "caution"
        )
    found = (tested["q_value"] <= ALPHA).groupby(tested["group"], sort=False).sum()
    if untested := [group for group in patients["group"] if group not in found.index]:
        detail += f" Not tested, or too small to show: {joined(untested, most=4)}."
    if not found.any():
        verdict = f"No evidence that any {unit} deviates from controls in {joined(found.index, most=3)}."
        return Finding(verdict, f"None passes a false discovery rate of 5%. {detail}", "none")
    ranked = found.sort_values(ascending=False, kind="stable")
    where = joined(
        (f"{count(n, unit) if n else 'none'} in {group}" for group, n in ranked.items()), 3, "more groups"
    )
    top = tested.loc[tested["difference"].abs().where(tested["q_value"] <= ALPHA).idxmax()]
    detail = (
        f"These pass a false discovery rate of 5%. The largest is {brains.in_words([top.region])[0]} in "
        f"{top.group}: a difference in z of {number(top.difference)} (95% CI {number(top.ci_low)} to "
        f"{number(top.ci_high)}). {detail}"
    )
    return Finding(f"Deviations from the controls: {where}.", detail, "found")


def _centiles(results: Results) -> ReportFigure:
    """The regions that differ most clearly, and then those that the norms explain best."""
    tests = next((results[name] for name in ("differences", "deviation_regions") if name in results), None)
    major = {region.name for region in results.regions if not region.is_minor}
    known = results["centiles"]["region"].unique()
    found = [] if tests is None else tests[tests["q_value"] <= ALPHA].sort_values("p_value")["region"]
    found = [name for name in dict.fromkeys(found) if name in major and name in known][:_MOST_CHARTS]
    fit = results.get("normative_fit")
    best = [] if fit is None else fit.sort_values("explained_variance", ascending=False)["region"]
    names = [name for name in dict.fromkeys([*found, *best, *known]) if name in known]
    which = "that the covariates explain best"
    if found:
        which = "that differ most clearly between groups" + f", and then those {which}" * (
            len(found) < _PER_ROW
        )
    caption = (
        f"The regions {which}. The curves give the median and the central 50% and 95% of controls, at site "
        f"{results.tables['centiles'].metadata['Site']} with typical other covariates. Any point sums up "
        f"{PEOPLE_IN_A_BAND} or more people of one sex and group, of similar age, as if scanned there."
    )
    drawn = draw_group_centiles(
        results, names[: _MOST_CHARTS if len(found) >= _MOST_CHARTS else _PER_ROW], False
    )
    return ReportFigure.of("centiles", "Centile curves", caption, drawn)


def _whole_years(band: str) -> str:
    """The ends of a band are two people's own ages."""
    ends = re.fullmatch(r"(\S+) to (\S+)", band)
    return f"{np.floor(float(ends[1])):g} to {np.ceil(float(ends[2])):g}" if ends else band


def _calibration(every_level: pd.DataFrame) -> ReportFigure:
    levels = _large_levels(every_level)
    ages = levels.loc[levels["by"] == "age", "level"].map(_whole_years)
    levels = levels.assign(level=levels["level"].mask(levels["by"] == "age", ages))
    sites = levels[levels["by"] == "site"]
    hidden = (
        sites.index if len(sites) == 1 else sites.index.difference(sites["n"].nlargest(_MOST_SITES).index)
    )
    caption = "Held-out controls' z, pooled over regions. Dashed lines are ideal; small groups scatter more."
    if len(sites) > _MOST_SITES:
        caption += f" The {_MOST_SITES} largest of {len(sites)} sites are shown."
    if len(levels) < len(every_level):
        caption += (
            f" Not shown, for having under five people: {count(len(every_level) - len(levels), 'row')}."
        )
    drawn = draw_calibration(levels.drop(hidden))
    return ReportFigure.of("calibration", "Calibration of the norms", caption, drawn)


def _groups_table(groups: pd.DataFrame, threshold: float, unit: str) -> ReportTable:
    means = {
        f"z < −{threshold:g}": "mean_n_low",
        f"z > {threshold:g}": "mean_n_high",
        "Either": "mean_n_extreme",
        "By chance": "n_expected",
    }
    columns = {"Group": each(groups["group"], text), "People": each(groups["n"], whole)}
    shown = groups[list(means.values())].where(groups["n"] >= FEWEST_DESCRIBED, axis=0)
    columns |= {heading: each(shown[name], lambda n: number(n, 1)) for heading, name in means.items()}
    return ReportTable(
        "Extreme deviations per person", columns, f"The mean number of {unit}s beyond the threshold."
    )


def _deviation_maps(regions: pd.DataFrame, brains: Brains, with_counts: bool) -> list[ReportBlock]:
    blocks: list[ReportBlock] = []
    kinds = {
        "deviation": "Mean z minus that of controls, with site in the model: blue is smaller than normal.",
        "meanZ": "Mean z, untested: without controls at the same sites, it includes any site effect.",
    }
    for kind, caption in kinds.items():
        maps = [entry for entry in brains.of_kind(kind) if entry.shown.any()]
        shown = " Only what passes is coloured" if with_counts else " Not thresholded"
        if len(maps) > _MOST_LARGE_MAPS and brains.brain.is_drawable:
            maps, rest = maps[:1], maps[1:]
        else:
            rest = []
        for entry in maps:
            q_values = regions.loc[regions["group"] == entry.of, "q_value"]
            passing = f"{shown}{f': {discoveries(q_values, brains.unit)}' * with_counts}."
            blocks.append(
                brains.figure(entry, f"Deviations in {entry.of}", caption + passing * (kind == "deviation"))
            )
        blocks += brains.compared(
            rest, "Deviations in the other groups", caption + f"{shown}." * (kind == "deviation")
        )
    return blocks


def _regions_table(tested: pd.DataFrame, brains: Brains) -> ReportTable:
    ordered = tested.sort_values("p_value", kind="stable").groupby("group").head(_TOP_REGIONS)
    rows = ordered.sort_values("group", kind="stable")
    columns = {
        "Group": each(rows["group"], text),
        "Region": brains.labels(rows["region"]),
        "Difference (z)": each(rows["difference"]),
        "95% CI": intervals(rows["ci_low"], rows["ci_high"]),
        "q": each(rows["q_value"], probability),
        "Low": each(rows["share_low"], percent),
        "High": each(rows["share_high"], percent),
    }
    caption = (
        "Low and High are the shares of the group beyond the threshold, and q is the false discovery rate. "
        "The file group/deviation_regions.tsv has every region."
    )
    return ReportTable("The clearest deviations", columns, caption, text_columns=2, folded=True)


def maps(results: Results) -> Iterator[RegionMap]:
    if (table := results.tables.get("deviation_regions")) is None:
        return
    explained = 100 * results["normative_fit"].set_index("region")["explained_variance"].clip(lower=0)
    if _overall(results) is not None:
        yield RegionMap("explained", "", "Held-out variance explained (%)", explained, signed=False)
    label = f"People with |z| > {table.metadata['Threshold']:g} (%)"
    for group, rows in _shown_regions(results).set_index("region").groupby("group", sort=False):
        share = 100 * (rows["share_low"] + rows["share_high"])
        # Stretched over chance's few percent alone, the scale would make noise look like disease.
        yield RegionMap("extreme", group, label, share, signed=False, least_limit=20)
        if rows["difference"].notna().any():
            # Where the measures were compared, that alone says which regions differ.
            passes = None if "differences" in results else rows["q_value"] <= ALPHA
            yield RegionMap(
                "deviation",
                group,
                "Difference from controls (z)",
                rows["difference"],
                leads=True,
                significant=passes,
            )
        elif not rows["is_control"].any():
            yield RegionMap("meanZ", group, "Mean z", rows["mean_z"], leads=True)
