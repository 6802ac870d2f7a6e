"""Age, in years."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, UsageError, listing, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import MISSING_CODES, Field
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, BoolArray, Factor, FloatArray, History, Study
from neuroharm.study.history import Question
from neuroharm.study.sessions import PER_YEAR, TIME_UNIT, years_since_baseline

_WITH_UNIT = re.compile(rf"(?i)(?:>=?|≥)? *(\d+(?:[.,]\d+)?) *(\+?) *({TIME_UNIT})?")
_RANGE = re.compile(r"(?i)[\[(]?(\d+(?:\.\d+)?) *(?:-|–|—|to|, ) *(\d+(?:\.\d+)?)[\])]? *(?:y\w*)?")
_BY_WAVE = re.compile(r"age(?:at)?(?:mri|scan)?(?:w|wave|v|visit|ses|session|t|tp)(\d+)")
_CODES = (*MISSING_CODES, -99, -9, -1, 777, 888, 999, 9999)
_OLDEST, _CENTENARIAN = 120, 105
_OLDEST_BESIDE_A_CODE, _OLDEST_YOUTH = 80, 30
"""If nobody else has reached the first, 99 means unknown; if nobody the second, so do 77, 88 and 98."""
_LONG_ENOUGH_TO_AGE = 1.5
_WORDS_FOR_UNKNOWN = re.compile(r"(?i)unk(nown)?|missing|none|not .*|refused|#\w+.*")


def read_age(catalogue: Catalogue, site: Factor) -> FloatArray | None:
    usual = sorted({one.key for one in catalogue.fields if headers.is_age(one.key)}, key=_preference)
    read = partial(_years, catalogue, site)
    if fields := catalogue.find(AGE, catalogue.options.age_column, usual):
        for one in () if catalogue.options.age_column or not catalogue.is_covariate(AGE, fields) else fields:
            # Two columns with an equal claim must agree: months may be what is left over from the years.
            keys = [key for key in usual if _preference(key)[:2] == _preference(one.key)[:2]]
            if len(rivals := [f for f in catalogue.fields if f.link is one.link and f.key in keys]) > 1:
                trial = Catalogue([], [], catalogue.scans, catalogue.options)
                trial.take(AGE, catalogue.recoded(AGE, rivals), partial(_years, trial, site), tolerance=1)
        # Whole years in one file may be a year short of exact ages in another.
        return catalogue.take(AGE, fields, read, tolerance=1, by_session=True)
    if (by_wave := _by_wave(catalogue, read)) is None:
        catalogue.lacks(
            AGE, [one for one in catalogue.unexplained(AGE) if np.isfinite(one.numbers()[0]).any()]
        )
    return by_wave


def with_age_at_scan(study: Study, options: ReadOptions) -> Study:
    """An age that stays the same for years is the age at baseline, which only the user can confirm."""
    if (
        AGE not in study.columns
        or options.age_at == "scan"
        or not (options.age_at or study.factor("session_id").levels)
    ):
        return study
    named = pd.Series(years_since_baseline(study.factor("session_id")))
    dated = study.visits.clocks[:, 0] + named.groupby(study.person).transform("min").fillna(0)
    stated = next(
        (c for x, c in study.columns.items() if key_of(x) == "yearsbl" and isinstance(c, np.ndarray)), None
    )
    years = np.where(study.visits.clocks[:, 0] > 0, dated, named.mask(named.isna() & (study.visit == 0), 0))
    years = years if stated is None else np.where(np.isnan(stated), years, stated)
    if options.age_at:
        note = "Each scan's age is that at baseline plus the time since then, where that is known."
        return study.with_columns(age=study.numbers(AGE) + years).with_history(notes=[note])
    gaps = study.visits.clocks[(study.visit > 0) & (years >= _LONG_ENOUGH_TO_AGE), 1]
    is_covariate = options.covariates is None or any(headers.is_age(key_of(x)) for x in options.covariates)
    is_stale = (gaps == 0).any() or (stated is not None and (stated >= _LONG_ENOUGH_TO_AGE).any())
    if is_covariate and is_stale and not (gaps > 0).any():
        text = (
            "The age never changes between a person's scans, though years pass. If it is the age at "
            "baseline, give --age-at baseline to add the time since then; or else --age-at scan."
        )
        return replace(study, history=study.history + History(questions=(Question(AGE, text),)))
    return study


def _preference(key: str) -> tuple[int, bool, int, str]:
    """A bare age beside one of these is the age at entry."""
    when = 0 if re.search("scan|mri", key) else 1 if re.search("visit|session", key) else 2
    return when, bool(re.search("range|bin", key)), len(key), key


def _by_wave(catalogue: Catalogue, read: Callable[[Field], FloatArray]) -> FloatArray | None:
    """Columns such as AgeMRI_W1 and AgeMRI_W2, for sessions that end in those numbers."""
    waves = {int(found[1]): one for one in catalogue.fields if (found := _BY_WAVE.fullmatch(one.key))}
    numbers = relabelled(
        catalogue.scans.session, lambda s: m[1] if (m := re.fullmatch(r"\D*0*(\d+)", s)) else None
    )
    if not waves or not numbers.levels or not {int(number) for number in numbers.levels} <= waves.keys():
        return None
    age = np.full(len(numbers), np.nan)
    for number in numbers.levels:
        age = np.where(numbers.is_in(number), catalogue.take(AGE, [waves[int(number)]], read), age)
    catalogue.roles = {key: role for key, role in catalogue.roles.items() if role != AGE}
    catalogue.notes.append("Each scan's age is from the column with its session's number.")
    return age


def _years(catalogue: Catalogue, site: Factor, field: Field) -> FloatArray:
    numbers, is_text = field.numbers()
    per_year = np.full(len(numbers), PER_YEAR[_unit(catalogue, field)])
    for name, _, unit in (pair.rpartition("=") for pair in catalogue.options.age_unit_at):
        if not name or not re.fullmatch(TIME_UNIT, unit):
            raise UsageError("--age-unit-at takes SITE=UNIT, where the unit is years, months, weeks or days.")
        per_year[site.is_in(name)] = PER_YEAR[unit[0]]
    is_code = (np.isin(numbers, _CODES) & ((numbers < 0) | (per_year == 1))) | np.isinf(numbers)
    years = numbers / per_year
    if is_text.any():
        years = np.where(is_text, _from_text(catalogue, field, is_text, per_year), years)
    is_impossible = ~is_code & ((years < 0) | (years > _OLDEST))
    is_aged, n_known = ~is_code & (years > _CENTENARIAN), site[np.isfinite(years)].counts
    odd = [
        x for x, n, of in zip(site.levels, site[is_aged].counts, n_known, strict=True) if n > max(2, 0.1 * of)
    ]
    if (odd or is_impossible.sum() > 0.1 * np.isfinite(years).sum()) and catalogue.is_covariate(AGE, [field]):
        is_local = odd and len(odd) < np.count_nonzero(n_known)
        unit = "days" if np.median(years[is_impossible | is_aged]) > 12 * _OLDEST else "months"
        remedy = (
            pasteable("--age-unit-at", *(f"{x}={unit}" for x in odd)) if is_local else f"--age-unit {unit}"
        )
        raise DataError(
            f"{field} has ages such as {listing(f'{x:g}' for x in numbers[is_impossible | is_aged][:3])}, "
            f"which cannot be years. Give their unit, as with {remedy}, or say what they mean with --recode."
        )
    known = years[np.isfinite(years) & ~is_code & ~is_impossible & ~np.isin(years, (0, 99))]
    is_code |= (years == 0) & (len(known) > 0 and known.min() > 3)
    is_code |= (years == 99) & (len(known) >= 10 and known.max() < _OLDEST_BESIDE_A_CODE)
    young = known[~np.isin(known, (77, 88, 98))]
    is_code |= np.isin(years, (77, 88, 98)) & (len(young) >= 10 and young.max() < _OLDEST_YOUTH)
    catalogue.exclude(is_code | is_impossible, AGE, "a missing-value code or an impossible age")
    return np.where(is_code | is_impossible, np.nan, years)


def _unit(catalogue: Catalogue, field: Field) -> str:
    stated = field.described("Units")
    in_name = re.search(r"years?|yrs?|months?|mos?$|weeks?|wks|days?", field.key)
    # The NIMH Data Archive defines interview_age in months.
    unit = str(stated or (in_name[0] if in_name else "months" if field.key == "interviewage" else "years"))
    found = re.search(rf"(?i)\b({TIME_UNIT})\b", catalogue.options.age_unit or unit)
    if found is None:
        raise DataError(f"{field} has the unit {unit!r} in its sidecar. Say what that is with --age-unit.")
    if found[1][0].lower() != "y":
        catalogue.notes.append(f"Ages were converted to years from {found[1]}.")
    return found[1][0].lower()


def _from_text(catalogue: Catalogue, field: Field, is_text: BoolArray, per_year: FloatArray) -> FloatArray:
    text = field.text
    years, unknown = np.full(len(text), np.nan), []
    for level in text[is_text].present:
        if found := _WITH_UNIT.fullmatch(level):
            own = PER_YEAR[found[3][0].lower()] if found[3] else per_year
            years = np.where(text.is_in(level), float(found[1].replace(",", ".")) / own, years)
            if found[2] or not level[0].isdigit():
                catalogue.notes.append(f"An age of {level} counts as {found[1]}.")
        elif not _WORDS_FOR_UNKNOWN.fullmatch(level):
            unknown.append(level)
    if unknown and catalogue.is_covariate(AGE, [field]):
        ranges = [found for level in unknown if (found := _RANGE.fullmatch(level))]
        place = field.place(int(np.argmax(text.is_in(unknown[0]))))
        new = dict.fromkeys(unknown, "n/a") | {r[0]: f"{(float(r[1]) + float(r[2])) / 2:g}" for r in ranges}
        recode = pasteable("--recode", AGE, *map("=".join, list(new.items())[:30]))
        raise DataError(
            f"{place}: column {field.name!r} has {'ranges' if ranges else 'text'} where ages are due: "
            f"{listing(unknown)}. {'For their midpoints, give' if ranges else 'If they are unknown, give'} "
            f"{recode}"
        )
    return years
