"""A table's columns, lined up with the study's scans."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, pasteable
from neuroharm.readers.dialects.headings import Heading
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import agreed, cleaned, is_code, label_key, relabelled
from neuroharm.readers.headers import HEADINGS, LABELS, role_of
from neuroharm.regions.names import key_of
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray
from neuroharm.study.visits import DATE_KEYS


@dataclass(frozen=True, eq=False)
class Link:
    """Row ``rows[i]`` of the table describes scan ``scans[i]``."""

    table: RawTable
    id_column: int | None
    scans: IntArray
    rows: IntArray
    n_scans: int
    by_session: bool = False
    unsure: BoolArray | None = None
    """Scans without a session, which any of the person's sessions here may describe."""

    @cached_property
    def first_rows(self) -> IntArray:
        """For each scan, or -1."""
        return np.append(self.rows, -1)[agreed(self.scans, np.zeros(len(self.scans)), self.n_scans)[0]]

    @cached_property
    def is_in_order(self) -> bool:
        return len(self.table) == self.n_scans and np.array_equal(self.first_rows, np.arange(self.n_scans))

    def rows_for(self, column: int, numbers: FloatArray | None = None) -> IntArray:
        """Each scan's row for this column. Repeated rows must agree on its ``numbers``, or else its text."""
        if len(self.scans) == np.count_nonzero(self.first_rows >= 0):
            return self.first_rows
        cells = self.table.text(column) if numbers is None else numbers
        first, odd = agreed(self.scans, cells[self.rows], self.n_scans)
        for pair in odd if self.unsure is None else odd[~self.unsure[self.scans[odd]]]:
            raise self._conflict(column, self.rows[[first[self.scans[pair]], pair]])
        first[self.scans[odd]] = -1
        return np.append(self.rows, -1)[first]

    def _conflict(self, column: int, rows: IntArray) -> DataError:
        table, (one, two) = self.table, self.table.text(column)[rows]
        times = (c for c, key in enumerate(table.keys) if role_of(key) == "age" or key in DATE_KEYS)
        apart = [table.names[c] for c in times if len(set(table.text(c)[rows])) > 1]
        who, answer = table.text(self.id_column).labels[rows[0]], pasteable("--session-column", *apart[:1])
        return DataError(
            f"{table.label}: rows {table.lines[rows[0]]} and {table.lines[rows[1]]} are both {who}, with "
            f"{table.names[column]} {one} and {two}. If they are repeat scans, name what tells them apart "
            f"with {answer}; if each row is a person, give --id-column none."
        )


@dataclass(frozen=True, eq=False)
class Field:
    link: Link
    column: int
    name: str
    key: str
    heading: Heading
    recode: dict[str, str]
    role: str = ""

    @property
    def table(self) -> RawTable:
        return self.link.table

    @property
    def is_fallback(self) -> bool:
        """Whether it is used only for what no other table has."""
        return self.table.kind in ("spare", "phenotype")

    def __str__(self) -> str:
        return f"Column {self.name!r} of {self.table.label}"

    def place(self, scans: BoolArray) -> str:
        """Where a user finds the first of these."""
        return f"{self.table.place(self._rows[scans][0])}, column {self.name!r}"

    def described(self, entry: str) -> Any:
        """An entry of the column's sidecar, such as ``Units``."""
        sidecar = self.table.sidecar
        about = sidecar.get(self.name) or next((v for k, v in sidecar.items() if key_of(k) == self.key), None)
        return (about.get(entry) or about.get(entry.lower())) if isinstance(about, dict) else None

    @cached_property
    def meanings(self) -> dict[str, str]:
        """The sidecar's ``Levels``, by ``label_key``."""
        levels = x if isinstance(x := self.described("Levels"), dict) else {}
        texts = {code: x.get("Description") if isinstance(x, dict) else x for code, x in levels.items()}
        return {label_key(code): x.strip() for code, x in texts.items() if isinstance(x, str) and x.strip()}

    def meaning(self, level: str) -> str:
        return self.meanings.get(label_key(level), level)

    @cached_property
    def raw(self) -> Factor:
        rows = np.arange(len(self.table))
        if self.role in ("site", "group", "sex", "family") and self.table.find(HEADINGS.event) is not None:
            # A database records these at one event, and they hold at the person's others.
            stating = pd.Series(rows).where(self.table.text(self.column).codes >= 0)
            person = rows if self.link.id_column is None else self.table.text(self.link.id_column).codes
            rows = stating.groupby(person).ffill().groupby(person).bfill().fillna(-1).to_numpy(np.intp)
        return self.table.text(self.column, np.append(rows, -1)[self._rows])

    @cached_property
    def text(self) -> Factor:
        return recoded(self.raw, self.recode, self.meaning)

    def explained(self) -> Factor:
        """Codes give way to their meaning in the sidecar. Words are known to the user, so they stay."""
        return relabelled(self.text, lambda level: self.meaning(level) if is_code(level) else level)

    def numbers(self) -> tuple[FloatArray, BoolArray]:
        """The values, and which scans have text that is not a number."""
        if self.recode:
            return self.table.parsed(self.text, self.name)
        values, is_text = self.table.numbers(self.column)
        return np.append(values, np.nan)[self._rows], np.append(is_text, False)[self._rows]

    @cached_property
    def _rows(self) -> IntArray:
        return self.link.rows_for(self.column)


def recoded(labels: Factor, recode: dict[str, str], meaning: Callable[[str], str] = str) -> Factor:
    """After ``--recode``, which may name a level by its code or by its meaning, and without missing codes."""
    missing = set(map(str, LABELS.missing_codes))
    new = {label_key(old): cleaned(new) for old, new in recode.items()}

    def renamed(level: str) -> str | None:
        key = label_key(level)
        return new.get(key, new.get(label_key(meaning(level)), None if key in missing else level))

    return relabelled(labels, renamed)
