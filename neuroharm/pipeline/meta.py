"""``--meta``: one result from the tables that several runs share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from neuroharm._version import __version__
from neuroharm.errors import NoInputError, UsageError
from neuroharm.options import checked_options
from neuroharm.outputs.derivatives import DATASET_FILES, read_table, write_description, write_results
from neuroharm.outputs.transaction import staged
from neuroharm.pipeline.config import RunOptions
from neuroharm.pipeline.drawing import check_only_drawing, draw, is_group_file
from neuroharm.pipeline.run_log import log, recording
from neuroharm.pipeline.terminal import log_notes
from neuroharm.plugin.analysis import Pooled, installed_analyses
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.registry import create
from neuroharm.results import STUDY, Result, Results


def pool_runs(
    runs: Iterable[str | os.PathLike[str]], options: dict[str, Any], provenance: Mapping[str, Any]
) -> Results:
    check_only_drawing(options, "--meta", "output", "no_report")
    checked, paths = RunOptions(**checked_options(RunOptions, options, "neuroharm")), list(map(Path, runs))
    output = checked.output
    if output and (output / "group" / "measures.tsv").exists():
        raise UsageError(
            f"{output} holds a study's own results. --meta takes a new folder, and then the runs."
        )
    if output and any(
        path.resolve().is_relative_to(output.resolve() / "group") or path.resolve() == output.resolve()
        for path in paths
    ):
        raise UsageError(f"This would replace one of the runs, in {output}. Choose another folder.")
    with recording() as record:
        results = _pooled(_named(paths), provenance)
        if checked.user_atlas:
            checked.user_atlas.check(results.regions)
        log.info("%s", results.provenance["Overview"])
        log_notes(note for result in results.analyses.values() for note in result.notes)
        if output:
            with staged(output, is_group_file, (*DATASET_FILES, "report.html")) as folder:
                write_description(folder, ())
                write_results(results, folder)
                draw(results, folder, checked)
                record.write(folder / "logs" / "group.log")
            log.info("Done: %s", output / ("group" if checked.no_report else "report.html"))
    return results


def _named(paths: Sequence[Path]) -> dict[str, Path]:
    """Each run by the parts of its path that tell it from the others."""
    if not paths:
        raise UsageError("--meta takes the folder for its results, and then the runs to pool.")
    for path in (path for path in paths if not path.exists()):
        raise NoInputError(f"There is no run at {path}.")
    parts = [(path.with_suffix("") if path.is_file() else path).resolve().parts for path in paths]
    common = set.intersection(*map(set, parts))
    names = ["/".join(part for part in own if part not in common) or own[-1] for own in parts]
    if len(set(parts)) < len(parts):
        raise UsageError("--meta was given one run twice. Give each once.")
    names = names if len(set(names)) == len(names) else [f"run {n}" for n in range(1, len(names) + 1)]
    return dict(zip(names, paths, strict=True))


def _pooled(runs: Mapping[str, Path], provenance: Mapping[str, Any]) -> Results:
    pooled: dict[str, Pooled] = {}
    sharing = {name: kind.shared_tables for name, kind in installed_analyses().items() if kind.shared_tables}
    for name, tables in sharing.items():
        files = {run: {table: _find(path, table) for table in tables} for run, path in runs.items()}
        lacking = [
            (runs[run], table) for run, own in files.items() for table in own if not own[table].is_file()
        ]
        # With several analyses that can pool, one that no run did is no fault.
        if len(lacking) == len(runs) * len(tables) and (pooled or name != list(sharing)[-1]):
            continue
        for path, table in lacking:
            raise NoInputError(
                f"{path} has no {table}.tsv. Run that site at group level, with {name} among its analyses. "
                f"If it did run, no site there has enough people in both groups."
            )
        shared = {run: {table: read_table(file) for table, file in own.items()} for run, own in files.items()}
        with blamed_on(analysis := create(name)):
            pooled[name] = analysis.pool(shared)
    regions = {region.name: region for own in pooled.values() for region in own.regions}
    about = {
        "Command": "neuroharm --meta OUTPUT RUN ...",
        "Overview": " ".join(own.overview for own in pooled.values()),
        "Versions": {"neuroharm": __version__},
    }
    analyses = {STUDY: Result({}), **{name: own.result for name, own in pooled.items()}}
    return Results(analyses, {}, tuple(regions.values()), {**about, **provenance})


def _find(run: Path, table: str) -> Path:
    """A run is a results folder, any folder that holds the table, or the table under any name."""
    if run.is_file():
        return run.with_suffix(".tsv")
    return (run / "group" if (run / "group").is_dir() else run) / f"{table}.tsv"
