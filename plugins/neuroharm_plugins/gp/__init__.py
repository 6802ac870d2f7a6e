"""The fast Gaussian-process normative model, which also harmonizes."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_normative_models() -> list[PluginSpec]:
    return [
        PluginSpec(
            "gp",
            "Warped, heteroskedastic Gaussian process, fitted to all regions at once",
            f"{__name__}.model:GaussianProcess",
        )
    ]


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "gp",
            "Warped, heteroskedastic Gaussian process, fitted to all regions at once",
            f"{__name__}.model:GaussianProcess",
        )
    ]
