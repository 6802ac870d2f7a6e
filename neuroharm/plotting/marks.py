"""What a figure is made of. Sizes and widths are in points, and a NaN leaves a gap."""

from typing import Literal, NamedTuple

from neuroharm.plotting.colours import INK
from neuroharm.study import FloatArray

FONTS = ("Arial", "Helvetica", "Liberation Sans", "DejaVu Sans")
FONT_SIZE, TICK_FONT_SIZE, TITLE_FONT_SIZE = 8.0, 7.5, 8.5
AXIS_WIDTH, TICK_LENGTH, TICK_GAP = 0.6, 2.5, 3.5
DASHES = (3, 2)
"""The lengths of a dash and a gap, in line widths."""


class Line(NamedTuple):
    x: FloatArray
    y: FloatArray
    colour: str
    width: float = 1.2
    dashed: bool = False
    alpha: float = 1.0


class Dots(NamedTuple):
    x: FloatArray
    y: FloatArray
    colour: str
    size: float = 3.7
    marker: str = "o"
    """One of matplotlib's ``osD^v<>``."""
    edge: str = "none"
    edge_width: float = 0.6
    alpha: float = 1.0


class Area(NamedTuple):
    x: FloatArray
    y: FloatArray
    colour: str
    alpha: float = 1.0
    edge: str = "none"
    edge_width: float = 0.6


class Text(NamedTuple):
    """One line, whose middle is at height ``y``."""

    x: FloatArray
    y: FloatArray
    text: str
    colour: str = INK
    size: float = FONT_SIZE
    bold: bool = False
    align: Literal["left", "center", "right"] = "left"
    upright: bool = True
    """If not, it reads from below to above."""


Mark = Line | Dots | Area | Text
