"""The public plugin API. Every module of this package is public, and built-ins use nothing else.

Importing it is instant: a plugin's ``__init__`` needs only ``PluginSpec`` and ``hookimpl``.
"""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes
from neuroharm.errors import (
    Caution,
    DataError,
    DesignError,
    NeuroharmError,
    NeuroharmWarning,
    UsageError,
    count,
    listing,
)
from neuroharm.plugin.hookspecs import API_VERSION, Flag, PluginSpec, PretrainedSpec, hookimpl

if TYPE_CHECKING:
    from neuroharm.execution import Context
    from neuroharm.plugin.analysis import Analysis, Inputs
    from neuroharm.plugin.base import Plugin, figures_of, methods_of
    from neuroharm.plugin.classifier import Classifier, JointHarmonizer
    from neuroharm.plugin.harmonizer import Harmonizer
    from neuroharm.plugin.metric import Metric
    from neuroharm.plugin.normative import NormativeModel
    from neuroharm.plugin.reader import Reader
    from neuroharm.plugin.registry import create, name_of
    from neuroharm.regions.region import Region
    from neuroharm.results import Methods, Result, Results, Table
    from neuroharm.study.columns import (
        AGE,
        EULER,
        HEAD_SIZE,
        SEX,
        VERSION,
        BoolArray,
        Column,
        Factor,
        FloatArray,
        IntArray,
    )
    from neuroharm.study.grid import VoxelGrid
    from neuroharm.study.history import Exclusion, History
    from neuroharm.study.privacy import FEWEST_DESCRIBED
    from neuroharm.study.study import Block, Study

__getattr__, _ = lazy_attributes(__name__)
