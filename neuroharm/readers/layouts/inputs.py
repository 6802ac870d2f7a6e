"""From whatever the user names as input, to its tables of measures."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from neuroharm.errors import DataError, NeuroharmError, NoInputError, UsageError, listing
from neuroharm.readers import headers
from neuroharm.readers.dialects.region_columns import region_columns
from neuroharm.readers.dialects.shapes import other_measure, widened
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import absolute, peek_tables, read_tables
from neuroharm.readers.files.text import words_of
from neuroharm.readers.ids import id_column_of
from neuroharm.readers.layouts.freesurfer import read_subjects
from neuroharm.readers.layouts.person_tables import read_person_tables
from neuroharm.readers.layouts.search import Found, search
from neuroharm.readers.options import ReadOptions

Source: TypeAlias = str | os.PathLike[str] | pd.DataFrame
OtherFormats: TypeAlias = Callable[[Path], RawTable | None]
"""Reads an input that is in a format of its own, and is asked before the built-in formats."""

FRAME_NAME = "study"
_TABLE_ENDINGS = (".tsv", ".csv", ".xlsx", ".xls", ".table")
_ANY_STUDY = frozenset({
    "aseg", "aparc", "lh", "rh", "stats", "table", "tables", "measures", "harmonized", "volume", "volumes",
    "thickness", "area", "data", "input", "output", "group", "bids", "derivatives", "sourcedata", "subjects",
    "dir", "freesurfer", "fastsurfer", "fmriprep", "smriprep", "synthseg", "participants",
})  # fmt: skip


@dataclass
class Input:
    tables: list[RawTable]
    """One row per scan. Some may turn out to describe people instead."""
    path: Path | None = None
    """None for a DataFrame."""
    people: list[Path] = field(default_factory=list)
    """Files beside the measures that look like tables of participants."""
    sources: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def open_input(source: Source, options: ReadOptions, other_formats: OtherFormats | None = None) -> Input:
    if options.freesurfer_dir and (isinstance(source, pd.DataFrame) or path_of(source).is_file()):
        raise UsageError(
            "--freesurfer-dir does not go with a table as the input. Give that folder as the input, and a "
            "table of people as --participants."
        )
    if isinstance(source, pd.DataFrame):
        return Input(widened(RawTable.of_frame(source, "The DataFrame"), options))
    path = path_of(source)
    if not os.path.lexists(path):
        raise NoInputError(f"The input {path} does not exist.")
    if other_formats and (table := other_formats(path)) is not None:
        opened = Input(widened(table, options))
    elif not path.is_dir():
        opened = Input(_file(path, options))
    elif options.mask or options.image_pattern:
        opened = Input([_images(path, options)])
    else:
        opened = _folder(path, options)
    opened.path, opened.sources = path, list(dict.fromkeys([str(path), *opened.sources]))
    return opened


def path_of(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        hint = " For one person, give pd.DataFrame([row])." if isinstance(source, pd.Series | dict) else ""
        raise UsageError(
            f"An input is a path or a DataFrame with named columns, not {type(source).__name__}.{hint}"
        )
    return Path(source).expanduser()


def name_of(source: Source) -> str:
    """The nearest part of the path that could tell two studies apart: not ``freesurfer`` or ``aseg``."""
    if isinstance(source, pd.DataFrame):
        return FRAME_NAME
    path = absolute(path_of(source))
    own = path.name if path.is_dir() else path.stem
    for name in (own, *(parent.name for parent in path.parents)):
        is_version = re.fullmatch(r"v?\d+(\.\d+)+", name)
        if not is_version and not set(words_of(re.sub(r"[-_]v?\d+(\.\d+)+$", "", name))) <= _ANY_STUDY:
            return name if name == own or "derivatives" in path.parts else f"{name}_{own}"
    return own or FRAME_NAME


def _file(path: Path, options: ReadOptions) -> list[RawTable]:
    if path.suffix == ".stats" and path.parent.name == "stats":
        raise NoInputError(
            f"{path} is one stats file. Give the subject's folder, or the folder of all subjects."
        )
    return [wide for table in read_tables(path, options.decimal) for wide in widened(table, options)]


def _images(folder: Path, options: ReadOptions) -> RawTable:
    from neuroharm.readers.files.images import find_images

    found = find_images(folder, options.image_pattern)
    if found.empty:
        raise NoInputError(
            f"{folder} holds no NIfTI map of any subject. Say where they are with --image-pattern."
        )
    paths = [str(absolute(path)) for path in found["path"]]
    return RawTable.of_frame(found.drop(columns="path").assign(image=paths), str(folder))


def _folder(path: Path, options: ReadOptions) -> Input:
    top = path
    if options.freesurfer_dir:
        top = next((p for p in (options.freesurfer_dir, path / options.freesurfer_dir) if p.is_dir()), path)
        if top is path:
            raise NoInputError(f"--freesurfer-dir {options.freesurfer_dir} is not a folder.")
    found = search(top)
    if len(found.subjects) > 1:
        raise DataError(
            f"{top} has {len(found.subjects)} FreeSurfer folders: {listing(found.subjects)}. "
            "Choose one with --freesurfer-dir, or if they hold different people, give each with --add-input."
        )
    if top is not path:
        found.files += [file for file in search(path, deepest=0).files if file not in found.files]
    opened, measures = _sorted_files(found, path, options)
    for folder, subjects in found.subjects.items():
        table, notes = read_subjects(subjects, str(folder), options)
        if measures:
            notes.append(f"The stats files were read, and not {listing(file.name for file in measures)}.")
        return Input([table], None, opened.people, [str(folder)], [*opened.notes, *notes])
    if top is not path:
        measures = [file for file in measures if top in file.parents]
    opened.tables = [table for file in measures for table in _file(file, options)]
    opened.tables += read_person_tables(found.person_tables, top, options)
    if not opened.tables:
        raise NoInputError(
            f"{top} holds no measures: no FreeSurfer stats files, and no table with columns named like brain "
            "regions. Look-up tables, such as fMRIPrep's *_dseg.tsv, have no volumes. Point to the "
            "measures with "
            f"--freesurfer-dir, --regions or --image-pattern. {' '.join(opened.notes)}".strip()
        )
    return opened


def has_use_for(table: RawTable, options: ReadOptions) -> bool:
    """Whether a table has a column about people: one with a usual name, or one that an option names."""
    is_usual = any(headers.describes_people(key) or key in headers.FAMILY_KEYS for key in table.keys)
    return is_usual or any(table.named(name) is not None for name in options.columns())


def _sorted_files(found: Found, path: Path, options: ReadOptions) -> tuple[Input, list[Path]]:
    """Files have any name and ending, so their headers say which hold measures and which people."""
    opened, heads = Input([]), {}
    has_all_it_needs = bool(
        found.subjects and (options.participants or path / "participants.tsv" in found.files)
    )
    for file in found.files:
        try:
            heads[file] = [x for t in peek_tables(file) if not other_measure(t) for x in widened(t, options)]
        except NeuroharmError as problem:
            if file.suffix.lower() not in _TABLE_ENDINGS:
                continue
            # It could be a hemisphere, or the diagnoses: going on without it would give other results.
            if file.parent == path and not has_all_it_needs:
                raise
            opened.notes.append(f"A file was passed over: {problem}")

    def holding_measures(guess: bool) -> list[Path]:
        return [
            file
            for file, tables in heads.items()
            if (guess or file.stem != "participants")
            and any(
                region_columns(t, options, guess=guess) and (guess or id_column_of(t, options) is not None)
                for t in tables
            )
        ]

    measures = holding_measures(False)
    if not (measures or found.subjects or found.person_tables):
        measures = holding_measures(True)
    folders = {path, *found.subjects, *(file.parent for file in measures)}
    for file, tables in heads.items():
        if file not in measures and file.parent in folders and any(has_use_for(t, options) for t in tables):
            opened.people.append(file)
    return opened, measures
