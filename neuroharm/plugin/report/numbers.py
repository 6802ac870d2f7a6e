"""Numbers as a paper prints them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd

from neuroharm.plugin.report.wording import ALPHA, BLANK


def number(value: Any, digits: int = 2) -> str:
    if pd.isna(value):
        return BLANK
    return f"{round(float(value), digits) + 0:,.{digits}f}".replace("-", "−")


def measured(value: Any) -> str:
    """About three significant digits, for a quantity of unknown size."""
    if pd.isna(value) or not value or math.isinf(value):
        return number(value, 0)
    return number(value, min(max(2 - math.floor(math.log10(abs(value))), 0), 8))


def whole(value: Any) -> str:
    return number(value, 0)


def percent(share: Any, digits: int = 0) -> str:
    return BLANK if pd.isna(share) else f"{number(100 * share, digits)}%"


def probability(p: Any) -> str:
    """Never rounded across 0.05, or to zero."""
    if pd.isna(p):
        return BLANK
    if p < 0.001:
        return "<0.001"
    digits = 2 if p >= 0.1 else 3
    while p > ALPHA >= round(p, digits):
        digits += 1
    return number(p, digits)


def p_is(p: float, name: str = "p") -> str:
    return f"{name}\u00a0<\u00a00.001" if p < 0.001 else f"{name}\u00a0=\u00a0{probability(p)}"


def interval(low: Any, high: Any, form: Callable[[Any], str] = number) -> str:
    return BLANK if pd.isna(low) or pd.isna(high) else f"{form(low)} to {form(high)}"


def intervals(low: Iterable[Any], high: Iterable[Any], form: Callable[[Any], str] = number) -> list[str]:
    return [interval(*ends, form) for ends in zip(low, high, strict=True)]


def each(values: Iterable[Any], form: Callable[[Any], str] = number) -> list[str]:
    return [form(value) for value in values]
