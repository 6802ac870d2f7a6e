"""Fills the pages' templates."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from neuroharm.errors import Caution
from neuroharm.outputs.labels import bids_label

MOST_ROWS = 500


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
    environment.filters["kind"] = lambda block: type(block).__name__.removeprefix("Report").lower()
    environment.filters["anchor"] = lambda title: bids_label(title.lower())
    environment.tests["caution"] = lambda note: isinstance(note, Caution)
    environment.globals["most_rows"] = MOST_ROWS
    return environment
