"""A sheet as a matplotlib figure, for users to change and save; and any such figure as SVG."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.text import Text as TextArtist
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D

from neuroharm.plotting import marks
from neuroharm.plotting.axis import FEWEST_TICKS, MOST_STEPS, ROUND_STEPS
from neuroharm.plotting.colours import INK
from neuroharm.plotting.labels import printable
from neuroharm.plotting.marks import Area, Line, Mark, Text
from neuroharm.plotting.sheet import WIDTH, Panel, Sheet

_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": list(marks.FONTS),
    "font.size": marks.FONT_SIZE,
    # Users' text is never read as mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.dpi": 150,
    "savefig.bbox": "standard",
    "axes.linewidth": marks.AXIS_WIDTH,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 8),
    "image.composite_image": False,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "neuroharm",
}


class _Figure(Figure):
    """It shows in a notebook without pyplot."""

    def _repr_svg_(self) -> str:
        return to_svg(self)


def figure_of(sheet: Sheet) -> Figure:
    with matplotlib.rc_context(_STYLE):
        figure = _Figure(figsize=(WIDTH, sheet.height))
        inches = Affine2D().scale(1 / WIDTH, -1 / sheet.height).translate(0, 1)
        if sheet.pictures:
            backdrop = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(sheet.height, 0))
            backdrop.set_axis_off()
            for (left, top, width, height), picture in sheet.pictures:
                extent = left, left + width, top + height, top
                backdrop.imshow(
                    picture.rgba(), extent=extent, interpolation="none", aspect="auto", origin="upper"
                )
        for panel in sheet.panels:
            left, top, width, height = panel.box
            x, y = inches.transform((left, top + height))
            _fill(figure.add_axes((x, y, width / WIDTH, height / sheet.height)), panel)
        for mark in sheet.marks:
            if not isinstance(mark, Text) or mark.text:
                figure.add_artist(_artist(mark)).set_transform(inches + figure.transFigure)
    return figure


def _fill(axes: Any, panel: Panel) -> None:
    x_limits, y_limits = panel.limits
    axes.set(xlim=x_limits, ylim=y_limits)
    for mark in panel.marks:
        inside = mark._replace(
            x=mark.x.clip(min(x_limits), max(x_limits)), y=mark.y.clip(min(y_limits), max(y_limits))
        )
        axes.add_artist(_artist(inside))
    axes.tick_params(
        labelsize=marks.TICK_FONT_SIZE, length=marks.TICK_LENGTH, width=marks.AXIS_WIDTH, colors=INK
    )
    for axis, own, side in ((axes.xaxis, panel.x, "bottom"), (axes.yaxis, panel.y, "left")):
        if own.names is None:
            ticks = MaxNLocator(MOST_STEPS, steps=ROUND_STEPS, min_n_ticks=FEWEST_TICKS, integer=own.integer)
            axis.set_major_locator(ticks)
        else:
            axis.set_ticks(list(own.names), list(own.names.values()), parse_math=False)
            axis.set_tick_params(length=0)
            axes.spines[side].set_visible(False)


def _artist(mark: Mark) -> Artist:
    """All have one zorder, so that they lie in the order of their drawing."""
    if isinstance(mark, Text):
        return TextArtist(
            mark.x[0],
            mark.y[0],
            printable(mark.text),
            color=mark.colour,
            size=mark.size,
            weight="bold" if mark.bold else "normal",
            ha=mark.align,
            va="center",
            rotation=0 if mark.upright else 90,
            zorder=2,
        )
    shared: dict[str, Any] = {"alpha": mark.alpha, "zorder": 2}
    if isinstance(mark, Line):
        dashes: Any = (0, marks.DASHES) if mark.dashed else "-"
        return Line2D(
            mark.x, mark.y, lw=mark.width, ls=dashes, color=mark.colour, solid_capstyle="butt", **shared
        )
    if isinstance(mark, Area):
        corners = [*zip(mark.x, mark.y, strict=True)] or [(0, 0)]
        return Polygon(corners, facecolor=mark.colour, edgecolor=mark.edge, lw=mark.edge_width, **shared)
    shared |= {"marker": mark.marker, "ms": mark.size, "mec": mark.edge, "mew": mark.edge_width}
    return Line2D(mark.x, mark.y, linestyle="", color=mark.colour, **shared)


def to_svg(figure: Figure) -> str:
    """With editable text, and the same bytes on every run."""
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The reader's own fonts draw the text, so a glyph that matplotlib lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    text = svg.getvalue()
    return text[text.index("<svg") :].replace("image-rendering:crisp-edges;image-rendering:pixelated", "")
