"""Keeps people's ids and the names of input files out of the group report, whoever wrote the text."""

import re
from collections.abc import Callable
from pathlib import PurePath

from neuroharm.results import Results

_WORD = re.compile(r"[^\s,;:/\\()\[\]'\"]*[^\s,;:./\\()\[\]'\"]")
_ENDING = r"\.(?:[ct]sv|txt|tab|dat|xls[xm]?|stats|json|nii|mg[hz]|dta)(?:\.gz)?\b"
# A path from a root may hold spaces. Any other name of a file is taken to be one word.
_FILE = re.compile(rf"(?<![^\s(])(?:/|[A-Z]:\\)[^,;]*?{_ENDING}|[^\s,;()'\"]+{_ENDING}", re.IGNORECASE)
_HIDDEN, _HIDDEN_FILE = "[id]", "[file]"


def anonymizer(results: Results) -> Callable[[str], str]:
    """Replaces each id and input file in a text. Short numbers stay: they are far more often counts."""
    if "measures" not in results:
        return str
    scans = results["measures"]
    ids = {*scans["participant_id"].dropna(), *results["exclusions"]["participant_id"].dropna()}
    ids |= {name.removeprefix("sub-") for name in ids}
    ids = {name for name in ids if len(name) > 1 and not re.fullmatch(r"[1-9]\d{0,4}", name)}
    ids -= {*scans["site"].dropna(), *scans["group"].dropna()}
    spanning = [name for name in ids if not _WORD.fullmatch(name)]
    folders = [name for name in results.provenance.get("Sources", ()) if len(PurePath(name).parts) > 1]
    public = {"participants.tsv", "participants.json", "dataset_description.json"}
    public |= {f"{folder}{table}.tsv" for table in results.tables for folder in ("", "group/")}

    def hidden(word: re.Match[str]) -> str:
        is_id = word[0] in ids or word[0].split(".")[0] in ids or word[0].startswith("sub-")
        return _HIDDEN if is_id else word[0]

    def anonymous(text: str) -> str:
        text = _FILE.sub(lambda name: name[0] if name[0] in public else _HIDDEN_FILE, text)
        text = re.sub(r"\[file\](?:, \[file\])+", "[files]", text)
        for name in folders:
            text = text.replace(name, "[folder]")
        for name in spanning:
            text = text.replace(name, _HIDDEN)
        return _WORD.sub(hidden, text)

    return anonymous
