"""Repeat scans that have ids of their own, such as ``s01_tp1`` and ``s01_tp2``, as one person's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, count
from neuroharm.readers import headers
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.study import AGE, SEX, Column, Factor, History
from neuroharm.study.sessions import DATE, years_of

_BASELINE = "bl|base(?:line)?|m00?"
_VISITS = (
    rf"{_BASELINE}|(?:ses|session|tp|timepoint|time|visit|wave|scan)[-_]?\d\d?|(?:mr|v|fu)\d"
    rf"|fu|follow-?up\d?|rescan|retest|\d\d?(?:yrs?|mo)|pre|post|{DATE}"
)
_MONTHS_OR_YEARS = r"[my]\d\d?|\d\d?[my]"
_NUMBERED = re.compile(r"(?i)(?<=\d)[-_.]t?\d+$|(?<=.)[-_.](?:t\d+|\d)$")
_MOST_VISITS, _NEAR_YEARS = 8, 2
_BY_NUMBERS = "the numbers that end their ids"
_DATED = "the dates in their ids"


def with_repeat_scans(
    columns: Mapping[str, Column], history: History, catalogue: Catalogue
) -> tuple[dict[str, Column], History]:
    """``columns`` and ``history`` under the people's ids, where these can be told from the scans' ids."""
    scans, options = catalogue.scans, catalogue.options
    is_off = options.repeats == "no" or (options.id_column and not options.repeats) or len(scans) < 2
    for person, evidence in () if is_off else _candidates(catalogue, columns):
        ids = pd.DataFrame({"dataset": scans.dataset.codes, "old": scans.person.codes, "new": person.codes})
        n_old, n_new, n_both = (
            len(ids.drop_duplicates(["dataset", *x])) for x in (["old"], ["new"], ["old", "new"])
        )
        if n_new >= n_old or n_both > n_old:
            continue  # It joins no ids, or splits some.
        said = f"By {evidence}, the {len(scans)} scans are of {count(n_new, 'person', 'people')}"
        doubt = "nothing else confirms it" if evidence == _BY_NUMBERS else None
        if not options.repeats and (doubt := doubt or _doubt(ids, columns, evidence == _DATED)):
            raise DataError(
                f"{said}, but {doubt}. If they are, give --repeats yes; if each id is a person, --repeats no."
            )
        session = scans.session
        if ids.assign(old=session.codes).duplicated().any():
            each = zip(person.labels, scans.person.labels, session.labels, strict=True)
            session = Factor.of("_".join(filter(None, own)).removeprefix(f"{x}_") for x, *own in each)
        old = zip(scans.dataset.labels, scans.person.labels, scans.session.labels, strict=True)
        new = dict(zip(old, zip(person.labels, session.labels, strict=True), strict=True))
        exclusions = tuple(
            replace(entry, participant_id=who[0], session_id=who[1])
            if (who := new.get((entry.dataset, entry.participant_id, entry.session_id)))
            else entry
            for entry in history.exclusions
        )
        history = replace(history, exclusions=exclusions).extended(
            notes=[f"{said}. If they are not, give --repeats no."]
        )
        return {**columns, "participant_id": person, "session_id": session}, history
    return dict(columns), history


def _candidates(catalogue: Catalogue, columns: Mapping[str, Column]) -> Iterator[tuple[Factor, str]]:
    ids, sessions = catalogue.scans.person, catalogue.scans.session
    for field in catalogue.fields:
        if (
            field.key in headers.PERSON_KEYS
            and field.key not in catalogue.roles
            and field.link.kind != "phenotype"
        ):
            text = field.link.table.text(field.column)
            labels = Factor(np.append(text.codes, -1)[field.link.first_rows], text.levels).labels
            # Under such a heading, two values say who is a patient.
            if len(text.levels) > 2:
                yield (
                    Factor.of(x or scan for x, scan in zip(labels, ids.labels, strict=True)),
                    f"column {field.name!r}",
                )
    if sessions.levels and ids.counts.max() == 1:
        pairs = zip(ids.labels, sessions.labels, strict=True)
        yield Factor.of(x.removesuffix(f"_{session}") for x, session in pairs), "the sessions in their ids"
    listed = "\n".join(ids.levels)
    if found := _ending(_VISITS).search(listed):
        # Without a baseline among them, M12 is as likely the twelfth man.
        ending = _ending(f"{_VISITS}|{_MONTHS_OR_YEARS}") if _ending(_BASELINE).search(listed) else found.re
        evidence = _DATED if re.search(DATE, found[0]) else f"their ids' endings, such as {found[0]!r}"
        yield relabelled(ids, lambda x: ending.sub("", x)), evidence
    if len({_NUMBERED.sub("", x) for x in ids.levels}) < len(ids.levels):
        stems = relabelled(ids, lambda x: _NUMBERED.sub("", x))
        if _are_like_visits(ids, stems, columns):
            yield stems, _BY_NUMBERS


def _are_like_visits(ids: Factor, stems: Factor, columns: Mapping[str, Column]) -> bool:
    """Whether most stems keep their sex, at rising or near ages. The people of a site do not."""
    sex = x.labels if isinstance(x := columns.get(SEX), Factor) else None
    scans = pd.DataFrame({"id": ids.labels, "stem": stems.codes, SEX: sex, AGE: columns.get(AGE, np.nan)})
    scans = scans.iloc[np.lexsort((ids.codes, scans["id"].str.len()))].drop_duplicates("id")
    each = scans[scans.duplicated("stem", keep=False)].groupby("stem")
    if len(each) < 3 and not all(stems.levels[stem][-1].isdigit() for stem in each.size().index):
        return False  # As in sub-1 and sub-2, or HC_1 and PD_1.
    span = (each[AGE].max() - each[AGE].min()).fillna(0)
    is_near = (span <= _NEAR_YEARS) & (each.size() <= min(_MOST_VISITS, len(stems.levels)))
    is_rising = (span > 0) & each[AGE].apply(lambda ages: ages.dropna().is_monotonic_increasing)
    return bool(((each[SEX].nunique() < 2) & (is_near | is_rising)).mean() >= 0.8)


def _ending(choices: str) -> re.Pattern[str]:
    return re.compile(rf"(?m)[-_.](?<=\d.)(?i:{choices})$")


def _doubt(ids: pd.DataFrame, columns: Mapping[str, Column], is_dated: bool) -> str | None:
    """What speaks against it. A few people do move or fall ill, but namesakes do so at every scan."""
    person = [ids["dataset"], ids["new"]]
    is_joined = ids["old"].groupby(person).nunique() > 1
    for name, most in ((SEX, 0.0), ("site", 0.5), ("group", 0.5)):
        if isinstance(column := columns.get(name), Factor):
            changes = (pd.Series(column.labels).groupby(person).nunique() > 1)[is_joined]
            if changes.mean() > most:
                return f"{changes.sum()} of them would change {name}"
    if is_dated and isinstance(scans := columns["participant_id"], Factor):
        # What precedes a date may be a scanner, so one date of birth must fit all of a person's ages.
        age = pd.Series(columns.get(AGE, np.nan), index=ids.index)
        spans = [x.groupby(person).agg(np.ptp)[is_joined] for x in (age, age - years_of(scans))]
        return None if ((spans[0] == 0) | (spans[1] <= 1)).all() else "their ages do not confirm it"
    return None
