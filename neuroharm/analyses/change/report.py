"""How do people change over time, and does any group change faster than the controls?"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pandas as pd

from neuroharm.plugin import FEWEST_DESCRIBED, Results
from neuroharm.plugin.report.blocks import Finding, Paragraph, RegionMap, ReportBlock, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, interval, intervals, number, percent, probability, whole
from neuroharm.plugin.report.wording import ALPHA, BLANK, count, joined, text

FIRST_SCANS_ONLY = "The other comparisons of groups use each person's first scan only, and leave out {}."
_TOP_REGIONS, _MOST_GROUPS = 6, 3
_CALIBRATED_SD = (0.8, 1.2)


def maps(results: Results) -> Iterator[RegionMap]:
    for kind, name, column in (("change", "change_regions", "difference"), ("rate", "change_rates", "rate")):
        for group, rows in _shown(results, name).set_index("region").groupby("group", sort=False):
            # One colour scale holds one unit.
            unit = rows["unit"].mode()[0]
            label = f"{'Difference in rate' if kind == 'change' else 'Rate'} ({unit.replace('percent', '%')})"
            passes = rows["q_value"] <= ALPHA if kind == "change" else None
            values, leads = rows[column].where(rows["unit"] == unit), passes is not None and passes.any()
            yield RegionMap(kind, group, label, values, leads=bool(leads), significant=passes)


def _shown(results: Results, name: str) -> pd.DataFrame:
    """The rows that have an estimate, from enough people."""
    if name not in results.tables:
        return pd.DataFrame(columns=["group", "region", "q_value"])
    frame = results[name]
    return frame[
        frame["ci_low"].notna() & (frame.filter(["n", "n_controls"]).min(axis=1) >= FEWEST_DESCRIBED)
    ]


def section(results: Results, brains: Brains) -> Section:
    groups, minor = results["change_groups"], [region.name for region in results.regions if region.is_minor]
    tests = _shown(results, "change_regions")
    tests = tests.assign(is_minor=tests["region"].isin(minor), missed=~(tests["q_value"] <= ALPHA))
    pairs = [
        rows.sort_values(["missed", "is_minor", "p_value"]) for _, rows in tests.groupby("group", sort=False)
    ]
    findings = [_rate_finding(rows, brains) for rows in pairs[:_MOST_GROUPS]]
    if rest := pairs[_MOST_GROUPS:]:
        found = joined(
            f"{rows['group'].iloc[0]} in {count((~rows['missed']).sum(), brains.unit)}" for rows in rest
        )
        findings.append(Finding("The other groups' rates differ as follows:", f"{found}."))
    for why, rows in groups.groupby("not_tested", sort=False):
        findings.append(
            Finding(f"The rate of change in {joined(rows['group'], 4)} was not tested:", f"{why}.", "caution")
        )
    findings.append(_people_finding(groups))

    blocks = [*_calibration_text(results), *_maps(brains)]
    blocks += [_rates_table(rows, brains, folded=index > 0) for index, rows in enumerate(pairs)]
    blocks.append(_groups_table(groups))
    if "change_calibration" in results.tables:
        blocks.append(_calibration_table(results["change_calibration"]))
    return Section(blocks, [*_doubts(results), *findings])


def _rate_finding(rows: pd.DataFrame, brains: Brains) -> Finding:
    top, found = rows.iloc[0], int((~rows["missed"]).sum())
    people = f"{whole(rows['n'].max())} against {count(rows['n_controls'].max(), 'person', 'people')}"
    unit = top.unit.replace("percent", "%") if top.unit.startswith("percent") else f" {top.unit}"
    if not found:
        margin = ((rows["ci_high"] - rows["ci_low"]) / 2)[rows["unit"] == top.unit].median()
        return Finding(
            f"No evidence that {top.group} changes at another rate than the controls.",
            f"None of {count(len(rows), brains.unit)} passes a false discovery rate of 5% ({people}). In the "
            f"median {brains.unit}, the difference is known to within {number(margin)}{unit}.",
            "none",
        )
    rates = "" if pd.isna(top.rate) else f"{number(top.rate)}{unit} against {number(top.control_rate)}, "
    return Finding(
        f"The rate of change in {top.group} differs from the controls' in {found:,} of "
        f"{count(len(rows), brains.unit)}.",
        f"That is at a false discovery rate of 5% ({people}). "
        f"{brains.labels([top.region])[0]} is the clearest: {rates}a difference of {number(top.difference)}"
        f"{'' if rates else unit} (95% CI {interval(top.ci_low, top.ci_high)}).",
        "found",
    )


def _people_finding(groups: pd.DataFrame) -> Finding:
    later = FIRST_SCANS_ONLY.format("their later scans")
    if not (scored := groups["n_scored"].sum()):
        return Finding("No one has change scores of their own.", later, "none")
    shown = groups[(groups["n_followed"] >= FEWEST_DESCRIBED) & (groups["n_scored"] >= FEWEST_DESCRIBED)]
    shares = joined(
        (
            f"{percent(row.n_unusual / row.n_scored)}{f' in {row.group}' if pd.notna(row.group) else ''}"
            for row in shown.itertuples()
        ),
        4,
        "more groups",
    )
    have = count(scored, "later scan has", "later scans have")
    if not shares:
        return Finding(f"{have} change scores.", later)
    verdict = f"The share of later scans whose whole brain changed unusually is {shares}."
    return Finding(verdict, f"Chance gives 5%, and {have} change scores. {later}")


def _overall(results: Results) -> pd.Series | None:
    if "change_calibration" not in results.tables:
        return None
    overall = results["change_calibration"].iloc[0]
    return overall if overall["n"] >= FEWEST_DESCRIBED else None


def _doubts(results: Results) -> list[Finding]:
    overall, (low, high) = _overall(results), _CALIBRATED_SD
    if overall is None or low <= overall["z_sd"] <= high:
        return []
    detail = f"Their SD in controls is {number(overall['z_sd'])}, where 1 is ideal, so read them with care."
    return [Finding("The change scores are poorly calibrated.", detail, "caution")]


def _calibration_text(results: Results) -> list[ReportBlock]:
    if (overall := _overall(results)) is None:
        return []
    return [
        Paragraph(
            "A change score is a scan's z given the person's earlier scans. In the "
            f"{count(overall['n_scans'], 'later scan')} of controls, it had mean {number(overall['z_mean'])} "
            f"and SD {number(overall['z_sd'])}, and {percent(overall['share_beyond_1.96'], 1)} of values lay "
            "beyond ±1.96 (ideally 5%). The file group/change_zscores.tsv has everyone's."
        )
    ]


def _maps(brains: Brains) -> list[ReportBlock]:
    """The differences that were found or, failing those, the rates themselves."""
    if found := [entry for entry in brains.of_kind("change") if entry.shown.any()]:
        title = "The rate of change in {}, less the controls'"
        caption = (
            "The difference in rate, with site and the covariates in the model: blue is faster loss or "
            "slower growth. Only what passes a false discovery rate of 5% is coloured."
        )
    else:
        found, title = brains.of_kind("rate"), "The rate of change in {}"
        caption = "The mean rate within people, not thresholded: blue is loss, and red growth."
    if len(found) > 1 and brains.brain.is_drawable:
        return brains.compared(found, title.format(joined((entry.of for entry in found), 3)), caption)
    return [brains.figure(entry, title.format(entry.of), caption) for entry in found[:1]]


def _rates_table(rows: pd.DataFrame, brains: Brains, folded: bool) -> ReportTable:
    top = rows.head(_TOP_REGIONS)
    columns = {
        "Region": brains.labels(top["region"]),
        "Rate": each(top["rate"]),
        "Controls' rate": each(top["control_rate"]),
        "Difference": each(top["difference"]),
        "95% CI": intervals(top["ci_low"], top["ci_high"]),
        "q": each(top["q_value"], probability),
    }
    caption = (
        f"Rates are in {joined(top['unit'].unique())}, and the controls' is at this group's sites and "
        "covariates. The file group/change_regions.tsv has every region."
    )
    return ReportTable(
        f"The clearest differences in rate, {top['group'].iloc[0]}", columns, caption, folded=folded
    )


def _of_enough(
    values: Iterable[Any], people: Iterable[int], form: Callable[[Any], str] = number
) -> list[str]:
    return [form(value) if n >= FEWEST_DESCRIBED else BLANK for value, n in zip(values, people, strict=True)]


def _groups_table(groups: pd.DataFrame) -> ReportTable:
    followed = groups["n_followed"]
    columns = {
        "Group": each(groups["group"], text),
        "People": each(groups["n"], whole),
        "Followed up": each(followed, whole),
        "Later scans": _of_enough(groups["n_later_scans"], followed, whole),
        "Median interval (years)": _of_enough(groups["median_years"], followed),
        "Changed scanner": _of_enough(groups["n_changed_scanner"], followed, whole),
    }
    caption = f"Rates are those of the people who came back. Fewer than {FEWEST_DESCRIBED} are only counted."
    return ReportTable("Who was followed up", columns, caption, folded=True)


def _calibration_table(levels: pd.DataFrame) -> ReportTable:
    names = {"all": "All", "interval": "Interval: {}", "scanner": "Scanner: {}"}
    columns = {
        "Later scans": [names[row.by].format(row.level) for row in levels.itertuples()],
        "People": each(levels["n"], whole),
        "Mean": _of_enough(levels["z_mean"], levels["n"]),
        "SD": _of_enough(levels["z_sd"], levels["n"]),
        "Beyond ±1.96": _of_enough(levels["share_beyond_1.96"], levels["n"], lambda share: percent(share, 1)),
    }
    caption = (
        "Controls' change scores, pooled over regions. Ideal values are 0, 1 and 5%; few people scatter more."
    )
    return ReportTable("Calibration of the change scores", columns, caption, folded=True)
