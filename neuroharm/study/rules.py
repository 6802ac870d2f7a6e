"""Rules that pick scans, such as ``age>40``, ``qc=fail,maybe`` or ``site=A&sex=F``. None is run as code."""

import operator
import re
from difflib import get_close_matches

import numpy as np

from neuroharm.errors import UsageError, listing, suggestion
from neuroharm.regions.names import describe, key_of
from neuroharm.study.columns import FAMILY, SEX, BoolArray, Column, Factor, is_missing
from neuroharm.study.study import Study

_CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==?|<|>)\s*([^<>=\s](?:[^<>=]*[^<>=\s])?)\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MISSING = ("n/a", "na")
_SEXES = {"f": "f", "female": "f", "m": "m", "male": "m"}
# An & starts a condition only if a sign follows, so that a site may be called A&M.
_AND = re.compile(r"&(?=[^&]*[<>=]|\s*$)")
_ID_PREFIXES = {"participant_id": "sub-", "session_id": "ses-"}


def column_named(study: Study, name: str, option: str) -> tuple[str, Column]:
    """A per-scan column or a region, by its name here or in the input, whatever its case and punctuation."""
    known = {key_of(column): column for column in study.columns}
    for column, options in study.roles.items():
        for role in ("id", "session", "site", "group", "age", "sex"):
            own = f"{role}_id".replace("id_id", "participant_id") if role in ("id", "session") else role
            if f"{role}_column" in options and own in study.columns:
                known.setdefault(key_of(column), own)
    if found := name if name in study.columns else known.get(key_of(name)):
        return found, study.columns[found]
    regions = {key_of(region): index for index, region in enumerate(study.region_names)}
    if (index := regions.get(key_of(name), regions.get(key_of(describe(name).name)))) is not None:
        return study.region_names[index], study.values[:, index]
    raise UsageError(f"{option}: there is no column {name!r}. {suggestion(name, study.columns)}")


def matching(study: Study, rule: str, option: str) -> BoolArray:
    """The scans that meet every condition of ``rule``. A missing value meets only ``=n/a``."""
    where, matched = f"{option} {rule!r}", np.ones(len(study), dtype=bool)
    for condition in _AND.split(rule):
        if not (parts := _CONDITION.fullmatch(condition)):
            raise UsageError(
                f"{where} is not a rule. Give a column, one of = != < <= > >=, and a value, such as 'age>40' "
                "or qc=fail. In a shell, put quotes around a rule with < or >."
            )
        name, column = column_named(study, parts[1], where)
        if parts[2] in _ORDERS:
            if isinstance(column, Factor):
                raise UsageError(f"{where}: {name} has text ({listing(column.present)}), so use = or !=.")
            matched &= _ORDERS[parts[2]](column, _number(parts[3], where))
        else:
            equal = _equal(name, column, parts[3], where, study.history.n_unselected > 0)
            matched &= ~equal & ~is_missing(column) if parts[2] == "!=" else equal
    return matched


def _equal(name: str, column: Column, wanted: str, where: str, is_part: bool) -> BoolArray:
    def key(label: str) -> str:
        plain = label.strip(" '\"").casefold().removeprefix(_ID_PREFIXES.get(name, ""))
        return _SEXES.get(plain, plain) if name == SEX else plain

    levels = {key(level) for level in column.levels} if isinstance(column, Factor) else set()
    values = [key(wanted)] if key(wanted) in levels else [key(value) for value in wanted.split(",")]
    equal = is_missing(column) & any(value in _MISSING for value in values)
    values = [value for value in values if value not in _MISSING]
    if not isinstance(column, Factor):
        numbers = [_number(value, where) for value in values]
        for value, number in zip(values, numbers, strict=True):
            if re.fullmatch(r"-?[6-9]{3,}", value) and number not in column and is_missing(column).any():
                raise UsageError(f"{where}: a code such as {value} is read as missing. Use {name}=n/a.")
        return equal | np.isin(column, numbers)
    # A value that nobody has may be in a rule that several sites share, but one like another is a slip.
    for value in set(values) - levels:
        is_code = value.isdigit() and levels and not any(level.isdigit() for level in levels)
        is_slip = bool(is_code or re.search("[|;]", value) or get_close_matches(value, levels))
        if name == SEX:
            is_slip = value not in _SEXES or not levels <= _SEXES.keys()
        elif name in ("site", "group", *_ID_PREFIXES):
            # The people whom --participant-label passed over may have it.
            is_slip = not is_part
        if is_slip:
            raise UsageError(
                f"{where}: no scan has the {name} {value!r}. {suggestion(value, column.present)}"
            )
    return equal | column.is_in(*(level for level in column.levels if key(level) in values))


def _number(text: str, where: str) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text):
        raise UsageError(f"{where}: that column has numbers, and {text!r} is not one.")
    return float(text)


def without_ids(study: Study, rule: str) -> str:
    """A valid rule as a report may show it: without the values of a column that tells people apart."""

    def shown(condition: str) -> str:
        if not (parts := _CONDITION.fullmatch(condition)) or parts[2] in _ORDERS or parts[3] in _MISSING:
            return condition
        name, column = column_named(study, parts[1], rule)
        values = column.codes[column.codes >= 0] if isinstance(column, Factor) else column[~np.isnan(column)]
        is_id = (
            name in ("participant_id", FAMILY) or len(np.unique(values)) > len(np.unique(study.person)) / 2
        )
        return f"{parts[1]}{parts[2]}…" if is_id else condition

    return "&".join(map(shown, _AND.split(rule)))
