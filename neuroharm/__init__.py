"""Harmonization, classification, normative models and heterogeneity for multi-site brain measures."""

from typing import TYPE_CHECKING

from neuroharm._lazy import lazy_attributes
from neuroharm._version import __version__ as __version__

if TYPE_CHECKING:
    from neuroharm.errors import NeuroharmError as NeuroharmError
    from neuroharm.loading import load as load
    from neuroharm.outputs.derivatives import read_results as read_results
    from neuroharm.outputs.report import build_report as build_report
    from neuroharm.pipeline.runs import run as run
    from neuroharm.plugin.model_file import load_model as load_model
    from neuroharm.plugin.model_file import save_model as save_model
    from neuroharm.plugin.registry import create as create
    from neuroharm.study import Study as Study

_HOMES = {
    "NeuroharmError": "neuroharm.errors",
    "Study": "neuroharm.study",
    "build_report": "neuroharm.outputs.report",
    "create": "neuroharm.plugin.registry",
    "datasets": "neuroharm.datasets",
    "errors": "neuroharm.errors",
    "load": "neuroharm.loading",
    "load_model": "neuroharm.plugin.model_file",
    "plotting": "neuroharm.plotting",
    "read_results": "neuroharm.outputs.derivatives",
    "run": "neuroharm.pipeline.runs",
    "save_model": "neuroharm.plugin.model_file",
    "simulate": "neuroharm.simulate",
}
__all__ = sorted(_HOMES)
__getattr__ = lazy_attributes(__name__, _HOMES)
