"""The built-in analyses, a folder each. They call plugins on folds that they own, and touch no file."""

from importlib import import_module
from pkgutil import iter_modules

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_analyses() -> list[PluginSpec]:
    return [import_module(module.name).SPEC for module in iter_modules(__path__, f"{__name__}.")]
