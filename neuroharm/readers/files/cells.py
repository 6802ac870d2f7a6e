"""A file's cells. All are turned into numbers at once, and a column into text only when that is asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from neuroharm.study import FloatArray, IntArray

TEXT = np.dtypes.StringDType()
SEPARATOR = "\x1f"
"""Stands between the cells of a row, whatever the file used."""


class Cells(Sequence[Any]):
    """The columns of rows that each have ``width`` cells. One long series costs the same in any shape."""

    def __init__(self, rows: list[str], width: int) -> None:
        import polars as pl

        split = pl.Series(rows, dtype=pl.String).str.split(SEPARATOR)
        self._series, self._width = split.list.explode(), width

    def __len__(self) -> int:
        return self._width

    def __getitem__(self, column: Any) -> Any:
        if isinstance(column, slice):
            return [self[index] for index in range(self._width)[column]]
        return np.array(self._series.gather_every(self._width, range(self._width)[column]).to_list(), TEXT)

    def at(self, column: int, rows: IntArray) -> list[str]:
        return self._series.gather(rows * self._width + column).to_list()

    @cached_property
    def numbers(self) -> FloatArray:
        """Columns x rows, with NaN for all but plain numbers."""
        return self._series.cast(float, strict=False).to_numpy().reshape(-1, self._width).T.copy()
