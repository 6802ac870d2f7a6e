"""Lays coloured views of the brain out in rows, above one labelled colour scale."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import matplotlib
import numpy as np
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from neuroharm.errors import UsageError
from neuroharm.plotting.colours import MUTED
from neuroharm.plotting.style import WIDTH, Sheet, shortened, styled
from neuroharm.plotting.views import View
from neuroharm.study import FloatArray

_NO_VALUE = (0.76, 0.76, 0.76)
# Inches.
_MARGIN, _GAP, _HEADING, _CAPTION, _BAR, _TALLEST = 0.05, 0.1, 0.24, 0.22, 0.56, 1.4
_PRINT_DPI, _MOST_TILES = 180, 11
_SMALL: dict[str, Any] = {"size": 7, "color": MUTED}


class Scale(NamedTuple):
    """A labelled colour scale that colour-blind readers can follow: symmetric if signed, else from zero."""

    label: str
    low: float
    high: float
    clipped: bool
    colours: Colormap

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
            return cls(label, -high, high, clipped, matplotlib.colormaps["RdBu_r"])
        return cls(label, 0, high, clipped, matplotlib.colormaps["YlOrBr"])

    def rgb(self, values: FloatArray) -> FloatArray:
        colours = self.colours(np.clip((values - self.low) / (self.high - self.low), 0, 1))[:, :3]
        colours[np.isnan(values)] = _NO_VALUE
        return colours

    def draw(self, sheet: Sheet, top: float) -> None:
        width, height = 3.0, 0.09
        left = (WIDTH - width) / 2
        _picture(sheet, self.colours(np.linspace(0, 1, 256), bytes=True)[None], left, top, width, height)
        ticks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high))
        ticks = ticks[(ticks >= self.low * 1.000001) & (ticks <= self.high * 1.000001)]
        places = left + width * (ticks - self.low) / (self.high - self.low)
        sheet.backdrop.vlines(places, top + height, top + height + 0.035, color=MUTED, linewidth=0.6)
        for position, tick in zip(places, ticks, strict=True):
            sheet.write(position, top + 0.21, f"{tick + 0:.6g}".replace("-", "−"), ha="center", size=7.5)
        note = " (more extreme values take the end colours)" if self.clipped else ""
        sheet.write(WIDTH / 2, top + 0.37, shortened(self.label, 70) + note, ha="center")


class Tile(NamedTuple):
    view: View
    values: FloatArray
    """One for each of the view's labels."""
    on_anatomy: bool = False

    def pixels(self, scale: Scale, inches: float) -> NDArray[np.uint8]:
        colours = scale.rgb(self.values)
        if self.on_anatomy:
            colours[0] = 1
        pixels = self.view.coloured(colours)
        spare = int(pixels.shape[1] / (inches * _PRINT_DPI))
        if spare < 2:
            return pixels
        # Averaging makes thousands of shades that no one can see, and they would double the file's size.
        return np.asarray(Image.fromarray(pixels).reduce(spare)) | np.array([3, 3, 3, 0], dtype=np.uint8)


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


@styled
def draw_rows(rows: Sequence[Row], scale: Scale) -> Figure:
    sheet = Sheet(sum(row.height for row in rows) + _BAR)
    top = 0.0
    for row in rows:
        _draw_row(sheet, row, scale, top)
        top += row.height
    scale.draw(sheet, top + 0.08)
    return sheet


def _draw_row(sheet: Sheet, row: Row, scale: Scale, top: float) -> None:
    if row.heading:
        sheet.write(_MARGIN, top + 0.12, shortened(row.heading, 70), weight="bold", size=8.5)
        top += _HEADING
    sizes = row.sizes
    tallest = sizes[:, 1].max()
    left, below = (WIDTH - sizes[:, 0].sum() - _GAP * (len(sizes) - 1)) / 2, top + tallest + 0.1
    for tile, (width, height) in zip(row.tiles, sizes, strict=True):
        _picture(sheet, tile.pixels(scale, width), left, top + (tallest - height) / 2, width, height)
        if row.captioned:
            sheet.write(left + width / 2, below, tile.view.caption, ha="center", **_SMALL)
        if row.captioned and tile.view.sided and width > 0.75:
            sheet.write(left + 0.04, below, "L", **_SMALL)
            sheet.write(left + width - 0.04, below, "R", ha="right", **_SMALL)
        left += width + _GAP


def _picture(sheet: Sheet, pixels: Any, left: float, top: float, width: float, height: float) -> None:
    extent = left, left + width, top + height, top
    sheet.backdrop.imshow(pixels, extent=extent, interpolation="none", aspect="auto", origin="upper")
