"""Repeat scans that have ids of their own, such as ``s01_tp1`` and ``s01_tp2``, as one person's."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from neuroharm.readers import headers
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.scans import ScanIds
from neuroharm.study import SEX, Column, Factor, History, IntArray
from neuroharm.study.sessions import DATE

_BASELINE = "bl|baseline|m00?"
_VISITS = (
    rf"{_BASELINE}|(?:ses|session|tp|timepoint|time|visit|wave|scan)[-_]?\d\d?|(?:mr|v|fu)\d"
    rf"|fu|follow-?up|pre|post|{DATE}"
)
_MONTHS_OR_YEARS = r"[my]\d\d?|\d\d?[my]"
# Namesakes at two sites or in two groups are different people, though a few people do move or fall ill.
_AGREEMENT = {SEX: 0.9, "site": 0.5, "group": 0.5}


def with_repeat_scans(
    columns: Mapping[str, Column], history: History, catalogue: Catalogue
) -> tuple[dict[str, Column], History]:
    """``columns`` and ``history`` under the people's ids, where these can be told from the scans' ids."""
    scans = catalogue.scans
    for person, evidence in () if catalogue.options.id_column or len(scans) < 2 else _candidates(catalogue):
        if not _is_credible(person, scans, columns):
            continue
        session = scans.session
        if len(set(zip(_numbered(person, scans), session.codes, strict=True))) < len(scans):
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
        note = (
            f"By {evidence}, the {len(scans)} scans are of {len(set(_numbered(person, scans)))} people. If "
            "they are not, name the column of people's ids with --id-column."
        )
        renamed = {**columns, "participant_id": person, "session_id": session}
        return renamed, replace(history, exclusions=exclusions, notes=(*history.notes, note))
    return dict(columns), history


def _candidates(catalogue: Catalogue) -> Iterator[tuple[Factor, str]]:
    ids, sessions = catalogue.scans.person, catalogue.scans.session
    for field in catalogue.fields:
        if field.key in headers.PERSON_KEYS and field.key not in catalogue.roles:
            text = field.link.table.text(field.column)
            labels = Factor(np.append(text.codes, -1)[field.link.first_rows], text.levels).labels
            # Under such a heading, two values say who is a patient.
            if len(text.levels) > 2:
                own = (label or scan for label, scan in zip(labels, ids.labels, strict=True))
                yield Factor.of(own), f"column {field.name!r}"
    if sessions.levels and ids.counts.max() == 1:
        pairs = zip(ids.labels, sessions.labels, strict=True)
        yield Factor.of(x.removesuffix(f"_{session}") for x, session in pairs), "the sessions in their ids"
    listed = "\n".join(ids.levels)
    if found := _ending(_VISITS).search(listed):
        # Without a baseline among them, M12 is as likely the twelfth man.
        ending = _ending(f"{_VISITS}|{_MONTHS_OR_YEARS}") if _ending(_BASELINE).search(listed) else found.re
        example = "a date" if re.search(DATE, found[0]) else repr(found[0])  # The report shows no date.
        yield relabelled(ids, lambda x: ending.sub("", x)), f"their ids' endings, such as {example}"


def _ending(choices: str) -> re.Pattern[str]:
    return re.compile(rf"(?m)[-_.](?<=\d.)(?i:{choices})$")


def _numbered(person: Factor, scans: ScanIds) -> IntArray:
    return np.unique(scans.dataset.codes * len(person.levels) + person.codes, return_inverse=True)[1]


def _is_credible(person: Factor, scans: ScanIds, columns: Mapping[str, Column]) -> bool:
    """Whether this joins some ids, splits none, and what it joins is alike."""
    new, old = _numbered(person, scans), _numbered(scans.person, scans)
    if new.max() >= old.max() or (_levels_per_person(old, new) > 1).any():
        return False
    is_joined = _levels_per_person(new, old) > 1
    return all(
        (_levels_per_person(new, column.codes)[is_joined] <= 1).mean() >= least
        for name, least in _AGREEMENT.items()
        if isinstance(column := columns.get(name), Factor)
    )


def _levels_per_person(person: IntArray, codes: IntArray) -> IntArray:
    pairs = np.unique(np.stack([person, codes])[:, codes >= 0], axis=1)
    return np.bincount(pairs[0], minlength=person.max() + 1)
