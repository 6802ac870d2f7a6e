"""Each scan's group, and which groups are the reference."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from neuroharm.errors import DataError, UsageError, listing
from neuroharm.readers import headers
from neuroharm.readers.catalogue import Catalogue
from neuroharm.readers.fields import Field
from neuroharm.readers.labels import explained
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.requests import Requests
from neuroharm.readers.text import cleaned, is_code, label_key, relabelled, with_one_spelling, words_of
from neuroharm.regions.names import key_of
from neuroharm.study import BoolArray, Factor

CONTROL = "control"
_SURE = frozenset({
    "control", "controls", "hc", "hcs", "cn", "healthy", "ctl", "ctrl", "hv", "neurotypical", "typically",
    "healthycontrol", "healthycontrols",
})  # fmt: skip
# These also stand for other things (tremor-dominant, non-converter), so they yield to the sure ones.
_LIKELY = frozenset({"con", "cont", "td", "tdc", "nc", "normal", "cu", "nt", "unimpaired", "typical"})
_HARMLESS = frozenset({
    "subject", "subjects", "volunteer", "volunteers", "participant", "participants", "group", "adult",
    "adults", "child", "children", "young", "younger", "old", "older", "elderly", "sib", "sibling", "age",
    "matched", "cognitively", "developing", "developed", "development", "comparison",
})  # fmt: skip
_NOT_HEALTHY = frozenset(
    {"patient", "patients", "disease", "clinical", "psychiatric", "poor", "good", "positive"}
)
_UNKNOWN = ("unknown", "missing")
_MOST_GROUPS = 12


def read_groups(catalogue: Catalogue, requests: Requests) -> tuple[Factor, BoolArray]:
    options = catalogue.options
    if options.group_from_id:
        fields, group = [], _from_ids(catalogue, options.group_from_id)
    elif fields := _fields(catalogue):
        group = with_one_spelling(catalogue.take("group", fields, _groups))
    if not options.group_from_id and (
        not fields or (not group.levels and len(group) > 1 and not options.group_column)
    ):
        return _everyone_a_control(catalogue, requests)

    aliases = {level: {label_key(level)} for level in group.present}
    for field in fields:
        for raw, level in (
            set(zip(field.raw.labels, group.labels, strict=True))
            if field.meanings or field.recode or options.control_label
            else ()
        ):
            if raw is not None and level is not None:
                aliases[level] |= {label_key(raw), label_key(field.meanings.get(label_key(raw), raw))}
    where = str(fields[0]) if fields else "The part of the ids that --group-from-id finds"
    controls = _asked_for(aliases, where, catalogue, requests)
    if not controls:
        meanings = {key: text for field in fields for key, text in field.meanings.items()}
        controls = usual_controls(aliases) or [
            x for x in aliases if usual_controls([meanings.get(label_key(x), "")])
        ]
    is_whole = len(aliases) > 1 or not options.control_label
    if not controls and aliases and is_whole and all(map(is_code, aliases)):
        raise DataError(
            f"{where} codes the groups as {listing(aliases)}, and nothing says which are the controls. Name "
            f"them with --recode group {next(iter(aliases))}=NAME ..., one being 'control', or give "
            "--control-label CODE."
        )
    if not controls:
        catalogue.notes.append(
            f"None of the groups ({listing(aliases)}) is a usual word for controls, so none is the "
            "reference. Name it with --control-label, or if these are not diagnoses, give --group-column "
            "none."
        )
    elif len(controls) > 1:
        catalogue.notes.append(f"The reference is these groups together: {listing(controls, 20)}.")
    return group, group.is_in(*controls)


def usual_controls(labels: Iterable[str]) -> list[str]:
    words = {label: words_of(label) for label in labels}
    sure = [label for label, own in words.items() if _is_control(own, _SURE)]
    return sure or [label for label, own in words.items() if _is_control(own, _LIKELY)]


def _is_control(words: list[str], usual: frozenset[str]) -> bool:
    if not usual.isdisjoint(words) and set(words) <= _SURE | _LIKELY | _HARMLESS:
        return True
    is_negated = words[-2:-1] in (["non"], ["not"], ["no"])
    return words[-1:] in (["control"], ["controls"]) and not is_negated and _NOT_HEALTHY.isdisjoint(words)


def _groups(field: Field) -> Factor:
    groups = relabelled(explained(field), lambda level: None if label_key(level) in _UNKNOWN else level)
    if field.key not in (*headers.GROUP_KEYS, *headers.VAGUE_GROUP_KEYS) and _is_diagnosis(field):
        return relabelled(groups, lambda x: {"no": CONTROL, "yes": field.name}.get(label_key(x), x))
    return groups


def _is_diagnosis(field: Field) -> bool:
    """A yes/no column that its sidecar calls a diagnosis."""
    about = f"{field.described('LongName')} {field.described('Description')}".casefold()
    return "diagnos" in about and {label_key(text) for text in field.meanings.values()} == {"yes", "no"}


def _fields(catalogue: Catalogue) -> list[Field]:
    named = catalogue.options.group_column
    if named == NO_COLUMN:
        return []
    if named and (found := catalogue.find("group", named, ())):
        return found
    find = partial(catalogue.find, "group", None)
    asked = {label_key(label) for label in catalogue.options.control_label}

    def is_reference(field: Field) -> BoolArray:
        groups = _groups(field)
        usual = usual_controls(groups.levels)
        meant = [x for x in groups.levels if usual_controls([field.meanings.get(label_key(x), "")])]
        chosen = relabelled(groups, label_key).is_in(*asked) | relabelled(field.raw, label_key).is_in(*asked)
        return chosen if chosen.any() else groups.is_in(*(usual or meant))

    present = {field.key for field in catalogue.fields}
    keys = [key for key in (*headers.GROUP_KEYS, *headers.VAGUE_GROUP_KEYS) if key in present]
    if len(keys) == 1 and keys[0] in headers.GROUP_KEYS:
        return find(keys)
    every = [field for key in keys for field in find([key])]
    every = [field for field in every if not field.link.is_fallback] or [
        f for f in every if f.key in headers.GROUP_KEYS
    ]
    telling = [field for field in every if is_reference(field).any()]
    for other in telling[1:]:
        first = telling[0]
        known = (first.text.codes >= 0) & (other.text.codes >= 0)
        if other.key != first.key and (is_reference(first) != is_reference(other))[known].any():
            raise DataError(
                f"{first} ({listing(first.text.levels)}) and column {other.name!r} "
                f"({listing(other.text.levels)}) disagree on who the controls are. Choose with "
                "--group-column."
            )
    likely = [
        f
        for f in every
        if f.key in headers.GROUP_KEYS or any("patient" in x.casefold() for x in f.text.levels)
    ]
    if best := telling or likely:
        # Tables of other people may use another name for it.
        return [
            f for f in best if f.key == best[0].key or not np.isin(f.link.scans, best[0].link.scans).any()
        ]
    diagnoses = [field for field in catalogue.fields if _is_diagnosis(field)]
    if len(diagnoses) > 1:
        raise DataError(
            f"{diagnoses[0].link.table.label} has several diagnoses: {listing(f.name for f in diagnoses)}. "
            "Choose with --group-column."
        )
    return catalogue.recoded("group", diagnoses)


def _asked_for(
    aliases: dict[str, set[str]], where: str, catalogue: Catalogue, requests: Requests
) -> list[str]:
    options = catalogue.options
    for label in options.control_label:
        # A few people scored alone need not include a control.
        is_met = (
            any(label_key(label) in own for own in aliases.values())
            or len(aliases) < 2
            or bool(options.participant_label)
        )
        error = UsageError(f"--control-label {label!r} is not a group. {where} has: {listing(aliases, 20)}.")
        requests.record("--control-label", label, is_met, error)
    asked = {label_key(label) for label in options.control_label}
    return [level for level, own in aliases.items() if own & asked]


def _from_ids(catalogue: Catalogue, pattern: str) -> Factor:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--group-from-id {pattern!r} is not a regular expression: {error}.") from None
    recode = next(
        (levels for name, levels in catalogue.options.recode.items() if key_of(name) == "group"), {}
    )

    def group(person: str) -> str | None:
        found = expression.search(person.removeprefix("sub-"))
        label = found and found[1 if expression.groups else 0]
        return cleaned(recode.get(label, label)) if label else None

    groups = relabelled(catalogue.scans.person, group)
    if not groups.levels:
        raise UsageError(
            f"--group-from-id {pattern!r} matches no id, such as "
            f"{listing(catalogue.scans.person.present, 3)}."
        )
    return groups


def _everyone_a_control(catalogue: Catalogue, requests: Requests) -> tuple[Factor, BoolArray]:
    options, n = catalogue.options, len(catalogue.scans)
    for label in options.control_label:
        error = UsageError(
            f"--control-label {label!r} needs a column of groups. Name it with --group-column."
        )
        requests.record("--control-label", label, label_key(label) == CONTROL or n == 1, error)
    hint = "" if options.group_column == NO_COLUMN else _hint(catalogue)
    catalogue.notes.append(f"There is no group column, so everyone is the reference.{hint}")
    return Factor.constant(CONTROL, n), np.ones(n, dtype=bool)


def _hint(catalogue: Catalogue) -> str:
    for field in catalogue.fields:
        if field.link.table.columns[field.column].dtype.kind != "f":
            with suppress(DataError):
                levels = field.text.levels
                if 1 < len(levels) <= _MOST_GROUPS and usual_controls(levels):
                    return f" If {field.name!r} holds diagnoses, give --group-column."
    stems = {
        found[1]
        for x in catalogue.scans.person.levels[:: 1 + len(catalogue.scans) // 500]
        if (found := re.fullmatch(r"(?:sub-)?([A-Za-z]+)[-_]?\d+", x))
    }
    if 1 < len(stems) <= _MOST_GROUPS and usual_controls(stems):
        return " The ids seem to hold groups: to use them, give --group-from-id '[A-Za-z]+'."
    return ""
