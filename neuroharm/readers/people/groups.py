"""Each scan's group: which column holds it, or what to ask if none does."""

import re

import numpy as np

from neuroharm.errors import Caution, DataError, UsageError, listing, pasteable
from neuroharm.readers.files.text import divides, is_code, label_key, relabelled, with_one_spelling
from neuroharm.readers.headers import HEADINGS, LABELS, hints_at, role_of, words_of
from neuroharm.readers.ledger import either
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people import controls
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.controls import is_sure, spellings_of, usual_controls
from neuroharm.readers.people.fields import Field, recoded
from neuroharm.study import Factor

CONTROL = "control"
_MOST_GROUPS = 12


def read_groups(catalogue: Catalogue) -> tuple[Factor, list[str], bool]:
    """The groups, those that are the reference, and whether that is merely assumed."""
    options, ledger = catalogue.options, catalogue.ledger
    if options.group_from_id:
        group = recoded(_from_ids(catalogue.scans.person, options.group_from_id), options.recode_of("group"))
        return group, controls.checked(spellings_of(group), "The ids' --group-from-id part", ledger), False
    if fields := _fields(catalogue):
        group = with_one_spelling(catalogue.take("group", fields, _groups))
        if group.levels or len(group) == 1 or options.group_column:
            if role_of(fields[0].key) != "group" and not options.group_column:
                ledger.note(f"The groups are from column {fields[0].name!r}. See --group-column.")
            return group, controls.checked(spellings_of(group, *fields), fields[0], ledger), False
    # Recoding this is how a data set of patients alone, with no column to say so, is declared.
    group = recoded(Factor.constant(CONTROL, len(catalogue.scans.person)), options.recode_of("group"))
    if group.levels != (CONTROL,):
        return group, usual_controls(group.levels) + options.control_label, False
    for label in options.control_label:
        is_met = label_key(label) == CONTROL or len(group) == 1
        ledger.require(f"--control-label {label}", is_met, "it needs groups. Name them with --group-column.")
    is_assumed = not (options.all_controls or options.group_column == NO_COLUMN or options.control_label)
    note = "There is no group column, so everyone is the reference."
    if not (is_assumed and options.wanted):  # A saved model learns nothing from assumed controls.
        ledger.note(Caution(note) if is_assumed else note)
    if is_assumed and (suspects := _suspects(catalogue)):
        said = f"There is no group column, but {listing(suspects)} may say who is a patient. If so, give "
        answers = " or ".join(list(suspects.values())[:3])
        ledger.ask("group", f"{said}{answers}. If everyone is a control, give --group-column none.")
    return group, [CONTROL], is_assumed


def _from_ids(people: Factor, pattern: str) -> Factor:
    try:
        matches = filter(None, (re.search(pattern, x.removeprefix("sub-")) for x in people.present))
        found = {match.string: match[min(1, match.re.groups)] or None for match in matches}
    except re.error as error:
        raise UsageError(f"--group-from-id {pattern!r} is not a regular expression: {error}.") from None
    if not any(found.values()):
        raise UsageError(f"--group-from-id {pattern!r} matches no id, such as {listing(people.present, 3)}.")
    return relabelled(people, lambda person: found.get(person.removeprefix("sub-")))


def _groups(field: Field) -> Factor:
    is_named = role_of(field.key) not in ("group", "vague_group") and _is_diagnosis(field)
    new = dict.fromkeys(LABELS.unknown_group) | ({"no": CONTROL, "yes": field.name} if is_named else {})
    return relabelled(field.explained(), lambda level: new.get(label_key(level), level))


def _is_diagnosis(field: Field) -> bool:
    """A yes/no column that its sidecar calls a diagnosis."""
    about = f"{field.described('LongName')} {field.described('Description')}".casefold()
    return "diagnos" in about and set(map(label_key, field.meanings.values())) == {"yes", "no"}


def _fields(catalogue: Catalogue) -> list[Field]:
    if (named := catalogue.find("group", [])) or catalogue.options.group_column == NO_COLUMN:
        return named
    every = [one for key in HEADINGS.group + HEADINGS.vague_group for one in catalogue.find("group", [key])]
    best = _likeliest([one for one in every if not one.is_fallback], catalogue)
    if best := best or [one for one in every if role_of(one.key) == "group"]:
        # Tables of other people may use another name for it.
        return [one for one in best if one.key == best[0].key or not _overlap(one, best[0])]
    if len(diagnoses := list(filter(_is_diagnosis, catalogue.fields))) > 1:
        choices = either("--group-column", *(one.name for one in diagnoses[:6]))
        raise DataError(f"{diagnoses[0].table.label} has several diagnoses. Choose one, with {choices}.")
    return catalogue.for_role("group", diagnoses)


def _overlap(one: Field, other: Field) -> bool:
    return bool(np.isin(one.link.scans, other.link.scans).any())


def _likeliest(fields: list[Field], catalogue: Catalogue) -> list[Field]:
    """Those that have controls, else those named for diagnoses. No other may cut across the first."""
    groups = {one: _groups(one) for one in fields}
    found = {one: controls.among(spellings_of(groups[one], one), catalogue.ledger) for one in fields}
    # 1 for a control, 0 for a patient and -1 for unknown.
    status = {x: np.where(groups[x].codes < 0, -1, groups[x].is_in(*own)) for x, own in found.items() if own}
    named = [one for one in fields if role_of(one.key) == "group" or _names_patients(one)]
    if not (best := list(status) or named):
        return []
    first, ours = best[0], status.get(best[0], groups[best[0]].codes)
    # A trial's arms have a "control" too, so a diagnosis under any heading must agree with them.
    may_be_arms = status and first.key in ("group", *HEADINGS.vague_group)
    for other in catalogue.unexplained("group") if may_be_arms else ():
        well = [x for x in other.text.levels[:_MOST_GROUPS] if is_sure(x) or label_key(x) == "none"]
        theirs = np.where(other.text.codes < 0, -1, other.text.is_in(*well))
        if well and not other.is_fallback and ((theirs == 0) & (ours == 1)).any():
            status[other] = theirs
    for other in (one for one in (*status, *named) if one.key != first.key):
        if other in status:
            is_at_odds = (ours + status[other] == 1).any()
        else:  # Subtypes may divide a group, and a bare "group" beside known diagnoses is a condition.
            is_at_odds = divides(np.where(ours < 0, np.nan, ours), groups[other].codes)
        if is_at_odds and (other in status or not status or other.key != "group"):
            both = f"{first} ({listing(first.text.levels)}) and {other.name!r} ({listing(other.text.levels)})"
            choices = either("--group-column", other.name, first.name)
            raise DataError(f"{both} divide the people differently. For the diagnoses, give {choices}.")
    # A table of patients alone has no word for controls.
    rest = (one for one in fields if one in named or one.key == first.key)
    return best + [one for one in rest if not any(_overlap(one, x) for x in best)]


def _names_patients(field: Field) -> bool:
    return any(map(LABELS.patients.search, field.text.levels[:_MOST_GROUPS]))


def _suspects(catalogue: Catalogue) -> dict[str, str]:
    """Anything that may tell patients from controls, with the options that would use it."""
    suspects = {}
    for field in catalogue.unexplained():
        if len(field.text.levels) <= _MOST_GROUPS and (how := _as_diagnosis(field)) is not None:
            suspects[f"column {field.name!r}"] = pasteable("--group-column", field.name, *how)
    ids = catalogue.scans.person.levels[:: 1 + len(catalogue.scans.person) // 500]
    stems = {found[1] for x in ids if (found := re.fullmatch(r"(?:sub-)?([A-Za-z]+)[-_]?\d+", x))}
    if 1 < len(stems) <= _MOST_GROUPS and usual_controls(stems):
        suspects["the ids"] = "--group-from-id '[A-Za-z]+'"
    paths = [set(words_of(link.table.label)) for link in catalogue.links if link.table.kind == "measures"]
    titles = " ".join(link.table.atlas for link in catalogue.links)
    if usual_controls(set.union(*paths) - set.intersection(*paths)) or "patients" in words_of(titles):
        suspects["the tables' names"] = "each table a group column"
    return suspects


def _as_diagnosis(field: Field) -> list[str] | None:
    """The options that this column would need as the groups, or None if it does not look like them."""
    labels = field.explained()
    keys = {label_key(level): level for level in labels.levels}
    if len(keys) > 1 and any(map(is_sure, labels.levels)):
        return []
    is_headed = HEADINGS.diagnosis.search(field.name) and keys.keys().isdisjoint(LABELS.hands)
    is_ill = not keys.keys().isdisjoint(LABELS.disorders)
    is_other = HEADINGS.no_diagnosis.search(field.key) and not (is_ill or is_headed)
    if is_other or field.table.kind == "phenotype" or "age" in words_of(field.name):
        return None
    is_named = hints_at(field.name, "group") or role_of(field.key) == "vague_group" or is_headed
    # A third value may be a code for unknown, or a second kind of patient.
    is_few = is_named or (len(keys) <= 3 and "." not in "".join(keys))
    if len(keys) > 1 and is_few and (no := next((keys[key] for key in LABELS.no if key in keys), None)):
        return ["--control-label", no]
    is_named = is_named and (len(keys) == 2 or "group" not in field.key or all(map(is_code, keys)))
    is_told = _names_patients(field) or any(x != "normal" for x in usual_controls(keys))
    is_ticked = list(keys) in (["1"], ["yes"], ["x"]) and (labels.codes < 0).any()
    is_split = len(keys) > 1 and (is_named or is_told or sorted(keys) in (["1", "2"], ["f", "t"]))
    return [] if is_split or is_ticked or is_ill or is_headed else None
