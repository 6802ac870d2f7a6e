"""Age, in years."""

import re
import shlex
from functools import partial

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import headers
from neuroharm.readers.files.text import relabelled, words_of
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import MISSING_CODES, Field
from neuroharm.study import AGE, BoolArray, FloatArray
from neuroharm.study.sessions import PER_YEAR, TIME_UNIT

_WITH_UNIT = re.compile(rf"(?i)(?:>=?|≥)? *(\d+(?:[.,]\d+)?) *(\+?) *({TIME_UNIT})?")
_RANGE = re.compile(r"(?i)[\[(]?(\d+(?:\.\d+)?) *(?:-|–|—|to|, ) *(\d+(?:\.\d+)?)[\])]? *(?:y\w*)?")
_BY_WAVE = re.compile(r"age(?:at)?(?:mri|scan)?(?:w|wave|v|visit|ses|session|t|tp)(\d+)")
_CODES = (*MISSING_CODES, -99, -9, -1, 777, 888, 999, 9999)
_OLDEST = 120
_WORDS_FOR_UNKNOWN = re.compile(r"(?i)unk(nown)?|missing|none|not .*|refused|#\w+.*")


def read_age(catalogue: Catalogue) -> FloatArray | None:
    usual = sorted({one.key for one in catalogue.fields if headers.is_age(one.key)}, key=_preference)
    if fields := catalogue.find(AGE, catalogue.options.age_column, usual):
        # Whole years in one file may be a year short of exact ages in another.
        return catalogue.take(AGE, fields, partial(_years, catalogue), tolerance=1, by_session=True)
    if (by_wave := _by_wave(catalogue)) is not None:
        return by_wave
    alike = [one.name for one in catalogue.fields if AGE in words_of(one.name)]
    hint = f" If one of {listing(alike)} is the age at the scan, name it with --age-column." if alike else ""
    if catalogue.is_covariate(AGE):
        catalogue.notes.append(f"There is no age column, so nothing adjusts these scans for age.{hint}")
    return None


def _preference(key: str) -> tuple[int, bool, int, str]:
    """A bare age beside one of these is the age at entry."""
    when = 0 if re.search("scan|mri", key) else 1 if re.search("visit|session", key) else 2
    return when, bool(re.search("range|bin", key)), len(key), key


def _by_wave(catalogue: Catalogue) -> FloatArray | None:
    """Columns such as AgeMRI_W1 and AgeMRI_W2, for sessions that end in those numbers."""
    waves = {int(found[1]): one for one in catalogue.fields if (found := _BY_WAVE.fullmatch(one.key))}
    numbers = relabelled(
        catalogue.scans.session, lambda s: m[1] if (m := re.fullmatch(r"\D*0*(\d+)", s)) else None
    )
    if not waves or not numbers.levels or not {int(number) for number in numbers.levels} <= waves.keys():
        return None
    age = np.full(len(numbers), np.nan)
    for number in numbers.levels:
        age = np.where(numbers.is_in(number), _years(catalogue, waves[int(number)]), age)
    used = listing(waves[int(number)].name for number in numbers.levels)
    catalogue.notes.append(f"Each scan's age is from the column with its session's number: {used}.")
    return age


def _years(catalogue: Catalogue, field: Field) -> FloatArray:
    numbers, is_text = field.numbers()
    per_year = PER_YEAR[_unit(catalogue, field)]
    is_code = (np.isin(numbers, _CODES) & ((numbers < 0) | (per_year == 1))) | np.isinf(numbers)
    years = numbers / per_year
    if is_text.any():
        years = np.where(is_text, _from_text(catalogue, field, is_text, per_year), years)
    is_impossible = ~is_code & ((years < 0) | (years > _OLDEST))
    if is_impossible.sum() > 0.1 * np.isfinite(years).sum() and catalogue.is_covariate(AGE, [field]):
        raise DataError(
            f"{field} has ages such as {listing(f'{x:g}' for x in numbers[is_impossible][:3])}, which "
            "cannot be years. Give their unit with --age-unit, or say what they mean with --recode."
        )
    known = years[np.isfinite(years) & ~is_code & (years != 0)]
    is_code |= (years == 0) & (len(known) > 0 and known.min() > 3)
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


def _from_text(catalogue: Catalogue, field: Field, is_text: BoolArray, per_year: float) -> FloatArray:
    text = field.text
    years, unknown = np.full(len(text.levels) + 1, np.nan), []
    for level in text[is_text].present:
        if found := _WITH_UNIT.fullmatch(level):
            own = PER_YEAR[found[3][0].lower()] if found[3] else per_year
            years[text.levels.index(level)] = float(found[1].replace(",", ".")) / own
            if found[2] or not level[0].isdigit():
                catalogue.notes.append(f"An age of {level} counts as {found[1]}.")
        elif not _WORDS_FOR_UNKNOWN.fullmatch(level):
            unknown.append(level)
    if unknown and catalogue.is_covariate(AGE, [field]):
        ranges = [found for level in unknown if (found := _RANGE.fullmatch(level))]
        place = field.place(int(np.argmax(text.is_in(unknown[0]))))
        midpoints = " ".join(shlex.quote(f"{r[0]}={(float(r[1]) + float(r[2])) / 2:g}") for r in ranges[:30])
        remedy = (
            f"For their midpoints, give --recode age {midpoints}"
            if ranges
            else "Give --recode age OLD=NEW, where NEW may be n/a"
        )
        raise DataError(
            f"{place}: column {field.name!r} has {'ranges' if ranges else 'text'} where ages are due: "
            f"{listing(unknown)}. {remedy}"
        )
    return years[text.codes]
