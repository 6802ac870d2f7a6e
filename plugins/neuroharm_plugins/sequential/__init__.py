"""Harmonization by site offsets, and none at all."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "sequential",
            "One offset per site and region, from the controls",
            f"{__name__}.offsets:Sequential",
        ),
        PluginSpec("none", "Leaves the measures as they are", f"{__name__}.identity:NoHarmonization"),
    ]
