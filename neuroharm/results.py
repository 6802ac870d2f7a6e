"""What analyses return, and all that outputs and the report may know."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from neuroharm.plugin.base import Methods, Plugin
from neuroharm.plugin.blame import blamed_on
from neuroharm.regions.region import Region
from neuroharm.study import Exclusion, VoxelGrid


@dataclass(frozen=True, eq=False)
class Table:
    """One ``group/<name>.tsv`` and its JSON sidecar."""

    frame: pd.DataFrame
    description: str
    columns: Mapping[str, str] = field(default_factory=dict)
    """What each column means. Regions and the leading per-scan columns need no entry."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """More sidecar entries, with CamelCase keys and JSON values."""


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
    model: Plugin | None = None
    """The model fitted to the whole study, to be saved."""


@dataclass(frozen=True, eq=False)
class Results:
    """A whole group-level run."""

    analyses: Mapping[str, Result]
    """``study`` (what was read, and its audit), then whichever ran of ``harmonize``, ``classify``,
    ``normative`` and ``heterogeneity``."""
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


def methods_of(*plugins: Plugin) -> tuple[Methods, ...]:
    """The methods text of each plugin that offers one."""
    offered = []
    for plugin in plugins:
        with blamed_on(plugin):
            methods = plugin.methods()
            if not isinstance(methods, Methods | None):
                raise TypeError("methods() must return neuroharm.plugin.Methods(text), or None")
        offered += [methods] if methods else []
    return tuple(offered)


def figures_of(*plugins: Plugin) -> tuple[PluginFigure, ...]:
    figures = []
    for plugin in plugins:
        with blamed_on(plugin):
            for caption, figure in plugin.figures().items():
                svg = io.StringIO()
                figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None})
                figures.append(PluginFigure(caption, svg.getvalue()))
    return tuple(figures)
