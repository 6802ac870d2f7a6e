"""The analysis kind: a question about a study, with its own tables, maps and section of the report."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from neuroharm.errors import NeuroharmWarning, PluginError, UsageError
from neuroharm.execution import Context
from neuroharm.plugin import defaults
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.classifier import Classifier, JointHarmonizer
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.metric import Metric
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import create, installed, name_of
from neuroharm.plugin.report.blocks import RegionMap, Section
from neuroharm.regions.region import Region
from neuroharm.results import STUDY, Result, Results, Table
from neuroharm.study import BoolArray, Study

if TYPE_CHECKING:
    from neuroharm.plugin.report.brains import Brains


@dataclass(frozen=True)
class Inputs:
    """What an analysis is given. ``Inputs(study)`` has the defaults of a run."""

    study: Study
    """The scans, regions and covariates that models can be fitted to."""
    context: Context = field(default_factory=Context)
    """The seed, the number of resamples, and the processes to share work among."""
    results: Mapping[str, Result] = field(default_factory=dict)
    """The results of the analyses in ``builds_on``."""
    harmonizer: Harmonizer = field(default_factory=partial(create, defaults.HARMONIZER))
    classifier: Classifier | None = None
    """``None`` stands for the default, or for a joint harmonizer's own."""
    normative_model: NormativeModel = field(default_factory=partial(create, defaults.NORMATIVE_MODEL))
    """It is already fitted if it came from ``--model``."""
    metric: Metric = field(default_factory=partial(create, defaults.METRIC))
    contrast: tuple[str, str] | None = None
    as_read: Study | None = None
    """With ``--model``, every scan that was read: a saved model can score more than ``study``."""
    flagged: BoolArray | None = None
    """The scans of ``study`` that the audit doubts."""


class Pooled(NamedTuple):
    """What an analysis makes of several runs."""

    result: Result
    regions: tuple[Region, ...]
    overview: str
    """Who was studied, in one sentence."""


class Analysis(Plugin, ABC):
    """Answers one question. Declare the class attributes, and implement :meth:`run` and :meth:`section`."""

    title: ClassVar[str]
    """The heading of its section."""
    question: ClassVar[str]
    """What its findings answer, on the report's first screen."""
    tables: ClassVar[tuple[str, ...]]
    """The names of the tables that it may write under ``group/``."""
    needs: ClassVar[tuple[Callable[[Study], None], ...]] = ()
    """The designs that it needs, such as those of ``neuroharm.plugin.needs``."""
    builds_on: ClassVar[tuple[str, ...]] = ()
    """The analyses whose results it reads. They run first, and it is skipped if one of them is."""
    part_of: ClassVar[str | None] = None
    """Another analysis, whose name in ``--analysis`` brings this one along."""
    asked_by: ClassVar[tuple[str, ...]] = ()
    """The options of a run, such as ``contrast``, that ask for it. Then it must run, or the run fails."""
    order: ClassVar[int] = 100
    """Its place in the run and the report. The built-in analyses have less than the default."""
    model_name: ClassVar[str] = ""
    """The name, without its ending, under which its result's ``model`` is saved."""
    shared_tables: ClassVar[tuple[str, ...]] = ()
    """The tables that :meth:`pool` reads. They hold no participant's row, so a consortium can share them."""

    def why_not_by_default(self, study: Study) -> str | None:
        """The reason, if there is one, to run on this study only when asked for."""
        return None

    @abstractmethod
    def run(self, inputs: Inputs) -> Result:
        """Compute the tables. Raise ``DesignError`` if the study cannot answer the question."""

    def pool(self, runs: Mapping[str, Mapping[str, Table]]) -> "Pooled":
        """For ``--meta``: one result from the ``shared_tables`` of several runs, by the runs' names."""
        raise NotImplementedError

    def maps(self, results: Results) -> Iterable[RegionMap]:
        """The columns of its tables that are brain maps."""
        return ()

    @abstractmethod
    def section(self, results: Results, brains: "Brains") -> Section:
        """Its part of the report. Read ``results`` alone: a report can be drawn again from saved tables."""


def check_pairing(harmonizer: Harmonizer, classifier: Classifier | None) -> None:
    if (
        isinstance(harmonizer, JointHarmonizer)
        and classifier
        and name_of(classifier) not in harmonizer.pairs_with
    ):
        raise UsageError(
            f"The harmonizer {name_of(harmonizer)} brings its own classifier, so it cannot be paired with "
            f"{name_of(classifier)}. Leave out --classifier, or choose another --harmonizer."
        )


def installed_analyses() -> dict[str, type[Analysis]]:
    """The installed analyses by ``order``. One that cannot be imported is named in a warning."""
    found: dict[str, type[Analysis]] = {}
    for name in installed().names("analysis"):
        try:
            found[name] = installed().plugins[name].load()
            if missing := [key for key in ("title", "question", "tables") if not hasattr(found[name], key)]:
                raise PluginError(f"{installed().plugins[name].who} does not declare its {missing[0]}.")
        except PluginError as error:
            found.pop(name, None)
            warnings.warn(f"{error} It was passed over.", NeuroharmWarning, stacklevel=2)
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def analyses_of(results: Results) -> dict[str, Analysis | None]:
    """The analyses that a run did or skipped, in the report's order. One not installed is ``None``."""
    names = [name for name in (*results.analyses, *results.skipped) if name != STUDY]
    known = {name: create(name) for name in installed_analyses() if name in names}
    return known | {name: None for name in names if name not in known}
