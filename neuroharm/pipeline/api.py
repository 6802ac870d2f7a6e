"""The command's work as Python functions."""

import os
from collections.abc import Iterable
from typing import Any

from neuroharm.errors import UsageError
from neuroharm.keywords import in_keywords
from neuroharm.options import options_of
from neuroharm.pipeline.config import RunOptions, resolve
from neuroharm.pipeline.meta import pool_runs
from neuroharm.pipeline.runs import execute
from neuroharm.plugin.registry import installed
from neuroharm.results import Results

_Path = str | os.PathLike[str]


@in_keywords
def run(input: Any = None, output: _Path | None = None, level: str | None = None, **options: Any) -> Results:
    """Analyse ``input``, which is a ``Study`` or anything that ``load`` reads, and return the results.

    With the folder ``output``, it writes all that the command does. Options are the command's flags, with
    underscores. ``recode`` takes ``{"sex": {"1": "M"}}``, and ``set`` takes ``{"normative.folds": 5}``. The
    participant level needs ``output``, and returns ``None``.
    """
    config = resolve({"input": input, "output": output, "level": level, **options})
    return execute(config, {})  # type: ignore[return-value]


@in_keywords
def analyse(study: Any, analysis: str, **options: Any) -> Results:
    """One analysis, with those that it builds on, as in ``analyse(study, "compare", associate=["IQ"])``.

    ``options`` are the analysis's own or those of :func:`run`. Only ``output`` makes it write.
    """
    accepted = options_of(installed().find(analysis, "analysis").load()).keys() - options_of(RunOptions)
    own = {name: options.pop(name) for name in accepted & options.keys()}
    config = resolve({"input": study, **options, "analysis": [analysis], "level": "group"})
    config.settings.setdefault(analysis, {}).update(own)
    return execute(config, {})  # type: ignore[return-value]


@in_keywords
def meta(runs: Iterable[_Path], output: _Path | None = None, **options: Any) -> Results:
    """Pool the site effects of several runs, as ``--meta`` does. ``output`` gets tables and a report."""
    listed: list[Any] = [runs] if isinstance(runs, str | os.PathLike | Results) else list(runs)
    if not all(isinstance(run, str | os.PathLike) for run in listed):
        raise UsageError("meta takes the paths of the runs. Give each run an output folder, and list those.")
    return pool_runs(listed, {"output": output, **options}, {})
