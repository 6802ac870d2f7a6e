"""Numbers as spreadsheets write them. Only ``1.234`` and ``1,234`` need more than their own text."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

Marks: TypeAlias = Mapping[str, bool]
"""Whether ``.`` and ``,`` are decimal marks before exactly three digits. An absent one is in doubt."""

POINT: Marks = {".": True, ",": False}
COMMA: Marks = {".": False, ",": True}
PLAIN: Marks = {".": True}

_CLEAR_LEAD = 200
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPING = re.compile(r"(?<=\d)[ '’\u202f\u2009](?=\d{3}(?!\d))")


def _written_with(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?")


_WITH_POINT, _WITH_COMMA = _written_with(".", ","), _written_with(",", ".")


class DoubtfulNumberError(ValueError):
    """A number such as ``1,234``, with nothing to say whether it is one or a thousand."""


def marks_shown_by(texts: Iterable[str]) -> Marks | None:
    """The convention of most of the numbers that can be read in only one way."""
    lead = 0
    for text in texts:
        if "." in text or "," in text:
            digits = _GROUPING.sub("", text.strip())
            lead += bool(_WITH_POINT.fullmatch(digits)) - bool(_WITH_COMMA.fullmatch(digits))
            if abs(lead) > _CLEAR_LEAD:
                break
    return POINT if lead > 0 else COMMA if lead < 0 else None


def number_of(text: str, marks: Marks) -> float:
    """NaN if it is not a number."""
    text = _GROUPING.sub("", text.replace("−", "-"))
    if either := _EITHER.fullmatch(text):
        if either[1] not in marks:
            raise DoubtfulNumberError(text)
        return float(text.replace(either[1], "." if marks[either[1]] else ""))
    if _WITH_POINT.fullmatch(text):
        return float(text.replace(",", ""))
    if _WITH_COMMA.fullmatch(text):
        return float(text.replace(".", "").replace(",", "."))
    return math.nan
