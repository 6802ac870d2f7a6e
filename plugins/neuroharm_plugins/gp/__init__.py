"""The fast Gaussian-process normative model, which also harmonizes."""

from neuroharm.plugin import PluginSpec, PretrainedSpec, hookimpl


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


@hookimpl
def neuroharm_pretrained_models() -> list[PretrainedSpec]:
    return [
        PretrainedSpec(
            "lifespan",
            "Norms for Desikan thickness, area and volume, aseg and totals, from ages 3 to 83",
            f"{__name__}:shipped/lifespan.npz",
        )
    ]
