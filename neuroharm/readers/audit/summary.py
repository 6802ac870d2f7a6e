"""Who is in the study."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from neuroharm.errors import Caution, listing
from neuroharm.readers.audit.confounding import confounding
from neuroharm.readers.audit.flow import exclusions_table, inputs_table, participant_flow
from neuroharm.readers.audit.quality import quality
from neuroharm.results import Result, Table
from neuroharm.study import AGE, SEX, Study
from neuroharm.study.columns import FAMILY
from neuroharm.study.privacy import FEWEST_DESCRIBED

_LEAST_OVERLAP, _FEW_CONTROLS = 0.9, 10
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
    known = {name: np.asarray(study.columns.get(name, np.nan)) for name in ("site", "group", SEX, AGE)}
    scans = pd.DataFrame(known | {"is_control": study.is_control, "person": study.person})
    scans, ages = scans.iloc[np.argsort(study.visit, kind="stable")], scans[AGE][study.is_control].dropna()
    inside = scans[AGE].between(ages.min(), ages.max()).astype(float)
    inside[scans[AGE].isna() | ages.empty] = np.nan
    groups = scans.assign(inside=inside).groupby(["group", "is_control"], dropna=False)
    spread = groups.agg(sites=("site", "nunique"), age_overlap=("inside", "mean")).reset_index(drop=True)
    by_site, by_group = _counts(scans, "site", "group"), _counts(scans, "group").join(spread)
    notes = [*study.history.notes, *_repeat_notes(study, scans), *_reference_notes(by_site, by_group)]
    tables = {
        "participants_by_site": Table(by_site, "People by site and group.", _COUNT_COLUMNS),
        "audit_groups": Table(by_group, "People by group.", _COUNT_COLUMNS | _GROUP_COLUMNS),
        "audit_exclusions": exclusions_table(study),
        "audit_confounding": confounding(study.take(study.is_first_scan), notes),
        **quality(study, notes),
        "audit_flow": participant_flow(study),
        "audit_inputs": inputs_table(study),
    }
    return Result(tables, notes=tuple(dict.fromkeys(notes)))


def _counts(scans: pd.DataFrame, *by: str) -> pd.DataFrame:
    keys, is_named = [*by, "is_control"], 1 if scans[SEX].isin(["F", "M"]).any() else np.nan
    people = scans.assign(female=(scans[SEX] == "F") * is_named, male=(scans[SEX] == "M") * is_named)
    people = people.drop_duplicates([*keys, "person"]).groupby(keys, dropna=False)
    sizes = people.size().to_frame("people").assign(scans=scans.groupby(keys, dropna=False).size().to_numpy())
    ages = people[AGE].agg(age_mean="mean", age_sd="std", age_min="min", age_max="max")
    return pd.concat([sizes, people[["female", "male"]].sum(min_count=1), ages], axis=1).reset_index()


def _repeat_notes(study: Study, scans: pd.DataFrame) -> Iterator[str]:
    repeats = scans[scans["person"].duplicated(keep=False)].groupby("person")
    if repeats.ngroups:
        yield f"{repeats.ngroups} people have several scans. They never count as independent people."
    if not study.has_visit_order:
        yield "Where the order is unknown, a scan comes first by its session's name. See --session-order."
    for name in (SEX, "group"):
        if changes := (repeats[name].nunique() > 1).sum():
            yield f"{changes} people change {name} between scans. Check that their ids are right."
    if FAMILY in study.columns:
        yield f"The {study.is_first_scan.sum()} people are from {len(np.unique(study.family))} families."


def _reference_notes(by_site: pd.DataFrame, by_group: pd.DataFrame) -> Iterator[str]:
    controls = (by_site["people"] * by_site["is_control"]).groupby(by_site["site"]).sum()
    if controls.any() and (none := list(controls.index[controls == 0])):
        yield f"There are no controls at {listing(none)}, so site and diagnosis are inseparable there."
    if few := list(controls.index[controls.between(1, _FEW_CONTROLS - 1)]):
        yield f"Fewer than {_FEW_CONTROLS} controls make the reference uncertain at {listing(few)}."
    for row in by_group.itertuples():
        if row.age_overlap < _LEAST_OVERLAP and row.people >= FEWEST_DESCRIBED:
            some = f"{1 - row.age_overlap:.0%} of group {row.group} are outside the controls' range of ages"
            yield Caution(f"{some}, where age effects are extrapolated.")
