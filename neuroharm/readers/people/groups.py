"""Each scan's group, and which groups are the reference."""

import re

import numpy as np

from neuroharm.errors import Caution, DataError, UsageError, listing, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.text import (
    divides,
    hints_at,
    is_code,
    label_key,
    relabelled,
    with_one_spelling,
    words_of,
)
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.control_words import clashes, is_sure, usual_controls
from neuroharm.readers.people.fields import Field
from neuroharm.readers.people.labels import explained
from neuroharm.study import BoolArray, Factor
from neuroharm.study.history import Question

CONTROL = "control"
_UNKNOWN = ("unknown", "missing")
_MOST_GROUPS = 12
_NO = ("0", "no", "n", "false", "neg", "negative", "absent", "none", "nein", "-1")
_NO_DIAGNOSIS = re.compile(
    r"hand|smok|sex|gender|male|qc|quality|usable|include|exclude|^train|split|fold|complete|twin|zygos|scanner"
    r"|marri|marital|hispanic|ethnic|race$|^edu|employ|apoe|^motion|consent|bilingual|glasses|fasting|caffeine"
    r"|compl$|^hasgt$|^alcohol(use)?$|^notes?$|comment|holes|euler|^(n|num)?(children|siblings)$"
)


def read_groups(catalogue: Catalogue, check: OptionCheck) -> tuple[Factor, BoolArray]:
    group, is_control = _read(catalogue, check)
    if catalogue.options.all_controls:
        error = UsageError(
            f"--all-controls is at odds with the groups {listing(group[~is_control].present)}. If these are "
            "not diagnoses, give --group-column none."
        )
        check.record("--all-controls", "", not group[~is_control].present, error)
    return group, is_control


def _read(catalogue: Catalogue, check: OptionCheck) -> tuple[Factor, BoolArray]:
    options = catalogue.options
    if options.group_from_id:
        group = _from_ids(catalogue, options.group_from_id)
        spellings = {level: {label_key(level)} for level in group.levels}
        return group, _is_control(group, spellings, "The ids' --group-from-id part", catalogue, check)
    fields = _fields(catalogue)
    if not fields:
        return _everyone_a_control(catalogue, check)
    group = with_one_spelling(catalogue.take("group", fields, _groups))
    if not group.levels and len(group) > 1 and not options.group_column:
        return _everyone_a_control(catalogue, check)
    if fields[0].key not in headers.GROUP_KEYS and not options.group_column:
        catalogue.notes.append(f"The groups are from column {fields[0].name!r}. See --group-column.")
    return group, _is_control(group, _spellings(group, fields), str(fields[0]), catalogue, check)


def _spellings(group: Factor, fields: list[Field]) -> dict[str, set[str]]:
    """For each group, its own key, its code in the file and that code's meaning."""
    spellings = {level: {label_key(level)} for level in group.present}
    for field in fields:
        first = np.unique(field.raw.codes, return_index=True)[1]
        for raw, level in zip(field.raw[first].labels, group[first].labels, strict=True):
            if raw is not None and level is not None:
                spellings[level] |= {label_key(raw), label_key(field.meanings.get(label_key(raw), raw))}
    return spellings


def _controls(spellings: dict[str, set[str]], catalogue: Catalogue) -> list[str]:
    asked = set(map(label_key, catalogue.options.control_label))
    if named := [level for level, own in spellings.items() if own & asked]:
        return named
    # What the user has renamed is judged by its new name alone.
    renamed = {label_key(new) for levels in catalogue.options.recode.values() for new in levels.values()}
    meant = [x for x, own in spellings.items() if label_key(x) not in renamed and usual_controls(own)]
    return usual_controls(spellings) or meant


def _is_control(
    group: Factor, spellings: dict[str, set[str]], where: str, catalogue: Catalogue, check: OptionCheck
) -> BoolArray:
    options, levels = catalogue.options, listing(spellings, 20)
    # A few people scored alone need not include a control.
    is_part = len(spellings) < 2 or bool(options.participant_label)
    for label in options.control_label:
        is_met = is_part or any(label_key(label) in own for own in spellings.values())
        error = UsageError(f"--control-label {label!r} is not a group. {where} has: {levels}.")
        check.record("--control-label", label, is_met, error)
    controls = _controls(spellings, catalogue)
    for label in (x for x in controls if not options.control_label):
        if usual_controls([label]) and (others := clashes(label, spellings)):
            raise DataError(
                f"{where} has {label} beside {listing(others)}, so {label} may be a kind of patient. If so, "
                f"give {pasteable('--recode', 'group', f'{label}={label}-patient')}; if they are controls, "
                f"{pasteable('--control-label', *controls)}."
            )
        if not any(map(is_sure, spellings[label])):
            catalogue.notes.append(
                f"Group {label} is taken to be the controls. If not, give --control-label."
            )
    if len(controls) > 1:
        catalogue.notes.append(f"The reference is these groups together: {listing(controls, 20)}.")
    if controls or not spellings or (is_part and options.control_label):
        return group.is_in(*controls)
    if all(map(is_code, spellings)):
        raise DataError(
            f"{where} codes the groups as {levels}, and nothing says which are the controls. Name them with "
            "--recode group CODE=control CODE=NAME, or give "
            f"{' or '.join(pasteable('--control-label', code) for code in list(spellings)[:4])}."
        )
    if not options.participant_label:
        catalogue.notes.append(
            f"None of the groups ({levels}) is a usual word for controls, so none is the reference. Name it "
            "with --control-label, or if these are not diagnoses, give --group-column none."
        )
    return group.is_in()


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
    keys = (*headers.GROUP_KEYS, *headers.VAGUE_GROUP_KEYS)
    present = {field.key for field in catalogue.fields}
    every = [field for key in keys if key in present for field in catalogue.find("group", None, [key])]
    main = [field for field in every if not field.link.is_fallback]
    best = _likeliest(main, catalogue) or [field for field in every if field.key in headers.GROUP_KEYS]
    if best:
        # Tables of other people may use another name for it.
        first = best[0]
        return [f for f in best if f.key == first.key or not np.isin(f.link.scans, first.link.scans).any()]
    diagnoses = [field for field in catalogue.fields if _is_diagnosis(field)]
    if len(diagnoses) > 1:
        raise DataError(
            f"{diagnoses[0].link.table.label} has several diagnoses. Choose one, with "
            f"{' or '.join(pasteable('--group-column', field.name) for field in diagnoses[:6])}."
        )
    return catalogue.recoded("group", diagnoses)


def _likeliest(fields: list[Field], catalogue: Catalogue) -> list[Field]:
    """Those that have controls, else those named for diagnoses. No other may cut across the first."""
    if len(fields) == 1 and fields[0].key in set(headers.GROUP_KEYS) - {"group"}:
        return fields
    groups = {field: _groups(field) for field in fields}
    controls = {
        f: found for f, group in groups.items() if (found := _controls(_spellings(group, [f]), catalogue))
    }
    named = [f for f in fields if f.key in headers.GROUP_KEYS or _names_patients(f)]
    best = list(controls) or named
    if controls and best[0].key in ("group", *headers.VAGUE_GROUP_KEYS):
        # A trial's arms have a "control" too, so a diagnosis under any heading must agree with them.
        for other in (
            f for f in catalogue.unexplained("group") if f not in fields and not f.link.is_fallback
        ):
            found = [x for x in other.text.levels[:_MOST_GROUPS] if is_sure(x) or label_key(x) == "none"]
            is_ill = (other.text.codes >= 0) & ~other.text.is_in(*found)
            if found and (is_ill & groups[best[0]].is_in(*controls[best[0]])).any():
                groups[other], controls[other] = other.text, found
    for other in (f for f in (*controls, *named) if f.key != best[0].key):
        first, second = groups[best[0]], groups[other]
        ours = np.where(first.codes < 0, -1, first.is_in(*controls[best[0]])) if controls else first.codes
        if other in controls:
            is_at_odds = (ours != second.is_in(*controls[other]))[(ours >= 0) & (second.codes >= 0)].any()
        else:  # Subtypes may divide a group, and a bare "group" beside known diagnoses is a condition.
            is_at_odds = divides(ours, second.codes) and not (controls and other.key == "group")
        if is_at_odds:
            raise DataError(
                f"{best[0]} ({listing(best[0].text.levels)}) and column {other.name!r} "
                f"({listing(other.text.levels)}) divide the people differently. Say which holds the "
                f"diagnoses, with {pasteable('--group-column', other.name)} or "
                f"{pasteable('--group-column', best[0].name)}."
            )
    # A table of patients alone has no word for controls.
    rest = [f for f in fields if best and (f in named or f.key == best[0].key)]
    return best + [f for f in rest if not any(np.isin(f.link.scans, x.link.scans).any() for x in best)]


def _names_patients(field: Field) -> bool:
    return any(re.search(r"(?i)patient|^cases?$", level) for level in field.text.levels[:_MOST_GROUPS])


def _from_ids(catalogue: Catalogue, pattern: str) -> Factor:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"--group-from-id {pattern!r} is not a regular expression: {error}.") from None

    def group(person: str) -> str | None:
        found = expression.search(person.removeprefix("sub-"))
        return (found[1 if expression.groups else 0] or None) if found else None

    groups = relabelled(catalogue.scans.person, group)
    if not groups.levels:
        raise UsageError(
            f"--group-from-id {pattern!r} matches no id, such as "
            f"{listing(catalogue.scans.person.present, 3)}."
        )
    return catalogue.renamed("group", groups)


def _everyone_a_control(catalogue: Catalogue, check: OptionCheck) -> tuple[Factor, BoolArray]:
    options, n = catalogue.options, len(catalogue.scans)
    # This is how a data set of patients alone, with no column to say so, is declared.
    group = catalogue.renamed("group", Factor.constant(CONTROL, n))
    if group.levels != (CONTROL,):
        return group, group.is_in(*usual_controls(group.levels), *options.control_label)
    for label in options.control_label:
        error = UsageError(
            f"--control-label {label!r} needs a column of groups. Name it with --group-column."
        )
        check.record("--control-label", label, label_key(label) == CONTROL or n == 1, error)
    is_said = options.all_controls or options.group_column == NO_COLUMN or bool(options.control_label)
    catalogue.has_no_groups = not is_said
    note = "There is no group column, so everyone is the reference."
    catalogue.notes.append(note if is_said else Caution(note))
    if not is_said and (question := _question(catalogue)):
        catalogue.questions.append(Question("group", question))
    return group, np.ones(n, dtype=bool)


def _question(catalogue: Catalogue) -> str | None:
    """Anything that may tell patients from controls, with the options that would use it."""
    suspects = {}
    for field in catalogue.unexplained():
        if len(field.text.levels) <= _MOST_GROUPS and (how := _as_diagnosis(field)) is not None:
            suspects[f"column {field.name!r}"] = pasteable("--group-column", field.name, *how)
    ids = catalogue.scans.person.levels[:: 1 + len(catalogue.scans) // 500]
    stems = {found[1] for x in ids if (found := re.fullmatch(r"(?:sub-)?([A-Za-z]+)[-_]?\d+", x))}
    if 1 < len(stems) <= _MOST_GROUPS and usual_controls(stems):
        suspects["the ids"] = "--group-from-id '[A-Za-z]+'"
    paths = [set(words_of(link.table.label)) for link in catalogue.links if link.kind == "measures"]
    titles = " ".join(link.table.atlas for link in catalogue.links)
    if usual_controls(set.union(*paths) - set.intersection(*paths)) or "patients" in words_of(titles):
        suspects["the tables' names"] = "each table a group column"
    if not suspects:
        return None
    return (
        f"There is no group column, but {listing(suspects)} may say who is a patient. If so, give "
        f"{' or '.join(list(suspects.values())[:3])}. If everyone is a control, give --group-column none."
    )


def _as_diagnosis(field: Field) -> list[str] | None:
    """The options that this column would need as the groups, or None if it does not look like them."""
    labels = explained(field)
    keys = {label_key(level): level for level in labels.levels}
    if len(keys) > 1 and any(map(is_sure, labels.levels)):
        return []
    if field.link.kind == "phenotype" or "age" in words_of(field.name) or _NO_DIAGNOSIS.search(field.key):
        return None
    is_named = hints_at(field.name, "group") or field.key in headers.VAGUE_GROUP_KEYS
    # A third value may be a code for unknown, or a second kind of patient.
    is_few = is_named or (len(keys) <= 3 and "." not in "".join(keys))
    if len(keys) > 1 and is_few and (no := next((keys[key] for key in _NO if key in keys), None)):
        return ["--control-label", no]
    is_named = is_named and (len(keys) == 2 or "group" not in field.key or all(map(is_code, keys)))
    is_told = _names_patients(field) or any(x != "normal" for x in usual_controls(keys))
    is_ticked = list(keys) in (["1"], ["yes"], ["x"]) and (labels.codes < 0).any()
    is_split = len(keys) > 1 and (is_named or is_told or sorted(keys) in (["1", "2"], ["f", "t"]))
    return [] if is_split or is_ticked or re.search(r"diagnos|^dx", field.key) else None
