"""What a page is made of. Everything is plain text, which the templates escape."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

MOST_ROWS = 200


@dataclass(frozen=True)
class Figure:
    name: str
    """Its file's name, without the ending."""
    title: str
    caption: str
    svg: str

    @property
    def uri(self) -> str:
        # As an image, an SVG can neither run scripts nor fetch anything, whoever made it.
        # Its pictures are in base64 already, so escaping it is a quarter shorter than encoding it again.
        escaped = re.sub(r"[%#\n\r\t]", lambda match: f"%{ord(match[0]):02X}", self.svg)
        return f"data:image/svg+xml;charset=utf-8,{escaped}"


@dataclass(frozen=True)
class Table:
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


Block = Figure | Table | Paragraph | Notes | Viewer


@dataclass(frozen=True)
class Finding:
    """An answer for the first screen."""

    verdict: str
    detail: str
    tone: Literal["found", "none", "caution", "plain"] = "plain"


@dataclass(frozen=True)
class Section:
    blocks: list[Block] = field(default_factory=list)
    findings: Sequence[Finding] = ()


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("neuroharm.outputs.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__.lower()
    environment.globals["most_rows"] = MOST_ROWS
    return environment
