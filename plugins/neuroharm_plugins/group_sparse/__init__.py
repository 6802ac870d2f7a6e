"""Group-sparse classification, alone or jointly with harmonization (Zhang et al. 2016)."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_classifiers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "group-sparse",
            "Logistic regression on at most k groups of regions",
            f"{__name__}.classifier:GroupSparse",
        )
    ]


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [
        PluginSpec(
            "joint", "Site offsets learnt together with a group-sparse classifier", f"{__name__}.joint:Joint"
        )
    ]
