"""Linear classifiers on every region."""

from neuroharm.plugin import PluginSpec, hookimpl


@hookimpl
def neuroharm_classifiers() -> list[PluginSpec]:
    return [
        PluginSpec("logistic", "Ridge logistic regression on every region", f"{__name__}.models:Logistic"),
        PluginSpec(
            "svm", "Linear support vector machine on every region", f"{__name__}.models:SupportVectorMachine"
        ),
    ]
