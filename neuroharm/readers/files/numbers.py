"""Cells as numbers, however spreadsheets write them. Only ``1.234`` and ``1,234`` can be in doubt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from neuroharm.errors import DataError
from neuroharm.study import IntArray

Marks = Mapping[str, bool]
"""Whether ``.`` and ``,`` are decimal marks before exactly three digits. An absent one is in doubt."""
POINT, COMMA, PLAIN = {".": True, ",": False}, {".": False, ",": True}, {".": True}
UNPROVEN = dict(PLAIN)
"""For a text file in which every point might stand between thousands."""

_ENOUGH_VOTES, _LEADING, _CELLS_AT_ONCE = 400, 8, 150_000
_GROUPING = re.compile(r"(?<=\d)[ '’\u202f\u2009](?=\d{3}(?!\d))")
_POINTED = r"[-+]?(?:(?:\d+|[1-9]\d?\d?(?:[,]\d{3})+)(?:[.]\d*)?|[.]\d+)(?:[eE][-+]?\d+)?"
_WITH_POINT, _WITH_COMMA = re.compile(_POINTED), re.compile(_POINTED.translate(str.maketrans(".,", ",.")))


class Cells:
    """A file's cells. Plain numbers are parsed at once, and a column's text is cut out when asked for."""

    def __init__(self, rows: Sequence[str], width: int, mark: str, marks: Marks) -> None:
        import polars as pl

        self._rows, self._width, self._mark = rows, width, mark
        self.numbers, step = np.empty((width, len(rows))), 1 + _CELLS_AT_ONCE // width
        pointed = bytes.maketrans(b".,", b"x.") if marks.get(",") else None
        # Each cell is a line to the parser. The zeros keep it from dropping blank ones at either end.
        end = mark.encode().translate(pointed).decode()
        how: dict = {"separator": "\0", "eol_char": end, "quote_char": None, "schema": {"cell": pl.Float64}}
        for start in range(0, len(rows), step):
            data = mark.join(["0", *rows[start : start + step], "0"]).encode()
            data = data.translate(pointed) if pointed else data
            cells = pl.read_csv(data, has_header=False, ignore_errors=True, **how).to_series().to_numpy()
            self.numbers[:, start : start + step] = cells[1:-1].reshape(-1, width).T

    @cached_property
    def _index(self) -> tuple[bytes, IntArray]:
        """All cells in a line, and where the mark before each one is."""
        data = self._mark.join(["", *self._rows, ""]).encode()
        return data, np.flatnonzero(np.frombuffer(data, np.uint8) == ord(self._mark))

    def texts(self, column: int, rows: Sequence[int]) -> list[str]:
        if column < _LEADING or not rows:  # Ids and labels mostly come first, and need no index.
            return [self._rows[row].split(self._mark, column + 1)[column] for row in rows]
        (data, before), cells = self._index, np.multiply(rows, self._width) + column
        return [data[start + 1 : end].decode() for start, end in before[np.add.outer(cells, (0, 1))].tolist()]


def marks_shown_by(texts: Iterable[str]) -> Marks | None:
    """The convention of most of the numbers that can be read in only one way."""
    marked = (_GROUPING.sub("", text.strip()) for text in texts if "." in text or "," in text)
    votes = (bool(_WITH_POINT.fullmatch(text)) - bool(_WITH_COMMA.fullmatch(text)) for text in marked)
    lead = sum(islice(filter(None, votes), _ENOUGH_VOTES))
    return POINT if lead > 0 else COMMA if lead < 0 else None


def number_of(text: str, marks: Marks) -> float:
    """NaN if it is not a number."""
    text = _GROUPING.sub("", text.replace("−", "-"))
    if either := re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,])\d{3}", text):
        if either[1] not in marks:
            raise DataError(f"{text} can be read in two ways. Give --decimal point or --decimal comma.")
        return float(text.replace(either[1], "." if marks[either[1]] else ""))
    if _WITH_POINT.fullmatch(text):
        return float(text.replace(",", ""))
    return float(text.replace(".", "").replace(",", ".")) if _WITH_COMMA.fullmatch(text) else np.nan
