"""Per-scan columns. They are plain arrays, because resampling slices a study thousands of times."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuroharm.errors import UsageError, count, listing, suggestion

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]

IDENTITY = ("participant_id", "session_id", "dataset", "site", "group")
AGE, SEX, HEAD_SIZE, FAMILY = "age", "sex", "eTIV", "family_id"
EULER, VERSION = "euler", "freesurfer_version"


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A view that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view


@dataclass(frozen=True, eq=False, repr=False)
class Factor:
    """A categorical column: ``codes`` index the sorted ``levels``, and -1 is missing.

    A slice keeps every level, so codes agree between the folds of one study. Between studies, match
    levels by name with :meth:`codes_in`.
    """

    codes: IntArray
    levels: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "codes", read_only(self.codes))

    @classmethod
    def of(cls, labels: Iterable[object]) -> Self:
        texts = pd.Series(list(labels), dtype=object).map(str, na_action="ignore")
        codes, levels = pd.factorize(texts, sort=True)
        return cls(codes.astype(np.intp), tuple(levels))

    @classmethod
    def constant(cls, label: str | None, length: int) -> Self:
        if label is None:
            return cls(np.full(length, -1, dtype=np.intp), ())
        return cls(np.zeros(length, dtype=np.intp), (label,))

    def __len__(self) -> int:
        return len(self.codes)

    def __eq__(self, other: object) -> BoolArray:  # type: ignore[override]
        """Which rows have that label, or the label of the same row of another column."""
        if isinstance(other, str) and other not in self.levels:
            raise UsageError(f"No scan has the label {other!r}. {suggestion(other, self.levels)}")
        if not isinstance(other, str | Factor) and np.asarray(other).shape != self.codes.shape:
            raise UsageError(
                f"This column holds text ({listing(self.levels)}). Compare it with text, not {other!r}."
            )
        return np.asarray((self.labels == np.asarray(other, dtype=object)) & (self.codes >= 0))

    def __ne__(self, other: object) -> BoolArray:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.object_]:
        return self.labels if dtype is None else self.labels.astype(dtype)

    def __iter__(self) -> Iterator[str | None]:
        return iter(self.labels)

    def __repr__(self) -> str:
        return f"<Factor of {count(len(self), 'scan')}: {self.sizes()}>"

    def sizes(self) -> str:
        """The first few labels, each with its number of rows."""
        return listing((f"{name} ({n:,})" for name, n in zip(self.levels, self.counts, strict=True) if n), 10)

    def __getitem__(self, rows: IntArray | BoolArray | slice) -> Self:
        return type(self)(self.codes[rows], self.levels)

    @property
    def labels(self) -> NDArray[np.object_]:
        """Each row's level, or ``None``."""
        return np.array([*self.levels, None], dtype=object)[self.codes]

    @property
    def counts(self) -> IntArray:
        """Rows per level, zeros included."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    @property
    def present(self) -> tuple[str, ...]:
        """The levels that some row has."""
        return tuple(self.levels[code] for code in np.flatnonzero(self.counts))

    def codes_in(self, levels: Sequence[str]) -> IntArray:
        """Each row's position in ``levels``, or -1 where it is missing or not among them."""
        position = {level: index for index, level in enumerate(levels)}
        return np.array([*(position.get(level, -1) for level in self.levels), -1], dtype=np.intp)[self.codes]

    def is_in(self, *levels: str) -> BoolArray:
        return self.codes_in(levels) >= 0


Column: TypeAlias = FloatArray | Factor


def as_column(series: pd.Series) -> Column:
    """Numbers stay numbers; anything else becomes a factor."""
    if pd.api.types.is_numeric_dtype(series) and not pd.api.types.is_bool_dtype(series):
        return read_only(series.to_numpy(dtype=np.float64, na_value=np.nan, copy=True))
    return Factor.of(series)


def as_factor(column: Column) -> Factor:
    """Numbers become labels, and whole ones lose their ``.0``."""
    if isinstance(column, Factor):
        return column
    return Factor.of(
        None if np.isnan(number) else str(number).removesuffix(".0") for number in column.tolist()
    )


def is_missing(column: Column) -> BoolArray:
    return column.codes < 0 if isinstance(column, Factor) else np.isnan(column)
