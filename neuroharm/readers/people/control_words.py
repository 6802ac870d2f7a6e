"""Which labels mean healthy controls."""

from collections.abc import Iterable

from neuroharm.readers.files.text import words_of

_SURE = frozenset({
    "control", "controls", "hc", "hcs", "cn", "healthy", "ctl", "ctrl", "hv", "neurotypical", "typically",
    "healthycontrol", "healthycontrols", "kontrolle", "kontrollen", "nondemented",
})  # fmt: skip
# These also stand for other things (tremor-dominant, non-converter), so they yield to the sure ones.
_LIKELY = frozenset({"con", "cont", "td", "tdc", "nc", "nl", "normal", "cu", "nt", "unimpaired", "typical"})
_HARMLESS = frozenset({
    "subject", "subjects", "volunteer", "volunteers", "participant", "participants", "group", "adult",
    "adults", "child", "children", "young", "younger", "old", "older", "elderly", "sib", "sibling", "age",
    "matched", "cognitively", "developing", "developed", "development", "comparison",
})  # fmt: skip
_NOT_HEALTHY = frozenset(
    {"patient", "patients", "disease", "clinical", "psychiatric", "poor", "good", "positive"}
)


# Beside any of these, the short word is a kind of patient.
_CLASHES = {
    "td": {"pigd", "ar", "akinetic", "indeterminate", "intermediate", "n", "ntd", "non", "postural"},
    "nc": {"converter", "converters", "c", "carrier", "carriers"},
    "con": {"incon", "inc", "incongruent"},
    "nt": {"ht", "hypertensive", "treated"},
}


def is_sure(label: str) -> bool:
    return _is_control(words_of(label), _SURE)


def clashes(label: str, others: Iterable[str]) -> list[str]:
    """The labels beside which ``label`` does not mean controls."""
    if not _is_plain(words_of(label), _SURE | _LIKELY):  # As "epilepsy controls" is.
        return [other for other in others if _is_plain(words_of(other), _SURE)]
    rivals = _CLASHES.get(label.casefold(), set())
    return [other for other in others if not rivals.isdisjoint(words_of(other))]


def usual_controls(labels: Iterable[str]) -> list[str]:
    words = {label: words_of(label) for label in labels}
    sure = [label for label, own in words.items() if _is_control(own, _SURE)]
    return sure or [label for label, own in words.items() if _is_control(own, _LIKELY)]


def _is_plain(words: list[str], usual: frozenset[str]) -> bool:
    return not usual.isdisjoint(words) and set(words) <= _SURE | _LIKELY | _HARMLESS


def _is_control(words: list[str], usual: frozenset[str]) -> bool:
    if _is_plain(words, usual):
        return True
    is_negated = words[-2:-1] in (["non"], ["not"], ["no"])
    return words[-1:] in (["control"], ["controls"]) and not is_negated and _NOT_HEALTHY.isdisjoint(words)
