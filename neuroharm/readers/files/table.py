"""A rectangle of cells whose meaning is not yet known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from neuroharm.errors import DataError
from neuroharm.readers.files.numbers import PLAIN, Cells, Marks, marks_shown_by, number_of
from neuroharm.readers.files.text import SEPARATOR, cleaned, factor_of, text_of
from neuroharm.readers.headers import HEADINGS, describe_people, hints_at, roles_among
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class RawTable:
    label: str
    """What messages call it."""
    names: tuple[str, ...]
    columns: Cells | Sequence[np.ndarray]
    lines: Sequence[int]
    """Where a user finds each row."""
    marks: Marks = field(default_factory=lambda: PLAIN)
    sidecar: dict[str, Any] = field(default_factory=dict)
    faults: dict[int, str] = field(default_factory=dict)
    """Why each damaged row cannot be trusted."""
    atlas: str = ""
    """Text that may name the atlas: a file's name, or a cell."""
    measure: Measure | None = None
    """What was measured, for the columns that do not say."""
    n_titles: int = 0
    """The rows by the header that are not data."""
    kind: Literal["measures", "participants", "people", "sessions", "more", "spare", "phenotype"] = "measures"
    """Participants and people list everyone. The last two supply only what the others lack."""
    _texts: dict[int, Factor] = field(default_factory=dict, init=False)

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, label: str) -> Self:
        names = ["_".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in frame.columns]
        columns = [_array_of(series) for _, series in frame.items()]
        for level, name in enumerate(frame.index.names):
            if name is not None and str(name) not in names:
                names.append(str(name))
                columns.append(_array_of(frame.index.get_level_values(level)))
        has_ids = any(key_of(x) in HEADINGS.id or HEADINGS.moved_corner.fullmatch(x) for x in names)
        if frame.index.name is None and frame.index.inferred_type == "string" and not has_ids:
            # As the file had it, before read_csv(index_col=0): ids or regions under an empty heading.
            names, columns = ["", *names], [_array_of(frame.index), *columns]
        return cls(label, tuple(map(str.strip, names)), columns, range(1, len(frame) + 1))

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(key_of, self.names))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {key: column for column, key in reversed(list(enumerate(self.keys)))}

    def find(self, keys: Iterable[str]) -> int | None:
        """The column with the first of these keys."""
        return next((self._positions[key] for key in keys if key in self._positions), None)

    def named(self, name: str | None) -> int | None:
        """The column that a user means by ``name``."""
        if name and name in self.names:
            return self.names.index(name)
        return self.find([key_of(name) or name]) if name else None

    @cached_property
    def is_about_people(self) -> bool:
        is_usual = describe_people(*self.keys) or roles_among(self.keys, ["family"])
        return bool(is_usual) or any(hints_at(name, *HEADINGS.hints) for name in self.names)

    def transposed(self) -> Self:
        """The headings become ids. Rows that have no names in the first column become roi_1, roi_2 ..."""
        if self.faults:
            raise DataError(f"{self.place(min(self.faults))} has fewer cells than the header.")
        corner = self.names[0]
        is_label = HEADINGS.row_number.fullmatch(self.keys[0]) or self.keys[0] in ("roi", "label")
        first = 1 if is_label or self.numbers(0)[1].any() else 0
        regions = [x or "" for x in self.text(0)] if first else [f"roi_{row + 1}" for row in range(len(self))]
        names = (corner if HEADINGS.corner.fullmatch(corner) else "participant_id", *regions)
        rows = [SEPARATOR.join([x, *map(str, self.cells(c))]) for c, x in enumerate(self.names) if c >= first]
        cells = Cells(rows, len(names), SEPARATOR, self.marks)
        return replace(self, names=names, columns=cells, lines=range(first + 1, len(self.names) + 1))

    def place(self, row: int | np.intp) -> str:
        return f"{self.label}, row {self.lines[int(row)]}"

    def cells(self, column: int) -> np.ndarray:
        """Text from a file; from a DataFrame, whatever it held."""
        if isinstance(self.columns, Cells):
            return np.array(self.columns.texts(column, range(len(self))), dtype=object)
        return self.columns[column]

    def text(self, column: int | None, rows: IntArray | None = None) -> Factor:
        """A column that is absent is blank, and so is row -1."""
        if column is None:
            return Factor.constant(None, len(self))
        if column not in self._texts:
            try:
                codes, distinct = pd.factorize(self.cells(column))
            except TypeError:  # A DataFrame's cells can be lists.
                codes, distinct = pd.factorize(pd.Series(self.cells(column)).map(str))
            self._texts[column] = factor_of(codes, [cleaned(text_of(cell)) for cell in distinct.tolist()])
        text = self._texts[column]
        return text if rows is None else Factor(np.append(text.codes, -1)[rows], text.levels)

    def numbers(self, column: int) -> tuple[FloatArray, BoolArray]:
        """The column with NaN for what is not a number, and the rows where that is not merely blank."""
        own = self.columns
        numbers = own.numbers[column] if isinstance(own, Cells) else own[column]
        others = own.texts(column, np.isnan(numbers).nonzero()[0].tolist()) if isinstance(own, Cells) else ()
        if numbers.dtype.kind in "fiu" and not any(map(cleaned, set(others))):
            return numbers.astype(np.float64, copy=False), np.zeros(len(self), dtype=bool)
        return self.parsed(self.text(column), self.names[column])

    def parsed(self, text: Factor, name: str) -> tuple[FloatArray, BoolArray]:
        marks = marks_shown_by(text.levels) or self.marks
        try:
            numbers = np.array([*(number_of(level, marks) for level in text.levels), np.nan])[text.codes]
        except DataError as doubt:
            raise DataError(f"{self.label}, column {name!r}: {doubt}") from None
        return numbers, np.isnan(numbers) & (text.codes >= 0)


def _array_of(values: pd.Series | pd.Index) -> np.ndarray:
    is_plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "fiuO"
    return np.asarray(values.values) if is_plain else np.asarray(values.array, dtype=object)
