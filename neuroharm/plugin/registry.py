"""Finds installed plugins, and makes them by name. One broken plugin never stops the others."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

import pluggy

from neuroharm.errors import NeuroharmError, PluginError, UsageError, suggestion
from neuroharm.plugin import hookspecs
from neuroharm.plugin.hookspecs import API_VERSION, Flag, PluginSpec, PretrainedSpec

# Each kind's hook and base class.
KINDS = {
    "analysis": ("neuroharm_analyses", "neuroharm.plugin.analysis:Analysis"),
    "harmonizer": ("neuroharm_harmonizers", "neuroharm.plugin.harmonizer:Harmonizer"),
    "classifier": ("neuroharm_classifiers", "neuroharm.plugin.classifier:Classifier"),
    "normative model": ("neuroharm_normative_models", "neuroharm.plugin.normative:NormativeModel"),
    "metric": ("neuroharm_metrics", "neuroharm.plugin.metric:Metric"),
    "reader": ("neuroharm_readers", "neuroharm.plugin.reader:Reader"),
}


@dataclass(frozen=True)
class Registration:
    spec: PluginSpec
    kinds: tuple[str, ...]
    distribution: str

    @property
    def who(self) -> str:
        return f"Plugin {self.spec.name!r} (from {self.distribution})"

    def load(self) -> type:
        try:
            plugin_class = resolve_name(self.spec.target)
            # Option types are needed at run time, so one imported only for type checking is a failed import.
            get_type_hints(plugin_class.__init__)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{self.who} cannot be imported: {type(error).__name__}: {error}") from error
        for kind in self.kinds:
            base = resolve_name(KINDS[kind][1])
            if not (isinstance(plugin_class, type) and issubclass(plugin_class, base)):
                raise PluginError(f"{self.who} is offered as a {kind} but does not subclass {base.__name__}.")
        return plugin_class


@dataclass(frozen=True)
class Pretrained:
    spec: PretrainedSpec
    distribution: str

    def path(self) -> Path:
        package, _, file = self.spec.file.partition(":")
        who = f"The model {self.spec.name!r} (from {self.distribution})"
        try:
            path = Path(str(files(package) / file))
        except (Exception, SystemExit) as error:
            raise PluginError(f"{who} cannot be found: {type(error).__name__}: {error}") from error
        if not path.is_file():
            raise PluginError(f"{who} is not at {path}. Install {self.distribution} again.")
        return path


@dataclass
class Registry:
    plugins: dict[str, Registration] = field(default_factory=dict)
    pretrained: dict[str, Pretrained] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """One sentence for each plugin that was passed over."""

    def add_entry_point(self, entry_point: EntryPoint) -> None:
        distribution = entry_point.dist.name if entry_point.dist else "an unknown distribution"
        try:
            self.add(entry_point.load(), distribution)
        except (Exception, SystemExit) as error:
            self.problems.append(
                f"Plugin {entry_point.name!r} (from {distribution}) is broken and was passed over: "
                f"{type(error).__name__}: {error}"
            )

    def add(self, hooks: object, distribution: str) -> None:
        """Register what a module or object with ``hookimpl`` functions offers."""
        manager = pluggy.PluginManager("neuroharm")
        manager.add_hookspecs(hookspecs)
        manager.register(hooks)
        manager.check_pending()
        offers = [
            (kind, spec)
            for kind, (hook, _) in KINDS.items()
            for specs in getattr(manager.hook, hook)()
            for spec in specs
        ]
        if not manager.get_hookcallers(hooks):
            raise TypeError("it has no hook. Mark each with @hookimpl.")
        if not all(isinstance(spec, PluginSpec) for _, spec in offers):
            raise TypeError("each hook must return a list of PluginSpec.")
        models = [spec for specs in manager.hook.neuroharm_pretrained_models() for spec in specs]
        if not all(isinstance(spec, PretrainedSpec) for spec in models):
            raise TypeError("neuroharm_pretrained_models must return a list of PretrainedSpec.")
        for kind, spec in offers:
            self._add_offer(kind, spec, distribution)
        for model in (Pretrained(spec, distribution) for spec in models):
            if (known := self.pretrained.setdefault(model.spec.name, model)) != model:
                self.problems.append(
                    f"The model {model.spec.name!r} (from {distribution}) was passed over: "
                    f"{known.distribution} already uses that name."
                )

    def _add_offer(self, kind: str, spec: PluginSpec, distribution: str) -> None:
        who = f"Plugin {spec.name!r} (from {distribution})"
        known = self.plugins.get(spec.name)
        if spec.api_version != API_VERSION:
            self.problems.append(
                f"{who} was passed over: it is written for plugin API {spec.api_version}, and this "
                f"neuroharm has API {API_VERSION}. Upgrade whichever is older."
            )
        elif known is None:
            self.plugins[spec.name] = Registration(spec, (kind,), distribution)
        elif (known.spec.target, known.distribution) != (spec.target, distribution):
            self.problems.append(f"{who} was passed over: {known.distribution} already uses that name.")
        elif kind not in known.kinds:
            self.plugins[spec.name] = replace(known, kinds=(*known.kinds, kind))

    def names(self, kind: str | None = None) -> list[str]:
        return sorted(name for name, known in self.plugins.items() if kind is None or kind in known.kinds)

    @property
    def flags(self) -> list[tuple[str, Flag]]:
        """Each analysis's name with each of its flags."""
        return [(name, flag) for name in self.names("analysis") for flag in self.plugins[name].spec.flags]

    def find(self, name: str, kind: str | None = None) -> Registration:
        if name not in self.names(kind):
            problems = "".join(f"\n{problem}" for problem in self.problems)
            hint = suggestion(name, self.names(kind))
            raise UsageError(f"There is no {kind or 'plugin'} named {name!r}. {hint}{problems}")
        return self.plugins[name]

    def registration_of(self, plugin: object) -> Registration | None:
        """The registration of exactly this object's class."""
        module, name = type(plugin).__module__, type(plugin).__qualname__
        for known in self.plugins.values():
            target_module, _, target_name = known.spec.target.partition(":")
            # A target may re-export its class; only the same package is worth importing to find out.
            same_package = target_module.partition(".")[0] == module.partition(".")[0]
            with suppress(PluginError):
                if target_name == name and same_package and known.load() is type(plugin):
                    return known
        return None


@cache
def installed() -> Registry:
    """Every installed plugin. Built-ins come first, so that no other distribution can take their names."""
    registry = Registry()
    found = entry_points(group="neuroharm")
    for entry_point in sorted(found, key=lambda e: (not e.dist or e.dist.name != "neuroharm", e.name)):
        registry.add_entry_point(entry_point)
    return registry


def name_of(plugin: object) -> str:
    """The registered name, or for an unregistered class its own."""
    known = installed().registration_of(plugin)
    return known.spec.name if known else type(plugin).__name__


def create(name: str, /, **options: Any) -> Any:
    """Make the plugin of that name. Options are checked against its constructor's types."""
    from neuroharm.options import checked_options

    known = installed().find(name)
    plugin_class = known.load()
    arguments = checked_options(plugin_class, options, owner=name)
    try:
        plugin = plugin_class(**arguments)
        plugin.get_params(deep=False)  # Fails if the constructor did not store a parameter.
    except NeuroharmError:
        raise
    except Exception as error:
        raise PluginError(f"{known.who} cannot be made: {type(error).__name__}: {error}") from error
    return plugin
