"""A rectangle of cells whose meaning is not yet known."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuroharm.errors import DataError
from neuroharm.readers import headers
from neuroharm.readers.files.cells import TEXT, Cells
from neuroharm.readers.files.numbers import PLAIN, DoubtfulNumberError, Marks, marks_shown_by, number_of
from neuroharm.readers.files.text import all_cleaned, cleaned, factor_of, hints_at, text_of
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure
from neuroharm.study import Account, Factor, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class RawTable:
    label: str
    """What messages call it."""
    names: tuple[str, ...]
    columns: Sequence[NDArray[Any]]
    """Text from files; from a DataFrame, whatever it held."""
    lines: IntArray
    """Where a user finds each row."""
    marks: Marks = field(default_factory=lambda: PLAIN)
    sidecar: Mapping[str, Any] = field(default_factory=dict)
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why each damaged row cannot be trusted."""
    atlas: str = ""
    """Text that may name the atlas: a file's name, or a cell."""
    measure: Measure | None = None
    """What was measured, for the columns that do not say."""
    accounts: tuple[Account, ...] = ()
    """What became of the files and rows that it was made from."""

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, label: str) -> Self:
        names = ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        columns = [_array_of(series) for _, series in frame.items()]
        for level, name in enumerate(frame.index.names):
            if name is not None and str(name) not in names:
                names.append(str(name))
                columns.append(_array_of(frame.index.get_level_values(level)))
        if frame.index.name is None and frame.index.inferred_type == "string" and not _has_ids(names):
            # As the file had it, before read_csv(index_col=0): ids or regions under an empty heading.
            names, columns = ["", *names], [_array_of(frame.index), *columns]
        return cls(label, tuple(name.strip() for name in names), columns, np.arange(1, len(frame) + 1))

    @classmethod
    def of_records(cls, records: Sequence[Mapping[str, Any]], label: str, **details: Any) -> Self:
        names = tuple(dict.fromkeys(name for record in records for name in record))
        columns = [np.array([record.get(name, "") for record in records], dtype=TEXT) for name in names]
        return cls(label, names, columns, np.arange(1, len(records) + 1), **details)

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(key_of, self.names))

    def find(self, keys: Iterable[str]) -> int | None:
        """The column with the first of these keys."""
        return next((self._positions[key] for key in keys if key in self._positions), None)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.keys[::-1], reversed(range(len(self.keys))), strict=True))

    @cached_property
    def is_about_people(self) -> bool:
        is_usual = any(headers.describes_people(key) or key in headers.FAMILY_KEYS for key in self.keys)
        return is_usual or any(hints_at(name, *headers.HINTS) for name in self.names)

    def named(self, name: str) -> int | None:
        """The column that a user means by ``name``."""
        return self.names.index(name) if name in self.names else self.find([key_of(name) or name])

    def renamed(self, new_names: Mapping[str, str]) -> Self:
        """``new_names`` is keyed by the old ones in lower case."""
        if not new_names:
            return self
        new = {old: new_names[old.casefold()] for old in self.names if old.casefold() in new_names}
        sidecar = {new.get(name, name): about for name, about in self.sidecar.items()}
        own = (Account(self.label, old, "renamed", True, f"to {name}") for old, name in new.items())
        names = tuple(new.get(name, name) for name in self.names)
        return replace(self, names=names, sidecar=sidecar, accounts=(*self.accounts, *own))

    def transposed(self) -> Self:
        """The headings become ids. Rows that have no names in the first column become roi_1, roi_2 ..."""
        if self.faults:
            raise DataError(f"{self.place(min(self.faults))} has fewer cells than the header.")
        is_named = (
            len(self.numbers(0)[1]) > 0
            or headers.is_row_number(self.keys[0])
            or self.keys[0] in ("roi", "label")
        )
        rows = self.text(0).labels if is_named else (f"roi_{row + 1}" for row in range(len(self)))
        ids, corner = np.array(self.names[is_named:], dtype=TEXT), self.names[0]
        cells = np.array([column.astype(TEXT) for column in self.columns[is_named:]], dtype=TEXT)
        names = (corner if headers.is_stats_corner(corner) else "participant_id", *(x or "" for x in rows))
        return replace(self, names=names, columns=[ids, *cells.T], lines=np.arange(len(ids)) + 1 + is_named)

    def place(self, row: int) -> str:
        return f"{self.label}, row {self.lines[row]}"

    @cached_property
    def _texts(self) -> dict[int, Factor]:
        return {}

    def text(self, column: int) -> Factor:
        if column not in self._texts:
            self._texts[column] = self._factor(self.columns[column])
        return self._texts[column]

    def _factor(self, cells: NDArray[Any]) -> Factor:
        try:
            codes, distinct = pd.factorize(cells.astype(object) if cells.dtype == TEXT else cells)
        except TypeError:  # A DataFrame's cells can be lists.
            codes, distinct = pd.factorize(np.array([str(cell) for cell in cells], dtype=object))
        return factor_of(codes, all_cleaned(list(map(text_of, distinct.tolist()))))

    def numbers(self, column: int) -> tuple[FloatArray, IntArray]:
        """The column with NaN for what is not a number, and the rows where that is not merely blank."""
        none = np.empty(0, dtype=np.intp)
        own = self.columns
        if isinstance(own, Cells) and self.marks.get(".") and not any(map(cleaned, own.not_numbers(column))):
            return own.numbers[column], none
        cells = self.columns[column]
        if cells.dtype.kind in "fiu":
            return cells.astype(np.float64, copy=False), none
        if cells.dtype == TEXT and self.marks.get("."):
            with suppress(ValueError):
                is_blank = (cells == "") | (cells == "n/a") | (cells == "NA")
                return np.where(is_blank, "nan", cells).astype(np.float64), none
        return self.parsed(self.text(column), self.names[column])

    def parsed(self, text: Factor, name: str) -> tuple[FloatArray, IntArray]:
        marks = marks_shown_by(text.levels) or self.marks
        try:
            numbers = np.array([*(number_of(level, marks) for level in text.levels), np.nan])[text.codes]
        except DoubtfulNumberError as doubt:
            raise DataError(
                f"{self.label}: {doubt} in column {name!r} may have a decimal mark or a thousands separator. "
                "Say which the decimal mark is, with --decimal point or --decimal comma."
            ) from None
        return numbers, np.flatnonzero(np.isnan(numbers) & (text.codes >= 0))


def _has_ids(names: Sequence[str]) -> bool:
    return any(key_of(name) in headers.ID_KEYS or headers.is_moved_corner(name) for name in names)


def _array_of(values: pd.Series | pd.Index) -> NDArray[Any]:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiuO":
        return np.asarray(values.values)
    return np.asarray(values.array, dtype=object)
