"""An axis's limits and ticks."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from neuroharm.study import FloatArray

MOST_STEPS, FEWEST_TICKS, ROUND_STEPS = 4, 3, (1, 2, 5)


@dataclass
class Axis:
    limits: tuple[float, float] | None = None
    """By default, the range of what is drawn and a margin."""
    margin: float = 0.05
    reaches: tuple[float, ...] = ()
    """Values to make room for, though nothing is drawn there."""
    names: Mapping[float, str] | None = None
    """Text for some places, in place of the axis's line and numbers."""
    integer: bool = False

    def limits_for(self, drawn: Iterable[FloatArray]) -> tuple[float, float]:
        if self.limits:
            return self.limits
        values = np.concatenate([self.reaches, *drawn])
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
        if math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-100):
            half = max(0.05 * abs(low), 1e-3)
            low, high = low - half, high + half
        return low - self.margin * (high - low), high + self.margin * (high - low)


def round_ticks(low: float, high: float, steps: int = MOST_STEPS, integer: bool = False) -> dict[float, str]:
    """Round numbers from ``low`` to ``high`` with their text, in ``steps`` steps or fewer if possible."""
    rough = (high - low) / steps
    power = math.floor(math.log10(rough))
    sizes = [unit * 10.0**own for own in (power - 1, power, power + 1) for unit in ROUND_STEPS]
    longest = next(index for index, size in enumerate(sizes) if size >= rough * (1 - 1e-9))
    for step in sizes[longest::-1]:
        step = max(step, 1.0) if integer else step
        multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
        if len(multiples) >= FEWEST_TICKS:
            break
    last_digit, largest = math.floor(math.log10(step) + 1e-9), max(abs(low), abs(high))
    is_plain = 1e-5 <= largest < 1e8
    form = f".{max(-last_digit, 0)}f" if is_plain else f".{math.floor(math.log10(largest)) - last_digit + 1}g"
    return {n * step: format(n * step, form).replace("-", "−") for n in multiples}
