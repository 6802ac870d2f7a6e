"""Keeps a run's log and warnings until there is somewhere to write them."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from neuroharm.errors import NeuroharmWarning

log = logging.getLogger("neuroharm")


@dataclass
class RunLog:
    text: io.StringIO = field(default_factory=io.StringIO)
    warnings: list[str] = field(default_factory=list)
    """Each distinct ``NeuroharmWarning``, for the report."""

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(self.text.getvalue(), encoding="utf-8")


@contextmanager
def recording() -> Iterator[RunLog]:
    record = RunLog()
    handler = logging.StreamHandler(record.text)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    level, show_other = log.level, warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, NeuroharmWarning):
            show_other(message, category, *place, **more)
        elif str(message) not in record.warnings:
            record.warnings.append(str(message))
            log.warning("%s", message)

    log.addHandler(handler)
    log.setLevel(logging.DEBUG)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", NeuroharmWarning)
            warnings.showwarning = show
            yield record
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
