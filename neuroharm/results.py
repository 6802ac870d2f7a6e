"""What analyses return, and all that outputs and the report may know."""

from collections.abc import Iterator, KeysView, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from neuroharm.display import Summarised
from neuroharm.errors import UnknownKeyError, count, listing, suggestion
from neuroharm.regions.region import Region
from neuroharm.study import Exclusion, VoxelGrid

STUDY = "study"
"""The name, among the analyses, of what was read and its audit."""


@dataclass(frozen=True, eq=False, repr=False)
class Table(Summarised):
    """One ``group/<name>.tsv`` and its JSON sidecar."""

    frame: pd.DataFrame
    description: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """What each column means. Regions and the leading per-scan columns need no entry."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """More sidecar entries, with CamelCase keys and JSON values."""

    def _summary(self) -> tuple[str, dict[str, str]]:
        lines = {"About": self.description, "Columns": listing(self.frame.columns, most=20)}
        return f"Table of {count(len(self.frame), 'row')}, in .frame", lines


class _Tables(Summarised):
    """Gives tables as a dictionary does, by their files' names, as in ``results["zscores"]``."""

    tables: Mapping[str, Table]

    def keys(self) -> KeysView[str]:
        return self.tables.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __contains__(self, name: object) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self.tables:
            raise UnknownKeyError(f"There is no table {name!r}. {self._advice(str(name))}")
        return self.tables[name].frame

    def get(self, name: str) -> pd.DataFrame | None:
        return self.tables[name].frame if name in self.tables else None

    def _advice(self, name: str) -> str:
        return suggestion(name, self.tables)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.tables)


class Methods(NamedTuple):
    """Text for a manuscript's methods section, and the works that it cites."""

    text: str
    references: tuple[str, ...] = ()


class PluginFigure(NamedTuple):
    caption: str
    svg: str


@dataclass(frozen=True, eq=False, repr=False)
class Result(_Tables):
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

    def _summary(self) -> tuple[str, dict[str, str]]:
        lines = {name: table.description for name, table in self.tables.items()}
        return f"Result of {count(len(self.tables), 'table')}, with {count(len(self.notes), 'note')}", lines


@dataclass(frozen=True, eq=False, repr=False)
class Results(_Tables):
    """A whole group-level run. ``results["zscores"]`` is a table, and ``results.keys()`` lists them."""

    analyses: Mapping[str, Result]
    """``study`` (what was read, and its audit), then each analysis that ran, by name."""
    skipped: Mapping[str, str]
    """Why each other analysis did not run."""
    regions: tuple[Region, ...]
    provenance: Mapping[str, Any]
    """``Command``, ``Seed``, ``Versions`` (by package), ``Sources`` and, if simulated, ``Simulation``."""
    grid: VoxelGrid | None = None

    @property
    def tables(self) -> dict[str, Table]:  # type: ignore[override]
        return {name: table for result in self.analyses.values() for name, table in result.tables.items()}

    def _advice(self, name: str) -> str:
        if name in self.analyses:
            return f"That is an analysis, with the tables {listing(self.analyses[name], most=12)}."
        skipped = "".join(f" {analysis} did not run: {why}" for analysis, why in self.skipped.items())
        return suggestion(name, self.tables) + skipped

    def _summary(self) -> tuple[str, dict[str, str]]:
        lines = {name: ", ".join(result.tables) for name, result in self.analyses.items()}
        title = f"Results for {count(len(self.regions), 'voxel' if self.grid else 'region')}, by analysis"
        return title, {**lines, "Not run": ", ".join(self.skipped)}
