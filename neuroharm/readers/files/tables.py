"""Delimited text and xlsx files, as tables."""

import csv
import io
import json
import os
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from neuroharm.errors import DataError, NoInputError
from neuroharm.readers import limits
from neuroharm.readers.files.numbers import COMMA, PLAIN, POINT, Marks, marks_shown_by
from neuroharm.readers.files.table import TEXT, RawTable, text_of
from neuroharm.readers.files.text import cleaned, words_of
from neuroharm.readers.headers import ID_KEYS
from neuroharm.regions.names import MEASURES, key_of
from neuroharm.regions.region import Measure

Row: TypeAlias = tuple[int, list[str]]

WORKBOOKS = (".xlsx", ".xlsm")
_HEAD_ROWS = 40
_PEEK_CHARACTERS = 1 << 20
_CELLS_PER_CHUNK = 200_000
_EVIDENCE_CELLS = 5000


def read_tables(
    path: Path, decimal: str | None = None, most_bytes: int = limits.MOST_TABLE_BYTES
) -> list[RawTable]:
    """The file's table, or one for each sheet of a workbook."""
    with _readable(path):
        limits.check_bytes(path, path.stat().st_size, most_bytes)
        if path.suffix.lower() in WORKBOOKS:
            tables = _sheets(path, None)
        else:
            with path.open(encoding="utf-8-sig", newline="") as file:
                tables = [_delimited(file, path)]
    sidecar = read_sidecar(path.with_suffix(".json")) if path.suffix != ".json" else {}
    given = {"point": POINT, "comma": COMMA}.get(decimal or "")
    return [replace(table, sidecar=sidecar, marks=given or table.marks) for table in tables]


def peek_tables(path: Path) -> list[RawTable]:
    """The first rows only, to see what a file is."""
    with _readable(path):
        if path.suffix.lower() in WORKBOOKS:
            return _sheets(path, _HEAD_ROWS)
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            lines = io.StringIO(file.read(_PEEK_CHARACTERS), newline="")
        return [_delimited(islice(lines, _HEAD_ROWS), path, strict=False)]


def read_sidecar(path: Path) -> dict[str, Any]:
    if not path.is_symlink() and not path.is_file():
        return {}
    with _readable(path):
        limits.check_bytes(path, path.stat().st_size, limits.MOST_SMALL_FILE_BYTES)
        text = path.read_text(encoding="utf-8-sig")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Correct or remove it.") from None
    return content if isinstance(content, dict) else {}


def absolute(path: Path) -> Path:
    """Links are not followed: DataLad's lead to a store of hashes."""
    return Path(os.path.normpath(path.absolute()))


def measure_named_in(text: str) -> Measure | None:
    found = {MEASURES.get(word.removesuffix("s"), MEASURES.get(word)) for word in words_of(text)} - {None}
    return found.pop() if len(found) == 1 else None


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    if not path.is_file():
        if path.is_symlink() and not path.exists():
            raise NoInputError(f"{path} is a dangling link. In a DataLad clone, run `datalad get`.")
        raise NoInputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    try:
        yield
    except UnicodeDecodeError:
        raise DataError(_not_text(path)) from None
    except csv.Error as error:
        raise DataError(f"{path} is not a well-formed table ({error}). Look for a stray quote.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def _not_text(path: Path) -> str:
    return f'{path} is not UTF-8 text. Save it with the encoding UTF-8 (in Excel, "CSV UTF-8") or as .xlsx.'


def _delimited(lines: Iterable[str], path: Path, strict: bool = True) -> RawTable:
    lines = iter(lines)
    head = list(islice(lines, _HEAD_ROWS))
    if any("\0" in line for line in head):
        raise DataError(_not_text(path))
    delimiter = _delimiter(head)
    table = _table(_rows(chain(head, lines), delimiter, strict), str(path), path.stem)
    shown = _marks_of(table)
    # Semicolons are how spreadsheets that use decimal commas save CSV.
    return replace(table, marks=shown or ({",": True} if delimiter == ";" else PLAIN))


def _marks_of(table: RawTable) -> Marks | None:
    rows = 1 + _EVIDENCE_CELLS // len(table.names)
    return marks_shown_by(cell for column in table.columns for cell in column[:rows].tolist())


def _rows(lines: Iterable[str], delimiter: str, strict: bool) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.strip() for line in lines)
    # BIDS TSV has no quoting rules to enforce: 5'11" is a valid cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    done = 0
    for cells in reader:
        if strict and reader.line_num > done + 1 and any(c.count(delimiter) >= len(cells) for c in cells):
            raise csv.Error(f"a quote opened on line {done + 1} swallows the lines after it")
        yield done + 1, cells
        done = reader.line_num


def _delimiter(head: list[str]) -> str:
    """The one that splits most lines alike. Titles and decimal commas defeat ``csv.Sniffer``."""

    def agreement(delimiter: str) -> int:
        widths = Counter(len(cells) for _, cells in _rows(head, delimiter, strict=False) if len(cells) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: agreement(delimiter) for delimiter in "\t;|," if any(delimiter in x for x in head)}
    best = max(scores, key=scores.__getitem__, default=" ")
    # A tab is never part of a value, however many ragged rows there are.
    if 2 * sum("\t" in line for line in head) > sum(bool(line.strip()) for line in head):
        return "\t"
    return best if scores.get(best, 0) >= min(2, agreement(" ")) else " "


def _sheets(path: Path, most_rows: int | None) -> list[RawTable]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(
                path, sum(part.file_size for part in archive.infolist()), limits.MOST_TABLE_BYTES
            )
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = islice(sheet.iter_rows(values_only=True), most_rows)
                sheets[sheet.title] = [[text_of(cell) for cell in row] for row in rows]
    except DataError:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and the XML parser raise
        raise DataError(f"{path} is not a readable xlsx workbook ({error}). Save it again.") from None
    tables = []
    for title, cells in sheets.items():
        if sum(any(row) for row in cells) > 1:
            width = max(map(len, cells))
            padded = ((line, row + [""] * (width - len(row))) for line, row in enumerate(cells, 1))
            tables.append(_table(padded, f"{path} (sheet {title})", f"{path.stem} {title}"))
    if not tables:
        raise DataError(f"{path} is empty.")
    return tables


def _table(rows: Iterator[Row], label: str, title: str) -> RawTable:
    rows = (row for row in rows if any(cell.strip() for cell in row[1]))
    head = list(islice(rows, _HEAD_ROWS))
    if not head:
        raise DataError(f"{label} is empty.")
    start = _header_position([cells for _, cells in head])
    header = head[start][1]
    if head[start + 1 :] and all(len(c) == len(header) + 1 and c[-1].strip() for _, c in head[start + 1 :]):
        header = ["", *header]  # R's write.table gives row names no heading.
    limits.check_shape(label, 0, len(header))

    chunks: list[np.ndarray] = [np.empty((0, len(header)), dtype=TEXT)]
    lines: list[int] = []
    faults = {}
    body = (row for row in chain(head[start + 1 :], rows) if row[1] != header)
    while batch := list(islice(body, 1 + _CELLS_PER_CHUNK // len(header))):
        for line, cells in batch:
            if cells[0] == header[0] and cells[0].strip() and len(set(cells) & set(header)) > 1:
                raise DataError(f"{label}, row {line}: a second header starts here. Give each table a file.")
            if len(cells) != len(header) and (fault := _fit(cells, header, f"{label}, row {line}")):
                faults[len(lines)] = fault
            lines.append(line)
        if len(lines) * len(header) > limits.MOST_CELLS:
            limits.check_shape(label, len(lines), len(header))
        chunks.append(np.array([cells for _, cells in batch], dtype=TEXT))
    columns = [np.concatenate([chunk[:, index] for chunk in chunks]) for index in range(len(header))]
    names = tuple(cleaned(name) or "" for name in header)
    measure = measure_named_in(names[0]) if "." in names[0] else None
    return RawTable(
        label, names, columns, np.array(lines, dtype=np.intp),
        faults=faults, atlas=f"{title} {names[0]}", measure=measure or measure_named_in(title),
    )  # fmt: skip


def _fit(cells: list[str], header: list[str], place: str) -> str | None:
    """Give a row the header's length, and say if it is cut short."""
    if any(cell.strip() for cell in cells[len(header) :]):
        raise DataError(
            f"{place} has {len(cells)} cells, but the header has {len(header)}. "
            "Put quotes around any value that holds the delimiter."
        )
    is_short = any(name.strip() for name in header[len(cells) :])
    cells[:] = (cells + [""] * len(header))[: len(header)]
    return "its row has fewer cells than the header" if is_short else None


def _header_position(head: list[list[str]]) -> int:
    """Past any titles: the first row that names an id, or failing that the first full one."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    most = max(filled)
    for position, cells in enumerate(head):
        if 2 * filled[position] > most and any(key_of(cell) in ID_KEYS for cell in cells[:20]):
            return position
    return next(
        position for position, count in enumerate(filled) if count + (not head[position][0]) > 0.75 * most
    )
