"""Which groups are the reference."""

from collections.abc import Collection

import numpy as np

from neuroharm.errors import DataError, listing, pasteable
from neuroharm.readers.files.text import is_code, label_key
from neuroharm.readers.headers import LABELS, words_of
from neuroharm.readers.ledger import Ledger, either
from neuroharm.readers.people.fields import Field
from neuroharm.study import Factor

_SURE, _ANY = frozenset(LABELS.sure_controls), frozenset(LABELS.sure_controls + LABELS.likely_controls)


def _is_plain(label: str, usual: Collection[str]) -> bool:
    words = set(words_of(label))
    return not words.isdisjoint(usual) and words <= _ANY.union(LABELS.harmless)


def is_sure(label: str) -> bool:
    """Whether it means controls whatever the other groups are."""
    *before, last = ["", "", *words_of(label)]
    is_denied = before[-1] in ("non", "not", "no") or any(word in LABELS.not_healthy for word in before)
    return _is_plain(label, _SURE) or (last in ("control", "controls") and not is_denied)


def usual_controls(labels: Collection[str]) -> list[str]:
    return list(filter(is_sure, labels)) or [label for label in labels if _is_plain(label, _ANY)]


def spellings_of(group: Factor, *fields: Field) -> dict[str, set[str]]:
    """For each group, its own key, its code in the file and that code's meaning."""
    spellings = {level: {label_key(level)} for level in group.present}
    for field in fields:
        first = np.unique(field.raw.codes, return_index=True)[1]
        for raw, level in filter(all, zip(field.raw[first], group[first], strict=True)):
            spellings[str(level)] |= {label_key(str(raw)), label_key(field.meaning(str(raw)))}
    return spellings


def among(spellings: dict[str, set[str]], ledger: Ledger) -> list[str]:
    options = ledger.options
    named = [x for x, own in spellings.items() if own.intersection(map(label_key, options.control_label))]
    # What the user has renamed is judged by its new name alone.
    renamed = {label_key(new) for levels in options.recode.values() for new in levels.values()}
    meant = [x for x, own in spellings.items() if label_key(x) not in renamed and usual_controls(own)]
    return named or usual_controls(spellings) or meant


def checked(spellings: dict[str, set[str]], where: object, ledger: Ledger) -> list[str]:
    """The same, with a stop or a note where they are in doubt."""
    options, levels = ledger.options, listing(spellings, 20)
    controls = among(spellings, ledger)
    # A few people scored alone need not include a control.
    is_part = len(spellings) < 2 or options.participant_label
    for label in options.control_label:
        is_met = is_part or any(label_key(label) in own for own in spellings.values())
        ledger.require(f"--control-label {label}", is_met, f"{label!r} is not a group. {where} has {levels}.")
    for label in () if options.control_label else controls:
        if usual_controls([label]) and (others := [x for x in spellings if _clashes(label, x)]):
            raise DataError(
                f"{where} has {label} beside {listing(others)}, so {label} may be a kind of patient. If so, "
                f"give {pasteable('--recode', 'group', f'{label}={label}-patient')}; if they are controls, "
                f"{pasteable('--control-label', *controls)}."
            )
        if not any(map(is_sure, spellings[label])):
            ledger.note(f"Group {label} is taken to be the controls. If not, give --control-label.")
    if len(controls) > 1:
        ledger.note(f"The reference is these groups together: {listing(controls, 20)}.")
    if controls or not spellings or (is_part and options.control_label):
        return controls
    if all(map(is_code, spellings)):
        raise DataError(
            f"{where} codes the groups as {levels}, and nothing says which are the controls. Name them with "
            f"--recode group CODE=control CODE=NAME, or give {either('--control-label', *[*spellings][:4])}."
        )
    if not options.participant_label:
        ledger.note(
            f"None of the groups ({levels}) is a usual word for controls, so none is the reference. Name it "
            "with --control-label, or if these are not diagnoses, give --group-column none."
        )
    return []


def _clashes(label: str, other: str) -> bool:
    """Whether ``label`` does not mean controls beside ``other``, as "epilepsy controls" beside HC."""
    rivals = LABELS.clashes.get(label.casefold(), ())
    return any(x in rivals for x in words_of(other)) if _is_plain(label, _ANY) else _is_plain(other, _SURE)
