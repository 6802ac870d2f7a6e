"""Repeat scans that have ids of their own, such as ``s01_tp1`` and ``s01_tp2``, as one person's."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, count
from neuroharm.readers.files.text import combinations, relabelled
from neuroharm.readers.headers import HEADINGS, LABELS
from neuroharm.readers.ids import Ids
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.study import AGE, SEX, Column, Factor, IntArray
from neuroharm.study.sessions import DATE, years_of

_ENDING = r"(?m)[-_.](?<=\d.)(?i:{})$"
_NUMBERED = re.compile(r"[-_.](?:(?<=\d.)[tT]?\d+|(?<=..)(?:[tT]\d+|\d))$")
_MOST_VISITS, _NEAR_YEARS = 8, 2
_BY_NUMBERS, _BY_DATES = "the numbers that end their ids", "the dates in their ids"


def with_repeat_scans(catalogue: Catalogue, columns: dict[str, Column]) -> Ids:
    """The scans under the people's ids, where these can be told from the scans' own."""
    scans, options = catalogue.scans, catalogue.options
    if options.repeats == "no" or (options.id_column and not options.repeats):
        return scans
    for person, evidence in _candidates(catalogue, columns):
        old, new = combinations(scans.dataset, scans.person), combinations(scans.dataset, person)
        if new.max() >= old.max() or combinations(scans.dataset, scans.person, person).max() > old.max():
            continue  # It joins no ids, or splits some.
        said = f"By {evidence}, the {len(new)} scans are of {count(new.max() + 1, 'person', 'people')}"
        if not options.repeats and (doubt := _doubt(_frame(scans.person, columns), new, evidence)):
            raise DataError(f"{said}, but {doubt}. If they are, give --repeats yes; if not, --repeats no.")
        catalogue.ledger.note(f"{said}. If they are not, give --repeats no.")
        if combinations(scans.dataset, person, scans.session).max() + 1 == len(new):
            return scans._replace(person=person)
        each = zip(person, scans.person, scans.session, strict=True)
        sessions = Factor.of("_".join(filter(None, own)).removeprefix(f"{x}_") for x, *own in each)
        return Ids(person, sessions, scans.dataset)
    return scans


def _frame(ids: Factor, columns: dict[str, Column]) -> pd.DataFrame:
    known = {name: np.asarray(columns.get(name, np.nan)) for name in (AGE, SEX, "site", "group")}
    return pd.DataFrame({"id": ids.labels, **known})


def _candidates(catalogue: Catalogue, columns: dict[str, Column]) -> Iterator[tuple[Factor, str]]:
    ids, sessions, _ = catalogue.scans
    for field in (x for x in catalogue.fields if x.key in HEADINGS.person and x.key not in catalogue.roles):
        # Under such a heading, two values say who is a patient.
        labels = field.table.text(field.column, field.link.first_rows)
        if len(labels.levels) > 2 and field.table.kind != "phenotype":
            yield Factor.of(x or scan for x, scan in zip(labels, ids, strict=True)), f"column {field.name!r}"
    if sessions.levels and ids.counts.max() == 1:
        pairs = zip(ids.labels, sessions, strict=True)
        yield Factor.of(x.removesuffix(f"_{session}") for x, session in pairs), "the sessions in their ids"
    listed, words = "\n".join(ids.levels), f"{LABELS.baseline.pattern}|{LABELS.visit.pattern}|{DATE}"
    if found := re.search(_ENDING.format(words), listed):
        if re.search(_ENDING.format(LABELS.baseline.pattern), listed):
            words += f"|{LABELS.visit_beside_baseline.pattern}"
        evidence = _BY_DATES if re.search(DATE, found[0]) else f"their ids' endings, such as {found[0]!r}"
        yield relabelled(ids, lambda x: re.sub(_ENDING.format(words), "", x)), evidence
    if len({_NUMBERED.sub("", x) for x in ids.levels}) < len(ids.levels):
        stems = relabelled(ids, lambda x: _NUMBERED.sub("", x))
        yield from [(stems, _BY_NUMBERS)] if _are_like_visits(_frame(ids, columns), stems) else []


def _are_like_visits(scans: pd.DataFrame, stems: Factor) -> bool:
    """Whether most stems keep their sex, at rising or near ages. The people of a site do not."""
    scans = scans.assign(stem=stems.labels, width=scans["id"].str.len()).drop_duplicates("id")
    each = scans[scans.duplicated("stem", keep=False)].sort_values(["width", "id"]).groupby("stem")
    if len(each) < 3 and not all(stem[-1].isdigit() for stem in each.groups):
        return False  # As in sub-1 and sub-2, or HC_1 and PD_1.
    span = (each[AGE].max() - each[AGE].min()).fillna(0)
    is_near = (span <= _NEAR_YEARS) & (each.size() <= min(_MOST_VISITS, len(stems.levels)))
    is_rising = (span > 0) & each[AGE].apply(lambda ages: ages.dropna().is_monotonic_increasing)
    return bool(((each[SEX].nunique() < 2) & (is_near | is_rising)).mean() >= 0.8)


def _doubt(scans: pd.DataFrame, person: IntArray, evidence: str) -> str | None:
    """What speaks against it. A few people do move or fall ill, but namesakes do so at every scan."""
    is_joined = scans["id"].groupby(person).nunique() > 1
    for name, most in ((SEX, 0.0), ("site", 0.5), ("group", 0.5)):
        if (changes := scans[name].groupby(person).nunique()[is_joined] > 1).mean() > most:
            return f"{changes.sum()} of them would change {name}"
    if evidence == _BY_DATES:
        # What precedes a date may be a scanner, so one date of birth must fit all of a person's ages.
        born = scans[AGE] - years_of(Factor.of(scans["id"]))
        ages, births = (x.groupby(person).agg(np.ptp)[is_joined] for x in (scans[AGE], born))
        return None if ((ages == 0) | (births <= 1)).all() else "their ages do not confirm it"
    return "nothing else confirms it" if evidence == _BY_NUMBERS else None
