"""A file's cells. All are turned into numbers at once, and a column into text only when that is asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neuroharm.study import FloatArray

TEXT = np.dtypes.StringDType()
_FEW_CELLS, _CELLS_IN_CACHE = 5000, 200_000
_LEADING = 8
"""Ids and labels mostly come first, and those columns can be had without splitting the rest."""


class Cells(Sequence[Any]):
    """The columns of rows that each have ``width`` cells split by ``mark``."""

    def __init__(self, rows: list[str], width: int, mark: str) -> None:
        self._rows, self._width, self._mark = rows, width, mark

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, column: Any) -> Any:
        column = range(self._width)[column]
        if isinstance(column, range):
            return [self[index] for index in column]
        if column < len(self._leading):
            return self._leading[column]
        return self._texts.gather_every(self._width, column).to_numpy()

    def not_numbers(self, column: int) -> list[str]:
        rows = np.flatnonzero(np.isnan(self.numbers[column]))
        if len(rows) * self._width < _FEW_CELLS:
            return [self._rows[row].split(self._mark, column + 1)[column] for row in rows.tolist()]
        return list(set(self._texts.gather(rows * self._width + column).to_list()))

    @cached_property
    def _leading(self) -> Any:
        n = self._width if len(self._rows) * self._width < _FEW_CELLS else min(_LEADING, self._width)
        cells = [cell for row in self._rows for cell in row.split(self._mark, n)[:n]]
        return np.array(cells, dtype=object).reshape(-1, n).T

    @cached_property
    def _texts(self) -> Any:
        import polars as pl

        return pl.Series(self._rows, dtype=pl.String).str.split(self._mark).list.explode()

    @cached_property
    def numbers(self) -> FloatArray:
        """Columns x rows, with NaN for all but plain numbers."""
        import polars as pl

        numbers, step = np.empty((self._width, len(self._rows))), 1 + _CELLS_IN_CACHE // self._width
        how: dict[str, Any] = {
            "separator": "\0",
            "eol_char": self._mark,
            "quote_char": None,
            "schema": {"cell": pl.Float64},
        }
        for start in range(0, len(self._rows), step):
            # Each cell is a line to this parser. The zeros keep it from dropping blank ones at either end.
            data = self._mark.join(["0", *self._rows[start : start + step], "0"]).encode()
            cells = pl.read_csv(data, has_header=False, ignore_errors=True, **how).to_series().to_numpy()
            numbers[:, start : start + step] = cells[1:-1].reshape(-1, self._width).T
        return numbers
