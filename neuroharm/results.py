"""What analyses return, and all that outputs and the report may know."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from neuroharm.regions.region import Region
from neuroharm.study import Exclusion, VoxelGrid

STUDY = "study"
"""The name, among the analyses, of what was read and its audit."""


@dataclass(frozen=True, eq=False)
class Table:
    """One ``group/<name>.tsv`` and its JSON sidecar."""

    frame: pd.DataFrame
    description: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """What each column means. Regions and the leading per-scan columns need no entry."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """More sidecar entries, with CamelCase keys and JSON values."""


class Methods(NamedTuple):
    """Text for a manuscript's methods section, and the works that it cites."""

    text: str
    references: tuple[str, ...] = ()


class PluginFigure(NamedTuple):
    caption: str
    svg: str


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of one analysis."""

    tables: Mapping[str, Table]
    """By file name, without the ending. Names are unique across analyses."""
    methods: tuple[Methods, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that a reader of the numbers must see. They name no individual."""
    exclusions: tuple[Exclusion, ...] = ()
    """What this analysis alone left out."""
    figures: tuple[PluginFigure, ...] = ()
    model: Any = None
    """The plugin fitted to the whole study, to be saved."""


@dataclass(frozen=True, eq=False)
class Results:
    """A whole group-level run."""

    analyses: Mapping[str, Result]
    """``study`` (what was read, and its audit), then each analysis that ran, by name."""
    skipped: Mapping[str, str]
    """Why each other analysis did not run."""
    regions: tuple[Region, ...]
    provenance: Mapping[str, Any]
    """``Command``, ``Seed``, ``Versions`` (by package), ``Sources`` and, if simulated, ``Simulation``."""
    grid: VoxelGrid | None = None

    @property
    def tables(self) -> dict[str, Table]:
        return {name: table for result in self.analyses.values() for name, table in result.tables.items()}

    def __getitem__(self, name: str) -> pd.DataFrame:
        """A table by its file name, such as ``results["zscores"]``."""
        return self.tables[name].frame
