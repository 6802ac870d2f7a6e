"""Registers the plugins. Keep this file light: every neuroharm command imports it."""

from neuroharm.plugin import Flag, PluginSpec, hookimpl


@hookimpl
def neuroharm_harmonizers() -> list[PluginSpec]:
    return [PluginSpec("median", "Site offsets that outliers cannot move", f"{__name__}.median:Median")]


@hookimpl
def neuroharm_classifiers() -> list[PluginSpec]:
    return [PluginSpec("lda", "Linear discriminant with a shrunk covariance", f"{__name__}.lda:Lda")]


@hookimpl
def neuroharm_normative_models() -> list[PluginSpec]:
    target = f"{__name__}.single_case:SingleCase"
    return [PluginSpec("single-case", "Regression norms, exact for few Gaussian controls", target)]


@hookimpl
def neuroharm_metrics() -> list[PluginSpec]:
    target = f"{__name__}.dissimilarity:Dissimilarity"
    return [PluginSpec("dissimilarity", "Mean cosine distance between people's deviation profiles", target)]


@hookimpl
def neuroharm_readers() -> list[PluginSpec]:
    return [PluginSpec("stata", "Tables saved by Stata (.dta)", f"{__name__}.stata:Stata")]


@hookimpl
def neuroharm_analyses() -> list[PluginSpec]:
    flag = Flag("laterality", "KIND", "signed or absolute: the index of asymmetry")
    target = f"{__name__}.asymmetry:Asymmetry"
    return [PluginSpec("asymmetry", "Left-right asymmetry of each group", target, flags=(flag,))]
