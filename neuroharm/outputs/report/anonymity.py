"""Keeps people's ids out of the group report, whatever text a reader or a plugin sends it."""

import re
from collections.abc import Callable

from neuroharm.results import Results

_WORD = re.compile(r"[^\s,;:/\\()\[\]'\"]*[^\s,;:./\\()\[\]'\"]")
_HIDDEN = "[id]"


def anonymizer(results: Results) -> Callable[[str], str]:
    """Replaces each id in a text. Short numbers stay, since they are far more often counts than ids."""
    scans = results["measures"]
    ids = {*scans["participant_id"].dropna(), *results["exclusions"]["participant_id"].dropna()}
    ids |= {name.removeprefix("sub-") for name in ids}
    ids = {name for name in ids if len(name) > 1 and not re.fullmatch(r"[1-9]\d{0,4}", name)}
    ids -= {*scans["site"].dropna(), *scans["group"].dropna()}
    spanning = [name for name in ids if not _WORD.fullmatch(name)]

    def hidden(word: re.Match[str]) -> str:
        return (
            _HIDDEN
            if word[0] in ids or word[0].split(".")[0] in ids or word[0].startswith("sub-")
            else word[0]
        )

    def anonymous(text: str) -> str:
        for name in spanning:
            text = text.replace(name, _HIDDEN)
        return _WORD.sub(hidden, text)

    return anonymous


def anonymous_command(command: str) -> str:
    """Without the ids that ``--participant-label`` lists."""
    return re.sub(r"(--participant[-_]label)[ =].*?(?= '?--|$)", rf"\1 {_HIDDEN}", command)
