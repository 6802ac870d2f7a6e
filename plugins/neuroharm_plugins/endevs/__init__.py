"""The effective number of deviation patterns, as a plugin and as plain functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from neuroharm.plugin import PluginSpec, hookimpl

if TYPE_CHECKING:
    from neuroharm_plugins.endevs.functions import Decomposition as Decomposition
    from neuroharm_plugins.endevs.functions import decompose as decompose
    from neuroharm_plugins.endevs.functions import density_heterogeneity as density_heterogeneity
    from neuroharm_plugins.endevs.functions import deviation_patterns as deviation_patterns
    from neuroharm_plugins.endevs.functions import endevs as endevs
    from neuroharm_plugins.endevs.functions import renyi_heterogeneity as renyi_heterogeneity

__all__ = [
    "Decomposition",
    "decompose",
    "density_heterogeneity",
    "deviation_patterns",
    "endevs",
    "renyi_heterogeneity",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.functions"), name)


@hookimpl
def neuroharm_metrics() -> list[PluginSpec]:
    return [
        PluginSpec(
            "endevs",
            "Effective number of deviation patterns (Nunes et al. 2020)",
            f"{__name__}.metric:Endevs",
        )
    ]
