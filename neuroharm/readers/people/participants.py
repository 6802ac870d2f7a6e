"""Finds the participants, sessions and phenotype tables, and matches their rows to the scans."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from neuroharm.errors import DataError, NeuroharmError, listing
from neuroharm.readers import headers
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import absolute, peek_tables, read_sidecar, read_tables
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.ids import Identities, id_column_of, identify, person_key, session_key
from neuroharm.readers.layouts.inputs import Input, has_use_for
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link
from neuroharm.readers.people.scans import ScanIds
from neuroharm.study import Exclusion, Factor

_RAW_DATA = ("", "bids", "rawdata", "sourcedata/raw")
_ID_LIKE = re.compile(r".*(id|subj|subject|participant|code|name|number)\d?")


@dataclass
class People:
    links: list[Link] = field(default_factory=list)
    faults: dict[int, str] = field(default_factory=dict)
    exclusions: list[Exclusion] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def link_people(opened: Input, measures: list[RawTable], scans: ScanIds, options: ReadOptions) -> People:
    people = People()
    is_described = any(headers.describes_people(key) for table in measures for key in table.keys)
    root = _data_set_root(opened.path, is_described)
    main = options.participants or (root and _participants_file(root))
    labels = {table.label for table in measures}
    if main and str(main) not in labels:
        tables = read_tables(main, options.decimal)
        # A file that merely lies beside a table may belong to another.
        is_required = bool(options.participants or (opened.path and opened.path.is_dir()))
        for table in tables:
            _link(table, scans, options, people, is_required and len(tables) == 1)
        if is_required and len(tables) > 1 and not people.links:
            raise DataError(f"No sheet of {main} has the measures' ids. Name their column with --id-column.")
    if not options.participants:
        others = [
            t for t in opened.tables if t.label not in labels and any(map(headers.describes_people, t.keys))
        ]
        others += [t for file in opened.people if file != main for t in read_tables(file, options.decimal)]
        for table in others:
            _link(table, scans, options, people, is_fallback=bool(main))
    beside = main.parent if main and main.name == "participants.tsv" else None
    for folder in {os.path.realpath(folder): folder for folder in (root, beside) if folder}.values():
        for table in _sessions(folder, scans, options, people):
            _link(table, scans, options, people, lists_everyone=False)
        for table in _phenotypes(folder, options, people):
            _link(table, scans, options, people, is_fallback=True)
    return people


def _data_set_root(path: Path | None, is_described: bool) -> Path | None:
    """The input, or the BIDS data set whose derivative it is. A table that has it all needs neither."""
    if path is None or (is_described and not path.is_dir()):
        return None
    folder = path if path.is_dir() else path.parent
    whole = absolute(folder)
    above = [p.parent for p in (whole, *whole.parents) if p.name in ("derivatives", "sourcedata")]
    roots = (root / raw for root in (folder, *above) for raw in _RAW_DATA)
    return next((root for root in roots if _participants_file(root)), folder)


def _participants_file(root: Path) -> Path | None:
    names = ("participants.tsv", "participants.csv", "participants.xlsx")
    return next((root / name for name in names if os.path.lexists(root / name)), None)


def _sessions(root: Path, scans: ScanIds, options: ReadOptions, people: People) -> Iterator[RawTable]:
    if (root / "sessions.tsv").is_file():
        yield from read_tables(root / "sessions.tsv", options.decimal)
    wanted, records, last = set(scans.person_keys.levels), [], None
    sidecar: dict[str, object] = {}
    for folder in sorted(root.glob("sub-*")):
        file = folder / f"{folder.name}_sessions.tsv"
        if person_key(folder.name) in wanted and os.path.lexists(file):
            try:
                (last,) = read_tables(file, options.decimal, MOST_SMALL_FILE_BYTES)
            except NeuroharmError as problem:
                reason = str(problem).replace(str(file), "its sessions.tsv").rstrip(".")
                own = np.flatnonzero(scans.person_keys.is_in(person_key(folder.name)))
                people.faults |= dict.fromkeys(own.tolist(), reason)
                continue
            sidecar |= last.sidecar
            for row in zip(*(column.tolist() for column in last.columns), strict=True):
                records.append({**dict(zip(last.names, row, strict=True)), "participant_id": folder.name})
    if records and last:
        sidecar = read_sidecar(root / "sessions.json") | sidecar
        yield RawTable.of_records(
            records, f"{root}/sub-*/sub-*_sessions.tsv", sidecar=sidecar, marks=last.marks
        )


def _phenotypes(root: Path, options: ReadOptions, people: People) -> Iterator[RawTable]:
    """Only those that have a column of use: there can be hundreds."""
    for file in sorted((root / "phenotype").glob("*.tsv")):
        try:
            (head,) = peek_tables(file)
        except NeuroharmError as problem:
            people.notes.append(f"A file was passed over: {problem}")
            continue
        if has_use_for(head, options):
            yield from read_tables(file, options.decimal)


def _link(
    table: RawTable,
    scans: ScanIds,
    options: ReadOptions,
    people: People,
    is_required: bool = False,
    lists_everyone: bool = True,
    is_fallback: bool = False,
) -> None:
    column, who, keys = _best_ids(table, scans, options)
    if not keys.is_in(*scans.person_keys.levels).any():
        theirs = (
            "It has no id column"
            if column is None
            else f"Its ids are {listing(who.person.present, 3) or 'absent'}"
        )
        problem = (
            f"{table.label} describes none of the scans. {theirs}; the measures have "
            f"{listing(scans.person.present, 3)}."
        )
        if is_required and not (options.participant_label and column is not None):
            raise DataError(f"{problem} Name the right column with --id-column, or file with --participants.")
        people.notes.append(f"{table.label} was not used: it has none of the scans' ids. See --id-column.")
        return
    if set(keys.levels) != set(map(person_key, who.person.present)):
        people.notes.append(f"Some ids in {table.label} match the measures' only apart from leading zeros.")

    rows_of = defaultdict(list)
    for row, (key, session, dataset) in enumerate(
        zip(keys.labels, who.session.labels, who.dataset.labels, strict=True)
    ):
        rows_of[key].append(
            (row, session and session_key(session), dataset if dataset in scans.dataset.levels else None)
        )
    by_dataset = len(scans.dataset.present) > 1
    pairs, unsure = [], np.zeros(len(scans), dtype=bool)
    each = zip(
        scans.person_keys.labels,
        relabelled(scans.session, session_key).labels,
        scans.dataset.labels,
        strict=True,
    )
    for scan, (key, session, dataset) in enumerate(each):
        own = [(row, s) for row, s, d in rows_of.get(key, ()) if not by_dataset or d in (None, dataset)]
        if session is None:
            unsure[scan] = len({s for _, s in own}) > 1
        else:
            own = [x for x in own if x[1] == session] or [
                x for x in own if x[1] in (None, session.split("_")[0])
            ]
        pairs += [(scan, row) for row, _ in own]
    if not pairs:
        problem = (
            f"{table.label} has the sessions {listing(who.session.present)}, but the measures have "
            f"{listing(scans.session.present)}."
        )
        if is_required:
            raise DataError(f"{problem} Name the right column with --session-column, or give it as none.")
        people.notes.append(f"{problem} It was not used.")
        return
    if unsure.any():
        people.notes.append(
            f"{unsure.sum()} scan(s) have no session, but {table.label} lists several for them. "
            "Whatever differs between those sessions counts as unknown."
        )
    if lists_everyone and not is_fallback and not options.participant_label:
        absent = who.person[(keys.codes >= 0) & ~keys.is_in(*scans.person_keys.levels)].present
        dataset = None if by_dataset else scans.dataset.present[0]
        people.exclusions += [
            Exclusion("listed, but has no measures", name, None, dataset) for name in absent
        ]
    own_scans, rows = np.array(pairs).T
    by_session = bool(who.session.levels)
    people.links.append(
        Link(table, column, own_scans, rows, len(scans), by_session, is_fallback=is_fallback, unsure=unsure)
    )


def _best_ids(table: RawTable, scans: ScanIds, options: ReadOptions) -> tuple[int | None, Identities, Factor]:
    """Of the columns named like ids, the one that matches most scans. ABIDE has three."""
    usual = id_column_of(table, options)
    candidates = [usual]
    if not (options.id_column and table.named(options.id_column) is not None):
        candidates += [
            column
            for column, key in enumerate(table.keys)
            if column != usual
            and (key in headers.ID_KEYS or (_ID_LIKE.fullmatch(key) and not headers.has_other_meaning(key)))
        ]
    wanted = set(scans.person_keys.levels)
    tried = []
    for column in candidates:
        who = identify(table, column, options)
        keys = relabelled(who.person, person_key) if column is not None else Factor.constant(None, len(table))
        tried.append((column, who, _with_lost_zeros(keys, wanted)))
        # The usual column is trusted if it matches at all: row numbers can match more by chance.
        if (
            column == usual
            and column is not None
            and table.keys[column] == "participantid"
            and wanted.intersection(tried[0][2].levels)
        ):
            break
    return max(tried, key=lambda one: len(wanted.intersection(one[2].levels)))


def _with_lost_zeros(keys: Factor, wanted: set[str]) -> Factor:
    """A spreadsheet turns 007 into 7. They are matched only if neither side has any other such number."""
    theirs, ours = (
        Counter(key.lstrip("0") for key in side if key.isdigit()) for side in (keys.levels, wanted)
    )
    padded = {key.lstrip("0"): key for key in wanted if key.isdigit()}

    def restored(key: str) -> str:
        bare = key.lstrip("0")
        is_safe = key.isdigit() and theirs[bare] == ours[bare] == 1 and bare in (key, padded[bare])
        return padded[bare] if is_safe else key

    return relabelled(keys, restored) if padded else keys
