"""The plugins and analysis options that a run's config names, made and checked before any work."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

from neuroharm.analyses import ANALYSES, options_class
from neuroharm.errors import NeuroharmWarning, UsageError, suggestion
from neuroharm.options import checked_options, options_of
from neuroharm.pipeline.config import Config, Settings
from neuroharm.plugin import Classifier, Harmonizer, Metric, NormativeModel
from neuroharm.plugin.classifier import JointHarmonizer
from neuroharm.plugin.model_file import load_model
from neuroharm.plugin.registry import create, installed, name_of

_DEFAULT_CLASSIFIER, _DEFAULT_MODEL, _TABLE_HARMONIZER = "group-sparse", "gp", "sequential"


@dataclass(frozen=True)
class Choices:
    harmonizer: Harmonizer
    table_harmonizer: Harmonizer
    """For ``harmonized.tsv``. A joint harmonizer's residuals carry the label, so another stands in."""
    classifier: Classifier | None
    model: NormativeModel
    metric: Metric
    analysis_options: dict[str, Any]
    settings: Settings
    """Every option of the above, defaults included."""


def choose(config: Config) -> Choices:
    options, maker = config.options, _Maker(config)
    for flag, analysis in (("contrast", "classify"), ("model", "normative")):
        if getattr(options, flag) and options.analysis and analysis not in options.analysis:
            raise UsageError(f"--{flag} would have no effect. Add {analysis} to --analysis, or leave it out.")
    harmonizer = maker.make(options.harmonizer, "harmonizer")
    is_joint = isinstance(harmonizer, JointHarmonizer)
    if is_joint and options.classifier not in (None, _DEFAULT_CLASSIFIER):
        raise UsageError(
            f"--harmonizer {options.harmonizer} brings its own classifier, so it cannot be paired with "
            f"{options.classifier}. Leave out --classifier, or choose another harmonizer."
        )
    classifier = options.classifier or _DEFAULT_CLASSIFIER
    unasked = is_joint and not options.classifier and classifier not in config.settings
    choices = Choices(
        harmonizer,
        maker.make(_TABLE_HARMONIZER, "harmonizer") if is_joint else harmonizer,
        None if unasked else maker.make(classifier, "classifier"),
        saved_model(config) or maker.make(options.normative_model or _DEFAULT_MODEL, "normative model"),
        maker.make(options.metric, "metric"),
        {name: maker.analysis_options(name) for name in ANALYSES},
        maker.settings,
    )
    maker.check_unused()
    if options.device and "device" not in options_of(type(choices.model)):
        raise UsageError(f"--device would have no effect: {name_of(choices.model)} has no such option.")
    return choices


def saved_model(config: Config) -> NormativeModel | None:
    options = config.options
    if options.model is None:
        return None
    model = load_model(options.model)
    if not isinstance(model, NormativeModel):
        raise UsageError(f"--model needs a normative model, but {options.model} holds {name_of(model)}.")
    if options.normative_model not in (None, name_of(model)):
        raise UsageError(f"{options.model} holds a {name_of(model)} model. Leave out --normative-model.")
    if options.device and "device" in options_of(type(model)):
        model.set_params(device=options.device)
    return model


class _Maker:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.settings: Settings = {}

    def make(self, name: str, kind: str) -> Any:
        accepted = options_of(installed().find(name, kind).load())
        run = {"seed": self.config.options.seed, "device": self.config.options.device}
        from_run = {key: value for key, value in run.items() if key in accepted and value is not None}
        own = self.config.settings.get(name, {})
        plugin = create(name, **(from_run | own))
        # Left out of the saved config, so that --seed and --device still reach the plugin in a rerun.
        parameters = plugin.get_params(deep=False)
        self.settings[name] = {
            key: value for key, value in parameters.items() if key in own or key not in run
        }
        return plugin

    def analysis_options(self, name: str) -> Any:
        kind = options_class(name)
        options = kind(**checked_options(kind, self.config.settings.get(name, {}), name))
        self.settings[name] = asdict(options)
        return options

    def check_unused(self) -> None:
        plugins = installed().plugins
        for name in sorted(self.config.settings.keys() - self.settings.keys()):
            if name not in plugins:
                hint = suggestion(name, [*plugins, *ANALYSES])
                raise UsageError(f"--set names {name!r}, which is no plugin or analysis. {hint}")
            checked_options(plugins[name].load(), self.config.settings[name], name)
            flag = plugins[name].kinds[-1].replace(" ", "-")
            message = f"The options set for {name} have no effect without --{flag} {name}."
            if self.config.options.model and flag == "normative-model":
                message = f"The options set for {name} have no effect, since --model is already fitted."
            if name in self.config.set_directly:
                raise UsageError(message)
            warnings.warn(message, NeuroharmWarning, stacklevel=2)
