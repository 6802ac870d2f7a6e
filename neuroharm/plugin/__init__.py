"""The public plugin API. Every module of this package is public, and built-ins use nothing else.

Importing it is instant: a plugin's ``__init__`` needs only ``PluginSpec`` and ``hookimpl``.
"""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes
from neuroharm.errors import DataError, DesignError, NeuroharmWarning, UsageError, listing
from neuroharm.plugin.hookspecs import API_VERSION, Flag, PluginSpec, hookimpl

if TYPE_CHECKING:
    from neuroharm.execution import Context
    from neuroharm.plugin.analysis import Analysis, Inputs
    from neuroharm.plugin.base import Plugin
    from neuroharm.plugin.classifier import Classifier
    from neuroharm.plugin.harmonizer import Harmonizer
    from neuroharm.plugin.metric import Metric
    from neuroharm.plugin.normative import NormativeModel
    from neuroharm.plugin.reader import Reader
    from neuroharm.regions.region import Region
    from neuroharm.results import Methods, Result, Results, Table
    from neuroharm.study import (
        AGE,
        HEAD_SIZE,
        SEX,
        Block,
        BoolArray,
        Factor,
        FloatArray,
        IntArray,
        Study,
        VoxelGrid,
    )
    from neuroharm.study.selection import Selection

_HOMES = {
    "execution": "Context",
    "plugin.analysis": "Analysis Inputs",
    "plugin.base": "Plugin",
    "plugin.classifier": "Classifier",
    "plugin.harmonizer": "Harmonizer",
    "plugin.metric": "Metric",
    "plugin.normative": "NormativeModel",
    "plugin.reader": "Reader",
    "regions.region": "Region",
    "results": "Methods Result Results Table",
    "study": "AGE HEAD_SIZE SEX Block BoolArray Factor FloatArray IntArray Study VoxelGrid",
    "study.selection": "Selection",
}
__getattr__ = lazy_attributes(
    __name__, {name: f"neuroharm.{home}" for home, names in _HOMES.items() for name in names.split()}
)
