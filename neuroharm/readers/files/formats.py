"""A file of any format, as numbered rows of cells."""

import csv
import io
import json
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from neuroharm.errors import DataError, NeuroharmError, NoInputError
from neuroharm.readers import limits
from neuroharm.readers.files.text import text_of

HEAD_ROWS = 40
SEPARATOR = "\x1f"
"""Stands between cells that may hold any other character."""
_PEEK_BYTES = 1 << 22
_PACKED = r"\.(?:gz|bz2|xz)"
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_STATISTICAL = {".sav": "read_sav", ".zsav": "read_sav", ".dta": "read_dta"}
_OTHERS = "|".join(ending[1:] for ending in (*_WORKBOOKS, *_STATISTICAL))
TABLE_ENDING = re.compile(rf"(?i)\.(?:(?:tsv|csv|table)(?:{_PACKED}|\.zip)?|parquet|{_OTHERS})$")
"""A file that ends so is meant as a table, so it matters if it cannot be read."""


class Sheet(NamedTuple):
    rows: Iterable[tuple[int, str]]
    """Each row's number, and its cells with ``mark`` between them."""
    title: str = ""
    delimiter: str = ""
    """That of a text file."""
    mark: str = SEPARATOR
    sidecar: dict[str, Any] | None = None


def stem_of(path: Path) -> str:
    return Path(re.sub(rf"(?i){_PACKED}$", "", path.name)).stem


def read_sheets(path: Path, most_bytes: int = limits.MOST_TABLE_BYTES, peek: bool = False) -> list[Sheet]:
    """With ``peek``, there need be no more than the first ``HEAD_ROWS``."""
    ending, most = path.suffix.lower(), HEAD_ROWS if peek else None
    with _readable(path, limits.MOST_TABLE_BYTES if peek else most_bytes):
        if ending in _WORKBOOKS or ending in (".parquet", *_STATISTICAL):
            return _binary(path, ending, most)
        return [_delimited(_text(path, most_bytes, peek), path, most)]


def read_sidecar(path: Path) -> dict[str, Any]:
    if not path.is_symlink() and not path.is_file():
        return {}
    with _readable(path, limits.MOST_SMALL_FILE_BYTES):
        text = _text(path, limits.MOST_SMALL_FILE_BYTES)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON ({error}). Correct or remove it.") from None
    return content if isinstance(content, dict) else {}


@contextmanager
def _readable(path: Path, most_bytes: int) -> Iterator[None]:
    if not path.is_file():
        if path.is_symlink() and not path.exists():
            raise NoInputError(f"{path} is a dangling link. In a DataLad clone, run `datalad get`.")
        raise NoInputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    limits.check_bytes(path, path.stat().st_size, most_bytes)
    try:
        yield
    except csv.Error as error:
        raise DataError(f"{path} is not a well-formed table ({error}). Look for a stray quote.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _text(path: Path, most_bytes: int, peek: bool = False) -> str:
    from bs4 import UnicodeDammit
    from xopen import xopen

    with xopen(path, "rb", threads=0) as file:
        data = file.read(_PEEK_BYTES if peek else most_bytes + 1)
    limits.check_bytes(path, 0 if peek else len(data), most_bytes)
    decoded = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or SEPARATOR in text or decoded.contains_replacement_characters:
        raise DataError(
            f"{path} is not text in a usual encoding. Unpack it, or save it as UTF-8 or as .xlsx."
        )
    return text


def _delimited(text: str, path: Path, most: int | None) -> Sheet:
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    delimiter = _delimiter(text[:_PEEK_BYTES].split("\n", HEAD_ROWS)[:HEAD_ROWS])
    if '"' not in text and delimiter != " ":
        return Sheet(enumerate(text.split("\n", most or -1)[:most], 1), "", delimiter, delimiter)
    lines = islice(io.StringIO(text), most)
    # BIDS TSV has no quoting rules to enforce: 5'11" is a valid cell.
    reader = csv.reader(
        map(str.strip, lines) if delimiter == " " else lines, delimiter=delimiter, skipinitialspace=True
    )
    rows, done = [], 0
    for cells in reader:
        if not most and reader.line_num > done + 1 and any(c.count(delimiter) >= len(cells) for c in cells):
            raise csv.Error(f"a quote opened on line {done + 1} swallows the lines after it")
        rows.append((done + 1, SEPARATOR.join(cells)))
        done = reader.line_num
    return Sheet(rows, "", delimiter)


def _delimiter(head: list[str]) -> str:
    """The one that splits most lines alike. Titles and decimal commas defeat ``csv.Sniffer``."""
    # A tab is never part of a value, however many ragged rows there are.
    if 2 * sum("\t" in line for line in head) > sum(bool(line.strip()) for line in head):
        return "\t"
    head = [re.sub(r'"[^"]*"', "_", line) for line in head]

    def agreement(mark: str | None) -> int:
        return max(Counter(n for line in head if (n := len(line.split(mark))) > 1).values(), default=0)

    best = max("\t;|,", key=agreement)
    return best if agreement(best) >= min(2, agreement(None)) else " "


def _binary(path: Path, ending: str, most: int | None) -> list[Sheet]:
    try:
        if ending in _WORKBOOKS:
            from python_calamine import CalamineWorkbook

            with CalamineWorkbook.from_path(path) as book:
                sheets = {
                    name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False, most)
                    for name in book.sheet_names
                }
            return [Sheet(_joined(rows), name) for name, rows in sheets.items() if sum(map(any, rows)) > 1]
        if ending == ".parquet":
            import polars as pl

            with path.open("rb") as file:
                frame = pl.read_parquet(file, n_rows=most)
            names = [re.sub(r"^__index_level_\d+__$", "Unnamed", name) for name in frame.columns]
            return [Sheet(_joined([names, *frame.iter_rows()]))]
        import pyreadstat

        columns, about = getattr(pyreadstat, _STATISTICAL[ending])(
            path, row_limit=most or 0, output_format="dict"
        )
        labels = about.variable_value_labels.items()
        sidecar = {name: {"Levels": {text_of(code): x for code, x in own.items()}} for name, own in labels}
        return [Sheet(_joined([list(columns), *zip(*columns.values(), strict=True)]), sidecar=sidecar)]
    except ModuleNotFoundError:
        raise NeuroharmError(f"To read {path}, run: pip install 'neuroharm[spss]'") from None
    except Exception as error:  # Each library has errors of its own.
        raise DataError(f"{path} is not a readable {ending} file ({error}). Save it again.") from None


def _joined(rows: Iterable[Iterable[object]]) -> list[tuple[int, str]]:
    return [
        (line, SEPARATOR.join(text_of(cell).replace(SEPARATOR, " ") for cell in row))
        for line, row in enumerate(rows, 1)
    ]
