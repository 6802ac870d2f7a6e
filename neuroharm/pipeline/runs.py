"""A run at group or participant level, from its config to its files."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from threadpoolctl import threadpool_limits

from neuroharm.cluster import checked_address, connected
from neuroharm.errors import UsageError
from neuroharm.outputs.derivatives import DATASET_FILES, write_description, write_results
from neuroharm.outputs.transaction import staged, written_files
from neuroharm.pipeline import group
from neuroharm.pipeline.choices import choose, saved_model
from neuroharm.pipeline.config import Config
from neuroharm.pipeline.drawing import draw, is_group_file
from neuroharm.pipeline.model_inputs import audit_flags, read_for_model
from neuroharm.pipeline.run_log import RunLog, log, recording
from neuroharm.pipeline.terminal import log_notes, log_study
from neuroharm.plugin.registry import installed
from neuroharm.plugin.report.wording import count
from neuroharm.readers.audit import audit, usable
from neuroharm.results import STUDY, Result, Results

_SAVED_MODEL_NOTE = (
    "The saved model keeps its own covariates, and gives a z to every scan that has them, even to one that "
    "the other analyses leave out. Unless --measure, --atlas or --regions chose others, every analysis used "
    "the model's regions."
)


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
    choices, atlas, local = choose(config), options.user_atlas, options.context
    if options.scheduler is not None:
        checked_address(options.scheduler)
    if options.model:
        read, choices.methods["normative_model"] = read_for_model(config, choices.methods["normative_model"])
        study = usable(read, ask=False).with_history(notes=[_SAVED_MODEL_NOTE])
    else:
        read = config.study()
        study = usable(read)
    if study.grid:
        # Every image of a run is on one mask: that of the voxels that were analysed.
        read = study
    if atlas and not study.grid:
        atlas.check(study.regions)
    findings = audit(study)
    log_study(study, findings, with_tables=options.dry_run)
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
        staged(options.output, is_group_file, will_write) if options.output else nullcontext() as folder,
    ):
        results = gathered(
            *group.analyse(read, study, findings, choices, options, replace(local, cluster=cluster))
        )
        if not (folder and options.output):
            return results
        write_description(folder, study.history.sources)
        write_results(results, folder)
        group.write_models(results, choices, options, folder)
        (folder / "code" / "config.toml").write_text(config.to_toml(choices.settings), encoding="utf-8")
        draw(results, folder, options)
        record.write(folder / "logs" / "group.log")
    log.info("Done: %s", options.output / ("group" if options.no_report else "report.html"))
    return results


def _participant_level(config: Config, record: RunLog) -> None:
    from neuroharm.outputs.participant import write_participants
    from neuroharm.pipeline.histories import follow_people
    from neuroharm.pipeline.scoring import scored

    options = config.options
    if options.output is None:
        raise UsageError("The participant level writes files, so it needs an output folder.")
    if config.set_directly:
        raise UsageError("--set has no effect at participant level, which fits nothing. Leave it out.")
    model, atlas = saved_model(config), options.user_atlas
    study, model = read_for_model(config, model) if model else (config.study(), None)
    if model:
        study.check_answered(controls=False)
    if atlas and not study.grid:
        atlas.check(study.regions)
    log.info("Read %s and %s", count(len(study), "scan"), count(len(study.regions), "region"))
    log_notes(study.history.notes, logging.INFO)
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
            scored(study, model, not options.no_report, audit_flags(config, study, model)) if model else None,
            folder,
            options.context,
            report=not options.no_report,
            atlas=atlas,
            qualify_by_dataset=len(config.inputs) > 1,
        )
        visits.update(PurePosixPath(*path.relative_to(folder).parts) for path in folder.glob("sub-*/**/anat"))
        # Named after a visit, so that jobs running side by side keep their own.
        job = "_".join(min(visits).parent.parts)
        if model:
            visits |= follow_people(
                study,
                model,
                folder,
                options.context,
                report=not options.no_report,
                atlas=atlas,
                qualify_by_dataset=len(config.inputs) > 1,
            )
        record.write(folder / "logs" / f"participant_{job}.log")
        if DATASET_FILES[0] not in written_files(options.output):
            write_description(folder, study.history.sources)
    log.info("Done: %s", options.output)


def _protect_inputs(config: Config) -> None:
    """Refuse an OUTPUT in which the run would write over something that it reads."""
    if config.options.output is None:
        return
    output = config.options.output.resolve()
    read: Iterable[object] = [
        None if str(config.options.model) in installed().pretrained else config.options.model,
        *(item for source, reading in config.inputs for item in (source, *vars(reading).values())),
    ]
    for path in (item.resolve() for item in read if isinstance(item, Path)):
        if path == output:
            example = (path if path.is_dir() else path.parent) / "derivatives" / "neuroharm"
            raise UsageError(f"OUTPUT is the input {path}. Choose another, such as {example}.")
        within = PurePosixPath(path.relative_to(output).as_posix()) if path.is_relative_to(output) else None
        if within and config.options.level == "group" and is_group_file(within):
            raise UsageError(f"This run would replace its own input, {path}. Choose another OUTPUT.")
