"""Who was studied, and what was left out."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from neuroharm.plugin.report.blocks import Paragraph, ReportBlock, ReportTable, Section
from neuroharm.plugin.report.numbers import each, intervals, measured, number, percent, probability, whole
from neuroharm.plugin.report.wording import BLANK, count, joined, text
from neuroharm.regions.geometry.placement import ATLAS_TITLES
from neuroharm.results import STUDY, Results
from neuroharm.study.privacy import FEWEST_DESCRIBED

_MEASURES = {"volume": "volumes", "thickness": "thicknesses", "area": "areas"}
_SMALL_CELLS = "A row of under five people shows only its count."


def overview(results: Results) -> str:
    """The study in one sentence."""
    groups = results["audit_groups"].sort_values("is_control", ascending=False, kind="stable")
    sizes = joined(
        (f"{g.people:,} {'in no group' if pd.isna(g.group) else g.group}" for g in groups.itertuples()),
        5,
        "more groups",
    )
    people, scans = groups["people"].sum(), groups["scans"].sum()
    repeats = f", with {scans:,} scans," if scans > people else ""
    return (
        f"{count(people, 'person', 'people')}{f' ({sizes})' if len(groups) > 1 else ''}{repeats} from "
        f"{count(results['participants_by_site']['site'].nunique(), 'site')}, measured in "
        f"{_measures(results)}."
    )


def _measures(results: Results) -> str:
    if results.grid:
        return count(len(results.regions), "voxel")
    kinds = Counter((region.atlas, region.measure) for region in results.regions)
    parts = [
        f"{n:,} {ATLAS_TITLES.get(atlas or '', atlas or 'other')} {_MEASURES.get(measure or '', 'measures')}"
        for (atlas, measure), n in kinds.items()
    ]
    detail = f" ({joined(parts)})" if any(atlas for atlas, _ in kinds) else ""
    return count(len(results.regions), "region") + detail


def covariates_used(results: Results) -> str:
    about = results.tables["measures"].metadata
    own, saved = about.get("Covariates") or [], results.provenance.get("SavedModelCovariates")
    names = [
        f"{name} (for volumes and areas only)" if name == about.get("SizeCovariate") else name for name in own
    ]
    sentence = f"The {'covariate was' if len(own) == 1 else 'covariates were'} {joined(names)}."
    sentence = sentence if own else "There were no covariates."
    if saved is None or set(saved) == set(own):
        return sentence
    return (
        f"{sentence} The normative model had been fitted before, and used its own covariates: "
        f"{joined(saved) or 'none'}."
    )


def study_section(results: Results, anonymous: Callable[[str], str]) -> Section:
    tables = {name: table.frame for name, table in results.analyses[STUDY].tables.items() if len(table.frame)}
    blocks: list[ReportBlock] = [Paragraph(covariates_used(results))]
    if (groups := tables.get("audit_groups")) is not None:
        groups = groups.sort_values("is_control", ascending=False, kind="stable")
        columns = {"Group": _group_names(groups), "Sites": each(groups["sites"], whole), **_people(groups)}
        blocks.append(ReportTable("Participants", columns, _SMALL_CELLS * bool(_is_small(groups).any())))
    if (sites := tables.get("participants_by_site")) is not None and sites["site"].nunique() > 1:
        withheld = sites.groupby("group", dropna=False, group_keys=False)[["people"]].apply(_withheld)[
            "people"
        ]
        columns = {"Site": each(sites["site"], text), "Group": each(sites["group"], text)}
        columns |= _people(sites, withheld.reindex(sites.index))
        caption = f"{_SMALL_CELLS} So does one more row, where subtraction would reveal them." * bool(
            withheld.any()
        )
        blocks.append(ReportTable("Participants by site", columns, caption, 2, folded=len(sites) > 8))
    if len(flow := tables.get("audit_flow", pd.DataFrame())) > 1:
        blocks.append(_flow(flow, anonymous))
    blocks.append(_exclusions(results["exclusions"], anonymous))
    if (confounding := tables.get("audit_confounding")) is not None:
        small = results["audit_groups"][_is_small(results["audit_groups"])]
        shown = confounding[~confounding["group"].isin(small["group"])]
        blocks += [_confounding(shown)] if len(shown) and not small["is_control"].any() else []
    if (quality := tables.get("audit_quality")) is not None:
        people = results["participants_by_site"].groupby("site")["people"].sum()
        blocks.append(_quality(quality, quality["site"].map(people) >= FEWEST_DESCRIBED))
    return Section(blocks)


def _group_names(groups: pd.DataFrame) -> list[str]:
    return [
        f"{group} (reference)" if is_control else text(group)
        for group, is_control in zip(groups["group"], groups["is_control"], strict=True)
    ]


def _is_small(rows: pd.DataFrame) -> pd.Series:
    return rows["people"] < FEWEST_DESCRIBED


def _withheld(sites: pd.DataFrame) -> pd.DataFrame:
    """One group's small sites, and the next smallest if those hold under five people in all."""
    withheld = _is_small(sites)
    if 0 < sites["people"][withheld].sum() < FEWEST_DESCRIBED and not withheld.all():
        withheld[sites["people"][~withheld].idxmin()] = True
    return withheld.to_frame()


def _people(rows: pd.DataFrame, withheld: pd.Series | None = None) -> dict[str, list[str]]:
    withheld = _is_small(rows) if withheld is None else withheld
    described = ("female", "age_mean", "age_sd", "age_min", "age_max")
    rows = rows.assign(**{name: rows[name].astype(float).mask(withheld) for name in described})
    columns = {"People": each(rows["people"], whole)}
    if (rows["scans"] != rows["people"]).any():
        columns["Scans"] = each(rows["scans"], whole)
    if rows["female"].notna().any():
        columns["Female"] = [
            BLANK if pd.isna(r.female) else f"{whole(r.female)} ({percent(r.female / r.people)})"
            for r in rows.itertuples()
        ]
    if rows["age_mean"].notna().any():
        columns["Age, mean (SD)"] = [
            BLANK if pd.isna(r.age_mean) else f"{number(r.age_mean, 1)} ({number(r.age_sd, 1)})"
            for r in rows.itertuples()
        ]
        # Whole years, since each end is one person's age.
        columns["Age range"] = intervals(np.floor(rows["age_min"]), np.ceil(rows["age_max"]), whole)
    return columns


def _flow(steps: pd.DataFrame, anonymous: Callable[[str], str]) -> ReportTable:
    names = [anonymous(step) for step in steps["step"]]
    columns = {"Step": ["In the input", *(f"Left out: {name}" for name in names[1:])]}
    if steps["scans_removed"].astype(float).gt(steps["people_removed"].astype(float)).any():
        columns["Scans removed"] = each(steps["scans_removed"], whole)
    columns["People removed"] = each(steps["people_removed"], whole)
    columns["People left"] = each(steps["people_left"], whole)
    return ReportTable("From the input to the sample", columns, folded=len(steps) > 10)


def _exclusions(exclusions: pd.DataFrame, anonymous: Callable[[str], str]) -> ReportBlock:
    if exclusions.empty:
        return Paragraph("No scan, region or value was left out.")
    has_person, has_region = exclusions["participant_id"].notna(), exclusions["region"].notna()
    kinds = (2 * has_person + has_region).map({0: "Other", 1: "Regions", 2: "Scans", 3: "Single values"})
    reasons = exclusions["reason"].map(
        {reason: anonymous(reason) for reason in exclusions["reason"].unique()}
    )
    counted = Counter(zip(kinds, reasons, strict=True)).most_common()
    columns = {
        "Left out": [kind for (kind, _), _ in counted],
        "Reason": [reason for (_, reason), _ in counted],
        "Count": [whole(n) for _, n in counted],
    }
    caption = "Some apply to one analysis only. The file group/exclusions.tsv names each."
    return ReportTable("Exclusions", columns, caption, text_columns=2, folded=len(counted) > 4)


def _confounding(rows: pd.DataFrame) -> ReportTable:
    columns = {
        "Group": each(rows["group"], text),
        "Variable": each(rows["variable"], text),
        "Statistic": each(rows["statistic"], text),
        "Value": each(rows["value"]),
        "p": each(rows["p_value"], probability),
        "Confounded": ["yes" if flag else "no" for flag in rows["confounded"]],
    }
    return ReportTable("Confounding", columns, "Each patient group against the controls.", 3, folded=True)


def _quality(rows: pd.DataFrame, is_large: pd.Series) -> ReportTable:
    columns = {"Site": each(rows["site"], text), "FreeSurfer": each(rows["freesurfer_versions"], text)}
    columns["Median Euler number"] = each(rows["euler_median"].where(is_large), measured)
    counts = {
        "euler_outliers": "Euler outliers",
        "gross_outliers": "Gross outliers",
        "missing_cells": "Missing values",
        "missing_head_sizes": "Missing head sizes",
    }
    # Without Euler numbers, a count of 0 would claim a check that was not made.
    columns |= {heading: each(rows[name], whole) for name, heading in counts.items()}
    known = {heading: cells for heading, cells in columns.items() if set(cells) - {BLANK, ""}}
    return ReportTable("Data quality by site", known, folded=True)
