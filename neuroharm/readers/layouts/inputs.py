"""From whatever the user names as input, to its tables of measures."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from neuroharm.errors import DataError, NeuroharmError, NoInputError, UsageError, count, listing
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.dialects.shapes import other_measure, widened
from neuroharm.readers.files.formats import absolute, sidecar_of, stem_of
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import read_new_names, read_tables
from neuroharm.readers.headers import FILES, has_corner, roles_among, words_of
from neuroharm.readers.ids import id_column_of
from neuroharm.readers.layouts.freesurfer import read_subjects
from neuroharm.readers.layouts.person_tables import read_person_tables
from neuroharm.readers.layouts.search import Found
from neuroharm.readers.ledger import Ledger, either
from neuroharm.readers.options import ReadOptions

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""Or a pybids ``BIDSLayout``."""
OtherFormats = Callable[[Path], RawTable | None]
"""Reads an input that is in a format of its own, and is asked before the built-in formats."""
FRAME_NAME = "study"


@dataclass
class Input(Found):
    path: Path | None = None
    """None for a DataFrame."""
    tables: list[RawTable] = field(default_factory=list)
    """One row per scan. Some may turn out to describe people instead."""
    people: dict[Path, bool] = field(default_factory=dict)
    """Other files with a row per person, and whether each lies beside the measures."""
    unreadable: dict[Path, NeuroharmError] = field(default_factory=dict)

    @property
    def options(self) -> ReadOptions:
        return self.ledger.options

    @cached_property
    def _new_names(self) -> dict[str, str]:
        return read_new_names(self.options.column_names) if self.options.column_names else {}

    def renamed(self, table: RawTable) -> RawTable:
        new = {old: name for old in table.names if (name := self._new_names.get(old.casefold()))}
        for old, name in new.items():
            self.ledger.account(table.label, old, "renamed", how=f"to {name}")
        sidecar = {new.get(name, name): about for name, about in table.sidecar.items()}
        return replace(table, names=tuple(map(new.get, table.names, table.names)), sidecar=sidecar)

    def read(self, file: Path, **how: Any) -> list[RawTable]:
        tables = read_tables(file, self.options.decimal, **how)
        for table in (table for table in tables if table.n_titles and "peek" not in how):
            rows = f"({count(table.n_titles, 'row')} by the header)"
            self.ledger.account(table.label, rows, "titles", "not data")
        if tables[0].sidecar and sidecar_of(file).is_file():
            self.ledger.account(sidecar_of(file), None, "sidecar")
        return list(map(self.renamed, tables))

    def attempt(self, file: Path, read: Callable[[Path], list[RawTable]]) -> list[RawTable]:
        """For a file that may not matter. If it cannot be read, the ledger says why."""
        try:
            return read(file)
        except NeuroharmError as problem:
            self.unreadable[file] = problem
            self.ledger.pass_over(file, (), str(problem).replace(str(file), "it"))
            return []

    def by_scan(self, tables: list[RawTable]) -> list[RawTable]:
        """With a row per scan and a column per region."""
        if self.options.transpose:
            tables = [x if roles_among(x.keys) else self.renamed(x.transposed()) for x in tables]
        return [wide for table in tables for wide in widened(table, self.options)]

    def has_use_for(self, table: RawTable) -> bool:
        """Whether a table has a column about people: one with a usual name, or one that an option names."""
        return table.is_about_people or any(table.named(x) is not None for x in self.options.columns())


def open_input(source: Source, ledger: Ledger, other_formats: OtherFormats | None = None) -> Input:
    options, path = ledger.options, None if isinstance(source, pd.DataFrame) else path_of(source)
    opened = Input(ledger, path=path)
    if options.freesurfer_dir and (path is None or path.is_file()):
        raise UsageError("--freesurfer-dir needs a folder as the input. Give any table as --participants.")
    if path is None:
        opened.tables = opened.by_scan([opened.renamed(RawTable.of_frame(source, "The DataFrame"))])
    elif not os.path.lexists(path):
        raise NoInputError(f"The input {path} does not exist.")
    elif other_formats and (table := other_formats(path)) is not None:
        opened.tables = opened.by_scan([opened.renamed(table)])
    elif path.suffix == ".stats" and path.parent.name == "stats":
        raise NoInputError(f"{path} is one stats file. Give the subject's folder, or that of all subjects.")
    elif not path.is_dir():
        opened.tables = opened.by_scan(opened.read(path))
    elif options.mask or options.image_pattern:
        _images(opened, path)
    else:
        _folder(opened, path, [Path(x.root) for x in getattr(source, "derivatives", {}).values()])
    return opened


def path_of(source: Any) -> Path:
    # Whoever has a layout has imported pybids, which takes half a second.
    if "bids.layout" in sys.modules and isinstance(source, sys.modules["bids.layout"].BIDSLayout):
        return Path(source.root)
    if not isinstance(source, str | os.PathLike):
        hint = " For one person, give pd.DataFrame([row])." if isinstance(source, pd.Series | dict) else ""
        raise UsageError(f"An input is a path, BIDSLayout or DataFrame, not {type(source).__name__}.{hint}")
    return Path(source).expanduser()


def name_of(source: Source) -> str:
    """The nearest part of the path that could tell two studies apart: not ``freesurfer`` or ``aseg``."""
    if isinstance(source, pd.DataFrame):
        return FRAME_NAME
    path = absolute(path_of(source))
    own = path.name if path.is_dir() else stem_of(path)
    for name in (own, *(parent.name for parent in path.parents)):
        if set(words_of(re.sub(r"(^|[-_])v?\d+(\.\d+)+$", "", name))).difference(FILES.any_study):
            return name if name == own or "derivatives" in path.parts else f"{name}_{own}"
    return own or FRAME_NAME


def _images(opened: Input, folder: Path) -> None:
    from neuroharm.readers.files.images import find_images

    maps, found = find_images(folder, opened.options.image_pattern), Found(opened.ledger)
    if maps.empty:
        raise NoInputError(f"{folder} holds no NIfTI map of any subject. Find them with --image-pattern.")
    found.search(folder)
    for other in (*found.files, *found.subjects, *found.person_tables):
        opened.ledger.pass_over(other, (), "images are analysed")
    for path in (paths := maps.pop("path")):
        opened.ledger.account(path, None, "image")
    opened.tables = [RawTable.of_frame(maps.assign(image=paths.map(absolute).map(str)), str(folder))]


def _folder(opened: Input, path: Path, derivatives: list[Path]) -> None:
    """``derivatives`` are a layout's, which may lie elsewhere."""
    ledger, given, top = opened.ledger, opened.options.freesurfer_dir, path
    if given:
        if (top := next((x for x in (given, path / given) if x.is_dir()), path)) is path:
            raise NoInputError(f"--freesurfer-dir {given} is not a folder.")
        Found(ledger, files=opened.files).search(path, deepest=0)
    for folder in (top, *(x for x in derivatives if top is path and not x.is_relative_to(path))):
        opened.search(folder)
    if len(opened.subjects) > 1:
        raise DataError(
            f"{top} has several FreeSurfer folders: {listing(opened.subjects)}. Choose one, as with "
            f"{either('--freesurfer-dir', min(opened.subjects))}, or give each with --add-input."
        )
    measures = _sorted_files(opened, path, top)
    for folder, subjects in opened.subjects.items():
        opened.tables = [read_subjects(subjects, str(folder), ledger)]
        for file in (*measures, *opened.person_tables):
            ledger.account(file, None, "table of measures", "the stats files are read instead")
        if measures:
            ledger.note(f"The stats files were read, and not {count(len(measures), 'table')} of measures.")
        return
    opened.tables = [table for file in measures for table in opened.by_scan(opened.read(file))]
    opened.tables += read_person_tables(opened.person_tables, top, ledger)
    if not opened.tables:
        raise NoInputError(
            f"{top} holds no measures: no stats files, and no table with columns named like brain regions. "
            "Point to them with --freesurfer-dir, --regions, --column-names or --image-pattern."
        )


def _sorted_files(opened: Input, path: Path, top: Path) -> list[Path]:
    """The files of measures. Any name and ending will do, so the headers say what each file holds."""
    options, heads = opened.options, dict[Path, list[RawTable]]()

    def head(file: Path) -> list[RawTable]:
        return opened.by_scan([table for table in opened.read(file, peek=True) if not other_measure(table)])

    for file in dict.fromkeys(opened.files):
        if options.column_names and absolute(file) == absolute(options.column_names):
            opened.ledger.account(file, None, "column names")
        elif (tables := opened.attempt(file, head)) or file not in opened.unreadable:
            heads[file] = tables
    inside = [file for file in heads if top is path or top in file.parents]
    with_ids = {file: [x for x in heads[file] if id_column_of(x, options) is not None] for file in heads}
    named = [file for file in inside if any(region_columns(x, options, guess=False) for x in heads[file])]
    named = [file for file in named if stem_of(file) != "participants"]
    # One without ids, beside the others, may be more scans or a hemisphere: it is read, so that it asks.
    measures = [file for file in named if file.parent in {x.parent for x in named if with_ids[x]}]
    if not (measures or opened.subjects or opened.person_tables):
        measures = [file for file in inside if any(region_columns(x, options) for x in heads[file])]
    near = {path, *opened.subjects, *(file.parent for file in measures)}
    tables_matter = not (opened.subjects and (options.participants or path / "participants.tsv" in heads))
    opened.check_unpacked(near, tables_matter)
    # It could be a hemisphere, or the diagnoses: going on without it would give other results.
    for file, problem in ((x, e) for x, e in opened.unreadable.items() if tables_matter and x.parent in near):
        if FILES.table_ending.search(file.name) or ("is not text" in str(problem) and _has_columns(file)):
            raise problem
    for file in (file for file in heads if opened.subjects or file not in measures):
        has_ids = file not in named and any(len(x) and not has_corner(x.names) for x in with_ids[file])
        if any(map(opened.has_use_for, heads[file])) or (has_ids and file.parent in near):
            opened.people[file] = file.parent in near and file not in measures
        else:
            opened.ledger.pass_over(file, (), "it has no ids, or is about neither the scans nor the people")
    return measures


def _has_columns(file: Path) -> bool:
    """Whether a ``.txt`` file starts with three lines of equally many cells, in whatever encoding."""
    with file.open("rb") as stream:
        lines = [stream.readline(1 << 20) for _ in range(3)]
    counts = ({line.count(mark) for line in lines} for mark in b"\t,;| ")
    return file.suffix.lower() == ".txt" and any(len(n) == 1 and 0 not in n for n in counts)
