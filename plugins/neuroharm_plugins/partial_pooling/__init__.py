"""Harmonization by as much of each site's difference as its controls bear out."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "partial-pooling",
            "Mean and spread per site, shrunk toward no difference; sizes stay positive",
            f"{__name__}.model:PartialPooling",
        )
    ]
