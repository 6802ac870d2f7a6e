"""The study's scans: the rows of every table of measures, matched by id."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, NothingSelectedError, count, listing
from neuroharm.readers import limits
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import combinations, factor_of, relabelled, stacked
from neuroharm.readers.headers import HEADINGS, LABELS, has_other_meaning, role_of
from neuroharm.readers.ids import Ids, id_column_of, identify, parse_name, person_key, session_key, spelt_like
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link
from neuroharm.study import BoolArray, Exclusion, Factor


def match_scans(opened: Input, tables: list[RawTable], name: str) -> tuple[Ids, list[Link]]:
    ledger, options, is_frame = opened.ledger, opened.options, opened.path is None
    id_columns = {table: id_column_of(table, options) for table in tables}
    for table in (table for table in tables if id_columns[table] is None):
        if options.participants or options.participant_label or len({x.label for x in tables}) > 1:
            raise DataError(f"{table.label} has no id column among {listing(table.names)}. Give --id-column.")
        if not is_frame:
            ledger.note("There is no id column, so each row counts as a person of its own. See --id-column.")
    identities, replaced = zip(*(_identified(x, id_columns[x], options) for x in tables), strict=True)
    rows, superseded = _together(tables, identities, name), np.concatenate(replaced) & (not is_frame)
    if superseded.any():
        others = count(superseded.sum(), "other run")
        ledger.note(f"Each time point counts once, from any longitudinal run. That leaves out {others}.")

    starts, is_summary = np.cumsum([0, *map(len, tables)]), np.zeros(len(superseded), dtype=bool)
    for row in (row for end in starts[1:] for row in range(max(0, end - 8), end)):
        is_summary[row] = rows.name(row).casefold().rstrip(":") in LABELS.summary_rows
    keep = (rows.person.codes >= 0) & ~(superseded & (rows.session.codes >= 0))
    lines = np.concatenate([table.lines for table in tables]).astype(int)
    exclusions = [Exclusion("no id", f"row {line}", None, name) for line in lines[rows.person.codes < 0]]

    def leave_out(drop: BoolArray, reason: str) -> None:
        exclusions.extend(Exclusion(reason, *who) for who in rows.take(drop).labels())
        keep[drop] = False

    if not is_frame:
        leave_out(is_summary, "a summary row")
        leave_out(rows.person.is_in(*LABELS.templates), "FreeSurfer's template, not a person")
        leave_out(superseded & (rows.session.codes < 0), "a longitudinal template, not a scan")
    if labels := options.participant_label:
        # The files of the others may not have been read.
        unread = [x.name for own in opened.subjects.values() for x in own] or opened.person_tables.values()
        everyone = {*rows.person[keep].present, *(parse_name(scan)[0] for scan in unread)}
        ledger.n_unselected = len(set(map(person_key, everyone)) - set(map(person_key, labels)))
        exclusions.clear()
        keep &= _chosen("--participant-label", labels, rows.person, person_key, ledger)
    if options.session_label:
        visit = relabelled(rows.session, lambda label: label.split("_run-")[0])
        is_chosen = _chosen("--session-label", options.session_label, visit, session_key, ledger)
        leave_out(keep & ~is_chosen, "not chosen by --session-label")
    ledger.exclusions += dict.fromkeys(exclusions)

    scan_of_row = np.full(len(keep), -1)
    scan_of_row[keep] = combinations(*rows.take(keep))
    first, links = np.flatnonzero(keep)[np.unique(scan_of_row[keep], return_index=True)[1]], []
    limits.check_shape(tables[0].label, len(first))
    for table, own in zip(tables, np.split(scan_of_row, starts[1:-1]), strict=True):
        ledger.faults |= {int(own[row]): fault for row, fault in table.faults.items() if own[row] >= 0}
        sound = np.setdiff1d(np.flatnonzero(own >= 0), list(table.faults), assume_unique=True)
        links.append(Link(table, id_columns[table], own[sound], sound, len(first), bool(rows.session.levels)))
    if not is_frame:
        repeated = np.any([np.bincount(link.scans, minlength=len(first)) > 1 for link in links], axis=0)
        ledger.losses.append((np.flatnonzero(repeated), "a repeated row: the scan counts once", None))
    return rows.take(first), links


def _identified(table: RawTable, column: int | None, options: ReadOptions) -> tuple[Ids, BoolArray]:
    """Who each row is. Where an id recurs with nothing to tell its rows apart, the other columns may."""
    who, superseded = identify(table, column, options)
    if who.person.counts.max(initial=0) < 2:
        return who, superseded

    def distinct(*columns: int | None) -> int:
        return combinations(who.person, who.dataset, *map(table.text, columns)).max()

    # Ids that change sex from one study to the next start again in each.
    study, sex = table.find(["study"]), table.find(HEADINGS.sex)
    restarts = distinct(sex) - distinct() > distinct(study, sex) - distinct(study) + 1
    if study is not None and restarts and not who.dataset.levels:
        return who._replace(dataset=table.text(study)), superseded
    # An id at another age, with other values but the same sex, site and group, is a repeat scan.
    ages = [c for c, key in enumerate(table.keys) if role_of(key) == "age"]
    if ages and not (who.session.levels or options.session_column or options.repeats == "no"):
        lasting = [c for c, key in enumerate(table.keys) if role_of(key) in ("site", "group", "sex")]
        named = map(table.named, (options.site_column, options.group_column, options.sex_column))
        values = [c for c, key in enumerate(table.keys) if not has_other_meaning(key)]
        n_kinds = distinct(*values[:: 1 + len(values) // 20])
        if distinct() == distinct(*lasting, *named) < distinct(ages[0]) <= n_kinds:
            return identify(table, column, replace(options, session_column=table.names[ages[0]]))
    return who, superseded


def _together(tables: Sequence[RawTable], identities: Sequence[Ids], name: str) -> Ids:
    """The rows of all tables in turn, with one spelling of each id and session."""
    kinds = {bool(who.session.levels): (table, who) for table, who in zip(tables, identities, strict=True)}
    if len(kinds) > 1 and set.intersection(*({*map(person_key, x.person.levels)} for _, x in kinds.values())):
        raise DataError(
            f"{kinds[True][0].label} has sessions and {kinds[False][0].label} has none, so their rows cannot "
            "be matched. Add the sessions, or if each person has one scan, give --session-column none."
        )
    people, sessions, datasets = zip(*identities, strict=True)
    session, dataset = stacked([spelt_like(x, sessions[0]) for x in sessions]), stacked(datasets)
    dataset = factor_of(dataset.codes % (len(dataset.levels) + 1), [*dataset.levels, name])
    return Ids(_one_spelling(stacked(people), person_key), _one_spelling(session, session_key), dataset)


def _one_spelling(factor: Factor, key: Callable[[str], str]) -> Factor:
    spelling = {key(level): level for level in factor.levels}
    return factor if len(spelling) == len(factor.levels) else relabelled(factor, lambda x: spelling[key(x)])


def _chosen(option: str, wanted: list[str], labels: Factor, key: Callable, ledger: Ledger) -> BoolArray:
    keys, problem = relabelled(labels, key), f"no scan has that. They have {listing(labels.levels, 4)}."
    for label in wanted:
        ledger.require(f"{option} {label}", key(label) in keys.levels, problem, NothingSelectedError)
    return keys.is_in(*map(key, wanted))
