"""The exact Gaussian process of Nunes et al. (2020)."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_normative_models() -> list[PluginSpec]:
    return [
        PluginSpec(
            "gp-exact",
            "Exact Gaussian process, for small studies (Nunes et al. 2020)",
            f"{__name__}.model:ExactGaussianProcess",
        )
    ]
