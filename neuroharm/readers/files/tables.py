"""A file's rows, as a table: which row is the header, and which are damaged."""

from pathlib import Path

from neuroharm.errors import DataError, UsageError
from neuroharm.readers import limits
from neuroharm.readers.files.formats import HEAD_ROWS, Sheet, read_sheets, read_sidecar, sidecar_of, stem_of
from neuroharm.readers.files.numbers import COMMA, PLAIN, POINT, UNPROVEN, Cells, marks_shown_by
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import cleaned, is_code
from neuroharm.readers.headers import HEADINGS, words_of
from neuroharm.regions.names import MEASURES, key_of
from neuroharm.regions.region import Measure

_EVIDENCE_CELLS = 5000


def read_tables(
    path: Path, decimal: str | None = None, most_bytes: int = limits.MOST_TABLE_BYTES, peek: bool = False
) -> list[RawTable]:
    """The file's table, or one for each sheet of a workbook. ``peek`` reads enough to see what it is."""
    sheets = read_sheets(path, most_bytes, peek) or [Sheet(())]
    return [_table(sheet, path, decimal, peek) for sheet in sheets]


def read_new_names(path: Path) -> dict[str, str]:
    """The ``--column-names`` table, by old name in lower case. A header is one more pair, and harmless."""
    names: dict[str, str] = {}
    for sheet in read_sheets(path, limits.MOST_SMALL_FILE_BYTES):
        for line, row in sheet.rows:
            old, *new = [name for name in map(cleaned, row.split(sheet.mark)) if name] or [""]
            if new and new != [names.setdefault(old.casefold(), new[0])]:
                raise UsageError(f"{path}, row {line}: give each old heading once, then its new name.")
    return names


def measure_named_in(text: str) -> Measure | None:
    found = {MEASURES.get(word.removesuffix("s"), MEASURES.get(word)) for word in words_of(text)} - {None}
    return found.pop() if len(found) == 1 else None


def _table(sheet: Sheet, path: Path, decimal: str | None, peek: bool) -> RawTable:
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
                found = f"{label}, row {line} has {len(cells)} cells, but the header has {len(header)}"
                raise DataError(f"{found}. Put quotes around any value that holds the delimiter.")
            if any(map(str.strip, header[len(cells) :])):
                faults[index] = "its row has fewer cells than the header"
            texts[index] = mark.join((cells + [""] * len(header))[: len(header)])

    names = tuple(cleaned(name) or "" for name in header)
    sample = mark.join(texts[: 1 + _EVIDENCE_CELLS // len(names)]).split(mark) if sheet.delimiter else []
    # Semicolons are how spreadsheets that use decimal commas save CSV.
    usual = marks_shown_by(sample) or {";": {",": True}, "": PLAIN}.get(sheet.delimiter, UNPROVEN)
    marks = {"point": POINT, "comma": COMMA}.get(decimal or "", usual)
    sidecar = (sheet.sidecar or {}) | ({} if peek else read_sidecar(sidecar_of(path)))
    measure = (measure_named_in(names[0]) if "." in names[0] else None) or measure_named_in(title)
    columns, lines = Cells(texts, len(names), mark, marks), [line for line, _ in body]
    source = f"{title} {names[0]}"
    return RawTable(label, names, columns, lines, marks, sidecar, faults, source, measure, first - 1)


def _header_position(head: list[list[str]]) -> int:
    """Past any titles: the first row that names an id, or failing that the first full one."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells in head]
    most = max(filled)
    for position, cells in enumerate(head):
        if 2 * filled[position] > most and any(key_of(cell) in HEADINGS.id for cell in cells[:20]):
            return position
    return next(position for position, n in enumerate(filled) if n + (not head[position][0]) > 0.75 * most)


def _has_descriptions(head: list[list[str]]) -> bool:
    """Whether the row under the header describes each column in words, as the NIMH Data Archive's does."""
    if len(head) < 3 or head[0] == head[1] or any(is_code(cell.strip()) for cell in head[1]):
        return False
    phrases = sum(" " in cell.strip() or cell == name for name, cell in zip(*head[:2], strict=False))
    return 2 * phrases > len(head[0]) and any(is_code(cell.strip()) for cells in head[2:] for cell in cells)
