"""The flags that say how to read a study."""

from dataclasses import fields
from typing import Any

from neuroharm.readers.options import ReadOptions


def add_reading_flags(add: Any) -> None:
    about = "more data sets; one without a site column is one site"
    add("--add-input", metavar="PATH", help=about, nargs="+", action="extend")
    for option in fields(ReadOptions):
        add(f"--{option.name.replace('_', '-')}", **option.metadata)
