"""Lays coloured views of the brain out in rows, above one labelled colour scale."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from neuroharm.errors import UsageError
from neuroharm.plotting.axis import round_ticks
from neuroharm.plotting.colours import MUTED, RED_BLUE, YELLOW_BROWN
from neuroharm.plotting.labels import shortened
from neuroharm.plotting.pictures import Palette, Picture, Stencil
from neuroharm.plotting.sheet import WIDTH, Box, Sheet
from neuroharm.plotting.views import View
from neuroharm.study import FloatArray

_NO_VALUE = (194, 194, 194, 255)
_STEPS = 251
"""Odd, so that zero has a colour of its own; and few enough for a palette that also has grey and white."""
_BAR_PIXELS = Stencil(np.arange(_STEPS)[None])
# Inches.
_MARGIN, _GAP, _HEADING, _CAPTION, _BAR, _TALLEST = 0.05, 0.1, 0.24, 0.22, 0.56, 1.4
_MOST_TILES = 11
_SMALL: dict[str, Any] = {"size": 7, "colour": MUTED}


class Scale(NamedTuple):
    """A labelled colour scale that colour-blind readers can follow: symmetric if signed, else from zero."""

    label: str
    low: float
    high: float
    clipped: bool
    colours: Palette

    @classmethod
    def of(
        cls, values: ArrayLike, label: str, signed: bool | None = None, limit: float | None = None
    ) -> Self:
        values = np.asarray(values, dtype=float)
        has_negative = bool((values < 0).any())
        if limit is not None and not 0 < limit < np.inf:
            raise UsageError(f"The colour scale's limit must be a positive number, not {limit}.")
        if signed is False and has_negative:
            raise UsageError("Some values are negative, so the colour scale must be signed.")
        high = limit or float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
        clipped = bool((np.abs(values) > high).any())
        if signed or has_negative:
            return cls(label, -high, high, clipped, _graded(RED_BLUE))
        return cls(label, 0, high, clipped, _graded(YELLOW_BROWN))

    def palette(self, values: FloatArray) -> Palette:
        shares = np.nan_to_num((values - self.low) / (self.high - self.low)).clip(0, 1)
        colours = self.colours[np.rint(shares * (_STEPS - 1)).astype(np.intp)]
        colours[np.isnan(values)] = _NO_VALUE
        return colours

    @property
    def bar(self) -> Picture:
        return Picture(_BAR_PIXELS, self.colours)

    def draw(self, sheet: Sheet, top: float) -> None:
        width, height = 3.0, 0.09
        left = (WIDTH - width) / 2
        sheet.pictures.append((Box(left, top, width, height), self.bar))
        ticks = round_ticks(self.low, self.high, steps=6)
        places = left + width * (np.array([*ticks]) - self.low) / (self.high - self.low)
        sheet.segments((places, places), (top + height, top + height + 0.035), MUTED, width=0.6)
        for position, text in zip(places, ticks.values(), strict=True):
            sheet.write(position, top + 0.21, text, align="center", size=7.5)
        note = " (more extreme values take the end colours)" if self.clipped else ""
        sheet.write(WIDTH / 2, top + 0.37, shortened(self.label, 70) + note, align="center")


@cache
def _graded(stops: str) -> Palette:
    known = np.frombuffer(bytes.fromhex(stops), dtype=np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(known) - 1, _STEPS)
    channels = [np.interp(places, np.arange(len(known)), channel) for channel in known.T]
    return np.column_stack([*channels, np.full(_STEPS, 255)]).round().astype(np.uint8)


class Tile(NamedTuple):
    view: View
    values: FloatArray
    """One for each of the view's labels."""
    on_anatomy: bool = False

    def picture(self, scale: Scale) -> Picture:
        colours = scale.palette(self.values)
        if self.on_anatomy:
            colours[0] = 255
        return self.view.coloured(colours)


class Row(NamedTuple):
    heading: str
    tiles: Sequence[Tile]
    captioned: bool = True

    @property
    def sizes(self) -> FloatArray:
        """Each tile's width and height in inches, all at one magnification."""
        sizes = np.array([tile.view.size for tile in self.tiles])
        room = WIDTH - 2 * _MARGIN - _GAP * (len(sizes) - 1)
        return sizes * min(_TALLEST / sizes[:, 1].max(), room / sizes[:, 0].sum())

    @property
    def height(self) -> float:
        return _HEADING * bool(self.heading) + self.sizes[:, 1].max() + (_CAPTION if self.captioned else 0.03)


def wrapped(heading: str, tiles: Sequence[Tile], per_row: int = 7, captioned: bool = True) -> list[Row]:
    parts = np.array_split(np.arange(len(tiles)), -(-len(tiles) // per_row))
    return [
        Row("" if number else heading, [tiles[index] for index in part], captioned)
        for number, part in enumerate(parts)
    ]


def condensed(heading: str, rows: Sequence[Row], same_views: bool) -> list[Row]:
    """One map's rows, to be compared with others. Views that all the maps share need no captions."""
    lines = [rows[start : start + 2] for start in range(0, len(rows), 2)]
    tiles = [[tile for row in line for tile in row.tiles] for line in lines]
    if same_views and max(map(len, tiles)) <= _MOST_TILES:
        if len(lines) == 1:
            return [Row(heading, tiles[0], captioned=False)]
        names = (
            ", then ".join(row.heading.partition(" (")[0].lower() for row in line if row.heading)
            for line in lines
        )
        return [Row(f"{heading}: {name}", own, False) for name, own in zip(names, tiles, strict=True)]
    return [row._replace(heading=f"{heading}: {row.heading}" if row.heading else "") for row in rows]


def draw_rows(rows: Sequence[Row], scale: Scale) -> Sheet:
    sheet = Sheet(sum(row.height for row in rows) + _BAR)
    top = 0.0
    for row in rows:
        _draw_row(sheet, row, scale, top)
        top += row.height
    scale.draw(sheet, top + 0.08)
    return sheet


def _draw_row(sheet: Sheet, row: Row, scale: Scale, top: float) -> None:
    if row.heading:
        sheet.write(_MARGIN, top + 0.12, shortened(row.heading, 70), bold=True, size=8.5)
        top += _HEADING
    sizes = row.sizes
    tallest = sizes[:, 1].max()
    left, below = (WIDTH - sizes[:, 0].sum() - _GAP * (len(sizes) - 1)) / 2, top + tallest + 0.1
    for tile, (width, height) in zip(row.tiles, sizes, strict=True):
        sheet.pictures.append((Box(left, top + (tallest - height) / 2, width, height), tile.picture(scale)))
        if row.captioned:
            sheet.write(left + width / 2, below, tile.view.caption, align="center", **_SMALL)
        if row.captioned and tile.view.sided and width > 0.75:
            sheet.write(left + 0.04, below, "L", **_SMALL)
            sheet.write(left + width - 0.04, below, "R", align="right", **_SMALL)
        left += width + _GAP
