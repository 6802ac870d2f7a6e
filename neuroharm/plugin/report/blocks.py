"""What a page is made of. Everything is plain text, which the templates escape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self

import pandas as pd

from neuroharm.plotting.sheet import Sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class ReportFigure:
    """A figure, given as SVG text. The report also saves it under ``figures/``."""

    name: str
    """Its file's name, without the ending."""
    title: str
    caption: str
    svg: str
    folded: bool = False
    """Whether it opens only on a click."""

    @classmethod
    def of(cls, name: str, title: str, caption: str, figure: "Figure | Sheet", folded: bool = False) -> Self:
        """From a matplotlib figure, or from a sheet as the built-in analyses draw them."""
        if isinstance(figure, Sheet):
            return cls(name, title, caption, figure.svg(), folded)
        from neuroharm.plotting.matplotlib_figure import to_svg

        return cls(name, title, caption, to_svg(figure), folded)

    @property
    def uri(self) -> str:
        # As an image, an SVG can neither run scripts nor fetch anything, whoever made it.
        # Its pictures are in base64 already, so escaping it is a quarter shorter than encoding it again.
        escaped = self.svg
        for character in "%#\n\r\t":
            escaped = escaped.replace(character, f"%{ord(character):02X}")
        return f"data:image/svg+xml;charset=utf-8,{escaped}"


@dataclass(frozen=True)
class ReportTable:
    """A table of text, by column. A ``folded`` one opens on a click."""

    title: str
    columns: Mapping[str, Sequence[str]]
    caption: str = ""
    text_columns: int = 1
    """So many leading columns hold words; the others hold numbers."""
    folded: bool = False

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notes:
    texts: Sequence[str]


@dataclass(frozen=True)
class Viewer:
    caption: str
    html: str
    aspect: float


ReportBlock = ReportFigure | ReportTable | Paragraph | Notes | Viewer


@dataclass(frozen=True, eq=False)
class RegionMap:
    """A value for each region. It is saved as NIfTI, and a section can draw it on the brain."""

    kind: str
    """Letters that begin its file's ``desc-`` label, and that no other analysis uses."""
    of: str
    """The group, method or fold, where a kind has several maps."""
    label: str
    """What the values are: the colour scale's title."""
    values: pd.Series
    signed: bool = True
    leads: bool = False
    """Whether it answers the study's question. The first such map opens the report."""
    least_limit: float = 0.0
    """The colour scale reaches at least this far."""
    significant: pd.Series | None = None
    """For a tested map, which regions pass. Figures colour those alone; the NIfTI file has every value."""
    desc: str = ""
    """Its whole ``desc-`` label, which the host fills in."""

    @property
    def shown(self) -> pd.Series:
        """The values that a figure colours."""
        return self.values if self.significant is None else self.values * self.significant


@dataclass(frozen=True)
class Finding:
    """An answer for the first screen."""

    verdict: str
    detail: str
    tone: Literal["found", "none", "caution", "plain"] = "plain"


@dataclass(frozen=True)
class Section:
    """An analysis's part of the report, and its answers for the first screen."""

    blocks: list[ReportBlock] = field(default_factory=list)
    findings: Sequence[Finding] = ()
