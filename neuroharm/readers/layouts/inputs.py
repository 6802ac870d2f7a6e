"""From whatever the user names as input, to its tables of measures."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from neuroharm.errors import DataError, NeuroharmError, NoInputError, UsageError, count, listing, pasteable
from neuroharm.readers import headers
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.dialects.shapes import other_measure, widened
from neuroharm.readers.files.formats import TABLE_ENDING, stem_of
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import absolute, read_new_names, read_tables
from neuroharm.readers.files.text import words_of
from neuroharm.readers.ids import id_column_of
from neuroharm.readers.layouts.freesurfer import read_subjects
from neuroharm.readers.layouts.person_tables import read_person_tables
from neuroharm.readers.layouts.search import Found, check_unpacked, search
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Account

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
"""Or a pybids ``BIDSLayout``."""
OtherFormats: TypeAlias = Callable[[Path], RawTable | None]
"""Reads an input that is in a format of its own, and is asked before the built-in formats."""

FRAME_NAME = "study"
_ANY_STUDY = frozenset({
    "aseg", "aparc", "lh", "rh", "stats", "table", "tables", "measures", "harmonized", "volume", "volumes",
    "thickness", "area", "data", "input", "output", "group", "bids", "derivatives", "sourcedata", "subjects",
    "dir", "freesurfer", "fastsurfer", "fmriprep", "smriprep", "synthseg", "participants",
})  # fmt: skip


@dataclass
class Input:
    options: ReadOptions
    path: Path | None = None
    """None for a DataFrame."""
    tables: list[RawTable] = field(default_factory=list)
    """One row per scan. Some may turn out to describe people instead."""
    people: dict[Path, bool] = field(default_factory=dict)
    """Other files with a row per person, and whether each lies beside the measures."""
    found: Found = field(default_factory=Found)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def new_names(self) -> dict[str, str]:
        return read_new_names(self.options.column_names) if self.options.column_names else {}

    def read(self, file: Path, **how: Any) -> list[RawTable]:
        return [table.renamed(self.new_names) for table in read_tables(file, self.options.decimal, **how)]

    def by_scan(self, tables: list[RawTable]) -> list[RawTable]:
        """With a row per scan and a column per region."""
        if self.options.transpose:
            tables = [
                t if headers.roles_among(t.keys) else t.transposed().renamed(self.new_names) for t in tables
            ]
        return [wide for table in tables for wide in widened(table, self.options)]

    def has_use_for(self, table: RawTable) -> bool:
        """Whether a table has a column about people: one with a usual name, or one that an option names."""
        return table.is_about_people or any(table.named(name) is not None for name in self.options.columns())


def open_input(source: Source, options: ReadOptions, other_formats: OtherFormats | None = None) -> Input:
    opened = Input(options, None if isinstance(source, pd.DataFrame) else path_of(source))
    path = opened.path
    if options.freesurfer_dir and (path is None or path.is_file()):
        raise UsageError(
            "--freesurfer-dir does not go with a table as the input. Give that folder as the input, and a "
            "table of people as --participants."
        )
    if path is None:
        opened.tables = opened.by_scan([RawTable.of_frame(source, "The DataFrame").renamed(opened.new_names)])
    elif not os.path.lexists(path):
        raise NoInputError(f"The input {path} does not exist.")
    elif other_formats and (table := other_formats(path)) is not None:
        opened.tables = opened.by_scan([table.renamed(opened.new_names)])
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
        raise UsageError(
            "An input is a path, a BIDSLayout or a DataFrame with named columns, not "
            f"{type(source).__name__}.{hint}"
        )
    return Path(source).expanduser()


def name_of(source: Source) -> str:
    """The nearest part of the path that could tell two studies apart: not ``freesurfer`` or ``aseg``."""
    if isinstance(source, pd.DataFrame):
        return FRAME_NAME
    path = absolute(path_of(source))
    own = path.name if path.is_dir() else stem_of(path)
    for name in (own, *(parent.name for parent in path.parents)):
        if not set(words_of(re.sub(r"(^|[-_])v?\d+(\.\d+)+$", "", name))) <= _ANY_STUDY:
            return name if name == own or "derivatives" in path.parts else f"{name}_{own}"
    return own or FRAME_NAME


def _images(opened: Input, folder: Path) -> None:
    from neuroharm.readers.files.images import find_images

    maps = find_images(folder, opened.options.image_pattern)
    if maps.empty:
        raise NoInputError(f"{folder} holds no NIfTI map of any subject. Find them with --image-pattern.")
    found = search(folder, Found())
    for other in (*found.files, *found.subjects, *(file for _, file in found.person_tables)):
        found.pass_over(other, "other file", "images are analysed")
    opened.found.accounts = found.accounts + [Account(str(path), None, "image") for path in maps["path"]]
    paths = [str(absolute(path)) for path in maps.pop("path")]
    opened.tables = [RawTable.of_frame(maps.assign(image=paths), str(folder))]


def _folder(opened: Input, path: Path, derivatives: list[Path]) -> None:
    """``derivatives`` are a layout's, which may lie elsewhere."""
    options, found, top = opened.options, opened.found, path
    if options.freesurfer_dir:
        top = next((p for p in (options.freesurfer_dir, path / options.freesurfer_dir) if p.is_dir()), path)
        if top is path:
            raise NoInputError(f"--freesurfer-dir {options.freesurfer_dir} is not a folder.")
        beside = search(path, Found(), deepest=0)
        found.files += beside.files
        found.accounts += beside.accounts
    for folder in (top, *(x for x in derivatives if top is path and not x.is_relative_to(path))):
        search(folder, found)
    if len(found.subjects) > 1:
        raise DataError(
            f"{top} has {len(found.subjects)} FreeSurfer folders: {listing(found.subjects)}. Choose one, as "
            f"with {pasteable('--freesurfer-dir', next(iter(found.subjects)))}, or if they hold different "
            "people, give each with --add-input."
        )
    measures = _sorted_files(opened, path, top)
    for folder, subjects in found.subjects.items():
        table, notes = read_subjects(subjects, str(folder), options)
        opened.tables, opened.notes = [table], notes
        found.accounts += [Account(subject.stats_folder, None, "stats files") for subject in subjects]
        for file in (*measures, *(file for _, file in found.person_tables)):
            found.pass_over(file, "table of measures", "the stats files are read instead")
        if measures:
            notes.append(f"The stats files were read, and not {count(len(measures), 'table')} of measures.")
        return
    opened.tables = [table for file in measures for table in opened.by_scan(opened.read(file))]
    opened.tables += read_person_tables(found.person_tables, top, options)
    found.accounts += [Account(str(file), None, "one scan's table") for _, file in found.person_tables]
    if not opened.tables:
        raise NoInputError(
            f"{top} holds no measures: no FreeSurfer stats files, and no table with columns named like brain "
            "regions. Look-up tables, such as fMRIPrep's *_dseg.tsv, have no volumes. Point to the measures "
            "with --freesurfer-dir, --regions, --column-names or --image-pattern."
        )


def _sorted_files(opened: Input, path: Path, top: Path) -> list[Path]:
    """The files of measures. Any name and ending will do, so the headers say what each file holds."""
    options, found = opened.options, opened.found
    heads, unreadable = dict[Path, list[RawTable]](), dict[Path, NeuroharmError]()
    for file in dict.fromkeys(found.files):
        try:
            if options.column_names and absolute(file) == absolute(options.column_names):
                found.accounts.append(Account(str(file), None, "column names"))
            else:
                heads[file] = opened.by_scan(
                    [t for t in opened.read(file, peek=True) if not other_measure(t)]
                )
        except NeuroharmError as problem:
            unreadable[file] = problem
            found.pass_over(file, "other file", str(problem).replace(str(file), "it"))

    def holding_measures(guess: bool) -> list[Path]:
        return [
            file
            for file, tables in heads.items()
            if (top is path or top in file.parents) and (guess or stem_of(file) != "participants")
            if any(region_columns(table, options, guess=guess) for table in tables)
        ]

    named = holding_measures(False)
    with_ids = [file for file in named if any(id_column_of(t, options) is not None for t in heads[file])]
    # One without ids, beside the others, may be more scans or a hemisphere: it is read, so that it asks.
    measures = [file for file in named if file.parent in {other.parent for other in with_ids}]
    if not (measures or found.subjects or found.person_tables):
        measures = holding_measures(True)
    near = {path, *found.subjects, *(file.parent for file in measures)}
    tables_matter = not (found.subjects and (options.participants or path / "participants.tsv" in heads))
    check_unpacked(found, near, tables_matter)
    # It could be a hemisphere, or the diagnoses: going on without it would give other results.
    for file in (file for file in unreadable if tables_matter and file.parent in near):
        if TABLE_ENDING.search(file.name) or ("is not text" in str(unreadable[file]) and _has_columns(file)):
            raise unreadable[file]
    for file in (file for file in heads if found.subjects or file not in measures):
        has_ids = any(
            len(t) and id_column_of(t, options) is not None and not headers.is_stats_corner(t.names[0])
            for t in heads[file]
        )
        if any(map(opened.has_use_for, heads[file])) or (
            has_ids and file.parent in near and file not in named
        ):
            opened.people[file] = file.parent in near and file not in measures
        else:
            found.pass_over(
                file, "other file", "it has no ids, or is about neither these measures nor the people"
            )
    return measures


def _has_columns(file: Path) -> bool:
    """Whether a ``.txt`` file starts with three lines of equally many cells, in whatever encoding."""
    with file.open("rb") as stream:
        lines = [stream.readline(1 << 20) for _ in range(3)]
    counts = ({line.count(mark) for line in lines} for mark in b"\t,;| ")
    return file.suffix.lower() == ".txt" and any(len(n) == 1 and 0 not in n for n in counts)
