"""A variational autoencoder as a normative model."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_normative_models() -> list[PluginSpec]:
    return [
        PluginSpec(
            "cvae",
            "Variational autoencoder: dense for tables, convolutional for images",
            f"{__name__}.model:ConditionalVae",
        )
    ]
