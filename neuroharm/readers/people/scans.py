"""The study's scans: the rows of every table of measures, matched by id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, NothingSelectedError, listing
from neuroharm.readers import limits
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import factor_of, relabelled
from neuroharm.readers.ids import Identities, id_column_of, identify, person_key, session_key
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link
from neuroharm.study import BoolArray, Exclusion, Factor, History, IntArray

_SUMMARY_ROWS = (
    "total", "totals", "sum", "mean", "average", "avg", "median", "sd", "std", "stdev", "standard deviation",
    "min", "max", "minimum", "maximum", "count", "grand total",
)  # fmt: skip
_TEMPLATES = tuple(f"fsaverage{kind}" for kind in ("", "3", "4", "5", "6", "_sym"))


@dataclass(frozen=True, eq=False)
class ScanIds:
    person: Factor
    session: Factor
    dataset: Factor

    def __len__(self) -> int:
        return len(self.person)

    @cached_property
    def person_keys(self) -> Factor:
        return relabelled(self.person, person_key)

    def take(self, rows: IntArray | BoolArray) -> "ScanIds":
        return ScanIds(self.person[rows], self.session[rows], self.dataset[rows])

    def name(self, scan: int) -> str:
        return " ".join(filter(None, (f[scan : scan + 1].labels[0] for f in (self.person, self.session))))

    def exclusions(self, scans: IntArray, reason: str, region: str | None = None) -> list[Exclusion]:
        parts = (self.person, self.session, self.dataset)
        who = ([part.levels[c] if c >= 0 else None for c in part.codes[scans].tolist()] for part in parts)
        return [Exclusion(reason, person, ses, data, region) for person, ses, data in zip(*who, strict=True)]


@dataclass(frozen=True, eq=False)
class Matched:
    scans: ScanIds
    links: list[Link]
    faults: dict[int, str]
    """By scan."""
    history: History


def stacked(factors: Sequence[Factor]) -> Factor:
    if len(factors) == 1:
        return factors[0]
    starts = np.cumsum([0, *(len(factor.levels) for factor in factors)])
    codes = [np.where(f.codes < 0, -1, f.codes + start) for f, start in zip(factors, starts, strict=False)]
    return factor_of(np.concatenate(codes), [level for factor in factors for level in factor.levels])


def match_scans(
    tables: Sequence[RawTable], name: str, options: ReadOptions, check: OptionCheck, is_frame: bool
) -> Matched:
    id_columns = [id_column_of(table, options) for table in tables]
    for table in (t for t, column in zip(tables, id_columns, strict=True) if column is None):
        if options.participants or options.participant_label or len({t.label for t in tables}) > 1:
            raise DataError(
                f"{table.label} has no id column among {listing(table.names)}. Name it with --id-column."
            )
    identities = [identify(table, column, options) for table, column in zip(tables, id_columns, strict=True)]
    _check_sessions(tables, identities)
    person, session, dataset = (
        stacked([getattr(one, part) for one in identities]) for part in ("person", "session", "dataset")
    )
    dataset = factor_of(
        np.where(dataset.codes < 0, len(dataset.levels), dataset.codes), [*dataset.levels, name]
    )
    person, session = _one_spelling(person, person_key), _one_spelling(session, session_key)
    rows = ScanIds(person, session, dataset)
    starts = np.cumsum([0, *map(len, tables)])

    superseded = np.concatenate([one.superseded for one in identities]) & (not is_frame)
    keep = (person.codes >= 0) & ~superseded
    exclusions = [
        Exclusion("no id", f"row {table.lines[row]}", None, name)
        for table, one in zip(tables, identities, strict=True)
        for row in np.flatnonzero(one.person.codes < 0)
    ]
    if not is_frame:
        for start, end in pairwise(starts):
            for row in range(max(start, end - 8), end):
                if rows.name(row).casefold().rstrip(":") in _SUMMARY_ROWS:
                    keep[row] = False
                    exclusions += rows.exclusions(np.array([row]), "a summary row")
        templates = np.flatnonzero(person.is_in(*_TEMPLATES))
        keep[templates] = False
        exclusions += rows.exclusions(templates, "FreeSurfer's template, not a person")
    if options.participant_label:
        keep, exclusions = keep & _selected(rows, options, check, tables[0].label), []

    key = (dataset.codes * len(person.levels) + person.codes) * (len(session.levels) + 1) + session.codes + 1
    scan_of_row = np.full(len(person), -1)
    scan_of_row[keep] = pd.factorize(key[keep])[0]
    scans = rows.take(np.flatnonzero(keep)[np.unique(scan_of_row[keep], return_index=True)[1]])
    limits.check_shape(tables[0].label, len(scans), 1)

    links = []
    faults: dict[int, str] = {}
    for table, column, start in zip(tables, id_columns, starts, strict=False):
        own = scan_of_row[start : start + len(table)]
        faults |= {int(own[row]): fault for row, fault in table.faults.items() if own[row] >= 0}
        sound = np.setdiff1d(np.flatnonzero(own >= 0), list(table.faults), assume_unique=True)
        by_session = bool(session.levels)
        links.append(Link(table, column, own[sound], sound, len(scans), by_session, holds_measures=True))
    notes = []
    if superseded.any():
        notes.append(
            f"{superseded.sum()} longitudinal template(s) or cross-sectional run(s) were not read: each time "
            "point counts once, from its longitudinal run if it has one."
        )
    if apart := _of_other_people(links):
        notes.append(
            f"Different people's scans were pooled from {listing(apart)}. The names of files and sheets "
            "count as neither sites nor groups: for that, add a column."
        )
    if None in id_columns and not is_frame:
        notes.append("There is no id column, so each row counts as a person of its own. See --id-column.")
    return Matched(scans, links, faults, History((), tuple(exclusions), tuple(notes)))


def _of_other_people(links: Sequence[Link]) -> list[str]:
    """Every table's label, if some table has none of the first one's scans."""
    is_apart = any(len(link.scans) and not np.isin(link.scans, links[0].scans).any() for link in links[1:])
    return list(dict.fromkeys(link.table.label for link in links)) if is_apart else []


def _check_sessions(tables: Sequence[RawTable], identities: list[Identities]) -> None:
    by_session = [bool(one.session.levels) for one in identities]
    if any(by_session) and not all(by_session):
        has, lacks = by_session.index(True), by_session.index(False)
        with_them, without = (set(map(person_key, identities[x].person.levels)) for x in (has, lacks))
        if with_them & without:
            raise DataError(
                f"{tables[has].label} has sessions and {tables[lacks].label} has none, so their rows cannot "
                "be matched. Add the sessions, or if each person has one scan, give --session-column none."
            )


def _one_spelling(factor: Factor, key: Callable[[str], str]) -> Factor:
    keys = list(map(key, factor.levels))
    if len(set(keys)) == len(keys):
        return factor
    spelling = dict(zip(keys, factor.levels, strict=True))
    return factor_of(factor.codes, [spelling[one] for one in keys])


def _selected(rows: ScanIds, options: ReadOptions, check: OptionCheck, label: str) -> BoolArray:
    present = set(rows.person_keys.levels)
    for wanted in options.participant_label:
        error = NothingSelectedError(f"--participant-label {wanted}: {label} has nobody with that id.")
        check.record("--participant-label", wanted, person_key(wanted) in present, error)
    return rows.person_keys.is_in(*map(person_key, options.participant_label))
