"""The per-scan columns that have no fixed role, head size, and the choice of covariates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, UsageError, listing, suggestion
from neuroharm.readers import headers
from neuroharm.readers.files.text import label_key, with_one_spelling
from neuroharm.readers.measures.values import is_lone_code
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import LARGEST_NUMBER, MISSING_CODES, Field
from neuroharm.readers.people.labels import explained
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Column, Factor, FloatArray, Study
from neuroharm.study.columns import EULER, FAMILY, IDENTITY, VERSION, is_missing

_RESERVED = (*IDENTITY, AGE, SEX, HEAD_SIZE, FAMILY)


def numbers_of(field: Field) -> FloatArray:
    numbers, _ = field.numbers()
    return np.where(np.isin(numbers, MISSING_CODES) | (np.abs(numbers) > LARGEST_NUMBER), np.nan, numbers)


def other_columns(catalogue: Catalogue) -> dict[str, Column]:
    """Whatever no role took. One that is in doubt is left out, unless it was asked for as a covariate."""
    asked = {key_of(name) for name in catalogue.options.covariates or ()}
    by_key = defaultdict(list)
    for field in catalogue.fields:
        is_wanted = field.key in asked or not (field.link.is_fallback or headers.is_row_number(field.key))
        if is_wanted and field.key not in catalogue.roles:
            by_key[field.key].append(field)
    columns: dict[str, Column] = {}
    for key, fields in by_key.items():
        name = fields[0].name
        try:
            column = _column(
                catalogue if key in asked else replace(catalogue, notes=[], roles={}), fields, key in asked
            )
        except DataError:
            if key in asked:
                raise
            continue
        columns[f"{name} (unused)" if name in _RESERVED else name] = column
    return columns | _processing(catalogue, {key_of(name): column for name, column in columns.items()})


def _column(catalogue: Catalogue, fields: list[Field], is_covariate: bool) -> Column:
    name = fields[0].name
    fields = catalogue.recoded(name, fields)
    is_categorical = fields[0].key == key_of(VERSION)
    for field in fields:
        numbers, is_text = field.numbers()
        if is_covariate and 0 < is_text.sum() < np.isfinite(numbers).sum() and len(field.text.levels) > 10:
            raise DataError(
                f"{field.place(int(np.argmax(is_text)))}: the covariate {name!r} has text among its numbers: "
                f"{listing(field.text[is_text].present)}. Give --recode {name} OLD=NEW, where NEW may be n/a."
            )
        is_explained = len(field.meanings) > 1 and all(
            label_key(x) in field.meanings for x in field.text.levels
        )
        is_categorical |= bool(is_text.any()) or is_explained
    if is_categorical:
        return with_one_spelling(catalogue.take(name, fields, explained, by_session=True))
    column = catalogue.take(name, fields, numbers_of, by_session=True)
    if not is_covariate:
        return column
    is_code = is_lone_code(column)
    catalogue.exclude(is_code, name, "a missing-value code")
    return np.where(is_code, np.nan, column)


def _processing(catalogue: Catalogue, by_key: Mapping[str, Column]) -> dict[str, Column]:
    """The Euler number and FreeSurfer's version, from whatever shows them."""
    found: dict[str, Column] = {}
    numbers = {key: column for key, column in by_key.items() if isinstance(column, np.ndarray)}
    if stated := next((key for key in headers.EULER_KEYS if key in numbers), None):
        found[EULER] = numbers[stated]
    elif "surfaceholes" in numbers:
        # Each hemisphere's is 2 - 2 x holes, and this is their mean.
        found[EULER] = 2 - numbers["surfaceholes"]
    elif {"lhsurfaceholes", "rhsurfaceholes"} <= numbers.keys():
        found[EULER] = 2 - numbers["lhsurfaceholes"] - numbers["rhsurfaceholes"]
    if key_of(VERSION) not in by_key:
        keys = {key for field in catalogue.fields for key in field.link.table.keys}
        versions = [
            ("corticalwhitemattervol", "5"),
            ("cerebralwhitemattervol", "6" if "leftthalamusproper" in keys else "7 or later"),
        ]
        codes = np.full(len(catalogue.scans), -1)
        for code, (key, _) in enumerate(versions):
            if key in numbers and ("leftthalamusproper" in keys) != ("leftthalamus" in keys):
                codes[numbers[key] > 0] = code
        if (codes >= 0).any():
            found[VERSION] = Factor(codes, tuple(version for _, version in versions))
    return found


def with_covariates(study: Study, asked: Sequence[str] | None) -> Study:
    scales = [region.scales_with_head for region in study.regions] if study.grid is None else [False]
    if asked is None:
        usual = (AGE, SEX, HEAD_SIZE) if any(scales) else (AGE, SEX)
        names = [
            name for name in usual if name in study.columns and not is_missing(study.columns[name]).all()
        ]
    else:
        names = list(dict.fromkeys(_resolved(study, name) for name in asked if name != NO_COLUMN))
    size_covariate = HEAD_SIZE if HEAD_SIZE in names and any(scales) else None
    notes = []
    if asked is None and any(scales) and HEAD_SIZE not in names:
        notes.append("There is no usable head size (eTIV), so volumes and areas are not adjusted for it.")
    elif (
        asked is None
        and HEAD_SIZE in study.columns
        and study.grid is None
        and not any(r.measure for r in study.regions)
    ):
        notes.append(
            "The regions' names do not say what was measured. For volumes, give --measure volume to adjust "
            "for head size."
        )
    return replace(study, covariates=tuple(names), size_covariate=size_covariate).with_history(notes=notes)


def _resolved(study: Study, name: str) -> str:
    """The study's column that ``name`` means, which may be the heading that a table gave it."""
    known = dict.fromkeys((*headers.HEAD_SIZE_KEYS, "headsize"), HEAD_SIZE) | dict.fromkeys(
        headers.SEX_KEYS, SEX
    )
    known |= {key_of(column): column for column in study.columns}
    for heading, options in study.roles.items():
        known |= {
            key_of(heading): role
            for role in ("site", "group", AGE, SEX)
            if options.get(f"{role}_column") == heading
        }
    column = next((x for x in (name, known.get(key_of(name))) if x in study.columns), None)
    if column is None:
        raise UsageError(
            f"--covariates: there is no column {name!r}. "
            f"{suggestion(name, set(study.columns) - set(IDENTITY))}"
        )
    if column in IDENTITY:
        reasons = {"site": "site is always modelled", "group": "that would hand the models the answer"}
        why = reasons.get(column, "it names the scans")
        raise UsageError(f"--covariates cannot include {name!r}: {why}. Leave it out.")
    return column
