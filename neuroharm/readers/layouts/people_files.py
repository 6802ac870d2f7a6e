"""Finds the tables that describe people: participants, sessions, phenotypes and any beside the measures."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.files.formats import absolute, read_sidecar
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import FILES, describe_people, has_corner
from neuroharm.readers.ids import person_key
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.study import Factor


def people_tables(opened: Input, measures: list[RawTable], people: Factor) -> Iterator[RawTable]:
    """Each with its ``kind``. ``people`` are those of the scans."""
    path, options, given = opened.path, opened.options, opened.options.participants
    is_folder, labels = bool(path and path.is_dir()), {table.label for table in measures}
    is_described = any(describe_people(*table.keys) for table in measures)
    root = _data_set_root(path) if path and (is_folder or not is_described) else None
    main = given or (root and _participants_file(root))
    if main and not any(label.startswith(str(main)) for label in labels):
        tables = opened.read(main)
        # A file that merely lies beside a table may belong to another.
        is_required = (given or is_folder) and len(tables) == 1
        yield from (replace(table, kind="participants" if is_required else "people") for table in tables)
    others = [(table, True) for table in opened.tables if table.label not in labels]
    for file, is_near in opened.people.items():
        if not (main and absolute(file) == absolute(main)):
            others += [(table, is_near) for table in _read(opened, file, is_near and not given)]
    for table, is_near in others:
        if not (region_columns(table, options, guess=False) or has_corner(table.names)):
            is_roll = is_near and not main and opened.has_use_for(table)
            yield replace(table, kind="spare" if given else "people" if is_roll else "more")
        elif opened.has_use_for(table) or any(heading.role == "head size" for heading in headings_of(table)):
            yield replace(table, kind="spare")
    beside = main.parent if main and main.name == "participants.tsv" else None
    for folder in {os.path.realpath(folder): folder for folder in (root, beside) if folder}.values():
        yield from (replace(table, kind="sessions") for table in _sessions(opened, folder, people))
        for file in sorted((folder / "phenotype").glob("*.tsv")):
            yield from (replace(table, kind="phenotype") for table in _read(opened, file, True))


def _read(opened: Input, file: Path, may_matter: bool) -> list[RawTable]:
    """A damaged table stops the run only if its headings show that it is needed."""
    head = opened.attempt(file, partial(opened.read, peek=True)) if may_matter else []
    return opened.read(file) if any(map(opened.has_use_for, head)) else opened.attempt(file, opened.read)


def _data_set_root(path: Path) -> Path:
    """The input's folder, or the BIDS data set whose derivative it is."""
    folder = path if path.is_dir() else path.parent
    above = [x.parent for x in absolute(folder / "file").parents if x.name in ("derivatives", "sourcedata")]
    roots = (root / raw for root in (folder, *above) for raw in FILES.raw_data)
    return next(filter(_participants_file, roots), folder)


def _participants_file(root: Path) -> Path | None:
    files = (x for x in root.glob("participants.*") if FILES.table_ending.match(x.name, len("participants")))
    return min(files, key=lambda file: (file.suffix != ".tsv", file.name), default=None)


def _sessions(opened: Input, root: Path, people: Factor) -> Iterator[RawTable]:
    if (root / "sessions.tsv").is_file() and root / "sessions.tsv" not in opened.people:
        yield from opened.read(root / "sessions.tsv")
    wanted, records, tables = {person_key(x): x for x in people.levels}, [], []
    for file in sorted(folder / f"{folder.name}_sessions.tsv" for folder in root.glob("sub-*")):
        if (person := wanted.get(person_key(file.parent.name))) and os.path.lexists(file):
            opened.ledger.account(file, None, "sessions")
            for table in opened.attempt(file, partial(opened.read, most_bytes=MOST_SMALL_FILE_BYTES)):
                tables.append(table)
                for row in zip(*map(table.cells, range(len(table.names))), strict=True):
                    records.append(dict(zip(table.names, row, strict=True), participant_id=file.parent.name))
            for scan in np.flatnonzero(people.is_in(person)).tolist() if file in opened.unreadable else ():
                opened.ledger.faults[scan] = "its sessions.tsv cannot be read"
    if records:
        sidecar = read_sidecar(root / "sessions.json") | dict(x for t in tables for x in t.sidecar.items())
        table = RawTable.of_frame(pd.DataFrame(records), f"{root}/sub-*/sub-*_sessions.tsv")
        yield replace(table, sidecar=sidecar, marks=tables[-1].marks)
