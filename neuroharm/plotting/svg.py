"""Writes a sheet as SVG. Its unit is the point."""

from collections.abc import Iterator
from html import escape

import numpy as np

from neuroharm.plotting.axis import round_ticks
from neuroharm.plotting.colours import INK
from neuroharm.plotting.labels import printable
from neuroharm.plotting.marks import (
    AXIS_WIDTH,
    DASHES,
    FONTS,
    TICK_FONT_SIZE,
    TICK_GAP,
    TICK_LENGTH,
    Area,
    Dots,
    Line,
    Mark,
    Text,
)
from neuroharm.plotting.sheet import WIDTH, Canvas, Panel, Sheet
from neuroharm.study import FloatArray

_INCH = 72
_BASELINE = 0.33
"""How far the baseline lies below the middle of the text, as a share of its size."""
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}
_CORNERS = {
    "s": ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    "D": ((0, -1.41), (1.41, 0), (0, 1.41), (-1.41, 0)),
    "^": ((0, -1), (1, 1), (-1, 1)),
    "v": ((0, 1), (1, -1), (-1, -1)),
    "<": ((-1, 0), (1, 1), (1, -1)),
    ">": ((1, 0), (-1, 1), (-1, -1)),
}


def svg_of(sheet: Sheet) -> str:
    width, height = f"{WIDTH * _INCH:.2f}", f"{sheet.height * _INCH:.2f}"
    fonts = ", ".join(f"'{font}'" for font in FONTS)
    parts = [
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{width}pt" height="{height}pt" viewBox="0 0 {width} {height}" '
        f'font-family="{fonts}, sans-serif" stroke-linejoin="round">',
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        *_pictures(sheet),
        *(element for panel in sheet.panels for element in _panel(panel)),
        *(_element(mark, mark.x * _INCH, mark.y * _INCH) for mark in sheet.marks),
        "</svg>\n",
    ]
    return "\n".join(filter(None, parts))


def _pictures(sheet: Sheet) -> Iterator[str]:
    """Maps that show the same view share one copy of its shading."""
    shadings = dict.fromkeys(picture.shading for _, picture in sheet.pictures if picture.shading)
    names = {shading: f"shading{number}" for number, shading in enumerate(shadings)}
    for shading, name in names.items():
        rows, columns = shading.stencil.codes.shape
        size = f'width="{columns}" height="{rows}"'
        yield f'<defs><image id="{name}" {size} xlink:href="{shading.uri}"/></defs>'
    for box, (stencil, palette, own) in sheet.pictures:
        (rows, columns), (left, top, width, height) = stencil.codes.shape, (_INCH * inches for inches in box)
        scale = f"scale({width / columns:.5f} {height / rows:.5f})"
        yield f'<g transform="translate({left:.2f} {top:.2f}) {scale}">'
        yield f'<image width="{columns}" height="{rows}" xlink:href="{stencil.uri(palette)}"/>'
        yield f'<use xlink:href="#{names[own]}"/></g>' if own else "</g>"


def _panel(panel: Panel) -> Iterator[str]:
    left, top, width, height = (_INCH * inches for inches in panel.box)
    (x_limits, y_limits), right, bottom = panel.limits, left + width, top + height

    def across(x: FloatArray) -> FloatArray:
        return left + width * _shares(x, *x_limits)

    def down(y: FloatArray) -> FloatArray:
        return bottom - height * _shares(y, *y_limits)

    yield from (_element(mark, across(mark.x), down(mark.y)) for mark in panel.marks)

    frame = Canvas()
    x_ticks, y_ticks = (
        round_ticks(*limits, integer=axis.integer) if axis.names is None else axis.names
        for axis, limits in ((panel.x, x_limits), (panel.y, y_limits))
    )
    xs, ys = across(np.array([*x_ticks])), down(np.array([*y_ticks]))
    if panel.x.names is None:
        frame.line([left, right], bottom, INK, width=AXIS_WIDTH)
        frame.segments((xs, xs), (bottom, bottom + TICK_LENGTH), INK, width=AXIS_WIDTH)
    if panel.y.names is None:
        frame.line(left, [top, bottom], INK, width=AXIS_WIDTH)
        frame.segments((left - TICK_LENGTH, left), (ys, ys), INK, width=AXIS_WIDTH)
    gap = TICK_LENGTH + TICK_GAP
    for x, text in zip(xs, x_ticks.values(), strict=True):
        frame.write(x, bottom + gap + TICK_FONT_SIZE / 2, text, size=TICK_FONT_SIZE, align="center")
    for y, text in zip(ys, y_ticks.values(), strict=True):
        frame.write(left - gap, y, text, size=TICK_FONT_SIZE, align="right")
    yield from (_element(mark, mark.x, mark.y) for mark in frame.marks)


def _shares(values: FloatArray, start: float, end: float) -> FloatArray:
    return ((values - start) / (end - start)).clip(0, 1)


def _element(mark: Mark, x: FloatArray, y: FloatArray) -> str:
    """``x`` and ``y`` are the mark's places on the page."""
    if isinstance(mark, Text):
        return _text(mark, x[0], y[0])
    places = [
        None if a != a or b != b else f"{a:.2f} {b:.2f}" for a, b in zip(x.tolist(), y.tolist(), strict=True)
    ]
    if not any(places):
        return ""
    opacity = f' opacity="{mark.alpha:g}"' * (mark.alpha < 1)
    if isinstance(mark, Line):
        path = "".join(
            f"{'L' if last else 'M'}{at}" for last, at in zip([None, *places], places, strict=False) if at
        )
        dashes = f' stroke-dasharray="{DASHES[0] * mark.width:g} {DASHES[1] * mark.width:g}"' * mark.dashed
        stroke = f'stroke="{mark.colour}" stroke-width="{mark.width:g}"'
        return f'<path d="{path}" fill="none" {stroke}{dashes}{opacity}/>'
    paint = f'fill="{mark.colour}"' + f' stroke="{mark.edge}" stroke-width="{mark.edge_width:g}"' * (
        mark.edge != "none"
    )
    if isinstance(mark, Area):
        return f'<path d="M{"L".join(filter(None, places))}z" {paint}{opacity}/>'
    outline = _outline(mark)
    dots = "".join(f'<path d="M{at}{outline}"{opacity}/>' for at in places if at)
    return f"<g {paint}>{dots}</g>"


def _outline(dots: Dots) -> str:
    """A path around a dot, from its centre."""
    r = dots.size / 2
    if dots.marker == "o":
        return f"m{-r:.3g} 0a{r:.3g} {r:.3g} 0 1 0 {2 * r:.3g} 0a{r:.3g} {r:.3g} 0 1 0 {-2 * r:.3g} 0z"
    steps = r * np.diff([(0, 0), *_CORNERS[dots.marker]], axis=0)
    return f"m{' '.join(f'{step:.3g}' for step in steps.flat)}z"


def _text(mark: Text, x: float, y: float) -> str:
    if not mark.text:
        return ""
    turned = f' transform="rotate(-90 {x:.2f} {y:.2f})"' * (not mark.upright)
    weight = ' font-weight="bold"' * mark.bold
    font = f'font-size="{mark.size:g}" fill="{mark.colour}" text-anchor="{_ANCHORS[mark.align]}"{weight}'
    content = escape(printable(mark.text), quote=False)
    return f'<text x="{x:.2f}" y="{y + _BASELINE * mark.size:.2f}" {font}{turned}>{content}</text>'
