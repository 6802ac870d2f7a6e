"""Advice is written once, with the command's flags. Python's callers get it with keywords."""

import inspect
import re
import shlex
import traceback
from collections.abc import Callable
from functools import wraps
from itertools import count
from typing import ParamSpec, TypeVar

from neuroharm.errors import NeuroharmError

Given = ParamSpec("Given")
Returned = TypeVar("Returned")

_WORD = r"""(?:[^\s,;:()`'"]|'[^']*'|"[^"]*"|[,:](?=\S))+?(?=[.?]?(?:[\s;()`]|[,:]\s|$))"""
# A whole command stays as it is.
_FLAG = re.compile(rf"(?<![\w/-])(?<!neuroharm )--([a-z][a-z-]*[a-z])((?: (?!--){_WORD})*)")
# The words with which a sentence goes on after a flag and its values.
_PROSE = re.compile(
    r"a|also|an|and|answers|are|as|asks|at|but|by|can|cannot|chooses?|chose|do|does|drops?|expects|finds|fits|for|from|"
    r"gives?|has|have|holds?|if|in|instead|is|it|keeps?|leaves?|lists?|makes?|matches|may|means?|must|names?|needs?|"
    r"marks|omits|one|overrules|part|saw|"
    r"of|on|only|or|pools|reads?|says?|selects?|so|takes?|that|the|then|to|too|unless|was|when|where|which|with|"
    r"without|would|writes?|\.\.\.|…"
)
_RUNNING = ("neuroharm.pipeline", "neuroharm.execution")
# --meas is FreeSurfer's.
_NO_KEYWORDS = ("list_plugins", "demo", "rebuild_report", "debug", "help", "meas")
_SWITCHES = {
    "all_controls",
    "dry_run",
    "no_report",
    "same_sex_codes",
    "save_training_data",
    "site_per_file",
    "totals",
    "transpose",
}


def in_keywords(function: Callable[Given, Returned]) -> Callable[Given, Returned]:
    @wraps(function)
    def translating(*args: Given.args, **options: Given.kwargs) -> Returned:
        try:
            return function(*args, **options)
        except NeuroharmError as error:
            # Within a run, it is for whoever started that to say how the advice is spelt.
            callers = (
                frame.f_globals.get("__name__", "")
                for frame, _ in traceback.walk_stack(inspect.currentframe())
            )
            if not any(name.startswith(_RUNNING) for name in callers):
                error.args = (with_keywords(str(error)),)
            raise

    return translating


def with_keywords(message: str) -> str:
    """``--group-column dx`` becomes ``group_column='dx'``."""
    return _FLAG.sub(_keyword, message)


def _keyword(match: re.Match[str]) -> str:
    name, words = match[1].replace("-", "_"), re.findall(rf" ({_WORD})", match[2])
    if name in _NO_KEYWORDS:
        return match[0]
    if name == "meta" or name in _SWITCHES:
        return f"{name}{'=True' * (name != 'meta')}{match[2]}"
    end = next((index for index, word in enumerate(words) if _PROSE.fullmatch(word)), len(words))
    values = [text for word in words[:end] for text in shlex.split(word.replace("\\", "\\\\"))]
    rest = "".join(f" {word}" for word in words[end:])
    return f"{name}={_value(name, values)!r}{rest}" if values else f"{name}{rest}"


def _value(name: str, values: list[str]) -> object:
    if name == "set" and all("=" in value for value in values):
        return dict(value.split("=", 1) for value in values)
    if name == "recode" and "=" not in values[0]:
        # As keys, the two of CODE=control CODE=NAME would be one.
        codes = count(1)
        numbered = [re.sub("^CODE=", lambda _: f"CODE{next(codes)}=", value) for value in values]
        return recodings([numbered]) or values[0]
    return (
        values
        if len(values) > 1
        else int(values[0])
        if name in ("resamples", "seed") and values[0].isdigit()
        else values[0]
    )


def recodings(occurrences: list[list[str]]) -> dict[str, dict[str, str]]:
    """``sex 1=M 2=F group 1=autism`` as a mapping per column."""
    found: dict[str, dict[str, str]] = {}
    for words in occurrences:
        column = words[0]
        for word in words:
            if "=" in word:
                old, _, new = word.rpartition("=")
                found.setdefault(column, {})[old] = new
            else:
                column = word
    return found
