"""A table's columns, lined up with the study's scans."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import cleaned, label_key, relabelled
from neuroharm.regions.names import key_of
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray
from neuroharm.study.visits import DATE_KEYS

MISSING_CODES = (-99999, -9999, -9998, -9997, -8888, -7777, -999, -998, -997, -888, -777, -666)
LARGEST_NUMBER = 1e30
"""Anything larger stands in for infinity."""
_MISSING_LABELS = frozenset(map(str, MISSING_CODES))


@dataclass(frozen=True, eq=False)
class Link:
    """Row ``rows[i]`` of the table describes scan ``scans[i]``."""

    table: RawTable
    id_column: int | None
    scans: IntArray
    rows: IntArray
    n_scans: int
    by_session: bool = False
    kind: str = "measures"
    """Or the kind of a table of people."""
    unsure: BoolArray | None = None
    """Scans without a session, which any of the person's sessions here may describe."""

    @property
    def is_fallback(self) -> bool:
        """Whether it is used only for what no other table has."""
        return self.kind in ("spare", "phenotype")

    @cached_property
    def first_rows(self) -> IntArray:
        first = np.full(self.n_scans, -1)
        first[self.scans[::-1]] = self.rows[::-1]
        return first

    @cached_property
    def is_in_order(self) -> bool:
        return np.array_equal(self.scans, self.rows)

    @cached_property
    def has_repeats(self) -> bool:
        return len(self.scans) > int(np.count_nonzero(self.first_rows >= 0))


@dataclass(frozen=True, eq=False)
class Field:
    link: Link
    column: int
    recode: Mapping[str, str] = field(default_factory=dict)
    is_lasting: bool = False
    """Whether a blank at one event of a database means the same as at the person's event before."""

    @property
    def name(self) -> str:
        return self.link.table.names[self.column]

    @property
    def key(self) -> str:
        return self.link.table.keys[self.column]

    def __str__(self) -> str:
        return f"Column {self.name!r} of {self.link.table.label}"

    def described(self, entry: str) -> Any:
        """An entry of the column's sidecar, such as ``Units``."""
        sidecar = self.link.table.sidecar
        about = sidecar.get(self.name) or next((v for k, v in sidecar.items() if key_of(k) == self.key), None)
        return (about.get(entry) or about.get(entry.lower())) if isinstance(about, dict) else None

    @cached_property
    def meanings(self) -> dict[str, str]:
        """The sidecar's ``Levels``, by ``label_key``."""
        levels = self.described("Levels")
        if not isinstance(levels, dict):
            return {}
        texts = {code: x.get("Description") if isinstance(x, dict) else x for code, x in levels.items()}
        return {
            label_key(code): text.strip()
            for code, text in texts.items()
            if isinstance(text, str) and text.strip()
        }

    @cached_property
    def raw(self) -> Factor:
        table, ids = self.link.table, self.link.id_column
        text = table.text(self.column)
        codes = text.codes
        if self.is_lasting and ids is not None and table.find(headers.EVENT_KEYS) is not None:
            person = table.text(ids).codes
            filled = pd.Series(codes).mask(codes < 0).groupby(person).ffill().groupby(person).bfill()
            codes = filled.fillna(-1).to_numpy(np.intp)
        return Factor(np.append(codes, -1)[self._rows], text.levels)

    @cached_property
    def text(self) -> Factor:
        """After ``--recode``, which may name a level by its code or by its meaning."""
        recode = {label_key(old): cleaned(new) for old, new in self.recode.items()}

        def recoded(level: str) -> str | None:
            key = label_key(level)
            keys = (key, label_key(self.meanings.get(key, level)))
            return next((recode[k] for k in keys if k in recode), None if key in _MISSING_LABELS else level)

        return relabelled(self.raw, recoded)

    def numbers(self) -> tuple[FloatArray, BoolArray]:
        """The values, and which scans have text that is not a number."""
        if self.recode:
            values, junk = self.link.table.parsed(self.text, self.name)
            return values, np.isin(np.arange(len(values)), junk)
        values, junk = self.link.table.numbers(self.column)
        return np.append(values, np.nan)[self._rows], np.isin(self._rows, junk)

    def place(self, scan: int) -> str:
        return self.link.table.place(self._rows[scan])

    @cached_property
    def _rows(self) -> IntArray:
        link = self.link
        if not link.has_repeats:
            return link.first_rows
        text = link.table.text(self.column)
        codes = relabelled(text, label_key).codes
        known = codes[link.rows] >= 0
        scans, rows = link.scans[known], link.rows[known]
        chosen = link.first_rows.copy()
        chosen[scans[::-1]] = rows[::-1]
        differs = codes[rows] != codes[chosen[scans]]
        for pair in np.flatnonzero(differs if link.unsure is None else differs & ~link.unsure[scans])[:1]:
            first, second = chosen[scans[pair]], rows[pair]
            raise conflict(link, self.name, (first, second), (text.labels[first], text.labels[second]))
        chosen[scans[differs]] = -1
        return chosen


def conflict(link: Link, column: str, rows: tuple[int, int], values: tuple[object, object]) -> DataError:
    table = link.table
    who = "" if link.id_column is None else table.text(link.id_column).labels[rows[0]]
    times = (
        x for x, key in zip(table.names, table.keys, strict=True) if headers.is_age(key) or key in DATE_KEYS
    )
    apart = [x for x in times if len(set(table.text(table.names.index(x)).labels[list(rows)])) > 1]
    return DataError(
        f"{table.label} has conflicting duplicates: rows {table.lines[rows[0]]} and {table.lines[rows[1]]} "
        f"are both {who}, with {column} {values[0]} and {values[1]}. If they are repeat scans, name the "
        f"column that tells them apart with {pasteable('--session-column', *apart[:1])}; if each row is a "
        "person, give --id-column none."
    )
