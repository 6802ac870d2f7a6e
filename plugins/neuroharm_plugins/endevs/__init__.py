"""The effective number of deviation patterns."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_metrics() -> list[PluginSpec]:
    return [
        PluginSpec(
            "endevs",
            "Effective number of deviation patterns (Nunes et al. 2020)",
            f"{__name__}.metric:Endevs",
        )
    ]
