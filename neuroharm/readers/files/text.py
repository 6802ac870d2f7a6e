"""Labels as people type them."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from neuroharm.readers.headers import HINTS
from neuroharm.study import Factor, IntArray

_BLANKS = frozenset({"", "n/a", "na", "n.a.", "nan", "null", "#n/a", "<na>", "nat", ".", "-", "--", "—", "?"})
_PLAIN = re.compile(r"(?a)[\w.-]+")
# No-break spaces, and the full-width letters and digits of East Asian keyboards.
_PLAIN_FORMS = {0xA0: 0x20} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_GUARD = re.compile(r"'+[=+\-@]")
_WHOLE = re.compile(r"(-?)0*(\d+)(?:[.,]0*)?")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")


def cleaned(text: str) -> str | None:
    """Without stray spaces, or the apostrophe that keeps a spreadsheet from running it. Blank is None."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_FORMS).strip("\ufeff\u200b")
    text = text.strip()
    if len(text) < 5 and text.lower() in _BLANKS:
        return None
    return text[1:] if text[0] == "'" and _GUARD.match(text) else text


def all_cleaned(texts: list[str]) -> Sequence[str | None]:
    """Thousands of ids seldom need cleaning, which one search shows."""
    is_plain = _PLAIN.fullmatch("".join(texts)) and min(map(len, texts)) > 4
    return texts if is_plain else list(map(cleaned, texts))


def text_of(cell: object) -> str:
    """Whole numbers lose the ``.0`` that a blank cell in their column gave them."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


def label_key(label: str) -> str:
    """What must agree for two labels to be one: ``1.0`` is ``1``, and ``m`` is ``M``."""
    whole = _WHOLE.fullmatch(label.strip())
    return whole[1] + whole[2] if whole else " ".join(label.casefold().rstrip(".").split())


def is_code(label: str) -> bool:
    return bool(re.fullmatch(r"(?i)-?\d+([.,]\d*)?|true|false|yes|no", label))


def words_of(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name)]


def hints_at(name: str, *roles: str) -> bool:
    return bool(re.search("|".join(HINTS[role] for role in roles), " ".join(words_of(name))))


def factor_of(codes: IntArray, labels: Sequence[str | None]) -> Factor:
    """From codes into labels that may repeat, be out of order or be None."""
    levels = sorted(label for label in dict.fromkeys(labels) if label is not None)
    position: dict[str | None, int] = dict(zip(levels, range(len(levels)), strict=True))
    position[None] = -1
    return Factor(np.array([*map(position.get, labels), -1], dtype=np.intp)[codes], tuple(levels))


def relabelled(factor: Factor, rename: Callable[[str], str | None]) -> Factor:
    """With each level that occurs renamed, and no others."""
    used = (factor.counts > 0).tolist()
    return factor_of(
        factor.codes, [rename(x) if u else None for x, u in zip(factor.levels, used, strict=True)]
    )


def divides(by: IntArray, codes: IntArray) -> bool:
    """Whether rows that share a code differ ``by`` the other codes. Missing ones do not count."""
    pairs = np.unique(np.stack([codes, by])[:, (codes >= 0) & (by >= 0)], axis=1)
    return len(set(pairs[0])) < pairs.shape[1]


def with_one_spelling(factor: Factor) -> Factor:
    """Levels that differ in case or spacing alone take their commonest spelling."""
    commonest_last = (factor.levels[code] for code in np.argsort(factor.counts, kind="stable"))
    spelling = {label_key(level): level for level in commonest_last}
    return relabelled(factor, lambda level: spelling[label_key(level)])
