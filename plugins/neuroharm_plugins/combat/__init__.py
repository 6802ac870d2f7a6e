"""ComBat and its variants."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "combat",
            "Empirical-Bayes location and scale per site, with smooth age and CovBat",
            f"{__name__}.model:Combat",
        )
    ]
