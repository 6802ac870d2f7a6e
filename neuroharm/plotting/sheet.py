"""A figure as a list of marks, laid out in inches from its top left.

Each chart is drawn once, on a sheet. Pages write it as SVG, which takes a millisecond or two, and the public
functions hand it over as a matplotlib figure.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neuroharm.plotting.axis import Axis, round_ticks
from neuroharm.plotting.colours import MUTED
from neuroharm.plotting.labels import text_width, told_apart
from neuroharm.plotting.marks import TICK_FONT_SIZE, TITLE_FONT_SIZE, Area, Dots, Line, Mark, Text
from neuroharm.plotting.pictures import Picture
from neuroharm.study import FloatArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WIDTH = 7.2
"""Inches: a journal's full page width."""
ROW = 0.135
"""Inches between the rows of a chart."""
GUIDE: dict[str, Any] = {"colour": MUTED, "width": 0.7, "dashed": True}
"""The line at an ideal or null value."""
EDGES = (-np.inf, np.inf)
"""The two ends of an axis, wherever they come to lie."""

_KEY_ROW, _KEY_SAMPLE, _KEY_SPARE = 0.17, 0.2, 0.55
_TICK_ROOM = 0.17


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


@dataclass
class Canvas:
    """Later marks lie over earlier ones. A style is the fields of that kind of mark."""

    marks: list[Mark] = field(default_factory=list, kw_only=True)

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        across, up = _points(x, y)
        self.marks.append(Line(across, up, colour, **style))

    def dots(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        across, up = _points(x, y)
        self.marks.append(Dots(across, up, colour, **style))

    def area(self, x: ArrayLike, y: ArrayLike, colour: str, **style: Any) -> None:
        across, up = _points(x, y)
        self.marks.append(Area(across, up, colour, **style))

    def write(self, x: float, y: float, text: str, **style: Any) -> None:
        across, up = _points(x, y)
        self.marks.append(Text(across, up, text, **style))

    def rectangle(self, x: Sequence[float], y: Sequence[float], colour: str, **style: Any) -> None:
        self.area([x[0], x[1], x[1], x[0]], [y[0], y[0], y[1], y[1]], colour, **style)

    def segments(self, x: Sequence[ArrayLike], y: Sequence[ArrayLike], colour: str, **style: Any) -> None:
        """Separate lines. ``x`` and ``y`` each hold the starts and the ends."""
        columns = np.array(_points(*x, np.nan, *y, np.nan))
        self.line(columns[:3].T.ravel(), columns[3:].T.ravel(), colour, **style)

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, alpha: float = 0.15) -> None:
        rows = np.column_stack(_points(x, low, high))
        for run in np.split(rows, np.flatnonzero(np.isnan(rows).any(axis=1))):
            x, low, high = run[~np.isnan(run).any(axis=1)].T
            self.area(np.append(x, x[::-1]), np.append(low, high[::-1]), colour, alpha=alpha)


@dataclass
class Panel(Canvas):
    """Axes, whose marks are placed in the data's units."""

    box: Box
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)

    @property
    def limits(self) -> tuple[tuple[float, float], tuple[float, float]]:
        return self.x.limits_for(m.x for m in self.marks), self.y.limits_for(m.y for m in self.marks)

    def make_room_for_ticks(self, room: float) -> None:
        """Once drawn, move the left edge in if the y axis's numbers need over ``room`` inches."""
        lacking = max(text_width(round_ticks(*self.limits[1]).values()) + _TICK_ROOM - room, 0.0)
        self.box = self.box._replace(left=self.box.left + lacking, width=self.box.width - lacking)

    def name_rows(self, labels: Iterable[object], most: int = 34) -> None:
        """Label rows 0, 1, 2... from the top."""
        names = told_apart(labels, most)
        self.y = Axis((len(names) - 0.4, -0.6), names={row: name for row, name in enumerate(names) if name})

    def estimates(self, value: ArrayLike, low: ArrayLike, high: ArrayLike, colours: Iterable[str]) -> None:
        """A row for each, with its interval."""
        for row, (at, start, end, colour) in enumerate(
            zip(*_points(value, low, high), colours, strict=False)
        ):
            self.line([start, end], row, colour, width=1)
            self.dots(at, row, colour)


class Sample(NamedTuple):
    """What a key shows beside a label: the colour of a line, the style of a dot, or both."""

    line: str | None = None
    dot: Mapping[str, Any] | None = None


@dataclass
class Sheet(Canvas):
    height: float
    panels: list[Panel] = field(default_factory=list)
    pictures: list[tuple[Box, Picture]] = field(default_factory=list)

    def panel(
        self,
        box: tuple[float, float, float, float],
        title: str = "",
        xlabel: str = "",
        ylabel: str = "",
        *,
        xlabel_gap: float = 0.3,
        ylabel_gap: float = 0.42,
    ) -> Panel:
        """Axes in ``box``: left, top, width and height."""
        left, top, width, height = box
        self.write(left, top - 0.125, title, size=TITLE_FONT_SIZE, bold=True)
        self.write(left + width / 2, top + height + xlabel_gap, xlabel, align="center")
        self.write(left - ylabel_gap, top + height / 2, ylabel, align="center", upright=False)
        self.panels.append(Panel(Box(*box)))
        return self.panels[-1]

    def key(self, samples: Mapping[str, Sample], top: float) -> None:
        """A legend across the sheet, in as many rows as :func:`key_height` allows for."""
        texts = told_apart(samples)
        n_columns = _key_columns(texts)
        widths = [text_width(texts[column::n_columns]) + _KEY_SPARE for column in range(n_columns)]
        lefts = (WIDTH - sum(widths) + _KEY_SPARE - _KEY_SAMPLE) / 2 + np.cumsum([0, *widths])
        for number, (text, sample) in enumerate(zip(texts, samples.values(), strict=True)):
            left, middle = lefts[number % n_columns], top + (number // n_columns + 0.5) * _KEY_ROW
            if sample.line:
                self.line([left, left + _KEY_SAMPLE], middle, sample.line)
            if sample.dot:
                self.dots(left + _KEY_SAMPLE / 2, middle, **sample.dot)
            self.write(left + _KEY_SAMPLE + 0.07, middle, text, size=TICK_FONT_SIZE)

    def svg(self) -> str:
        """With editable text, and the same bytes on every run."""
        from neuroharm.plotting.svg import svg_of

        return svg_of(self)

    def figure(self) -> "Figure":
        from neuroharm.plotting.matplotlib_figure import figure_of

        return figure_of(self)


def key_height(labels: Sequence[str]) -> float:
    return 0.08 + _KEY_ROW * -(-len(labels) // _key_columns(told_apart(labels)))


def _key_columns(labels: Sequence[str]) -> int:
    return max(1, min(len(labels), int(WIDTH / (text_width(labels) + _KEY_SPARE))))


def _points(*coordinates: ArrayLike) -> Any:
    arrays: list[FloatArray] = [np.asarray(own, dtype=float).reshape(-1) for own in coordinates]
    return arrays if len(set(map(len, arrays))) == 1 else np.broadcast_arrays(*arrays)
