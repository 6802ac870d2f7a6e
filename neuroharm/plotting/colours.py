"""The colours of every chart."""

import itertools
from collections.abc import Sequence
from typing import Any

INK, MUTED, FAINT = "#1f2328", "#6b7280", "#d5d9de"
BLUE, VERMILION = "#0072b2", "#d55e00"
PALETTE = (VERMILION, BLUE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 0.7, "linestyle": (0, (3, 2)), "zorder": 1}
"""The dashed line at an ideal or null value."""


def colours_for(labels: Sequence[object], reference: object = None) -> list[str]:
    """A colour for each label, and grey for the reference group."""
    palette = itertools.cycle(PALETTE)
    return [MUTED if label == reference else next(palette) for label in labels]
