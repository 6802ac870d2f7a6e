"""Harmonization, classification, normative models and heterogeneity for multi-site brain measures."""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes
from neuroharm._version import __version__ as __version__

if TYPE_CHECKING:
    from neuroharm import datasets, errors, plotting, simulate
    from neuroharm.errors import NeuroharmError
    from neuroharm.loading import load
    from neuroharm.outputs.derivatives import read_results
    from neuroharm.outputs.report import build_report
    from neuroharm.pipeline.api import analyse, meta, run
    from neuroharm.plugin.model_file import load_model, save_model
    from neuroharm.plugin.registry import create
    from neuroharm.study import Study

__getattr__, __all__ = lazy_attributes(__name__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
