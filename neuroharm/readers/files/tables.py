"""A file's rows, as a table: which row is the header, and which are damaged."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroharm.errors import DataError, UsageError, count
from neuroharm.readers import limits
from neuroharm.readers.files.cells import Cells
from neuroharm.readers.files.formats import HEAD_ROWS, Sheet, read_sheets, read_sidecar, stem_of
from neuroharm.readers.files.numbers import COMMA, PLAIN, POINT, marks_shown_by
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import cleaned, is_code, words_of
from neuroharm.readers.headers import ID_KEYS
from neuroharm.regions.names import MEASURES, key_of
from neuroharm.regions.region import Measure
from neuroharm.study import Account

_EVIDENCE_CELLS = 5000


def read_tables(
    path: Path, decimal: str | None = None, most_bytes: int = limits.MOST_TABLE_BYTES, peek: bool = False
) -> list[RawTable]:
    """The file's table, or one for each sheet of a workbook. ``peek`` reads enough to see what it is."""
    sheets = read_sheets(path, most_bytes, peek)
    if not sheets:
        raise DataError(f"{path} is empty.")
    beside = path.with_name(f"{stem_of(path)}.json")
    sidecar = {} if peek or path == beside else read_sidecar(beside)
    given, own = {"point": POINT, "comma": COMMA}.get(decimal or ""), Account(str(beside), None, "sidecar")
    return [
        replace(
            t,
            sidecar={**t.sidecar, **sidecar},
            marks=given or t.marks,
            accounts=t.accounts + (own,) * bool(sidecar),
        )
        for t in (_table(sheet, path, peek) for sheet in sheets)
    ]


def read_new_names(path: Path) -> dict[str, str]:
    """The ``--column-names`` table, by old name in lower case. A header is one more pair, and harmless."""
    names: dict[str, str] = {}
    sheets = read_sheets(path, limits.MOST_SMALL_FILE_BYTES)
    for line, cells in ((line, row.split(sheet.mark)) for sheet in sheets for line, row in sheet.rows):
        pair = [name for name in map(cleaned, cells) if name]
        if len(pair) > 2 or (len(pair) == 2 and names.setdefault(pair[0].casefold(), pair[1]) != pair[1]):
            raise UsageError(
                f"--column-names: {path}, row {line}: give each old heading once, then its new name."
            )
    return names


def absolute(path: Path) -> Path:
    """Links are not followed: DataLad's lead to a store of hashes."""
    return Path(os.path.normpath(path.absolute()))


def measure_named_in(text: str) -> Measure | None:
    found = {MEASURES.get(word.removesuffix("s"), MEASURES.get(word)) for word in words_of(text)} - {None}
    return found.pop() if len(found) == 1 else None


def _table(sheet: Sheet, path: Path, peek: bool) -> RawTable:
    label = f"{path} (sheet {sheet.title})" if sheet.title else str(path)
    title, mark = f"{stem_of(path)} {sheet.title}".strip(), sheet.mark
    rows = [row for row in sheet.rows if row[1].lstrip(mark + " \t\xa0")]
    if not rows:
        raise DataError(f"{label} is empty.")
    head = [row.split(mark) for _, row in rows[:HEAD_ROWS]]
    start = _header_position(head) if sheet.delimiter or sheet.title else 0
    header, first = head[start], start + 1 + _has_descriptions(head[start:])
    if head[first:] and all(len(cells) == len(header) + 1 and cells[-1].strip() for cells in head[first:]):
        header = ["", *header]  # R's write.table gives row names no heading.
    body = [row for row in rows[first:] if row[1] != rows[start][1]]
    limits.check_shape(label, len(body), len(header))

    texts, faults, opening = [row for _, row in body], {}, header[0].strip() and header[0] + mark
    for index, (line, row) in enumerate(body):
        if opening and row.startswith(opening) and len(set(row.split(mark)) & set(header)) > 1:
            raise DataError(f"{label}, row {line}: a second header starts here. Give each table a file.")
        if row.count(mark) != len(header) - 1:
            cells = row.split(mark)
            if not peek and any(map(str.strip, cells[len(header) :])):
                raise DataError(
                    f"{label}, row {line} has {len(cells)} cells, but the header has {len(header)}. "
                    "Put quotes around any value that holds the delimiter."
                )
            if any(map(str.strip, header[len(cells) :])):
                faults[index] = "its row has fewer cells than the header"
            texts[index] = mark.join((cells + [""] * len(header))[: len(header)])

    names = tuple(cleaned(name) or "" for name in header)
    marks = PLAIN
    if sheet.delimiter:
        sample = mark.join(texts[: 1 + _EVIDENCE_CELLS // len(names)]).split(mark)
        # Semicolons are how spreadsheets that use decimal commas save CSV.
        marks = marks_shown_by(sample) or ({",": True} if sheet.delimiter == ";" else PLAIN)
    skipped = Account(label, f"({count(first - 1, 'row')} by the header)", "titles", False, "not data")
    return RawTable(
        label, names, Cells(texts, len(names), mark), np.array([line for line, _ in body], dtype=np.intp),
        marks, sheet.sidecar or {}, faults, f"{title} {names[0]}",
        (measure_named_in(names[0]) if "." in names[0] else None) or measure_named_in(title),
        accounts=(skipped,) * (first > 1),
    )  # fmt: skip


def _header_position(head: list[list[str]]) -> int:
    """Past any titles: the first row that names an id, or failing that the first full one."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells in head]
    most = max(filled)
    for position, cells in enumerate(head):
        if 2 * filled[position] > most and any(key_of(cell) in ID_KEYS for cell in cells[:20]):
            return position
    return next(position for position, n in enumerate(filled) if n + (not head[position][0]) > 0.75 * most)


def _has_descriptions(head: list[list[str]]) -> bool:
    """Whether the row under the header describes each column in words, as the NIMH Data Archive's does."""
    if len(head) < 3 or head[0] == head[1] or any(is_code(cell.strip()) for cell in head[1]):
        return False
    phrases = sum(" " in cell.strip() or cell == name for name, cell in zip(*head[:2], strict=False))
    return 2 * phrases > len(head[0]) and any(is_code(cell.strip()) for cells in head[2:] for cell in cells)
