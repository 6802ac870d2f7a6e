"""The plugins and analyses that a run's config names, made and checked before any work."""

import warnings
from dataclasses import dataclass
from typing import Any

from neuroharm.errors import NeuroharmWarning, UsageError, suggestion
from neuroharm.options import checked_options, options_of
from neuroharm.pipeline.config import Config, Settings
from neuroharm.pipeline.schedule import Step, schedule
from neuroharm.plugin import NormativeModel, defaults
from neuroharm.plugin.analysis import check_pairing, installed_analyses
from neuroharm.plugin.classifier import JointHarmonizer
from neuroharm.plugin.model_file import load_model
from neuroharm.plugin.registry import create, installed, name_of


@dataclass(frozen=True)
class Choices:
    methods: dict[str, Any]
    """The plugins that the analyses call, as keywords of ``Inputs``."""
    steps: dict[str, Step]
    settings: Settings
    """Every option of the above, defaults included."""


def choose(config: Config) -> Choices:
    options, maker = config.options, _Maker(config)
    steps = schedule({name: maker.make(name, "analysis") for name in installed_analyses()}, config)
    harmonizer = maker.make(options.harmonizer, "harmonizer")
    classifier = options.classifier or defaults.CLASSIFIER
    is_asked = options.classifier or classifier in config.settings
    has_its_own = isinstance(harmonizer, JointHarmonizer) and not is_asked
    model = saved_model(config)
    model = model or maker.make(options.normative_model or defaults.NORMATIVE_MODEL, "normative model")
    methods = {
        "harmonizer": harmonizer,
        "classifier": None if has_its_own else maker.make(classifier, "classifier"),
        "normative_model": model,
        "metric": maker.make(options.metric, "metric"),
    }
    check_pairing(harmonizer, methods["classifier"])
    maker.check_unused()
    if options.device and "device" not in options_of(type(model)):
        raise UsageError(f"--device would have no effect: {name_of(model)} has no such option.")
    return Choices(methods, steps, maker.settings)


def saved_model(config: Config) -> NormativeModel | None:
    options = config.options
    if options.model is None:
        if options.same_site or options.same_sex_codes:
            raise UsageError("--same-site and --same-sex-codes have no effect without --model.")
        return None
    same = options.same_site or ()
    model = load_model(options.model, same_sites=same, same_sex_codes=options.same_sex_codes)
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

    def check_unused(self) -> None:
        plugins = installed().plugins
        for name in sorted(self.config.settings.keys() - self.settings.keys()):
            if name not in plugins:
                hint = suggestion(name, plugins)
                raise UsageError(f"--set names {name!r}, which is no plugin or analysis. {hint}")
            checked_options(plugins[name].load(), self.config.settings[name], name)
            flag = plugins[name].kinds[-1].replace(" ", "-")
            message = f"The options set for {name} have no effect without --{flag} {name}."
            if self.config.options.model and flag == "normative-model":
                message = f"The options set for {name} have no effect, since --model is already fitted."
            if name in self.config.set_directly:
                raise UsageError(message)
            if self.config.settings[name]:
                warnings.warn(message, NeuroharmWarning, stacklevel=2)
