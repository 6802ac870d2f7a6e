"""Matches the rows of the tables of people to the scans."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from neuroharm.errors import DataError, count, listing
from neuroharm.readers import ids
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import relabelled
from neuroharm.readers.headers import HEADINGS, has_other_meaning, roles_among
from neuroharm.readers.ids import Ids, counts_rows, identify, person_key, session_key
from neuroharm.readers.ledger import Ledger, either
from neuroharm.readers.people.fields import Link
from neuroharm.study import Exclusion, Factor

_BY_CHANCE = 0.1
"""A column that matches under this share of what another does is no rival to it."""


class _NoMatchError(DataError):
    """A table that describes none of the scans."""


def link_people(
    tables: Iterable[RawTable], measures: list[Link], scans: Ids, ledger: Ledger, must_match: bool
) -> list[Link]:
    """With ``must_match``, a table that alone has the groups, sites, ages or sexes has to be joined."""
    options, links, unjoined = ledger.options, list(measures), {}
    headings = {link.table.keys[link.id_column] for link in measures if link.id_column is not None}
    for table in tables:
        try:
            links.append(_link(table, _id_column(table, headings, scans, ledger), scans, ledger))
        except DataError as problem:
            is_absent = isinstance(problem, _NoMatchError)
            is_vital = not is_absent and table.kind != "spare" and table.is_about_people
            if is_vital or (table.kind == "participants" and not (is_absent and options.participant_label)):
                raise
            if table.kind in ("people", "more") and must_match and not options.participant_label:
                unjoined[table] = problem
            why = "none of its ids and sessions is a scan's" if is_absent else "its ids are in doubt"
            ledger.pass_over(table.label, table.names, why)
    for table, cause in unjoined.items():
        known = roles_among(key for link in links for key in link.table.keys)
        lacking = (x for x in roles_among(table.keys) if x not in known and not options.column_for(x))
        if answer := " ".join(f"--{role}-column none" for role in lacking):
            raise DataError(f"{cause} To go on without it, give {answer}.")
    return links


def _link(table: RawTable, column: int, scans: Ids, ledger: Ledger) -> Link:
    options, rows_of, (who, _) = ledger.options, defaultdict(list), identify(table, column, ledger.options)
    person, sessions = _matching(who.person, scans), ids.spelt_like(who.session, scans.session)
    datasets = scans.dataset.levels if len(scans.dataset.present) > 1 else ()
    for row, (key, *rest) in enumerate(Ids(person, relabelled(sessions, session_key), who.dataset).labels()):
        rows_of[key].append((row, *rest))
    ours = Ids(relabelled(scans.person, person_key), relabelled(scans.session, session_key), scans.dataset)
    pairs, unsure = [], np.zeros(len(scans.person), dtype=bool)
    for scan, (key, session, dataset) in enumerate(ours.labels()):
        own = [(row, s) for row, s, d in rows_of.get(key, ()) if d == dataset or d not in datasets]
        if scans.session.levels:
            general = [x for x in own if session is None or x[1] in (None, session.split("_")[0])]
            own = [x for x in own if x[1] == session] or general
        unsure[scan] = session is None and len({s for _, s in own}) > 1
        pairs += [(scan, row) for row, _ in own]
    if not pairs:
        raise _NoMatchError(
            f"{table.label} has the sessions {listing(who.session.present)}, but the measures have "
            f"{listing(scans.session.present)}. Use the same names in both, or see --session-column."
        )
    if unsure.any() and table.kind != "phenotype":
        some = count(unsure.sum(), "scan")
        ledger.note(f"For {some} without a session, several are listed. Where they differ, it is unknown.")
    if not set(person.levels) <= set(map(person_key, who.person.present)):
        ledger.note("Some of the people's ids match the measures' only apart from leading zeros.")
    if table.kind in ("participants", "people") and not (options.participant_label or options.session_label):
        absent, name = who.person[person.codes < 0].present, None if datasets else scans.dataset.present[0]
        ledger.exclusions += [Exclusion("listed, but has no measures", x, None, name) for x in absent]
    own_scans, rows = np.array(pairs).T
    return Link(table, column, own_scans, rows, len(unsure), bool(who.session.levels), unsure)


def _id_column(table: RawTable, headings: set[str], scans: Ids, ledger: Ledger) -> int:
    """The column that is named, or headed as the measures' ids are, or else the only one that matches."""
    options, keys, wanted = ledger.options, table.keys, set(map(person_key, scans.person.present))
    usual = ids.id_column_of(table, options)
    plain = [column for column, key in enumerate(keys) if not has_other_meaning(key)]
    others = [column for column, key in enumerate(keys) if key in (*HEADINGS.id, *headings - {""})]
    others = sorted(others + [column for column in plain if HEADINGS.id_like.fullmatch(keys[column])])
    if usual is not None and counts_rows(table, usual):
        # Row numbers match numbered scans by chance, while the ids may be under any heading.
        others += [c for c in plain if len(wanted.intersection(table.text(c).levels)) > 0.9 * len(wanted) > 9]
    tried = dict.fromkeys([usual, *(others if table.named(options.id_column) is None else ())])
    matches = {c: _matching(identify(table, c, options)[0].person, scans) for c in tried if c is not None}
    ranked = sorted(matches, key=lambda column: -len(matches[column].levels))
    rivals = [c for c in ranked if len(matches[c].levels) > _BY_CHANCE * len(matches[ranked[0]].levels)]
    if not rivals:
        theirs, ours = listing(table.text(usual).levels, 3) or "absent", listing(scans.person.present, 3)
        said = f"{table.label} describes none of the scans. Its ids are {theirs}; the measures have {ours}"
        raise _NoMatchError(f"{said}. Name the right column with --id-column, or file with --participants.")
    # A bare "id" may be a row number in one file and the person in another.
    sure = [column for column in rivals if keys[column] in headings - {"id", ""}]
    sure += [c for c in rivals if keys[c] == "participantid" and not counts_rows(table, c)]
    best = (sure or rivals)[0]
    for other, found in () if sure else matches.items():
        differs = other in rivals and ((found.codes >= 0) & (found.labels != matches[best].labels)).any()
        if differs or (other != best and counts_rows(table, best) and keys[other] in headings):
            choices = either("--id-column", table.names[best], table.names[other])
            raise DataError(f"Two columns of {table.label} could hold the ids, and disagree. Give {choices}.")
    return best


def _matching(people: Factor, scans: Ids) -> Factor:
    """Each row's person, if they have a scan. 7 is a spreadsheet's 007, if that leaves no doubt."""
    keys, wanted = relabelled(people, person_key), set(map(person_key, scans.person.present))
    theirs, ours = (Counter(x.lstrip("0") for x in side if x.isdigit()) for side in (keys.levels, wanted))
    padded = {key.lstrip("0"): key for key in wanted if key.isdigit()}

    def restored(key: str) -> str | None:
        bare = key.lstrip("0")
        is_safe = key.isdigit() and theirs[bare] == ours[bare] == 1 and bare in (key, padded[bare])
        return padded[bare] if is_safe else key if key in wanted else None

    return relabelled(keys, restored)
