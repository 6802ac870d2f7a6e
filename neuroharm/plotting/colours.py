"""The colours of every chart."""

import itertools
from collections.abc import Sequence

INK, MUTED, FAINT, WHITE = "#1f2328", "#6b7280", "#d5d9de", "#ffffff"
BLUE, VERMILION = "#0072b2", "#d55e00"
PALETTE = (VERMILION, BLUE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
"""Okabe and Ito's colours, which colour-blind readers can tell apart."""
RED_BLUE = "053061 2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b 67001f"
YELLOW_BROWN = "ffffe5 fff7bc fee391 fec44f fe9929 ec7014 cc4c02 993404 662506"
"""The stops of Cynthia Brewer's ColorBrewer scales RdBu, reversed, and YlOrBr."""


def colours_for(labels: Sequence[object], reference: object = None) -> list[str]:
    """A colour for each label, and grey for the reference group."""
    palette = itertools.cycle(PALETTE)
    return [MUTED if label == reference else next(palette) for label in labels]
