"""What all figures share: type, and a layout in inches that needs no measuring pass."""

import functools
import io
import itertools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from neuroharm.plotting.colours import INK

WIDTH = 7.2
"""Inches: a journal's full page width."""
ROW = 0.135
"""Inches between the rows of a chart."""

_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "text.color": INK,
    "text.parse_math": False,
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "figure.dpi": 150,
    "savefig.bbox": "standard",
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-6, 8),
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "image.composite_image": False,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    "svg.hashsalt": "neuroharm",
}

Parameters = ParamSpec("Parameters")
Drawn = TypeVar("Drawn")


def styled(draw: Callable[Parameters, Drawn]) -> Callable[Parameters, Drawn]:
    """Run ``draw`` in the house style, in which users' text is never read as mathematics."""

    @functools.wraps(draw)
    def drawing(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Drawn:
        with matplotlib.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return drawing


class Sheet(Figure):
    """A figure that shows in a notebook without pyplot, and is laid out in inches from its top left."""

    def __init__(self, height: float, width: float = WIDTH) -> None:
        super().__init__(figsize=(width, height))

    def box(self, left: float, top: float, width: float, height: float) -> tuple[float, float, float, float]:
        across, down = self.get_size_inches()
        return left / across, 1 - (top + height) / down, width / across, height / down

    @functools.cached_property
    def backdrop(self) -> Axes:
        """Bare axes over the whole sheet, in its inches."""
        axes = self.add_axes((0, 0, 1, 1), xlim=(0, self.get_figwidth()), ylim=(self.get_figheight(), 0))
        axes.set_axis_off()
        return axes

    def panel(
        self,
        box: tuple[float, float, float, float],
        title: str = "",
        xlabel: str = "",
        ylabel: str = "",
        *,
        ylabel_gap: float = 0.36,
    ) -> Axes:
        """Axes in ``box`` (left, top, width, height). Fixed label positions spare a pass over the ticks."""
        axes = self.add_axes(self.box(*box))
        axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
        axes.xaxis.set_label_coords(0.5, -0.24 / box[3])
        axes.yaxis.set_label_coords(-ylabel_gap / box[2], 0.5)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
        return axes

    def write(self, left: float, top: float, text: str, **style: Any) -> None:
        x, y, _, _ = self.box(left, top, 0, 0)
        self.text(x, y, text, **{"va": "center", **style})

    def key(self, handles: Sequence[Any], labels: Sequence[str], top: float) -> None:
        """A legend across the sheet, in as many rows as :func:`key_height` allows for."""
        texts = told_apart(labels)
        anchor = (0.5, self.box(0, top, 0, 0)[1])
        self.legend(
            handles,
            texts,
            loc="upper center",
            bbox_to_anchor=anchor,
            ncols=_key_columns(texts),
            borderaxespad=0,
        )

    def _repr_svg_(self) -> str:
        return to_svg(self)


def key_height(labels: Sequence[str]) -> float:
    return 0.08 + 0.17 * -(-len(labels) // _key_columns(told_apart(labels)))


def _key_columns(labels: Sequence[str]) -> int:
    return max(1, min(len(labels), int(WIDTH / (text_width(labels) + 0.55))))


def shortened(text: object, most: int = 34) -> str:
    """Users' text, fit for a label: printable, and cut in the middle, since names often differ at the end."""
    text = "".join(character if character.isprintable() else " " for character in str(text))
    return text if len(text) <= most else f"{text[: most - most // 2 - 1]}…{text[-(most // 2) :]}"


def told_apart(labels: Iterable[object], most: int = 34) -> list[str]:
    """Shortened labels. Where that would make two alike, the start and end that all share go first."""
    whole = [str(label) for label in labels]
    texts = [shortened(label, most) for label in whole]
    if len(set(texts)) == len(set(whole)):
        return texts
    start = max(_shared_start(whole) - 6, 0)
    end = max(_shared_start([label[start:][::-1] for label in whole]) - 4, 0)
    return [
        shortened("…" * bool(start) + label[start : len(label) - end] + "…" * bool(end), most)
        for label in whole
    ]


def _shared_start(texts: Sequence[str]) -> int:
    return len(list(itertools.takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))


def text_width(texts: Iterable[str]) -> float:
    """Inches that the longest of some tick labels needs, generously."""

    def width(character: str) -> float:
        return (
            0.105 if character > "\u2e7f" or character in "MWmw…" else 0.076 if character.isupper() else 0.06
        )

    return max((sum(map(width, text)) for text in texts), default=0.0)


@styled
def to_svg(figure: Figure) -> str:
    """A figure as SVG, with editable text, and the same bytes on every run."""
    svg = io.StringIO()
    with warnings.catch_warnings():
        # The reader's own fonts draw the text, so a glyph that matplotlib lacks does no harm.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    text = svg.getvalue()
    return text[text.index("<svg") :].replace("image-rendering:crisp-edges;image-rendering:pixelated", "")


def room_for(labels: Iterable[object], most: int = 34) -> float:
    """The left margin that :func:`name_rows` needs."""
    return text_width(told_apart(labels, most)) + 0.2


def name_rows(axes: Axes, labels: Iterable[object], most: int = 34) -> None:
    """Label rows 0, 1, 2... from the top. Plain text costs a tenth of what ticks do."""
    texts = told_apart(labels, most)
    beside = axes.get_yaxis_transform() + ScaledTranslation(-0.06, 0, axes.figure.dpi_scale_trans)
    for row, text in enumerate(texts):
        axes.text(0, row, text, transform=beside, ha="right", va="center", size=7.5)
    axes.set(yticks=[], ylim=(len(texts) - 0.4, -0.6))
    axes.spines["left"].set_visible(False)


def draw_forest(
    axes: Axes, labels: Sequence[str], value: Any, low: Any, high: Any, colour: Any, most: int = 24
) -> None:
    """A named row for each estimate, with its interval."""
    rows = range(len(labels))
    axes.hlines(rows, low, high, color=colour, linewidth=1)
    axes.scatter(value, rows, s=14, color=colour, linewidths=0, zorder=3)
    name_rows(axes, labels, most)
