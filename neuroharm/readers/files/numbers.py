"""Cells as numbers, however spreadsheets write them. Only ``1.234`` and ``1,234`` can be in doubt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import islice

import numpy as np

from neuroharm.errors import DataError
from neuroharm.study import BoolArray

Marks = Mapping[str, bool]
"""Whether ``.`` and ``,`` are decimal marks before exactly three digits. An absent one is in doubt."""
POINT, COMMA, PLAIN = {".": True, ",": False}, {".": False, ",": True}, {".": True}

_ENOUGH_VOTES, _CELLS_IN_CACHE = 400, 100_000
_GROUPING = re.compile(r"(?<=\d)[ '’\u202f\u2009](?=\d{3}(?!\d))")
_POINTED = r"[-+]?(?:(?:\d+|[1-9]\d?\d?(?:[,]\d{3})+)(?:[.]\d*)?|[.]\d+)(?:[eE][-+]?\d+)?"
_WITH_POINT, _WITH_COMMA = re.compile(_POINTED), re.compile(_POINTED.translate(str.maketrans(".,", ",.")))


class Cells:
    """A file's cells. Plain numbers are parsed at once, and a column's text is cut out when asked for."""

    def __init__(self, rows: Sequence[str], width: int, mark: str, marks: Marks) -> None:
        import polars as pl

        self._data, self._mark, step = bytearray(), ord(mark), 1 + _CELLS_IN_CACHE // width
        self._starts, self.numbers = np.empty((len(rows), width), np.uint32), np.empty((width, len(rows)))
        pointed = bytes.maketrans(b".,", b"\1.") if marks.get(",") else None
        # Each cell is a line to the parser. The zeros keep it from dropping blank ones at either end.
        parse = partial(pl.read_csv, has_header=False, separator="\0", quote_char=None, ignore_errors=True)
        schema, line_end = {"cell": pl.Float64}, mark.encode().translate(pointed).decode()
        for row in range(0, len(rows), step):
            block = mark.join(["0", *rows[row : row + step], "0"]).encode()
            before = np.flatnonzero(np.frombuffer(block, np.uint8) == self._mark)[:-1]
            self._starts[row : row + step] = before.reshape(-1, width) + (len(self._data) + 1)
            self._data += block
            lines = parse(block.translate(pointed) if pointed else block, schema=schema, eol_char=line_end)
            self.numbers[:, row : row + step] = lines["cell"].to_numpy()[1:-1].reshape(-1, width).T

    def texts(self, column: int, rows: BoolArray | slice = slice(None)) -> list[str]:
        starts = self._starts[rows, column].tolist()
        return [self._data[start : self._data.index(self._mark, start)].decode() for start in starts]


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
