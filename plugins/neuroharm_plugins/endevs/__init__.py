"""The effective number of deviation patterns, as a plugin and as plain functions."""

from typing import TYPE_CHECKING

from neuroharm.plugin import PluginSpec, hookimpl, lazy_attributes

if TYPE_CHECKING:
    from neuroharm_plugins.endevs.functions import (
        Decomposition,
        decompose,
        density_heterogeneity,
        deviation_patterns,
        endevs,
        renyi_heterogeneity,
    )

__getattr__, __all__ = lazy_attributes(__name__)


@hookimpl
def neuroharm_metrics() -> list[PluginSpec]:
    return [
        PluginSpec(
            "endevs",
            "Effective number of deviation patterns (Nunes et al. 2020)",
            f"{__name__}.metric:Endevs",
        )
    ]
