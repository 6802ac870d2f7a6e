"""The tables of change, and what their columns mean."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.analyses.change.timing import unrounded_years
from neuroharm.plugin import BoolArray, FloatArray, Study, Table
from neuroharm.plugin.change_norms import Change, ScoredScans
from neuroharm.plugin.repeats import count_people, first_of_each, repeated, steps_of, unordered
from neuroharm.plugin.report.wording import ALPHA

NAMES = (
    *("change_zscores", "change_conditional_zscores", "change_summary", "change_calibration"),
    *("change_regions", "change_rates", "change_groups"),
)
_THRESHOLD = 1.96
_INTERVALS = {"under 6 months": 0, "6 months to 2 years": 0.5, "2 to 5 years": 2, "5 years or more": 5}
_SUMMARY_COLUMNS = {
    "years": "Years since the scan before, where dates or ages give them.",
    "changed_scanner": "The site differs from that of the scan before.",
    "extrapolated": "The interval lies far outside those of the controls.",
    "n_regions": "Regions with a change score.",
    "n_low": "Regions with a change score below -1.96: more loss, or less growth, than expected.",
    "n_high": "Regions with a change score above 1.96.",
    "most_changed_region": "The region with the largest absolute change score.",
    "p_value": "The share of controls whose whole brain changes as unusually between visits.",
    "kind": "What decides that p-value: focal, extreme, scattered or overall change.",
}
_CALIBRATION_COLUMNS = {
    "by": "What the later scans of held-out controls are split by.",
    "level": "Which of them the row has.",
    "n": "People.",
    "n_scans": "Their later scans.",
    "z_mean": "The mean change score, over scans and regions. Ideally 0.",
    "z_sd": "Its SD. Ideally 1.",
    "share_beyond_1.96": "Ideally 0.05.",
    "share_unusual": "The share of the scans whose whole-brain p-value is at most 0.05.",
}
_RATE_COLUMNS = {
    "group": "The group, by each person's first scan.",
    "n": "Its people who have the region at two times or more.",
    "n_controls": "The controls who have.",
    "unit": "Of the rates. They are per visit where no time is known, and in the input's units for a "
    "measure that has negative values.",
    "rate": "The group's mean rate, in which a longer follow-up counts for more. Percent is 100 times the "
    "change in the logarithm.",
    "control_rate": "The controls' rate, at the group's sites and covariates.",
    "difference": "The group's rate less the controls'.",
    "se": "Its standard error.",
    "ci_low": "Lower end of the 95% interval of the difference or, where there is none, of the rate.",
    "ci_high": "Upper end of that interval.",
    "p_value": "Two-sided.",
    "q_value": "The p-value adjusted over this group's regions of one measure (Benjamini-Hochberg). Where "
    "image quality may differ, it is the larger of those with and without it in the model.",
}
_GROUP_COLUMNS = {
    "group": "The group, by each person's first scan. The controls come first, and together.",
    "is_control": "Whether they are the controls.",
    "n": "People.",
    "n_followed": "Those who have repeat scans.",
    "n_later_scans": "Their scans after the first.",
    "median_years": "The median of the known intervals between a person's successive scans.",
    "n_changed_scanner": "People whose site changes between scans.",
    "n_scored": "Later scans that have a whole-brain p-value.",
    "n_unusual": "Those in which it is at most 0.05.",
    "not_tested": "Why the group's rates were not compared with the controls'.",
}


def by_first_group(study: Study) -> Study:
    """The study with each person in the group of their first scan throughout."""
    first = first_of_each(study, np.ones(len(study), dtype=bool))
    return replace(study.with_columns(group=study.group[first]), is_control=study.is_control[first])


def groups_of(study: Study) -> dict[str, BoolArray]:
    """The scans of all the controls, if there are any, and then of each other group."""
    controls = " and ".join(study.group[study.is_control].present)
    others = {name: study.group.is_in(name) for name in study.group[~study.is_control].present}
    return ({controls: study.is_control} if controls else {}) | others


def score_tables(scans: ScoredScans, change: Change, method: str) -> dict[str, Table]:
    study, later = scans.study, ~scans.study.is_first_scan
    who, z = study.scan_table()[later].reset_index(drop=True), change.z[later]

    def by_region(cells: FloatArray, description: str) -> Table:
        return Table(pd.concat([who, study.region_table(cells)], axis=1), description)

    steps, years, moved = (
        steps_of(study, scans.repeats),
        np.full(len(study), np.nan),
        np.zeros(len(study), bool),
    )
    years[steps.later], moved[steps.later] = (
        steps.years,
        study.site.codes[steps.later] != study.site.codes[steps.earlier],
    )
    n_regions, largest = np.sum(~np.isnan(z), axis=1), np.nan_to_num(np.abs(z)).argmax(axis=1)
    summary = who.assign(
        years=years[later],
        changed_scanner=moved[later],
        extrapolated=change.extrapolated[later],
        n_regions=n_regions,
        n_low=np.sum(z < -_THRESHOLD, axis=1),
        n_high=np.sum(z > _THRESHOLD, axis=1),
        most_changed_region=pd.Series(np.array(study.region_names)[largest]).where(n_regions > 0),
        p_value=change.p_value[later],
        kind=change.kind[later],
    )
    tables = {
        "change_zscores": by_region(z, f"Each later scan's z, given the person's earlier scans. {method}"),
        "change_conditional_zscores": by_region(
            change.conditional[later], "The change scores, each given also the change in the other regions."
        ),
        "change_summary": Table(summary, "Each later scan's change in a few numbers.", _SUMMARY_COLUMNS),
    }
    if (controls := study.is_control[later] & (n_regions > 0)).any():
        tables["change_calibration"] = _calibration(
            summary[controls], z[controls], study.person[later][controls]
        )
    return tables


def _calibration(scans: pd.DataFrame, z: FloatArray, person: np.ndarray) -> Table:
    interval = np.where(
        scans["years"].isna(), len(_INTERVALS), np.digitize(scans["years"], list(_INTERVALS.values())) - 1
    )
    splits = {
        "all": (["all"], np.zeros(len(scans))),
        "interval": ([*_INTERVALS, "unknown"], interval),
        "scanner": (
            ["same", "changed"] * bool(scans["changed_scanner"].any()),
            scans["changed_scanner"].to_numpy(),
        ),
    }
    rows = []
    for by, (levels, codes) in splits.items():
        for code, level in enumerate(levels):
            if (own := codes == code).any():
                cells = z[own][~np.isnan(z[own])]
                shares = np.mean(np.abs(cells) > _THRESHOLD), np.mean(scans["p_value"][own] <= ALPHA)
                rows.append((by, level, len(set(person[own])), own.sum(), cells.mean(), cells.std(), *shares))
    frame = pd.DataFrame(rows, columns=list(_CALIBRATION_COLUMNS))
    return Table(frame, "How well change scores are calibrated in held-out controls.", _CALIBRATION_COLUMNS)


def rate_tables(
    study: Study, tests: Mapping[str, pd.DataFrame], alone: Mapping[str, pd.DataFrame], per: str
) -> dict[str, Table]:
    kinds = {
        "change_regions": (tests, "Each group's rate of change against the controls'."),
        "change_rates": (
            alone,
            "The controls' own rates of change, and those of any group that was not tested.",
        ),
    }
    tables, regions = {}, pd.DataFrame({"group": "", "region": study.region_names})
    for name, (frames, description) in kinds.items():
        estimated = {group: frame for group, frame in frames.items() if frame["ci_low"].notna().any()}
        if parts := [regions.assign(group=group).join(frame) for group, frame in estimated.items()]:
            frame = pd.concat(parts, ignore_index=True)
            columns = {column: meaning for column, meaning in _RATE_COLUMNS.items() if column in frame}
            tables[name] = Table(frame, description, columns, {"Per": per})
    return tables


def follow_up_table(study: Study, summary: Table | None, untested: Mapping[str, str]) -> Table:
    study, everyone = by_first_group(study), np.ones(len(study), dtype=bool)
    p_values = np.full(len(study), np.nan)
    if summary:
        p_values[~study.is_first_scan] = summary.frame["p_value"]
    usable, rows = repeated(study, everyone) & ~unordered(study, everyone), []
    groups = groups_of(study) | ({"": study.group.codes < 0} if (study.group.codes < 0).any() else {})
    for group, members in groups.items():
        later, earlier, _ = steps = steps_of(study, members & usable)
        years = unrounded_years(study, steps)
        moved = later[study.site.codes[later] != study.site.codes[earlier]]
        people = count_people(study, members), count_people(study, later), len(later)
        scored = np.sum(~np.isnan(p_values[later])), np.sum(p_values[later] <= ALPHA)
        is_control, typical = bool(study.is_control[members].all()), pd.Series(years).dropna().median()
        rows.append(
            (
                group or None,
                is_control,
                *people,
                typical,
                count_people(study, moved),
                *scored,
                untested.get(group),
            )
        )
    return Table(pd.DataFrame(rows, columns=list(_GROUP_COLUMNS)), "Who was followed up.", _GROUP_COLUMNS)
