"""Labels as people type them, and columns of them."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from neuroharm.readers.headers import LABELS
from neuroharm.study import Column, Factor, IntArray

SEPARATOR = "\x1f"
"""Stands between cells that may hold any other character."""
# No-break spaces, and the full-width letters and digits of East Asian keyboards.
_PLAIN_FORMS = {0xA0: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_WHOLE = re.compile(r"(-?)0*(\d+)(?:[.,]0*)?")


def cleaned(text: str) -> str | None:
    """Without stray spaces, or the apostrophe that keeps a spreadsheet from running it. Blank is None."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS).strip("\ufeff\u200b")
    text = text.strip()
    if len(text) < 5 and text.lower() in LABELS.blank:
        return None
    return text[1:] if text[0] == "'" and re.match(r"'+[=+\-@]", text) else text


def text_of(cell: object) -> str:
    """Whole numbers lose the ``.0`` that a blank cell in their column gave them."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def label_key(label: str) -> str:
    """What must agree for two labels to be one: ``1.0`` is ``1``, and ``m`` is ``M``."""
    whole = _WHOLE.fullmatch(label.strip())
    return whole[1] + whole[2] if whole else " ".join(label.casefold().rstrip(".").split())


def is_code(label: str) -> bool:
    return bool(re.fullmatch(r"(?i)-?\d+([.,]\d*)?|true|false|yes|no", label))


def factor_of(codes: IntArray, labels: Sequence[str | None]) -> Factor:
    """From codes into labels that may repeat, be out of order or be None."""
    levels = sorted(label for label in dict.fromkeys(labels) if label is not None)
    position = dict(zip([None, *levels], range(-1, len(levels)), strict=True))
    return Factor(np.array([*map(position.get, labels), -1], dtype=np.intp)[codes], tuple(levels))


def relabelled(factor: Factor, rename: Callable[[str], str | None]) -> Factor:
    """With each level that occurs renamed, and no others."""
    levels = zip(factor.levels, factor.counts.tolist(), strict=True)
    return factor_of(factor.codes, [rename(level) if n else None for level, n in levels])


def with_one_spelling(factor: Factor) -> Factor:
    """Levels that differ in case or spacing alone take their commonest spelling."""
    commonest_last = (factor.levels[code] for code in np.argsort(factor.counts, kind="stable"))
    spelling = {label_key(level): level for level in commonest_last}
    return relabelled(factor, lambda level: spelling[label_key(level)])


def stacked(factors: Sequence[Factor]) -> Factor:
    return Factor.of(np.concatenate([x.labels for x in factors])) if len(factors) > 1 else factors[0]


def combinations(*factors: Factor) -> IntArray:
    """A number for each distinct combination of their labels, in order of appearance."""
    codes = np.zeros(len(factors[0]), dtype=np.intp)
    for factor in factors:
        codes = pd.factorize(codes * (len(factor.levels) + 1) + factor.codes + 1)[0]
    return codes


def agreed(groups: IntArray, values: Column, n: int = 0) -> tuple[IntArray, IntArray]:
    """For each of ``n`` or more groups, its first row with a value; and the rows that contradict theirs."""
    is_known = values.codes >= 0 if isinstance(values, Factor) else np.isfinite(values)
    cells = relabelled(values, label_key).codes if isinstance(values, Factor) else values
    first, known = np.full(max(n, groups.max(initial=-1) + 1), -1), np.flatnonzero(is_known)
    for rows in (np.arange(len(groups)), known):
        first[groups[rows[::-1]]] = rows[::-1]
    return first, known[cells[known] != cells[first[groups[known]]]]


def divides(by: Column, groups: IntArray) -> bool:
    """Whether rows of one group differ ``by`` these labels. Missing ones do not count."""
    return len(agreed(groups[groups >= 0], by[groups >= 0])[1]) > 0
