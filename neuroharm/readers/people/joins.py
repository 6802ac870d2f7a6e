"""Matches the rows of the tables of people to the scans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DataError, count, listing, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.ids import (
    Identities,
    counts_rows,
    id_column_of,
    identify,
    person_key,
    session_key,
    spelt_like,
)
from neuroharm.readers.layouts.people_files import PeopleTable
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.people.fields import Link
from neuroharm.readers.people.scans import ScanIds
from neuroharm.study import Account, Exclusion, Factor, History

_ID_LIKE = re.compile(r".*(id|subj|subject|participant|code|name|number)\d?")
_BY_CHANCE = 0.1
"""A column that matches under this share of what another does is no rival to it."""


class _Ids(NamedTuple):
    column: int
    who: Identities
    keys: Factor
    """Each row's person, where they have a scan."""


class _NoMatchError(DataError):
    """A table that describes none of the scans."""


@dataclass
class People:
    links: list[Link] = field(default_factory=list)
    history: History = field(default_factory=History)


def link_people(
    tables: Iterable[PeopleTable],
    measures: Sequence[Link],
    scans: ScanIds,
    options: ReadOptions,
    must_match: bool,
) -> People:
    """With ``must_match``, a table that alone has the groups, sites, ages or sexes has to be joined."""
    people, unjoined = People(), []
    headings = {link.table.keys[link.id_column] for link in measures if link.id_column is not None}
    for table, kind in tables:
        try:
            _link(PeopleTable(table, kind), _ids(table, headings, scans, options), scans, options, people)
        except DataError as problem:
            is_absent = isinstance(problem, _NoMatchError)
            is_needed = kind == "participants" or (
                not is_absent and kind != "spare" and table.is_about_people
            )
            if is_needed and not (is_absent and options.participant_label):
                raise
            unjoined += [(table, problem)] * (kind in ("people", "more"))
            reason = "none of its ids and sessions is a scan's" if is_absent else "its ids are in doubt"
            people.history += History(
                accounts=tuple(Account(table.label, x, "other", False, reason) for x in (None, *table.names))
            )
    known = headers.roles_among(key for link in (*measures, *people.links) for key in link.table.keys)
    for table, why in unjoined if must_match and not options.participant_label else ():
        if lacking := [
            x
            for x in headers.roles_among(table.keys)
            if x not in known and not getattr(options, f"{x}_column")
        ]:
            raise DataError(
                f"{why} To go on without it, give {' '.join(f'--{x}-column none' for x in lacking)}."
            )
    return people


def _link(listed: PeopleTable, ids: _Ids, scans: ScanIds, options: ReadOptions, people: People) -> None:
    (table, kind), (column, who, keys) = listed, ids
    by_dataset, rows_of = len(scans.dataset.present) > 1, defaultdict(list)
    sessions = relabelled(spelt_like(who.session, scans.session), session_key).labels
    for row, (key, session, dataset) in enumerate(
        zip(keys.labels, sessions, who.dataset.labels, strict=True)
    ):
        rows_of[key].append(
            (row, session, dataset if by_dataset and dataset in scans.dataset.levels else None)
        )
    pairs, unsure = [], np.zeros(len(scans), dtype=bool)
    each = scans.person_keys.labels, relabelled(scans.session, session_key).labels, scans.dataset.labels
    for scan, (key, session, dataset) in enumerate(zip(*each, strict=True)):
        own = [(row, s) for row, s, d in rows_of.get(key, ()) if d in (None, dataset)]
        if session is not None or scans.session.levels:
            general = [x for x in own if session is None or x[1] in (None, session.split("_")[0])]
            own = [x for x in own if x[1] == session] or general
        unsure[scan] = session is None and len({s for _, s in own}) > 1
        pairs += [(scan, row) for row, _ in own]
    if not pairs:
        raise _NoMatchError(
            f"{table.label} has the sessions {listing(who.session.present)}, but the measures have "
            f"{listing(scans.session.present)}. Give the sessions the same names in both. If one column is "
            "not the sessions, name another with --session-column, or give it as none."
        )
    notes = []
    if unsure.any() and kind != "phenotype":
        notes.append(
            f"For {count(unsure.sum(), 'scan')} without a session, several are listed. Whatever differs "
            "between those sessions counts as unknown."
        )
    if not set(keys.levels) <= set(map(person_key, who.person.present)):
        notes.append("Some of the people's ids match the measures' only apart from leading zeros.")
    is_roll = kind in ("participants", "people") and not (options.participant_label or options.session_label)
    absent, dataset = (
        who.person[keys.codes < 0].present * is_roll,
        None if by_dataset else scans.dataset.present[0],
    )
    people.history = people.history.extended(
        (Exclusion("listed, but has no measures", x, None, dataset) for x in absent), notes
    )
    own_scans, rows = np.array(pairs).T
    people.links.append(
        Link(table, column, own_scans, rows, len(scans), bool(who.session.levels), kind, unsure)
    )


def _ids(table: RawTable, headings: set[str], scans: ScanIds, options: ReadOptions) -> _Ids:
    """The column that is named, or headed as the measures' ids are, or else the only one that matches."""
    usual, wanted = id_column_of(table, options), set(scans.person_keys.levels)
    others = [
        column
        for column, key in enumerate(table.keys)
        if key in (*headers.ID_KEYS, *headings - {""})
        or (_ID_LIKE.fullmatch(key) and not headers.has_other_meaning(key))
    ]
    if usual is not None and counts_rows(table, usual):
        # Row numbers match numbered scans by chance, while the ids may be under any heading.
        plain = (c for c, key in enumerate(table.keys) if not headers.has_other_meaning(key))
        others += [c for c in plain if len(wanted.intersection(table.text(c).levels)) > 0.9 * len(wanted) > 9]
    is_named = options.id_column and table.named(options.id_column) is not None
    tried = []
    for column in (
        column for column in dict.fromkeys([usual, *([] if is_named else others)]) if column is not None
    ):
        who = identify(table, column, options)
        tried.append(_Ids(column, who, _matching(relabelled(who.person, person_key), wanted)))
    most = max((len(ids.keys.levels) for ids in tried), default=0)
    if not most:
        theirs = (
            f"Its ids are {listing(tried[0].who.person.present, 3) or 'absent'}"
            if tried
            else "It has no id column"
        )
        raise _NoMatchError(
            f"{table.label} describes none of the scans. {theirs}; the measures have "
            f"{listing(scans.person.present, 3)}. Name the right column with --id-column, or file with "
            "--participants."
        )
    rivals = sorted(
        (ids for ids in tried if len(ids.keys.levels) > _BY_CHANCE * most),
        key=lambda ids: -len(ids.keys.levels),
    )
    # A bare "id" may be a row number in one file and the person in another.
    sure = [ids for ids in rivals if table.keys[ids.column] in headings - {"id", ""}]
    sure += [
        x for x in rivals if table.keys[x.column] == "participantid" and not counts_rows(table, x.column)
    ]
    if sure:
        return sure[0]
    best = rivals[0]
    for other in tried:
        differs = (other.keys.codes >= 0) & (other.keys.labels != best.keys.labels)
        is_rival = len(other.keys.levels) > _BY_CHANCE * most and differs.any()
        if is_rival or (
            other is not best and counts_rows(table, best.column) and table.keys[other.column] in headings
        ):
            one, two = (table.names[ids.column] for ids in (best, other))
            raise DataError(
                f"In {table.label}, either {one!r} or {two!r} could hold the measures' ids, and they "
                f"disagree. Give {pasteable('--id-column', one)} or {pasteable('--id-column', two)}."
            )
    return best


def _matching(keys: Factor, wanted: set[str]) -> Factor:
    """A spreadsheet turns 007 into 7. They are matched only if neither side has any other such number."""
    theirs, ours = (
        Counter(key.lstrip("0") for key in side if key.isdigit()) for side in (keys.levels, wanted)
    )
    padded = {key.lstrip("0"): key for key in wanted if key.isdigit()}

    def restored(key: str) -> str | None:
        bare = key.lstrip("0")
        is_safe = key.isdigit() and theirs[bare] == ours[bare] == 1 and bare in (key, padded[bare])
        return padded[bare] if is_safe else key if key in wanted else None

    return relabelled(keys, restored)
