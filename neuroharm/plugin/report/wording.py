"""Counts and lists as a sentence gives them."""

from collections.abc import Iterable

import pandas as pd

from neuroharm.errors import count

ALPHA = 0.05
BLANK = "–"


def text(value: object) -> str:
    return BLANK if pd.isna(value) else str(value)


def discoveries(q_values: pd.Series, unit: str) -> str:
    found = int((q_values <= ALPHA).sum())
    share = (f"{found:,}" if found else "none") + f" of {count(q_values.count(), unit)}"
    return f"{share} {'differs' if found <= 1 else 'differ'} at a false discovery rate of 5%"


def joined(items: Iterable[object], most: int = 1000, rest: str = "more") -> str:
    words = [str(item) for item in items]
    if len(words) > most + 1:
        words = [*words[:most], f"{len(words) - most:,} {rest}"]
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
