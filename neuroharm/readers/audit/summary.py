"""Who is in the study, and what was left out."""

from collections import Counter

import numpy as np
import pandas as pd

from neuroharm.errors import Caution, listing
from neuroharm.readers.audit.confounding import FEWEST_DESCRIBED, confounding
from neuroharm.readers.audit.flow import participant_flow
from neuroharm.readers.audit.inputs import inputs_table
from neuroharm.readers.audit.quality import quality
from neuroharm.results import Result, Table
from neuroharm.study import AGE, SEX, Factor, Study
from neuroharm.study.columns import FAMILY

_LEAST_OVERLAP = 0.9
_FEW_CONTROLS = 10
_COUNT_COLUMNS = {
    "is_control": "Whether the group belongs to the reference.",
    "people": "Distinct people. Sex and age are those of each one's first scan here.",
    "scans": "Scans, repeats included.",
    "female": "Female people.",
    "male": "Male people.",
    "age_mean": "Mean age in years.",
    "age_sd": "Standard deviation of age.",
    "age_min": "Lowest age.",
    "age_max": "Highest age.",
}
_GROUP_COLUMNS = {
    "sites": "Sites that have this group.",
    "age_overlap": "The share of the group's scans that lie within the controls' range of ages.",
}


def audit(study: Study) -> Result:
    """Tables and warnings about a study's design and quality. Nothing is fitted."""
    scans = _scan_frame(study)
    by_site, by_group = _counts(scans, ["site", "group"]), _groups(scans)
    confounds, confound_notes = confounding(study.take(study.is_first_scan))
    quality_tables, quality_notes = quality(study)
    tables = {
        "participants_by_site": Table(by_site, "People by site and group.", _COUNT_COLUMNS),
        "audit_groups": Table(by_group, "People by group.", _COUNT_COLUMNS | _GROUP_COLUMNS),
        "audit_exclusions": _exclusions(study),
        "audit_confounding": confounds,
        **quality_tables,
        "audit_flow": participant_flow(study),
        "audit_inputs": inputs_table(study),
    }
    notes = [
        *study.history.notes,
        *_repeat_notes(scans, study.has_visit_order),
        *_family_notes(study),
        *_site_notes(by_site),
        *map(Caution, _overlap_notes(by_group)),
        *confound_notes,
        *quality_notes,
    ]
    return Result(tables, notes=tuple(dict.fromkeys(notes)))


def _scan_frame(study: Study) -> pd.DataFrame:
    sex, age = study.columns.get(SEX), study.columns.get(AGE)
    is_named = isinstance(sex, Factor) and sex.is_in("F", "M").any()
    frame = pd.DataFrame(
        {
            "site": study.site.labels,
            "group": study.group.labels,
            "is_control": study.is_control,
            "person": study.person,
            "sex": sex.labels if isinstance(sex, Factor) and is_named else None,
            "age": age if isinstance(age, np.ndarray) else np.nan,
        }
    )
    return frame.iloc[np.argsort(study.visit, kind="stable")]


def _counts(scans: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    keys = [*by, "is_control"]
    people = scans.drop_duplicates([*keys, "person"])
    is_known = 1 if people["sex"].notna().any() else np.nan
    people = people.assign(female=(people["sex"] == "F") * is_known, male=(people["sex"] == "M") * is_known)
    grouped = people.groupby(keys, dropna=False)
    counts = grouped[["female", "male"]].sum(min_count=1)
    counts.insert(0, "people", grouped.size())
    counts.insert(1, "scans", scans.groupby(keys, dropna=False).size().to_numpy())
    counts[["age_mean", "age_sd", "age_min", "age_max"]] = grouped["age"].agg(["mean", "std", "min", "max"])
    return counts.reset_index()


def _groups(scans: pd.DataFrame) -> pd.DataFrame:
    reference = scans.loc[scans["is_control"], "age"]
    inside = scans["age"].between(reference.min(), reference.max()).astype(float)
    inside = inside.where(scans["age"].notna() & reference.notna().any())
    grouped = scans.assign(inside=inside).groupby(["group", "is_control"], dropna=False)
    return _counts(scans, ["group"]).assign(
        sites=grouped["site"].nunique().to_numpy(), age_overlap=grouped["inside"].mean().to_numpy()
    )


def _exclusions(study: Study) -> Table:
    counted = Counter(
        ("scan" if entry.region is None else "cell" if entry.participant_id else "region", entry.reason)
        for entry in study.history.exclusions
    )
    rows = sorted(
        ((*key, count) for key, count in counted.items()), key=lambda row: (row[0] != "scan", -row[2])
    )
    columns = {
        "kind": "Whether whole scans, whole regions or single cells were left out.",
        "reason": "Why.",
        "count": "How many. exclusions.tsv names them.",
    }
    return Table(pd.DataFrame(rows, columns=list(columns)), "What reading and checking left out.", columns)


def _family_notes(study: Study) -> list[str]:
    people, families = study.is_first_scan.sum(), len(np.unique(study.family))
    return [f"The {people} people are from {families} families."] if FAMILY in study.columns else []


def _repeat_notes(scans: pd.DataFrame, is_ordered: bool) -> list[str]:
    repeats = scans[scans["person"].duplicated(keep=False)].groupby("person")
    if not repeats.ngroups:
        return []
    notes = [f"{repeats.ngroups} people have several scans. They never count as independent people."]
    if not is_ordered:
        notes.append(
            "The order of some people's scans is not known, so where one scan per person counts, it is the "
            "first by its session's name. To say the order, give --session-order."
        )
    for name, changes in (repeats[["sex", "group"]].nunique() > 1).sum().items():
        if changes:
            notes.append(f"{changes} people change {name} between scans. Check that their ids are right.")
    return notes


def _site_notes(by_site: pd.DataFrame) -> list[str]:
    controls = (by_site["people"] * by_site["is_control"]).groupby(by_site["site"]).sum()
    notes = []
    if controls.any() and (none := list(controls.index[controls == 0])):
        notes.append(
            f"There are no controls at {listing(none)}, so site and diagnosis are inseparable there."
        )
    if few := list(controls.index[controls.between(1, _FEW_CONTROLS - 1)]):
        notes.append(f"Fewer than {_FEW_CONTROLS} controls make the reference uncertain at {listing(few)}.")
    return notes


def _overlap_notes(by_group: pd.DataFrame) -> list[str]:
    return [
        f"{1 - row.age_overlap:.0%} of group {row.group} are outside the controls' range of ages, "
        "where age effects are extrapolated."
        for row in by_group[
            (by_group["age_overlap"] < _LEAST_OVERLAP) & (by_group["people"] >= FEWEST_DESCRIBED)
        ].itertuples()
    ]
