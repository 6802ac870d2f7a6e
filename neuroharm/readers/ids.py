"""Who each row is: a person and a session, from columns or from a name such as ``sub-01_ses-2``."""

import re
from string import digits
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DataError, pasteable
from neuroharm.readers.files.entities import entity_in
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import factor_of, label_key, relabelled
from neuroharm.readers.headers import HEADINGS, LABELS, has_corner, has_other_meaning, role_of, words_of
from neuroharm.readers.options import NO_COLUMN, ReadOptions
from neuroharm.regions.names import describe
from neuroharm.study import BoolArray, Factor, IntArray
from neuroharm.study.sessions import is_follow_up

_IMAGE_ENDING = re.compile(r"(?i)\.(nii(\.gz)?|mg[zh])$")
_ENTITIES = r"(?:_[a-z]+-[a-z0-9+]+)*"
_BIDS_NAME = re.compile(rf"(?i)(sub-[a-z0-9+]+)({_ENTITIES})(_(T[12]w|FLAIR)\w*)?(\.nii(\.gz)?|\.mg[zh])?")
_WITH_SESSION = re.compile(rf"(?i)(.+?)[_/](ses-[a-z0-9+]+{_ENTITIES})")
_MAY_BE_COMPOUND = re.compile(r"(?i)[./\\]|sub-[^_\n]*_|_ses-")


class Ids(NamedTuple):
    person: Factor
    session: Factor
    """With any run or other entities, so that each scan has its own."""
    dataset: Factor

    def take(self, rows: IntArray | BoolArray) -> "Ids":
        return Ids(*(part[rows] for part in self))

    def labels(self) -> list[tuple]:
        return list(zip(*(part.labels for part in self), strict=True))

    def name(self, row: int | np.intp) -> str:
        return " ".join(part.levels[part.codes[row]] for part in self[:2] if part.codes[row] >= 0)


def parse_name(name: str) -> tuple[str, str | None]:
    """The person and the session."""
    # pandas writes whole numbers so when their column has a blank.
    if name.endswith(".0") and name[:-2].isdecimal():
        return name[:-2], None
    if name.startswith(("/", "./", "../")) or name.endswith("/") or _IMAGE_ENDING.search(name):
        name = name_from_path(re.split(r"[/\\]", name.rstrip("/"))) or name
    scan, _, template = name.rstrip("/").partition(".long.")
    if bids := _BIDS_NAME.fullmatch(scan):
        return bids[1], bids[2][1:] or None
    parts = _WITH_SESSION.fullmatch(scan)
    if template and scan:
        return template, parts[2] if parts and parts[1] == template else scan
    return (parts[1], parts[2]) if parts else (name.rstrip("/") or name, None)


def name_from_path(parts: list[str] | tuple[str, ...]) -> str | None:
    """The innermost ``sub-`` name, with the session of any ``ses-`` folder on the way."""
    name = next((part for part in reversed(parts) if part.startswith("sub-")), None)
    session = next((part for part in reversed(parts) if part.startswith("ses-")), None)
    if name is None or session is None or "_ses-" in name:
        return name
    person = entity_in(name, "subject")
    return f"{person}_{session}{name.removeprefix(person)}" if person else name


def person_key(person: str) -> str:
    """Ids match with or without ``sub-`` and in any case. Leading zeros count."""
    key = person.casefold().removeprefix("sub-")
    return _IMAGE_ENDING.sub("", key) if "." in key else key


def session_key(session: str) -> str:
    return "_".join(label_key(part.removeprefix("ses-")) for part in session.casefold().split("_"))


def spelt_like(sessions: Factor, model: Factor) -> Factor:
    """``V1`` and ``V2`` as the model's ``1`` and ``2``, if the two share no name and start at one number."""
    own, other = ({x: session_key(x) for x in factor.present} for factor in (sessions, model))
    ours, theirs = ({LABELS.visit_word.sub("", key): x for x, key in side.items()} for side in (own, other))
    is_numbered = all(map(str.isdecimal, ours | theirs)) and len(ours) + len(theirs) == len(own) + len(other)
    if not (ours and theirs and is_numbered and set(own.values()).isdisjoint(other.values())):
        return sessions
    new = {x: theirs.get(number, x) for number, x in ours.items()}
    return relabelled(sessions, new.get) if min(map(int, ours)) == min(map(int, theirs)) else sessions


def id_column_of(table: RawTable, options: ReadOptions) -> int | None:
    """The column that the options name, or the one with the most usual heading."""
    if options.id_column == NO_COLUMN or not table.names:
        return None
    corner = 0 if has_corner(table.names) and "participantid" not in table.keys else None
    moved = (column for column, name in enumerate(table.names) if HEADINGS.moved_corner.fullmatch(name))
    for column in (table.named(options.id_column), corner, table.find(HEADINGS.id), *moved):
        if column is not None:
            return column
    return 0 if _names_its_rows(table) else None


def counts_rows(table: RawTable, column: int) -> bool:
    labels = table.text(column).labels.tolist()
    return any(labels == [str(row + start) for row in range(len(table))] for start in (0, 1))


def _names_its_rows(table: RawTable) -> bool:
    """Whether the first column, under a heading of the user's own, holds ids."""
    if HEADINGS.row_number.fullmatch(table.keys[0]):
        # SynthSeg and R leave the ids' heading empty; pandas does so with row numbers.
        return not counts_rows(table, 0)
    if has_other_meaning(table.keys[0]) or describe(table.names[0]).atlas:
        return False
    labels = table.text(0).levels
    is_named = table.cells(0).dtype == object and all(re.search(r"[^\W\deE]", label) for label in labels)
    return "id" in words_of(table.names[0]) or (is_named and len(labels) == len(table))


def _check_copies(table: RawTable, column: int, options: ReadOptions) -> None:
    """Tables pasted side by side keep their ids, which show whether their rows were in one order."""
    name, ids, is_corner = table.names[column], table.text(column), HEADINGS.moved_corner.fullmatch
    copy = re.compile(rf"(?i){re.escape(name)}(\.\d+|_[xy])?")
    for other, own in enumerate(table.names if name else ()):
        is_id = table.keys[other].rstrip(digits) in HEADINGS.person or is_corner(own)
        is_copy = copy.fullmatch(own) or (is_corner(name) and is_corner(own))
        is_copy = is_copy or (is_id and table.kind == "measures" and table.text(other).levels == ids.levels)
        if other != column and is_copy and (own == name or not options.id_column):
            one, two = (relabelled(table.text(c), person_key) for c in (column, other))
            remedy = f", or if the rows are right, give {pasteable('--id-column', name)}" * (own != name)
            for row in np.flatnonzero((one.labels != two.labels) & (two.codes >= 0) & (one.codes >= 0)):
                raise DataError(
                    f"{table.place(row)}: the id columns {name!r} and {own!r} disagree ({one.labels[row]} "
                    f"and {two.labels[row]}). Line up the rows and remove one column{remedy}."
                )


def naming_columns(table: RawTable, options: ReadOptions) -> dict[str, int | None]:
    """Those that, with the id, name a scan."""
    named, is_wanted = table.named(options.session_column), options.session_column != NO_COLUMN
    session = (table.find(HEADINGS.session) if named is None else named) if is_wanted else None
    return {"run": table.find(HEADINGS.run), "data set": table.find(HEADINGS.dataset), "session": session}


def identify(table: RawTable, id_column: int | None, options: ReadOptions) -> tuple[Ids, BoolArray]:
    """Who each row is, and which are templates or cross-sectional runs of a scan with a longitudinal one."""
    n, (run, dataset, visit) = len(table), naming_columns(table, options).values()
    person, session, superseded = table.text(id_column), table.text(visit), np.zeros(n, dtype=bool)
    if id_column is None:
        person = Factor(np.arange(n), tuple(f"row-{row:0{len(str(n))}}" for row in range(1, n + 1)))
    else:
        _check_copies(table, id_column, options)
    if visit is not None and role_of(table.keys[visit]) == "age":
        session = relabelled(session, lambda age: f"age-{label_key(age)}")
    if _MAY_BE_COMPOUND.search("\n".join(person.levels)):
        names = {level: parse_name(level) for level in person.levels}
        superseded = person.is_in(*_superseded(names))
        person, rest = (factor_of(person.codes, part) for part in zip(*names.values(), strict=True))
        # A column of sessions wins over the ids' own, but not over their runs.
        others = relabelled(rest, lambda entities: re.sub("(?i)^ses-[^_]*_?", "", entities) or None)
        session = rest if visit is None else _joined(session, others) if others.levels else session
    if run not in (None, visit):
        session = _joined(session, relabelled(table.text(run), lambda x: f"run-{x.removeprefix('run-')}"))
    return Ids(person, session, table.text(dataset)), superseded


def _joined(first: Factor, second: Factor) -> Factor:
    pairs = zip(first, second, strict=True)
    return Factor.of("_".join(dict.fromkeys(filter(None, pair))) or None for pair in pairs)


def _superseded(names: dict[str, tuple[str, str | None]]) -> set[str]:
    """A bare ``s01`` beside ``s01_ses-1`` is a template, but beside follow-ups alone it is the baseline."""
    replaced = {part for spelling in names if ".long." in spelling for part in spelling.split(".long.")}
    visits = ((person, session) for person, session in names.values() if session and session[:4] == "ses-")
    templates = {(person, None) for person, session in visits if replaced or not is_follow_up(session)}
    return replaced | {spelling for spelling, name in names.items() if name in templates}
