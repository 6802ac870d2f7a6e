"""A file of any format, as numbered rows of cells."""

import csv
import io
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from neuroharm.errors import DataError, NeuroharmError, NoInputError
from neuroharm.readers import limits
from neuroharm.readers.files.text import SEPARATOR, text_of

HEAD_ROWS = 40
_PEEK_BYTES = 1 << 22


class Sheet(NamedTuple):
    rows: Iterable[tuple[int, str]]
    """Each row's number, and its cells with ``mark`` between them."""
    title: str = ""
    delimiter: str = ""
    """That of a text file."""
    mark: str = SEPARATOR
    sidecar: dict | None = None


def absolute(path: Path) -> Path:
    """Links are not followed: DataLad's lead to a store of hashes."""
    return Path(os.path.normpath(path.absolute()))


def stem_of(path: Path) -> str:
    return Path(re.sub(r"(?i)\.(gz|bz2|xz)$", "", path.name)).stem


def sidecar_of(path: Path) -> Path:
    return path.with_name(f"{stem_of(path)}.json")


def read_sheets(path: Path, most_bytes: int, peek: bool = False) -> list[Sheet]:
    """With ``peek``, there need be no more than the first ``HEAD_ROWS``."""
    ending, most = path.suffix.lower(), HEAD_ROWS if peek else None
    with _readable(path, most_bytes):
        if ending in (".xlsx", ".xlsm", ".xls", ".ods"):
            from python_calamine import CalamineWorkbook

            with CalamineWorkbook.from_path(path) as book:
                sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
                cells = {sheet.name: sheet.to_python(False, most) for sheet in sheets}
            return [Sheet(_joined(rows), name) for name, rows in cells.items() if sum(map(any, rows)) > 1]
        if ending == ".parquet":
            import polars as pl

            frame = pl.read_parquet(path.read_bytes(), n_rows=most)
            names = [re.sub(r"^__index_level_\d+__$", "Unnamed", name) for name in frame.columns]
            return [Sheet(_joined([names, *frame.iter_rows()]))]
        if ending in (".sav", ".zsav", ".dta"):
            from pyreadstat import read_dta, read_sav

            read = read_dta if ending == ".dta" else read_sav
            columns, about = read(path, row_limit=most or 0, output_format="dict")
            labels = about.variable_value_labels.items()
            sidecar = {name: {"Levels": {text_of(k): x for k, x in own.items()}} for name, own in labels}
            return [Sheet(_joined([list(columns), *zip(*columns.values(), strict=True)]), sidecar=sidecar)]
        return [_delimited(_text(path, most_bytes, peek), most)]


def read_sidecar(path: Path) -> dict:
    if not path.is_symlink() and not path.is_file():
        return {}
    with _readable(path, limits.MOST_SMALL_FILE_BYTES):
        content = json.loads(_text(path, limits.MOST_SMALL_FILE_BYTES))
    return content if isinstance(content, dict) else {}


@contextmanager
def _readable(path: Path, most_bytes: int) -> Iterator[None]:
    if path.is_symlink() and not path.exists():
        raise NoInputError(f"{path} is a dangling link. In a DataLad clone, run `datalad get`.")
    if not path.is_file():
        raise NoInputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    limits.check(path, path.stat().st_size, most_bytes)
    try:
        yield
    except NeuroharmError:
        raise
    except ModuleNotFoundError:
        raise NeuroharmError(f"To read {path}, run: pip install 'neuroharm[spss]'") from None
    except Exception as error:  # Each library has errors of its own.
        raise DataError(f"{path} cannot be read: {error}. Correct it, or save it again.") from None


def _text(path: Path, most_bytes: int, peek: bool = False) -> str:
    from bs4 import UnicodeDammit
    from xopen import xopen

    with xopen(path, "rb", threads=0) as file:
        data = file.read(_PEEK_BYTES if peek else most_bytes + 1)
    limits.check(path, 0 if peek else len(data), most_bytes)
    decoded = UnicodeDammit(data or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or SEPARATOR in text or decoded.contains_replacement_characters:
        raise DataError(f"{path} is not text in a usual encoding. Unpack it, or save it as UTF-8 or .xlsx.")
    return text


def _delimited(text: str, most: int | None) -> Sheet:
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    delimiter = _delimiter(text[:_PEEK_BYTES].split("\n", HEAD_ROWS)[:HEAD_ROWS])
    if '"' not in text and delimiter != " ":
        return Sheet(enumerate(text.split("\n", most or -1)[:most], 1), "", delimiter, delimiter)
    lines = (line.strip() if delimiter == " " else line for line in islice(io.StringIO(text), most))
    # BIDS TSV has no quoting rules to enforce: 5'11" is a valid cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, done = [], 0
    for cells in reader:
        if not most and reader.line_num > done + 1 and any(c.count(delimiter) >= len(cells) for c in cells):
            raise csv.Error(f"a stray quote on line {done + 1} swallows the lines after it")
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


def _joined(rows: Iterable[Iterable[object]]) -> Iterable[tuple[int, str]]:
    lines = (SEPARATOR.join(text_of(cell).replace(SEPARATOR, " ") for cell in row) for row in rows)
    return enumerate((line.replace("\0", " ") for line in lines), 1)
