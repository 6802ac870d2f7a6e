"""Codes that a model from a file would read as in its training table, though another study's may differ."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from neuroharm.readers.files.text import cleaned, is_code, label_key
from neuroharm.regions.names import key_of
from neuroharm.study import SEX
from neuroharm.study.roles import Roles


class SavedCodes(NamedTuple):
    """One column of a new table, and what the model takes its codes for."""

    column: str
    is_sex: bool
    is_group: bool
    meanings: dict[str, str]

    @property
    def question(self) -> str:
        read = ", ".join(f"{code} as {meaning}" for code, meaning in self.meanings.items())
        same = "same_sex_codes=True" if self.is_sex else f"same_codes={[self.column]}"
        return (
            f"In column {self.column!r} the model would read {read}, as in its training table, but studies "
            f"use such codes both ways round. If they mean the same here, say so with load_model(path, "
            f"{same}). If not, put words in place of the codes, or read the table with neuroharm.load."
        )


def unconfirmed_columns(roles: Roles, same: Collection[str], same_sex_codes: bool) -> frozenset[str]:
    """The keys of the columns that no one has vouched for. Sites have a check of their own."""
    return frozenset(
        key_of(column)
        for column, reading in roles.items()
        if not reading.get("site_column") and not (same_sex_codes and reading.get(f"{SEX}_column"))
    ) - {key_of(column) for column in same}


def saved_codes(frame: pd.DataFrame, roles: Roles, keys: Collection[str]) -> Iterator[SavedCodes]:
    """For each column with one of these ``keys`` that has codes which only ``roles`` explain."""
    readings = {key_of(column): reading for column, reading in roles.items() if key_of(column) in keys}
    for name, cells in frame.items():
        if (reading := readings.get(key_of(str(name)))) and (meanings := _meanings(reading)):
            labels = {label_key(str(cell)) for cell in cells.dropna().unique()}
            if not labels.isdisjoint(map(label_key, meanings)):
                is_sex, is_group = (bool(reading.get(f"{role}_column")) for role in (SEX, "group"))
                yield SavedCodes(str(name), is_sex, is_group, meanings)


def _meanings(reading: Mapping[str, Any]) -> dict[str, str]:
    """Words explain themselves, and a code for a missing value cannot be reversed."""
    controls = dict.fromkeys(reading.get("control_label") or (), "the controls")
    return {
        old: new
        for old, new in (controls | dict(reading.get("recode") or {})).items()
        if (is_code(old) or len(old) == 1) and cleaned(new) and label_key(new) != label_key(old)
    }
