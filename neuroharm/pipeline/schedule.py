"""Which analyses a run does, and in what order. All of it follows from what they declare."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from neuroharm.errors import PluginError, UsageError, listing
from neuroharm.pipeline.config import Config
from neuroharm.plugin.analysis import Analysis
from neuroharm.plugin.registry import installed


class Step(NamedTuple):
    analysis: Analysis
    is_wanted: bool
    """Whether ``--analysis`` leaves it in."""
    is_demanded: bool
    """Whether the user asked for it by name or by an option. Then it must run, or the run must fail."""


def schedule(analyses: Mapping[str, Analysis], config: Config) -> dict[str, Step]:
    """Each analysis after those that it builds on."""
    named = config.options.analysis
    for name in named or ():
        # This raises for a name that is unknown, or whose plugin is broken.
        installed().find(name, "analysis").load()
    askers: dict[str, list[str]] = {}
    for name, analysis in analyses.items():
        own = [flag.option for flag in installed().plugins[name].spec.flags if flag.option in config.flags]
        for option in (*own, *(option for option in analysis.asked_by if getattr(config.options, option))):
            askers.setdefault(option, []).append(name)

    order = _in_order(analyses)
    wanted = {name for name in order if named is None or name in named or analyses[name].part_of in named}
    for name in reversed(order):
        wanted |= set(analyses[name].builds_on) if name in wanted else set()
    for option, names in askers.items():
        if wanted.isdisjoint(names):
            flag = option.replace("_", "-")
            raise UsageError(f"--{flag} would have no effect. Add {names[0]} to --analysis, or leave it out.")
    demanded = {*(named or ()), *(name for names in askers.values() for name in names)}
    return {name: Step(analyses[name], name in wanted, name in demanded) for name in order}


def _in_order(analyses: Mapping[str, Analysis]) -> list[str]:
    graph = {name: [other for other in own.builds_on if other in analyses] for name, own in analyses.items()}
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        raise PluginError(
            f"The analyses {listing(error.args[1][1:])} build on each other in a circle."
        ) from None

    def after_its_own(name: str) -> list[str]:
        return [*(earlier for other in graph[name] for earlier in after_its_own(other)), name]

    return list(dict.fromkeys(earlier for name in analyses for earlier in after_its_own(name)))
