"""``neuroharm.run``: all that the command does."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
from joblib import cpu_count
from threadpoolctl import threadpool_limits

from neuroharm.cluster import checked_address, connected
from neuroharm.errors import UsageError
from neuroharm.execution import Context
from neuroharm.loading import load_inputs
from neuroharm.options import checked_options
from neuroharm.outputs.derivatives import DATASET_FILES, read_results, write_description, write_results
from neuroharm.outputs.transaction import staged, written_files
from neuroharm.pipeline import group
from neuroharm.pipeline.choices import choose, saved_model
from neuroharm.pipeline.config import Config, RunOptions, resolve, saved_options
from neuroharm.pipeline.model_inputs import read_for_model
from neuroharm.pipeline.run_log import RunLog, log, recording
from neuroharm.plugin.registry import installed
from neuroharm.plugin.report.wording import count
from neuroharm.readers.audit import audit, usable
from neuroharm.regions.geometry import UserAtlas
from neuroharm.results import STUDY, Result, Results
from neuroharm.study import Study

# About what it costs a worker process to import the libraries.
_WORKER_START_SECONDS = 3.0
_ATLAS_OPTIONS = ("atlas_image", "atlas_labels", "atlas_background")
_SAVED_MODEL_NOTE = (
    "The saved model keeps its own covariates, and gives a z to every scan that has them, even to one that "
    "the other analyses leave out. Unless --measure, --atlas or --regions chose others, every analysis used "
    "the model's regions."
)


def run(
    input: str | os.PathLike[str] | pd.DataFrame | None = None,
    output: str | os.PathLike[str] | None = None,
    level: str | None = None,
    **options: Any,
) -> Results | None:
    """Analyse ``input`` into the folder ``output``, and at group level (the default) return the results.

    Options are the command's flags, with underscores. ``recode`` takes ``{"sex": {"1": "M"}}``, and ``set``
    takes ``{"normative.folds": 5}``.
    """
    return execute(resolve({"input": input, "output": output, "level": level, **options}), {})


def execute(config: Config, provenance: Mapping[str, Any]) -> Results | None:
    # One thread here as in every worker, so that no result depends on --nprocs.
    with recording() as record, threadpool_limits(1):
        for problem in installed().problems:
            log.warning("%s", problem)
        _protect_inputs(config)
        if config.options.level == "participant":
            _participant_level(config, record)
            return None
        return _group_level(config, provenance, record)


def _group_level(config: Config, provenance: Mapping[str, Any], record: RunLog) -> Results:
    options = config.options
    choices, atlas, local = choose(config), _user_atlas(options), _context(options)
    if options.scheduler is not None:
        checked_address(options.scheduler)
    if options.model:
        read, choices.methods["normative_model"] = read_for_model(config, choices.methods["normative_model"])
        study = usable(read).with_history(notes=[_SAVED_MODEL_NOTE])
    else:
        read = load_inputs(config.inputs)
        study = usable(read)
    if study.grid:
        # Every image of a run is on one mask: that of the voxels that were analysed.
        read = study
    if atlas and not study.grid:
        atlas.check(study.regions)
    findings = audit(study)
    _log_audit(study, findings)
    provenance = {
        "Command": "neuroharm --config code/config.toml",
        **group.provenance(study, choices, options),
        **provenance,
    }

    def gathered(analyses: Mapping[str, Result], skipped: Mapping[str, str]) -> Results:
        described = group.study_result(read, study, findings, analyses, record.warnings)
        return Results({STUDY: described, **analyses}, skipped, read.regions, provenance, study.grid)

    if options.dry_run:
        return gathered({}, {})
    will_write = (*DATASET_FILES, "report.html", "group/measures.tsv", "code/config.toml")
    with (
        connected(options.scheduler) if options.scheduler else nullcontext() as cluster,
        staged(options.output, _is_group_file, will_write) as folder,
    ):
        results = gathered(
            *group.analyse(read, study, findings, choices, options, replace(local, cluster=cluster))
        )
        log.info("Writing the results")
        write_description(folder, study.history.sources)
        write_results(results, folder)
        group.write_models(results, choices, folder)
        (folder / "code" / "config.toml").write_text(config.to_toml(choices.settings), encoding="utf-8")
        _draw(results, folder, local, atlas, with_report=not options.no_report)
        record.write(folder / "logs" / "group.log")
    log.info("Done: %s", options.output / ("group" if options.no_report else "report.html"))
    return results


def _participant_level(config: Config, record: RunLog) -> None:
    from neuroharm.outputs.participant import write_participants
    from neuroharm.pipeline.scoring import scored

    options = config.options
    if config.set_directly:
        raise UsageError("--set has no effect at participant level, which fits nothing. Leave it out.")
    model, atlas = saved_model(config), _user_atlas(options)
    study, model = read_for_model(config, model) if model else (load_inputs(config.inputs), None)
    if atlas and not study.grid:
        atlas.check(study.regions)
    log.info("Read %s and %s", count(len(study), "scan"), count(len(study.regions), "region"))
    for note in study.history.notes:
        log.info("  %s", note)
    for entry in study.history.exclusions:
        log.info(
            "  Left out %s: %s", " ".join(filter(None, (entry.participant_id, entry.region))), entry.reason
        )
    if options.dry_run:
        return

    visits: set[PurePosixPath] = set()
    with staged(options.output, lambda path: path.parent in visits, DATASET_FILES) as folder:
        write_participants(
            study,
            model and scored(study, model, with_charts=not options.no_report),
            folder,
            _context(options),
            report=not options.no_report,
            atlas=atlas,
            qualify_by_dataset=len(config.inputs) > 1,
        )
        visits.update(PurePosixPath(*path.relative_to(folder).parts) for path in folder.glob("sub-*/**/anat"))
        # Named after a visit, so that jobs running side by side keep their own.
        job = "_".join(min(visits).parent.parts)
        record.write(folder / "logs" / f"participant_{job}.log")
        if DATASET_FILES[0] not in written_files(options.output):
            write_description(folder, study.history.sources)
    log.info("Done: %s", options.output)


def rebuild_report(output: str | os.PathLike[str], **options: Any) -> None:
    """Draw the maps, figures and report of the group-level run in ``output`` again, without refitting."""
    if unused := sorted(set(options) - {*_ATLAS_OPTIONS, "nprocs"}):
        raise UsageError(f"--rebuild-report fits nothing, so --{unused[0].replace('_', '-')} has no effect.")
    results = read_results(output)
    if not options.keys() & _ATLAS_OPTIONS:
        options |= saved_options(Path(output, "code", "config.toml"), _ATLAS_OPTIONS)
    checked = RunOptions(**checked_options(RunOptions, {"output": output, **options}, "neuroharm"))
    with recording():
        atlas = _user_atlas(checked)
        if atlas and not results.grid:
            atlas.check(results.regions)
        with staged(checked.output, _is_drawing, ["report.html"]) as folder:
            _draw(results, folder, _context(checked), atlas, with_report=True)
        log.info("Done: %s", checked.output / "report.html")


def _draw(
    results: Results, folder: Path, context: Context, atlas: UserAtlas | None, with_report: bool
) -> None:
    from neuroharm.outputs.maps import write_maps

    write_maps(results, folder, atlas)
    if with_report:
        from neuroharm.outputs.report import write_report

        log.info("Drawing the report")
        write_report(results, folder, context, atlas)


def _is_drawing(path: PurePosixPath) -> bool:
    return path.parts[0].startswith(("report.html", "figures", "tpl-", "atlas-"))


def _is_group_file(path: PurePosixPath) -> bool:
    return _is_drawing(path) or path.parts[0] in ("group", "code")


def _context(options: RunOptions) -> Context:
    return Context(options.seed, options.resamples, options.nprocs or cpu_count(), _WORKER_START_SECONDS)


def _user_atlas(options: RunOptions) -> UserAtlas | None:
    if options.atlas_image and options.atlas_labels:
        return UserAtlas(options.atlas_image, options.atlas_labels, options.atlas_background)
    if any(getattr(options, name) for name in _ATLAS_OPTIONS):
        raise UsageError("An atlas of your own needs both --atlas-image and --atlas-labels.")
    return None


def _protect_inputs(config: Config) -> None:
    """Refuse an OUTPUT in which the run would write over something that it reads."""
    output = config.options.output.resolve()
    read: Iterable[object] = [
        config.options.model,
        *(item for source, reading in config.inputs for item in (source, *vars(reading).values())),
    ]
    for path in (item.resolve() for item in read if isinstance(item, Path)):
        if path == output:
            example = (path if path.is_dir() else path.parent) / "derivatives" / "neuroharm"
            raise UsageError(f"OUTPUT is the input {path}. Choose another, such as {example}.")
        within = PurePosixPath(path.relative_to(output).as_posix()) if path.is_relative_to(output) else None
        if within and config.options.level == "group" and _is_group_file(within):
            raise UsageError(f"This run would replace its own input, {path}. Choose another OUTPUT.")


def _log_audit(study: Study, findings: Result) -> None:
    log.info(
        "Read %s of %s: %s, %s. Covariates: %s.",
        count(len(study), "scan"),
        count(study.is_first_scan.sum(), "person", "people"),
        count(len(study.regions), "region"),
        count(len(study.site.present), "site"),
        ", ".join(study.covariates) or "none",
    )
    for name, table in findings.tables.items():
        if len(table.frame) and name != "audit_flags":
            shown = table.frame.where(table.frame.notna(), float("nan"))
            text = shown.to_string(index=False, max_rows=100, na_rep="n/a", float_format="{:.4g}".format)
            log.info("\n%s\n%s", table.description, text)
    for note in dict.fromkeys((*study.history.notes, *findings.notes)):
        log.info("- %s", note)
