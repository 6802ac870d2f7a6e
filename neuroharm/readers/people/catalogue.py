"""Every column that describes the scans, from whichever table. Each role takes its own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers.files.text import cleaned, label_key, relabelled
from neuroharm.readers.headers import SITE_KEYS
from neuroharm.readers.options import NO_COLUMN, PERSON_ROLES, ReadOptions
from neuroharm.readers.people.fields import Field
from neuroharm.readers.people.scans import ScanIds, stacked
from neuroharm.regions.names import key_of
from neuroharm.study import BoolArray, Exclusion, Factor, FloatArray
from neuroharm.study.columns import is_missing
from neuroharm.study.roles import Roles

C = TypeVar("C", Factor, FloatArray)


@dataclass
class Catalogue:
    fields: list[Field]
    scans: ScanIds
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    """The role that took each key."""
    has_no_groups: bool = False
    """Whether nothing says who is a control."""

    def find(self, role: str, named: str | None, usual: Sequence[str]) -> list[Field]:
        """From each table, the named column, or else the first of the usual ones."""
        if named == NO_COLUMN:
            return []
        if named and (found := [f for f in self.fields if f.column == f.link.table.named(named)]):
            return self.recoded(role, found)
        claimed = (getattr(self.options, f"{other}_column") for other in PERSON_ROLES)
        spoken_for = {key_of(name) for name in claimed if name} | self.roles.keys()
        best: dict[object, str] = {}
        ranked = sorted(
            (f for f in self.fields if f.key in usual and f.key not in spoken_for),
            key=lambda f: usual.index(f.key),
        )
        return self.recoded(role, [f for f in ranked if best.setdefault(f.link, f.key) == f.key])

    def recoded(self, role: str, fields: Iterable[Field]) -> list[Field]:
        """With ``--recode`` given under the role's name, and without phenotype files if others will do."""
        recode = self._recode_of(role)
        fields = [replace(f, recode={**recode, **f.recode}) if recode else f for f in fields]
        return [f for f in fields if not f.link.is_fallback] or fields

    def renamed(self, role: str, labels: Factor) -> Factor:
        """``--recode`` for a role that has no column."""
        recode = {label_key(old): cleaned(new) for old, new in self._recode_of(role).items()}
        return relabelled(labels, lambda level: recode.get(label_key(level), level)) if recode else labels

    def _recode_of(self, role: str) -> dict[str, str]:
        return next(
            (levels for name, levels in self.options.recode.items() if key_of(name) == key_of(role)), {}
        )

    def take(
        self,
        role: str,
        fields: Sequence[Field],
        read: Callable[[Field], C],
        tolerance: float = 0,
        by_session: bool = False,
    ) -> C:
        """One column from several tables' versions of it. With ``by_session``, a session's value wins."""
        self.roles |= {one.key: role for one in fields}
        self.notes += [
            f"--recode changed nothing in column {one.name!r}, which has {listing(one.raw.present)}."
            for one in fields
            if one.recode and one.text.levels == one.raw.present and len(one.raw.present) > 1
        ]
        chosen = self.options.participants
        ordered = sorted(
            fields,
            key=lambda f: (
                not (by_session and f.link.by_session),
                not (chosen and not f.link.holds_measures),
            ),
        )
        first, column = ordered[0], read(ordered[0])
        for other in ordered[1:]:
            new = read(other)
            usable = ~is_missing(new)
            if by_session and first.link.by_session and not other.link.by_session:
                # A baseline age says nothing about the one session whose own age is missing.
                person = self.scans.person.codes
                usable &= ~np.isin(person, person[~is_missing(column)]) | (role != "age")
                usable &= is_missing(column)
            differs = usable & ~is_missing(column) & _differs(column, new, tolerance)
            if differs.any():
                self._settle(role, first, other, differs, column, new)
            column = _filled(column, new, usable & is_missing(column))
        return column

    def _settle(self, role: str, first: Field, other: Field, differs: BoolArray, old: C, new: C) -> None:
        if self.options.participants and other.link.holds_measures and not first.link.holds_measures:
            self.notes.append(
                f"{other} differs from {first.link.table.label} in {differs.sum()} scan(s); the latter was "
                "used."
            )
            return
        scan = int(np.argmax(differs))
        one, two = (x.labels[scan] if isinstance(x, Factor) else f"{x[scan]:g}" for x in (old, new))
        option = f"--{role}-column" if first.key != other.key and role in PERSON_ROLES else "--participants"
        is_twice = first.link is other.link and first.key == other.key
        remedy = "Remove one of the columns" if is_twice else f"Correct one, or choose with {option}"
        raise DataError(
            f"{self.scans.name(scan)} has two values of {role}: {one} in column {first.name!r} of "
            f"{first.place(scan)}, and {two} in column {other.name!r} of {other.place(scan)}. {remedy}."
        )

    def readings(self) -> Roles:
        """The options by which each column that took a role could be read again from another table."""
        options, readings = self.options, dict[str, dict[str, Any]]()
        for kind, name in (("id", options.id_column), ("session", options.session_column)):
            if name not in (None, NO_COLUMN):
                readings[str(name)] = {f"{kind}_column": name}
        for one in self.fields:
            role, own = self.roles.get(one.key), dict[str, Any]()
            if role in PERSON_ROLES:
                own[f"{role}_column"] = one.name
            elif options.site_column == NO_COLUMN and one.key in SITE_KEYS:
                own["site_column"] = NO_COLUMN
            if role and role != "family" and (recode := self.recoded(role, [one])[0].recode):
                own["recode"] = dict(recode)
            if option := {"age": "age_unit", "group": "control_label"}.get(role or ""):
                own[option] = getattr(options, option)
            if own:
                readings.setdefault(one.name, {}).update(own)
        return readings

    def exclude(self, cells: BoolArray, column: str, reason: str) -> None:
        if cells.any():
            self.exclusions += self.scans.exclusions(np.flatnonzero(cells), reason, column)
            self.notes.append(f"{cells.sum()} value(s) of {column} count as missing: {reason}.")

    def is_covariate(self, role: str, fields: Iterable[Field] = ()) -> bool:
        asked = self.options.covariates
        return asked is None or not {key_of(role), *(f.key for f in fields)}.isdisjoint(map(key_of, asked))


def _differs(old: C, new: C, tolerance: float) -> BoolArray:
    if isinstance(old, Factor):
        return np.asarray(relabelled(old, label_key).labels != relabelled(new, label_key).labels)
    return ~np.isclose(old, new, rtol=1e-4, atol=tolerance)


def _filled(old: C, new: C, where: BoolArray) -> C:
    if isinstance(old, Factor):
        return stacked([old, new])[np.arange(len(old)) + len(old) * where]
    return np.where(where, new, old)
