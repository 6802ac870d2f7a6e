"""Age, in years."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, UsageError, listing, pasteable, suggestion
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.headers import HEADINGS, LABELS, role_of
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, Factor, FloatArray, Study
from neuroharm.study.sessions import PER_YEAR, TIME_UNIT, years_since_baseline

_WITH_UNIT = re.compile(rf"(?i)(?:>=?|≥)? *(\d+(?:[.,]\d+)?) *(\+?) *({TIME_UNIT})?")
_RANGE = re.compile(r"(?i)[\[(]?(\d+(?:\.\d+)?) *(?:-|–|—|to|, ) *(\d+(?:\.\d+)?)[\])]? *(?:y\w*)?")
_OLDEST, _CENTENARIAN, _ADULT = 120, 105, 21
_CODES_IF_ALL_UNDER = {80: (99,), 30: (77, 88, 98, 99)}
_LONG_ENOUGH_TO_AGE = 1.5


def read_age(catalogue: Catalogue, site: Factor) -> FloatArray | None:
    options, per_year = catalogue.options, np.full(len(site), np.nan)
    for name, _, unit in (pair.rpartition("=") for pair in options.age_unit_at):
        if not name or not re.fullmatch(TIME_UNIT, unit):
            raise UsageError("--age-unit-at takes SITE=UNIT, where the unit is years, months, weeks or days.")
        problem = f"there is no site {name!r}. {suggestion(name, site.levels)}"
        is_met = name in site.levels or options.participant_label
        catalogue.ledger.require(f"--age-unit-at {name}", is_met, problem)
        per_year[site.is_in(name)] = PER_YEAR[unit[0]]

    def take(source: Catalogue, fields: list[Field]) -> FloatArray:
        return source.take(AGE, fields, lambda field: _years(source, site, per_year, field))

    usual = sorted({one.key for one in catalogue.fields if role_of(one.key) == AGE}, key=_preference)
    if fields := catalogue.find(AGE, usual):
        for one in fields if catalogue.is_covariate(AGE, *fields) and not options.age_column else ():
            # Two columns with an equal claim must agree: months may be what is left over from the years.
            keys = [key for key in usual if _preference(key)[:2] == _preference(one.key)[:2]]
            if len(rivals := [x for x in catalogue.fields if x.link is one.link and x.key in keys]) > 1:
                take(catalogue.trial(), catalogue.for_role(AGE, rivals))
        return take(catalogue, fields)
    # Columns such as AgeMRI_W1 and AgeMRI_W2 serve the sessions that end in those numbers.
    waves = {int(m[1]): one for one in catalogue.fields if (m := HEADINGS.age_by_wave.fullmatch(one.key))}
    wave = relabelled(catalogue.scans.session, lambda x: m[1] if (m := LABELS.wave.fullmatch(x)) else None)
    if wave.levels and set(map(int, wave.levels)) <= waves.keys():
        catalogue.ledger.note("Each scan's age is from the column with its session's number.")
        ages = [take(replace(catalogue, roles={}), [waves[int(number)]]) for number in wave.levels]
        return np.select([wave.is_in(number) for number in wave.levels], ages, np.nan)
    births = (one.name for one in catalogue.unexplained() if HEADINGS.birth.search(one.key))
    # Beside other inputs, scans without an age are left out rather than left unadjusted.
    is_open = options.covariates is None and not options.age_column and catalogue.ledger.demands is None
    if is_open and (names := listing(births)):
        said = f"There is no age column, though there are dates of birth ({names}). Add the ages at the scan"
        catalogue.ledger.ask(AGE, f"{said}, or to go on without them, give --age-column none.")
    catalogue.lacks(AGE, [one for one in catalogue.unexplained(AGE) if np.isfinite(one.numbers()[0]).any()])
    return None


def _preference(key: str) -> tuple[int, bool, int, str]:
    """A bare age beside one of these is the age at entry."""
    when = 0 if re.search("scan|mri", key) else 1 if re.search("visit|session", key) else 2
    return when, bool(re.search("range|bin", key)), len(key), key


def _years(catalogue: Catalogue, site: Factor, by_site: FloatArray, field: Field) -> FloatArray:
    (numbers, is_text), is_needed = field.numbers(), catalogue.is_covariate(AGE, field)
    per_year = np.nan_to_num(by_site, nan=PER_YEAR[_unit(field, catalogue.ledger)])
    years, unknown = numbers / per_year, {}
    for level in field.text[is_text].present if is_text.any() else ():
        if found := _WITH_UNIT.fullmatch(level):
            own = PER_YEAR[found[3][0].lower()] if found[3] else per_year
            years = np.where(field.text.is_in(level), float(found[1].replace(",", ".")) / own, years)
            if found[2] or not level[0].isdigit():
                catalogue.ledger.note(f"An age of {level} counts as {found[1]}.")
        elif is_needed and not LABELS.unknown_age.fullmatch(level):
            ends = _RANGE.fullmatch(level)
            unknown[level] = f"{level}={(float(ends[1]) + float(ends[2])) / 2:g}" if ends else f"{level}=n/a"
    if unknown:
        answer = pasteable("--recode", AGE, *list(unknown.values())[:30])
        said = f"{field.place(field.text.is_in(*unknown))} has {listing(unknown)} where ages are due"
        raise DataError(f"{said}. To take ranges at their midpoints, and text as unknown, give {answer}")
    is_listed = np.isin(numbers, LABELS.missing_codes + LABELS.age_codes)
    is_code = (is_listed & ((numbers < 0) | (per_year == 1))) | np.isinf(numbers)
    is_impossible, is_aged = ~is_code & ((years < 0) | (years > _OLDEST)), ~is_code & (years > _CENTENARIAN)
    n_known = site[np.isfinite(years)].counts
    odd = np.array(site.levels)[site[is_aged].counts > np.maximum(2, 0.1 * n_known)]
    if is_needed and (len(odd) or is_impossible.sum() > 0.1 * np.isfinite(years).sum()):
        unit = "days" if np.median(years[is_impossible | is_aged]) > 12 * _OLDEST else "months"
        is_local = 0 < len(odd) < np.count_nonzero(n_known)
        remedy = ["--age-unit-at", *(f"{x}={unit}" for x in odd)] if is_local else ["--age-unit", unit]
        raise DataError(
            f"{field} has ages such as {years[is_impossible | is_aged][0]:g}, which cannot be years. Give "
            f"their unit, as with {pasteable(*remedy)}, or say what they mean with --recode."
        )
    known = years[np.isfinite(years) & ~is_code & ~is_impossible & ~np.isin(years, (0, 99))]
    is_code |= (years == 0) & (len(known) > 0 and known.min() > 3)
    for limit, codes in _CODES_IF_ALL_UNDER.items():
        others = known[~np.isin(known, codes)]
        is_code |= np.isin(years, codes) & (len(others) >= 10 and others.max() < limit)
    catalogue.exclude(is_code | is_impossible, AGE, "a missing-value code or an impossible age")
    return np.where(is_code | is_impossible, np.nan, years)


def _unit(field: Field, ledger: Ledger) -> str:
    # The NIMH Data Archive defines interview_age in months.
    usual = HEADINGS.age_unit.findall(field.key) or ["months" if field.key == "interviewage" else "years"]
    unit = ledger.options.age_unit or field.described("Units") or usual[0]
    if not (found := re.search(rf"\b({TIME_UNIT})\b", str(unit).lower())):
        raise DataError(f"{field} has the unit {unit!r} in its sidecar. Say what that is with --age-unit.")
    if found[1][0] != "y":
        ledger.note(f"Ages were converted to years from {found[1]}.")
    return found[1][0]


def ask_about_months(study: Study, ledger: Ledger) -> None:
    """Beside sites of children, one that is about twelve times as old may have its ages in months."""
    ages, site = study.numbers(AGE), study.site
    if not (ages <= _OLDEST / 12).any():
        return
    typical = pd.Series(ages).groupby(site.codes).median().drop(-1, errors="ignore")
    old = typical[typical > 5 * typical.min()]
    young, names = pd.Series(ages[~np.isin(site.codes, old.index)]), pd.Index(site.levels)[old.index]
    fits = len(old) and young.max() < _ADULT and (old / 12).between(young.min(), young.max()).all()
    if fits and not any(own.get("age_unit") or own.get("age_unit_at") for own in study.roles.values()):
        months, years = (pasteable("--age-unit-at", *(names + unit)) for unit in ("=months", "=years"))
        said = f"The ages at {listing(names)} are about twelve times those at the other sites"
        ledger.ask(AGE, f"{said}. If they are months, give {months}; if not, {years}.")


def with_age_at_scan(study: Study, ledger: Ledger) -> Study:
    """An age that stays the same for years is the age at baseline, which only the user can confirm."""
    options, sessions, (by_date, by_age) = ledger.options, study.factor("session_id"), study.visits.clocks.T
    if AGE not in study.columns or options.age_at == "scan" or not (options.age_at or sessions.levels):
        return study
    named = pd.Series(years_since_baseline(sessions))
    dated = by_date + named.groupby(study.person).transform("min").fillna(0)
    years = np.where(by_date > 0, dated, named.mask(named.isna() & (study.visit == 0), 0))
    numbers = {key_of(name): x for name, x in study.columns.items() if isinstance(x, np.ndarray)}
    stated = numbers.get("yearsbl", np.full(len(study), np.nan))
    years = np.where(np.isnan(stated), years, stated)
    if options.age_at:
        ledger.note("Each scan's age is that at baseline plus the time since then, where that is known.")
        return study.with_columns(age=study.numbers(AGE) + years)
    gaps = by_age[(study.visit > 0) & (years >= _LONG_ENOUGH_TO_AGE)]
    is_covariate = options.covariates is None or AGE in map(role_of, map(key_of, options.covariates))
    if is_covariate and ((gaps == 0).any() or (stated >= _LONG_ENOUGH_TO_AGE).any()) and not (gaps > 0).any():
        said = "The age never changes between a person's scans, though years pass. If it is that at baseline"
        ledger.ask(AGE, f"{said}, give --age-at baseline to add the time since then; or else --age-at scan.")
    return study
