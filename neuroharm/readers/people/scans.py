"""The study's scans: the rows of every table of measures, matched by id."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, NothingSelectedError, count, listing
from neuroharm.readers import headers, limits
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import factor_of, relabelled
from neuroharm.readers.ids import (
    Identities,
    check_copies,
    id_column_of,
    identify,
    parse_name,
    person_key,
    session_key,
    spelt_like,
)
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link
from neuroharm.regions.names import key_of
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
    tables: Sequence[RawTable],
    name: str,
    options: ReadOptions,
    check: OptionCheck,
    is_frame: bool,
    unread: Sequence[str],
) -> Matched:
    """``unread`` names scans that ``--participant-label`` may have kept out of the tables."""
    id_columns = [id_column_of(table, options) for table in tables]
    for table in (t for t, column in zip(tables, id_columns, strict=True) if column is None):
        if options.participants or options.participant_label or len({t.label for t in tables}) > 1:
            raise DataError(
                f"{table.label} has no id column among {listing(table.names)}. Name it with --id-column."
            )
    identities = [
        _identified(table, column, options) for table, column in zip(tables, id_columns, strict=True)
    ]
    _check_sessions(tables, identities)
    identities[1:] = [
        replace(x, session=spelt_like(x.session, identities[0].session)) for x in identities[1:]
    ]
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
    exclusions = [
        Exclusion("no id", f"row {table.lines[row]}", None, name)
        for table, one in zip(tables, identities, strict=True)
        for row in np.flatnonzero(one.person.codes < 0)
    ]
    keep = (person.codes >= 0) & ~(superseded & (session.codes >= 0))
    for reason, drop in () if is_frame else _not_scans(rows, starts[1:], superseded):
        exclusions += rows.exclusions(np.flatnonzero(drop), reason)
        keep &= ~drop
    if options.participant_label:
        everyone = {*rows.person_keys[keep].present, *(person_key(parse_name(x).person) for x in unread)}
        check.n_unselected += len(everyone - set(map(person_key, options.participant_label)))
        exclusions = []
        keep &= _chosen("--participant-label", options.participant_label, rows.person, person_key, check)
    if options.session_label:
        visit = relabelled(session, lambda label: label.split("_run-")[0])
        drop = keep & ~_chosen("--session-label", options.session_label, visit, session_key, check)
        exclusions += rows.exclusions(np.flatnonzero(drop), "not chosen by --session-label")
        keep &= ~drop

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
        links.append(Link(table, column, own[sound], sound, len(scans), bool(session.levels)))
    notes = []
    if superseded.any():
        notes.append(
            "Each time point counts once, from its longitudinal run if it has one. That leaves out "
            f"{count(superseded.sum(), 'other run')}."
        )
    if None in id_columns and not is_frame:
        notes.append("There is no id column, so each row counts as a person of its own. See --id-column.")
    return Matched(scans, links, faults, History((), tuple(dict.fromkeys(exclusions)), tuple(notes)))


def _identified(table: RawTable, column: int | None, options: ReadOptions) -> Identities:
    """Who each row is. Where an id recurs with nothing to tell its rows apart, the other columns may."""
    who = identify(table, column, options)
    if column is not None:
        check_copies(table, column, options, by_value=True)

    def distinct(*columns: int | None) -> int:
        codes = (table.text(c).codes for c in columns if c is not None)
        return len(set(zip(who.person.codes, who.dataset.codes, *codes, strict=True)))

    if who.person.counts.max(initial=0) < 2:
        return who
    # Ids that change sex from one study to the next start again in each.
    study, sex = table.find(["study"]), table.find(headers.SEX_KEYS)
    if (
        study is not None
        and not who.dataset.levels
        and distinct(sex) - distinct() > distinct(study, sex) - distinct(study) + 1
    ):
        return replace(who, dataset=table.text(study))
    # An id at another age, with other values but the same sex, site and group, is a repeat scan.
    ages = [c for c, key in enumerate(table.keys) if headers.is_age(key)]
    if not ages or who.session.levels or options.session_column or options.repeats == "no":
        return who
    named = set(map(key_of, filter(None, (options.site_column, options.group_column, options.sex_column))))
    lasting = [
        c
        for c, key in enumerate(table.keys)
        if c not in ages and (key in named or headers.roles_among([key]))
    ]
    values = [c for c, key in enumerate(table.keys) if not headers.has_other_meaning(key)]
    if distinct() == distinct(*lasting) < distinct(ages[0]) <= distinct(*values[:: 1 + len(values) // 20]):
        return identify(table, column, replace(options, session_column=table.names[ages[0]]))
    return who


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


def _not_scans(rows: ScanIds, ends: IntArray, superseded: BoolArray) -> Iterator[tuple[str, BoolArray]]:
    is_summary = np.zeros(len(rows), dtype=bool)
    for row in (row for end in ends for row in range(max(0, end - 8), end)):
        is_summary[row] = rows.name(row).casefold().rstrip(":") in _SUMMARY_ROWS
    yield "a summary row", is_summary
    yield "FreeSurfer's template, not a person", rows.person.is_in(*_TEMPLATES)
    yield "a longitudinal template, not a scan", superseded & (rows.session.codes < 0)


def _chosen(
    option: str, wanted: list[str], labels: Factor, key: Callable[[str], str], check: OptionCheck
) -> BoolArray:
    keys = relabelled(labels, key)
    for label in wanted:
        error = NothingSelectedError(
            f"{option} {label}: no scan has that. They have {listing(labels.levels, 4)}."
        )
        check.record(option, label, key(label) in keys.levels, error)
    return keys.is_in(*map(key, wanted))
