"""The hooks through which a distribution offers plugins. Each returns light specs, imported on use."""

from collections.abc import Iterable
from typing import NamedTuple

import pluggy

API_VERSION = 1

hookspec = pluggy.HookspecMarker("neuroharm")
hookimpl = pluggy.HookimplMarker("neuroharm")


class PluginSpec(NamedTuple):
    name: str
    summary: str
    target: str
    """``"module:Class"``."""
    api_version: int = 1
    """The version of the plugin API that the class was written for."""


@hookspec
def neuroharm_harmonizers() -> Iterable[PluginSpec] | None:
    """Subclasses of ``Harmonizer``."""


@hookspec
def neuroharm_classifiers() -> Iterable[PluginSpec] | None:
    """Subclasses of ``Classifier``."""


@hookspec
def neuroharm_normative_models() -> Iterable[PluginSpec] | None:
    """Subclasses of ``NormativeModel``."""


@hookspec
def neuroharm_metrics() -> Iterable[PluginSpec] | None:
    """Subclasses of ``Metric``."""


@hookspec
def neuroharm_readers() -> Iterable[PluginSpec] | None:
    """Subclasses of ``Reader``."""
