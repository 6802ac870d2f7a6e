"""Finds the tables that describe people: participants, sessions, phenotypes and any beside the measures."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from neuroharm.errors import NeuroharmError
from neuroharm.readers import headers
from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.files.formats import TABLE_ENDING, read_sidecar
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import absolute
from neuroharm.readers.ids import person_key
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.study import Account

_RAW_DATA = ("", "bids", "rawdata", "sourcedata/raw")


class PeopleTable(NamedTuple):
    table: RawTable
    kind: Literal["participants", "people", "sessions", "more", "spare", "phenotype"]
    """The first two list everyone, and the last two supply only what the others lack."""


def people_tables(
    opened: Input, measures: list[RawTable], people: Collection[str], faults: set[str]
) -> Iterator[PeopleTable]:
    """Those of ``people`` whose sessions cannot be read are added to ``faults``."""
    path, given = opened.path, opened.options.participants
    is_folder, labels = bool(path and path.is_dir()), {table.label for table in measures}
    is_described = any(headers.describes_people(key) for table in measures for key in table.keys)
    root = _data_set_root(path) if path and (is_folder or not is_described) else None
    main = given or (root and _participants_file(root))
    if main and not any(label.startswith(str(main)) for label in labels):
        tables = opened.read(main)
        # A file that merely lies beside a table may belong to another.
        is_required = (given or is_folder) and len(tables) == 1
        yield from (PeopleTable(table, "participants" if is_required else "people") for table in tables)
    others = [(table, True) for table in opened.tables if table.label not in labels]
    for file, is_near in opened.people.items():
        if not (main and absolute(file) == absolute(main)):
            others += [(table, is_near) for table in _read(opened, file, is_near and not given)]
    for table, is_near in others:
        if not region_columns(table, opened.options, guess=False) and not headers.is_stats_corner(
            table.names[0]
        ):
            yield PeopleTable(
                table,
                "spare"
                if given
                else "people"
                if is_near and not main and opened.has_use_for(table)
                else "more",
            )
        elif opened.has_use_for(table) or any(h.role == "head size" for h in headings_of(table)):
            yield PeopleTable(table, "spare")
    beside = main.parent if main and main.name == "participants.tsv" else None
    for folder in {os.path.realpath(folder): folder for folder in (root, beside) if folder}.values():
        yield from (PeopleTable(table, "sessions") for table in _sessions(opened, folder, people, faults))
        for file in sorted((folder / "phenotype").glob("*.tsv")):
            yield from (PeopleTable(table, "phenotype") for table in _read(opened, file, True))


def _read(opened: Input, file: Path, may_matter: bool) -> list[RawTable]:
    """A damaged table stops the run only if its headings show that it is needed."""
    is_needed = False
    try:
        is_needed = may_matter and any(map(opened.has_use_for, opened.read(file, peek=True)))
        return opened.read(file)
    except NeuroharmError as problem:
        if is_needed:
            raise
        opened.found.pass_over(file, "other file", str(problem).replace(str(file), "it"))
        return []


def _data_set_root(path: Path) -> Path:
    """The input's folder, or the BIDS data set whose derivative it is."""
    folder = path if path.is_dir() else path.parent
    whole = absolute(folder)
    above = [p.parent for p in (whole, *whole.parents) if p.name in ("derivatives", "sourcedata")]
    roots = (root / raw for root in (folder, *above) for raw in _RAW_DATA)
    return next((root for root in roots if _participants_file(root)), folder)


def _participants_file(root: Path) -> Path | None:
    files = [
        file for file in root.glob("participants.*") if TABLE_ENDING.fullmatch(file.name, len("participants"))
    ]
    return min(files, key=lambda file: (file.suffix != ".tsv", file.name), default=None)


def _sessions(opened: Input, root: Path, people: Collection[str], faults: set[str]) -> Iterator[RawTable]:
    if (root / "sessions.tsv").is_file() and root / "sessions.tsv" not in opened.people:
        yield from opened.read(root / "sessions.tsv")
    records, last, sidecar = [], None, dict[str, object]()
    wanted = {person_key(person): person for person in people}
    for folder in sorted(root.glob("sub-*")):
        file = folder / f"{folder.name}_sessions.tsv"
        if person_key(folder.name) in wanted and os.path.lexists(file):
            try:
                (last,) = opened.read(file, most_bytes=MOST_SMALL_FILE_BYTES)
            except NeuroharmError as problem:
                faults.add(wanted[person_key(folder.name)])
                opened.found.pass_over(file, "sessions", str(problem).replace(str(file), "it"))
                continue
            sidecar |= last.sidecar
            opened.found.accounts += [Account(str(file), None, "sessions"), *last.accounts]
            for row in zip(*(column.tolist() for column in last.columns), strict=True):
                records.append({**dict(zip(last.names, row, strict=True)), "participant_id": folder.name})
    if records and last:
        sidecar = read_sidecar(root / "sessions.json") | sidecar
        yield RawTable.of_records(
            records, f"{root}/sub-*/sub-*_sessions.tsv", sidecar=sidecar, marks=last.marks
        )
