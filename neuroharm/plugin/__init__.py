"""The public plugin API. Every module of this package is public, and built-ins use nothing else.

Importing it is instant: a plugin's ``__init__`` needs only ``PluginSpec`` and ``hookimpl``.
"""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes
from neuroharm.errors import DataError as DataError
from neuroharm.errors import DesignError as DesignError
from neuroharm.errors import NeuroharmWarning as NeuroharmWarning
from neuroharm.errors import UsageError as UsageError
from neuroharm.errors import listing as listing
from neuroharm.plugin.hookspecs import API_VERSION as API_VERSION
from neuroharm.plugin.hookspecs import PluginSpec as PluginSpec
from neuroharm.plugin.hookspecs import hookimpl as hookimpl

if TYPE_CHECKING:
    from neuroharm.plugin.base import Plugin as Plugin
    from neuroharm.plugin.classifier import Classifier as Classifier
    from neuroharm.plugin.harmonizer import Harmonizer as Harmonizer
    from neuroharm.plugin.metric import Metric as Metric
    from neuroharm.plugin.normative import NormativeModel as NormativeModel
    from neuroharm.plugin.reader import Reader as Reader
    from neuroharm.regions.region import Region as Region
    from neuroharm.results import Methods as Methods
    from neuroharm.study import AGE as AGE
    from neuroharm.study import HEAD_SIZE as HEAD_SIZE
    from neuroharm.study import SEX as SEX
    from neuroharm.study import Block as Block
    from neuroharm.study import BoolArray as BoolArray
    from neuroharm.study import Factor as Factor
    from neuroharm.study import FloatArray as FloatArray
    from neuroharm.study import IntArray as IntArray
    from neuroharm.study import Study as Study
    from neuroharm.study import VoxelGrid as VoxelGrid

_STUDY_NAMES = "AGE HEAD_SIZE SEX Block BoolArray Factor FloatArray IntArray Study VoxelGrid"
__getattr__ = lazy_attributes(
    __name__,
    {
        "Classifier": "neuroharm.plugin.classifier",
        "Harmonizer": "neuroharm.plugin.harmonizer",
        "Methods": "neuroharm.results",
        "Metric": "neuroharm.plugin.metric",
        "NormativeModel": "neuroharm.plugin.normative",
        "Plugin": "neuroharm.plugin.base",
        "Reader": "neuroharm.plugin.reader",
        "Region": "neuroharm.regions.region",
        **dict.fromkeys(_STUDY_NAMES.split(), "neuroharm.study"),
    },
)
