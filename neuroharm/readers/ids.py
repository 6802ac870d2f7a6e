"""Who each row is: a person and a session, from columns or from a name such as ``sub-01_ses-2``."""

import re
from dataclasses import dataclass
from string import digits
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DataError, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.entities import entity_in
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.text import factor_of, label_key, relabelled, words_of
from neuroharm.readers.options import NO_COLUMN, ReadOptions
from neuroharm.regions.names import describe
from neuroharm.study import BoolArray, Factor
from neuroharm.study.sessions import is_follow_up

_IMAGE_ENDING = re.compile(r"(?i)\.(nii(\.gz)?|mg[zh])$")
_BIDS_NAME = re.compile(
    r"(?i)(sub-[a-z0-9+]+)((?:_[a-z]+-[a-z0-9+]+)*)(?:_(?:T[12]w|FLAIR)\w*)?(?:\.(?:nii(?:\.gz)?|mg[zh]))?"
)
_WITH_SESSION = re.compile(r"(?i)(.+?)[_/](ses-[a-z0-9+]+(?:_[a-z]+-[a-z0-9+]+)*)")
_MAY_BE_COMPOUND = re.compile(r"(?i)[./\\]|sub-[^_\n]*_|_ses-")
_VISIT_WORD = re.compile(r"^(?:v|visit|tp?|time(?:point)?|wave|session)?[-_ ]?0*(?=\d+$)")
_WHOLE_FLOAT = re.compile(r"(\d+)\.0")


class ScanName(NamedTuple):
    person: str
    session: str | None = None
    """With any run or other entities, so that each scan has its own."""
    template: str | None = None
    """The template that FreeSurfer's longitudinal stream made this from."""


def parse_name(name: str) -> ScanName:
    # pandas writes whole numbers so when their column has a blank.
    if whole := _WHOLE_FLOAT.fullmatch(name):
        return ScanName(whole[1])
    is_path = name.startswith(("/", "./", "../")) or name.endswith("/") or _IMAGE_ENDING.search(name)
    if is_path and (found := name_from_path(re.split(r"[/\\]", name.rstrip("/")))):
        name = found
    scan, _, template = name.rstrip("/").partition(".long.")
    if bids := _BIDS_NAME.fullmatch(scan):
        return ScanName(bids[1], bids[2][1:] or None, template or None)
    parts = _WITH_SESSION.fullmatch(scan)
    if template and scan:
        return ScanName(template, parts[2] if parts and parts[1] == template else scan, template)
    return ScanName(parts[1], parts[2]) if parts else ScanName(name.rstrip("/") or name)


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
    ours, theirs = ({_VISIT_WORD.sub("", key): x for x, key in side.items()} for side in (own, other))
    is_numbered = all(map(str.isdecimal, ours | theirs)) and (len(ours), len(theirs)) == (
        len(own),
        len(other),
    )
    if not (ours and theirs and is_numbered and set(own.values()).isdisjoint(other.values())):
        return sessions
    new = {x: theirs.get(number, x) for number, x in ours.items()}
    return relabelled(sessions, new.get) if min(map(int, ours)) == min(map(int, theirs)) else sessions


@dataclass(frozen=True, eq=False)
class Identities:
    person: Factor
    session: Factor
    dataset: Factor
    superseded: BoolArray
    """Templates, and cross-sectional runs of scans that have a longitudinal one."""


def id_column_of(table: RawTable, options: ReadOptions) -> int | None:
    """The column that the options name, or the one with the most usual heading."""
    if options.id_column == NO_COLUMN or not table.names:
        return None
    if options.id_column and (named := table.named(options.id_column)) is not None:
        return named
    is_stats_table = headers.is_stats_corner(table.names[0]) and not describe(table.names[0]).atlas
    if is_stats_table and "participantid" not in table.keys:
        return 0
    if (usual := table.find(headers.ID_KEYS)) is not None:
        return usual
    if moved := [column for column, name in enumerate(table.names) if headers.is_moved_corner(name)]:
        return moved[0]
    if headers.is_row_number(table.keys[0]):
        # SynthSeg and R leave the ids' heading empty; pandas does so with row numbers.
        return None if counts_rows(table, 0) else 0
    return 0 if _names_its_rows(table) else None


def counts_rows(table: RawTable, column: int) -> bool:
    labels = table.text(column).labels.tolist()
    return any(labels == [str(row + start) for row in range(len(table))] for start in (0, 1))


def check_copies(table: RawTable, column: int, options: ReadOptions, by_value: bool = False) -> None:
    """Tables pasted side by side keep their ids, which show whether their rows were in one order.

    With ``by_value``, a column of the same ids under another usual heading is a copy too.
    """
    name = table.names[column]
    copy, is_corner = re.compile(rf"(?i){re.escape(name)}(\.\d+|_[xy])?"), headers.is_moved_corner(name)
    for other, own in enumerate(table.names if name else ()):
        is_copy = copy.fullmatch(own) or (is_corner and headers.is_moved_corner(own))
        if by_value and (
            table.keys[other].rstrip(digits) in headers.PERSON_KEYS or headers.is_moved_corner(own)
        ):
            is_copy = is_copy or table.text(other).levels == table.text(column).levels
        if other != column and is_copy and (own == name or not options.id_column):
            one, two = (relabelled(table.text(c), person_key) for c in (column, other))
            for row in np.flatnonzero((one.labels != two.labels) & (two.codes >= 0) & (one.codes >= 0))[:1]:
                remedy = (
                    ""
                    if own == name
                    else f", or if the rows are right, give {pasteable('--id-column', name)}"
                )
                raise DataError(
                    f"{table.place(row)}: the id columns {name!r} and {own!r} disagree ({one.labels[row]} "
                    f"and {two.labels[row]}). Line up the rows and remove one column{remedy}."
                )


def _names_its_rows(table: RawTable) -> bool:
    """Whether the first column, under a heading of the user's own, holds ids."""
    if headers.has_other_meaning(table.keys[0]) or describe(table.names[0]).atlas:
        return False
    if "id" in words_of(table.names[0]):
        return True
    if table.columns[0].dtype.kind in "fiu":
        return False
    labels = table.text(0).levels
    return len(labels) == len(table) and all(re.search(r"[^\W\deE]", label) for label in labels)


def session_column_of(table: RawTable, options: ReadOptions) -> int | None:
    if options.session_column == NO_COLUMN:
        return None
    named = table.named(options.session_column) if options.session_column else None
    return table.find(headers.SESSION_KEYS) if named is None else named


def identify(table: RawTable, id_column: int | None, options: ReadOptions) -> Identities:
    n = len(table)
    if id_column is None:
        person = Factor(np.arange(n), tuple(f"row-{row:0{len(str(n))}}" for row in range(1, n + 1)))
    else:
        check_copies(table, id_column, options)
        person = table.text(id_column)
    session, superseded = Factor.constant(None, n), np.zeros(n, dtype=bool)
    if _MAY_BE_COMPOUND.search("\n".join(person.levels)):
        names = [parse_name(level) for level in person.levels]
        superseded = np.array([*_superseded(person.levels, names), False])[person.codes]
        session = factor_of(person.codes, [name.session for name in names])
        person = factor_of(person.codes, [name.person for name in names])
    if (column := session_column_of(table, options)) is not None:
        own = table.text(column)
        own = (
            relabelled(own, lambda age: f"age-{label_key(age)}")
            if headers.is_age(table.keys[column])
            else own
        )
        session = _joined(own, relabelled(session, _without_session)) if session.levels else own
    if (column := table.find(headers.RUN_KEYS)) is not None and column != session_column_of(table, options):
        session = _joined(
            session, relabelled(table.text(column), lambda run: f"run-{run.removeprefix('run-')}")
        )
    column = table.find(headers.DATASET_KEYS)
    return Identities(
        person, session, Factor.constant(None, n) if column is None else table.text(column), superseded
    )


def _without_session(entities: str) -> str | None:
    return re.sub(r"(?i)^ses-[^_]*_?", "", entities) or None


def _joined(first: Factor, second: Factor) -> Factor:
    pairs = zip(first.labels, second.labels, strict=True)
    return Factor.of("_".join(dict.fromkeys(filter(None, pair))) or None for pair in pairs)


def _superseded(spellings: tuple[str, ...], names: list[ScanName]) -> list[bool]:
    """A bare ``s01`` beside ``s01_ses-1`` is a template, but beside follow-ups alone it is the baseline."""
    replaced = {part for spelling in spellings if ".long." in spelling for part in spelling.split(".long.")}
    sessions = (name for name in names if (name.session or "").startswith("ses-"))
    has_baseline = {name.person for name in sessions if replaced or not is_follow_up(name.session or "")}
    return [
        spelling in replaced or (name.session is None and name.person in has_baseline)
        for spelling, name in zip(spellings, names, strict=True)
    ]
