"""Every column that describes the scans, from whichever table. Each role takes its own."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np

from neuroharm.errors import Caution, DataError, count, listing, pasteable, suggestion
from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.files.text import label_key, relabelled
from neuroharm.readers.headers import ABOUT_PEOPLE, hints_at, role_of
from neuroharm.readers.ids import Ids, naming_columns
from neuroharm.readers.ledger import Ledger, either
from neuroharm.readers.options import NO_COLUMN, PERSON_ROLES, ROLES, ReadOptions
from neuroharm.readers.people.fields import Field, Link
from neuroharm.regions.names import describe, key_of
from neuroharm.study import AGE, BoolArray, Factor, FloatArray
from neuroharm.study.columns import is_missing

C = TypeVar("C", Factor, FloatArray)
_KINDS = {"more": "people", "spare": "people, for what the others lack"}
_REMEMBERED = {AGE: ("age_unit", "age_unit_at", "age_at"), "group": ("control_label",)}


@dataclass
class Catalogue:
    links: list[Link]
    fields: list[Field]
    scans: Ids
    options: ReadOptions
    ledger: Ledger
    roles: dict[str, str] = field(default_factory=dict)
    """The role that took each key."""

    @classmethod
    def of(cls, links: list[Link], regions: set[tuple], scans: Ids, ledger: Ledger) -> Self:
        """With the columns that are neither ``regions``, by table and position, nor part of a scan's name."""
        options, fields = ledger.options, []
        named = set(map(key_of, options.columns(("site", "group", "family"))))
        for link in links:
            table, headings = link.table, headings_of(link.table)
            naming = {c: role for role, c in naming_columns(table, options).items()} | {link.id_column: "id"}
            ledger.account(table.label, None, f"table of {_KINDS.get(table.kind, table.kind)}")
            for c, (name, key) in enumerate(zip(table.names, table.keys, strict=True)):
                if (table, c) in regions:
                    continue
                unused = "" if c in naming else "a row number, or what another column gives"
                ledger.account(table.label, name, naming.get(c, "other"), unused)
                one = Field(link, c, name, key, headings[c], options.recode_of(name))
                is_region = one.is_fallback and describe(name).atlas
                if key in named or ((c not in naming or role_of(key) == AGE) and not is_region):
                    fields.append(one)
        _check_named_columns([link.table for link in links], ledger)
        return cls(links, fields, scans, options, ledger)

    def trial(self) -> Self:
        """One in which a column can be read without a word in the ledger."""
        return replace(self, ledger=Ledger(self.options), roles={})

    def unexplained(self, *roles: str) -> Iterator[Field]:
        """The columns that no role or option has claimed; with ``roles``, those that hint at one."""
        claimed = self.roles.keys() | set(map(key_of, self.options.columns()))
        for one in self.fields:
            with suppress(DataError):  # Its repeated rows disagree, so it is not about the scan.
                if one.key not in claimed and (not roles or hints_at(one.name, *roles)) and one.text.levels:
                    yield one

    def find(self, role: str, usual: list[str]) -> list[Field]:
        """From each table, the column that the role's option names, or else the first of the usual ones."""
        if (name := self.options.column_for(role)) == NO_COLUMN:
            return []
        alike = [one for one in self.fields if one.key == key_of(name)] if name else []
        if named := [one for one in alike if one.name == name or one.column == one.table.named(name)]:
            return self.for_role(role, named)
        claimed = self.roles.keys() | {key_of(self.options.column_for(x) or "") for x in PERSON_ROLES}
        ranked = [one for key in usual if key not in claimed for one in self.fields if one.key == key]
        best = {one.link: one.key for one in reversed(ranked)}
        return self.for_role(role, (one for one in ranked if best[one.link] == one.key))

    def for_role(self, role: str, fields: Iterable[Field]) -> list[Field]:
        """With ``--recode`` given under the role's name, and without fallbacks if others will do."""
        recode = self.options.recode_of(role)
        own = [replace(one, recode={**recode, **one.recode}, role=role) for one in fields]
        return [one for one in own if not one.is_fallback] or own

    def take(self, role: str, fields: list[Field], read: Callable[[Field], C]) -> C:
        """One column from several tables' versions of it. Where it can change, a session's value wins."""
        for one in fields:
            self.roles[one.key] = role
            self.ledger.account(one.table.label, one.name, role)
            if one.recode and one.text.levels == one.raw.present and len(one.raw.present) > 1:
                self.ledger.note(f"--recode changed nothing in column {one.name!r}.")

        def rank(one: Field) -> tuple[bool, bool]:
            is_chosen = bool(self.options.participants) and one.table.kind != "measures"
            return one.link.by_session and role not in ("group", "sex", "family"), is_chosen

        first, *others = sorted(fields, key=rank, reverse=True)
        column, person = read(first), self.scans.person.codes
        for other in others:
            new, is_known = read(other), ~is_missing(column)
            if rank(first)[0] and not rank(other)[0]:
                # A baseline age says nothing about the one session whose own age is missing.
                is_known = np.isin(person, person[is_known]) if role == AGE else is_known
            elif (differs := is_known & ~is_missing(new) & _differs(column, new, role)).any():
                if not (rank(first)[1] and other.table.kind == "measures"):
                    raise self._conflict(role, {first: column, other: new}, differs)
                self.ledger.note(f"For {count(differs.sum(), 'scan')}, the {role} in --participants wins.")
            filled: Any = np.where(is_known, column, new)
            column = Factor.of(filled) if isinstance(column, Factor) else filled
        return column

    def _conflict(self, role: str, both: dict[Field, Any], differs: BoolArray) -> DataError:
        first, other = both
        files = (x.table.label for x in both if x.table.kind in ("participants", "people", "more"))
        choices = either("--participants", *filter(os.path.isfile, files if first.link != other.link else ()))
        if first.key != other.key and role in PERSON_ROLES:
            choices = either(f"--{role}-column", first.name, other.name)
        values = ", and ".join(f"{np.asarray(both[x])[differs][0]} in {x.place(differs)}" for x in both)
        who, remedy = self.scans.name(int(differs.argmax())), f", or give {choices}" if choices else ""
        return DataError(f"{who} has two values of {role}: {values}. Correct or remove one{remedy}.")

    def readings(self) -> dict[str, dict[str, Any]]:
        """The options by which each column that took a role could be read again from another table."""
        options, readings = self.options, dict[str, dict[str, Any]]()
        for kind in (kind for kind in ("id", "session") if options.column_for(kind) not in (None, NO_COLUMN)):
            readings[str(options.column_for(kind))] = {f"{kind}_column": options.column_for(kind)}
        for one in self.fields:
            role = self.roles.get(one.key, "")
            own = {option: getattr(options, option) for option in _REMEMBERED.get(role, ())}
            if role in PERSON_ROLES:
                own[f"{role}_column"] = one.name
            elif role_of(one.key) == "site" or hints_at(one.name, "site", "sample"):
                own |= {"site_column": NO_COLUMN} if options.site_column == NO_COLUMN else {}
            if role not in ("", "family") and (recode := {**options.recode_of(role), **one.recode}):
                own["recode"] = recode
            if own:
                readings.setdefault(one.name, {}).update(own)
        return readings

    def exclude(self, cells: BoolArray, column: str, reason: str) -> None:
        if cells.any():
            self.ledger.losses.append((np.flatnonzero(cells), reason, column))
            self.ledger.note(f"In {count(cells.sum(), 'scan')}, {column} counts as missing: {reason}.")

    def lacks(self, role: str, alike: Iterable[Field]) -> None:
        """No column has a usual name for this covariate, though those ``alike`` may hold it."""
        names = list(dict.fromkeys(one.name for one in alike if one.table.kind != "phenotype"))
        if self.is_covariate(role):
            self.ledger.note(Caution(f"There is no {role} column, so nothing is adjusted for {role}."))
        if names and self.options.covariates is None and not self.options.column_for(role):
            choices = either(f"--{role}-column", *names[:5], NO_COLUMN)
            self.ledger.ask(role, f"The {role} at the scan may be in {listing(names)}. Give {choices}.")

    def is_covariate(self, role: str, *fields: Field) -> bool:
        asked = self.options.covariates
        return asked is None or not {role, *(one.key for one in fields)}.isdisjoint(map(key_of, asked))


def _check_named_columns(tables: list, ledger: Ledger) -> None:
    options, files = ledger.options, listing(dict.fromkeys(table.label for table in tables), 3)
    named = [(f"--{role}-column", options.column_for(role) or NO_COLUMN) for role in ROLES]
    named += [("--recode", name) for name in options.recode if key_of(name) not in ABOUT_PEOPLE]
    for option, name in (pair for pair in named if pair[1] != NO_COLUMN):
        is_met = any(table.named(name) is not None for table in tables)
        hint = "" if is_met else suggestion(name, {x for table in tables for x in table.names if x})
        ledger.require(pasteable(option, name), is_met, f"no column {name!r} in {files}. {hint}")
    if options.column_names:
        is_met = any(entry.role == "renamed" for entry in ledger.accounts.values())
        ledger.require("--column-names", is_met, f"{options.column_names} lists none of the headings.")


def _differs(old: C, new: C, role: str) -> BoolArray:
    if isinstance(old, Factor):
        return np.asarray(relabelled(old, label_key).labels != relabelled(new, label_key).labels)
    # Whole years in one file may be a year short of exact ages in another.
    return ~np.isclose(old, new, rtol=1e-4, atol=role == AGE)
