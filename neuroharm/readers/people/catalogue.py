"""Every column that describes the scans, from whichever table. Each role takes its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from neuroharm.errors import Caution, DataError, count, listing, pasteable
from neuroharm.readers.files.text import cleaned, hints_at, label_key, relabelled
from neuroharm.readers.headers import SITE_KEYS
from neuroharm.readers.options import NO_COLUMN, PERSON_ROLES, ReadOptions
from neuroharm.readers.people.fields import Field, Link
from neuroharm.readers.people.scans import ScanIds, stacked
from neuroharm.regions.names import key_of
from neuroharm.study import Account, BoolArray, Exclusion, Factor, FloatArray, History
from neuroharm.study.columns import is_missing
from neuroharm.study.history import Question
from neuroharm.study.roles import Roles

C = TypeVar("C", Factor, FloatArray)


@dataclass
class Catalogue:
    links: Sequence[Link]
    fields: list[Field]
    scans: ScanIds
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    """The role that took each key."""
    has_no_groups: bool = False
    """Whether nothing says who is a control."""
    questions: list[Question] = field(default_factory=list)
    accounts: list[Account] = field(default_factory=list)

    @property
    def history(self) -> History:
        return History(
            (),
            tuple(self.exclusions),
            tuple(self.notes),
            tuple(self.accounts),
            questions=tuple(self.questions),
        )

    def account(self, fields: Iterable[Field], role: str, is_used: bool = True, reason: str = "") -> None:
        self.accounts += [Account(one.link.table.label, one.name, role, is_used, reason) for one in fields]

    def unexplained(self, *roles: str) -> Iterator[Field]:
        """The columns that no role or option has claimed; with ``roles``, those that hint at one."""
        claimed = self.roles.keys() | set(map(key_of, self.options.columns()))
        for one in self.fields:
            if one.key not in claimed and (not roles or hints_at(one.name, *roles)):
                with suppress(DataError):  # Its repeated rows disagree, so it is not about the scan.
                    if one.text.levels:
                        yield one

    def find(self, role: str, named: str | None, usual: Sequence[str]) -> list[Field]:
        """From each table, the named column, or else the first of the usual ones."""
        if named == NO_COLUMN:
            return []
        alike = [f for f in self.fields if f.key == key_of(named)] if named else []
        if found := [f for f in alike if f.name == named or f.column == f.link.table.named(named or "")]:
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
        recode, is_lasting = self._recode_of(role), role in PERSON_ROLES and role != "age"
        fields = [
            replace(f, recode={**recode, **f.recode}, is_lasting=is_lasting) if recode or is_lasting else f
            for f in fields
        ]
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
        self.account(fields, role)
        self.notes += [
            f"--recode changed nothing in column {one.name!r}."
            for one in fields
            if one.recode and one.text.levels == one.raw.present and len(one.raw.present) > 1
        ]
        chosen = self.options.participants
        ordered = sorted(
            fields,
            key=lambda f: (
                not (by_session and f.link.by_session),
                not (chosen and f.link.kind != "measures"),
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
        if self.options.participants and other.link.kind == "measures" != first.link.kind:
            self.notes.append(
                f"For {count(differs.sum(), 'scan')}, --participants overrules the measures' {role}."
            )
            return
        scan = int(np.argmax(differs))
        one, two = (x.labels[scan] if isinstance(x, Factor) else f"{x[scan]:g}" for x in (old, new))
        if first.key != other.key and role in PERSON_ROLES:
            choices = [pasteable(f"--{role}-column", f.name) for f in (first, other)]
        else:
            files = [
                f.link.table.label
                for f in (first, other)
                if f.link.kind in ("participants", "people", "more")
            ]
            choices = [
                pasteable("--participants", file)
                for file in files
                if first.link is not other.link and Path(file).is_file()
            ]
        remedy = f"Correct one, or give {' or '.join(choices)}" if choices else "Correct or remove one"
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
            elif options.site_column == NO_COLUMN and (
                one.key in SITE_KEYS or hints_at(one.name, "site", "sample")
            ):
                own["site_column"] = NO_COLUMN
            if role and role != "family" and (recode := self.recoded(role, [one])[0].recode):
                own["recode"] = dict(recode)
            for option in {"age": ("age_unit", "age_unit_at", "age_at"), "group": ("control_label",)}.get(
                role or "", ()
            ):
                own[option] = getattr(options, option)
            if own:
                readings.setdefault(one.name, {}).update(own)
        return readings

    def exclude(self, cells: BoolArray, column: str, reason: str) -> None:
        if cells.any():
            self.exclusions += self.scans.exclusions(np.flatnonzero(cells), reason, column)
            self.notes.append(f"In {count(cells.sum(), 'scan')}, {column} counts as missing: {reason}.")

    def lacks(self, role: str, alike: Iterable[Field]) -> None:
        """No column has a usual name for this covariate, though those ``alike`` may hold it."""
        names = list(dict.fromkeys(one.name for one in alike if one.link.kind != "phenotype"))
        if self.is_covariate(role):
            self.notes.append(
                Caution(f"There is no {role} column, so nothing adjusts these scans for {role}.")
            )
        if names and self.options.covariates is None and not getattr(self.options, f"{role}_column"):
            choices = " or ".join(pasteable(f"--{role}-column", name) for name in (*names[:5], NO_COLUMN))
            self.questions.append(
                Question(role, f"The {role} at the scan may be in {listing(names)}. Give {choices}.")
            )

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
