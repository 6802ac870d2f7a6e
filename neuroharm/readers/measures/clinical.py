"""The per-scan columns that have no fixed role: scores, totals, and signs of how scans were processed."""

from collections import defaultdict

import numpy as np

from neuroharm.errors import DataError, pasteable
from neuroharm.readers.files.text import label_key, with_one_spelling
from neuroharm.readers.headers import HEADINGS, LABELS
from neuroharm.readers.measures.values import LARGEST_NUMBER, is_lone_code
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Column, Factor, FloatArray
from neuroharm.study.columns import EULER, FAMILY, IDENTITY, VERSION

_RESERVED = (*IDENTITY, AGE, SEX, HEAD_SIZE, FAMILY)


def other_columns(catalogue: Catalogue) -> dict[str, Column]:
    """Whatever no role took. One that is in doubt is left out, unless it was asked for as a covariate."""
    asked, by_key = set(map(key_of, catalogue.options.covariates or ())), defaultdict(list)
    for one in (one for one in catalogue.fields if one.key not in catalogue.roles):
        if one.key in asked or not HEADINGS.row_number.fullmatch(one.key):
            by_key[one.key].append(one)
    columns: dict[str, Column] = {}
    for key, fields in by_key.items():
        name, source, unused = fields[0].name, catalogue if key in asked else catalogue.trial(), ""
        fields = catalogue.for_role(name, fields)
        try:
            columns[f"{name} (unused)" if name in _RESERVED else name] = _column(source, fields, key in asked)
        except DataError:
            if key in asked:
                raise
            unused = "a scan has several values of it"
        role, how = ("covariate", "") if key in asked else ("clinical", "; ".join(source.ledger.notes))
        for one in fields:
            catalogue.ledger.account(one.table.label, one.name, role, unused, how)
    columns |= _processing(catalogue, {key_of(name): column for name, column in columns.items()})
    # Totals take FreeSurfer 7's names too, so that data sets can share them.
    for one in (one for one in catalogue.fields if one.heading.region.is_total):
        own, known = columns.get(one.name), columns.get(name := one.heading.region.name, np.nan)
        if name != one.name and isinstance(own, np.ndarray) and not isinstance(known, Factor):
            columns[name] = np.where(known > 0, known, one.heading.factor * own)
    return columns


def _column(catalogue: Catalogue, fields: list[Field], is_covariate: bool) -> Column:
    name, is_categorical = fields[0].name, fields[0].key == key_of(VERSION)
    for field in fields:
        numbers, is_text = field.numbers()
        is_stray = 0 < is_text.sum() < np.isfinite(numbers).sum() and len(field.text.levels) > 10
        if is_stray and is_covariate:
            recode = pasteable("--recode", name, *(f"{x}=n/a" for x in field.text[is_text].present[:30]))
            raise DataError(f"{field.place(is_text)} has text among its numbers. If unknown, give {recode}.")
        # Such a column is a score, unless the text is common enough to be a level.
        is_stray = is_stray and 10 * is_text.sum() <= np.isfinite(numbers).sum()
        catalogue.exclude(is_text & is_stray, name, "text among numbers")
        is_categorical |= bool(is_text.any()) and not is_stray
        if len(field.meanings) > 1:
            is_categorical |= all(label_key(level) in field.meanings for level in field.text.levels)
    if is_categorical:
        return with_one_spelling(catalogue.take(name, fields, Field.explained))
    column = catalogue.take(name, fields, _numbers)
    catalogue.exclude(is_code := is_lone_code(column), name, "a missing-value code")
    return np.where(is_code, np.nan, column)


def _numbers(field: Field) -> FloatArray:
    numbers, _ = field.numbers()
    is_code = np.isin(numbers, LABELS.missing_codes) | (np.abs(numbers) > LARGEST_NUMBER)
    return np.where(is_code, np.nan, numbers)


def _processing(catalogue: Catalogue, by_key: dict[str, Column]) -> dict[str, Column]:
    """The Euler number and FreeSurfer's version, from whatever shows them."""
    numbers = {key: column for key, column in by_key.items() if isinstance(column, np.ndarray)}
    eulers: list = [numbers[key] for key in HEADINGS.euler if key in numbers]
    # Each hemisphere's is 2 - 2 x holes, and this is their mean.
    eulers += [2 - sum(numbers[key] for key in keys) for keys in HEADINGS.holes if numbers.keys() >= {*keys}]
    found: dict[str, Column] = {EULER: eulers[0]} if eulers else {}
    keys = {key for field in catalogue.fields for key in field.table.keys}
    is_old, codes = "leftthalamusproper" in keys, np.full(len(catalogue.scans.person), -1)
    for code, key in enumerate(("corticalwhitemattervol", "cerebralwhitemattervol")):
        codes[numbers.get(key, 0) > 0] = code
    if key_of(VERSION) not in by_key and is_old != ("leftthalamus" in keys) and (codes >= 0).any():
        found[VERSION] = Factor(codes, ("5", "6" if is_old else "7 or later"))
    return found
