"""The per-scan columns that have no fixed role, head size, and the choice of covariates."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import Caution, DataError, UsageError, pasteable, suggestion
from neuroharm.readers import headers
from neuroharm.readers.files.text import label_key, with_one_spelling
from neuroharm.readers.measures.values import is_lone_code
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import LARGEST_NUMBER, MISSING_CODES, Field
from neuroharm.readers.people.labels import explained
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Column, Factor, FloatArray, History, Study
from neuroharm.study.columns import EULER, FAMILY, IDENTITY, VERSION, is_missing
from neuroharm.study.history import Question

_RESERVED = (*IDENTITY, AGE, SEX, HEAD_SIZE, FAMILY)
_FEW = 0.1


def numbers_of(field: Field) -> FloatArray:
    numbers, _ = field.numbers()
    return np.where(np.isin(numbers, MISSING_CODES) | (np.abs(numbers) > LARGEST_NUMBER), np.nan, numbers)


def other_columns(catalogue: Catalogue) -> dict[str, Column]:
    """Whatever no role took. One that is in doubt is left out, unless it was asked for as a covariate."""
    asked = {key_of(name) for name in catalogue.options.covariates or ()}
    by_key = defaultdict(list)
    for field in catalogue.fields:
        if field.key not in catalogue.roles and (field.key in asked or not headers.is_row_number(field.key)):
            by_key[field.key].append(field)
    columns: dict[str, Column] = {}
    for key, fields in by_key.items():
        name, own = (
            fields[0].name,
            catalogue if key in asked else Catalogue([], [], catalogue.scans, catalogue.options),
        )
        try:
            columns[f"{name} (unused)" if name in _RESERVED else name] = _column(own, fields, key in asked)
        except DataError:
            if key in asked:
                raise
            catalogue.account(fields, "other", False, "a scan has several values of it")
        else:
            detail = "" if key in asked else "; ".join(own.notes)
            catalogue.account(
                own.recoded(name, fields), "covariate" if key in asked else "clinical", True, detail
            )
    return columns | _processing(catalogue, {key_of(name): column for name, column in columns.items()})


def _column(catalogue: Catalogue, fields: list[Field], is_covariate: bool) -> Column:
    name = fields[0].name
    fields = catalogue.recoded(name, fields)
    is_categorical = fields[0].key == key_of(VERSION)
    for field in fields:
        numbers, is_text = field.numbers()
        is_stray = 0 < is_text.sum() < np.isfinite(numbers).sum() and len(field.text.levels) > 10
        if is_stray and is_covariate:
            stray = field.text[is_text].present
            raise DataError(
                f"{field.place(int(np.argmax(is_text)))}: the covariate {name!r} has text among its numbers. "
                "If it means unknown, give "
                f"{pasteable('--recode', name, *(f'{text}=n/a' for text in stray[:30]))}."
            )
        # Such a column is a score, unless the text is common enough to be a level.
        is_stray = is_stray and is_text.sum() <= _FEW * np.isfinite(numbers).sum()
        catalogue.exclude(is_text & is_stray, name, "text among numbers")
        is_explained = len(field.meanings) > 1 and all(
            label_key(x) in field.meanings for x in field.text.levels
        )
        is_categorical |= (bool(is_text.any()) and not is_stray) or is_explained
    if is_categorical:
        return with_one_spelling(catalogue.take(name, fields, explained, by_session=True))
    column = catalogue.take(name, fields, numbers_of, by_session=True)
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
    has_sizes = study.grid is None and any(region.scales_with_head for region in study.regions)
    if asked is None:
        study, names = _with_defaults(study, has_sizes)
    else:
        names = list(dict.fromkeys(_resolved(study, name) for name in asked if name != NO_COLUMN))
    return replace(
        study, covariates=tuple(names), size_covariate=HEAD_SIZE if HEAD_SIZE in names and has_sizes else None
    )


def _with_defaults(study: Study, has_sizes: bool) -> tuple[Study, list[str]]:
    """Scans that lack a covariate are left out, so where many do, the user must choose what to lose."""
    usual = (AGE, SEX, HEAD_SIZE) if has_sizes else (AGE, SEX)
    names = [name for name in usual if name in study.columns and not is_missing(study.columns[name]).all()]
    n_wrong = sum(
        entry.region == HEAD_SIZE and "smaller" in entry.reason for entry in study.history.exclusions
    )
    n_wrong = (
        min(n_wrong, is_missing(study.columns[HEAD_SIZE]).sum()) if n_wrong else 0
    )  # Some may be excluded.
    notes, questions = list[str](), []
    if has_sizes and HEAD_SIZE not in names:
        notes.append("There is no usable head size (eTIV), so volumes and areas are not adjusted for it.")
    elif has_sizes and n_wrong > _FEW * len(study):
        names.remove(HEAD_SIZE)
        notes.append(
            f"The analyses do not adjust for eTIV: it is smaller than the brain in {n_wrong} of {len(study)} "
            "scans, which is over a tenth, so the rest cannot be trusted. To use it, name it in --covariates."
        )
    counts = ~(
        is_missing(study.group) | np.isnan(study.values[:, :: 1 + len(study.regions) // 20]).all(axis=1)
    )
    for name in names:
        if (n := (is_missing(study.columns[name]) & counts).sum()) > counts.sum() * (
            _FEW if name == HEAD_SIZE else 0.5
        ):
            rest = [other for other in names if other != name] or [NO_COLUMN]
            text = (
                f"{n} of {counts.sum()} scans have no {name}. To leave them out, give "
                f"{pasteable('--covariates', *names)}; to keep them, and not adjust for {name}, give "
                f"{pasteable('--covariates', *rest)}."
            )
            questions.append(Question(name, text))
    return replace(
        study, history=study.history + History(notes=tuple(map(Caution, notes)), questions=tuple(questions))
    ), names


def _resolved(study: Study, name: str) -> str:
    """The study's column that ``name`` means, which may be the heading that a table gave it."""
    known = dict.fromkeys(headers.HEAD_SIZE_KEYS, HEAD_SIZE) | dict.fromkeys(headers.SEX_KEYS, SEX)
    known |= {key_of(x.column or ""): HEAD_SIZE for x in study.history.accounts if x.role == HEAD_SIZE}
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
