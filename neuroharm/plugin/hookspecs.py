"""The hooks through which a distribution offers plugins. Each returns light specs, imported on use."""

from collections.abc import Iterable
from typing import NamedTuple

import pluggy

API_VERSION = 1

hookspec = pluggy.HookspecMarker("neuroharm")
hookimpl = pluggy.HookimplMarker("neuroharm")


class Flag(NamedTuple):
    """A flag of the command that sets the analysis's option of the same name, and asks for that analysis."""

    option: str
    metavar: str
    help: str
    many: bool = False


class PluginSpec(NamedTuple):
    """What a hook returns for each plugin."""

    name: str
    summary: str
    target: str
    """``"module:Class"``."""
    api_version: int = 1
    """The version of the plugin API that the class was written for."""
    flags: tuple[Flag, ...] = ()
    """An analysis's flags. They stand here, so that ``--help`` need not import the class."""


class PretrainedSpec(NamedTuple):
    """A fitted model that ``--model`` and ``load_model`` find by name."""

    name: str
    summary: str
    file: str
    """``"package:path/in/package.npz"``, as ``save_model`` wrote it."""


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


@hookspec
def neuroharm_analyses() -> Iterable[PluginSpec] | None:
    """Subclasses of ``Analysis``."""


@hookspec
def neuroharm_pretrained_models() -> Iterable[PretrainedSpec] | None:
    """Model files that come with the distribution."""
