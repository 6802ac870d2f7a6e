"""Repeat scans: which can show change, and the time between them."""

from typing import NamedTuple

import numpy as np

from neuroharm.errors import DesignError, count
from neuroharm.stats.design import indicators
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray, Study
from neuroharm.study.columns import VERSION

UNORDERED = (
    "The order of people's scans is not known from dates, ages or the sessions' names. If they are visits, "
    "list the sessions in time order with --session-order."
)
ALIASED = (
    "Scanner and visit cannot be told apart: the scanner changed between the visits of nearly every control, "
    "so a change in the brain would look just like the new scanner's effect. It takes controls who stayed on "
    "one scanner, or who moved the other way."
)
_FEWEST_STAYS = 5


class Steps(NamedTuple):
    """Each scan after a person's first, and the scan before it, as rows of a study."""

    later: IntArray
    earlier: IntArray
    years: FloatArray
    """Between the two: by dates, else by ages that differ, else NaN."""


def in_time_order(study: Study, rows: BoolArray) -> IntArray:
    """The chosen rows, by person and then by visit."""
    return np.flatnonzero(rows)[np.lexsort((study.visit[rows], study.person[rows]))]


def steps_of(study: Study, rows: BoolArray) -> Steps:
    """From each of the chosen scans to the person's next one among them."""
    order = in_time_order(study, rows)
    is_step = np.diff(study.person[order]) == 0
    later, earlier = order[1:][is_step], order[:-1][is_step]
    by_date, by_age = (study.visits.clocks[later] - study.visits.clocks[earlier]).T
    return Steps(later, earlier, np.where(by_date >= 0, by_date, np.where(by_age > 0, by_age, np.nan)))


def first_of_each(study: Study, rows: BoolArray) -> IntArray:
    """For each scan, the row of its person's first chosen scan. It is 0 for a person who has none."""
    firsts, by_person = np.flatnonzero(study.first_scans(rows)), np.zeros(len(study), dtype=np.intp)
    by_person[study.person[firsts]] = firsts
    return by_person[study.person]


def repeated(study: Study, rows: BoolArray) -> BoolArray:
    """The chosen scans of the people who have two or more of them."""
    return rows & (np.bincount(study.person, rows)[study.person] > 1)


def unordered(study: Study, rows: BoolArray) -> BoolArray:
    """The chosen scans of the people for whom only the alphabet would put those in order."""
    later, earlier, _ = steps_of(study, rows)
    tied = later[study.visits.moment[later] == study.visits.moment[earlier]]
    return rows & np.isin(study.person, study.person[tied])


def count_people(study: Study, rows: BoolArray | IntArray) -> int:
    return len(np.unique(study.person[rows]))


def refuse_new_versions(study: Study, rows: BoolArray) -> None:
    """Another version measures another size, and on the same scanner nothing allows for that."""
    if isinstance(version := study.columns.get(VERSION), Factor):
        later, earlier, _ = steps_of(study, rows & (version.codes >= 0))
        differs = version.codes[later] != version.codes[earlier]
        stays = study.site.codes[later] == study.site.codes[earlier]
        if people := count_people(study, later[differs & stays]):
            raise DesignError(
                f"The FreeSurfer version differs between the visits of {count(people, 'person', 'people')}, "
                "and that would look like change. Process each person's scans with one version, or give each "
                "version a site name of its own, so that it is allowed for as a scanner is."
            )


def is_scanner_aliased(study: Study, rows: BoolArray) -> bool:
    """Whether, among these scans, the sites' offsets could stand in for the passing of a visit."""
    later, earlier, _ = steps_of(study, rows)
    moves = study.site.codes[later] != study.site.codes[earlier]
    sites = study.site[np.concatenate([later[moves], earlier[moves]])].present
    shifts = indicators(study.site[later[moves]], sites) - indicators(study.site[earlier[moves]], sites)
    # A step on one scanner counts in full, and so do moves in opposite directions.
    explained = np.sum(shifts @ np.linalg.lstsq(shifts, np.ones(len(shifts)))[0]) if moves.any() else 0.0
    return bool(len(later) - explained < min(_FEWEST_STAYS, len(later) / 4) - 1e-6)
