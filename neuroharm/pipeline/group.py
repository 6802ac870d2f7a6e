"""The group level: every analysis that the study's design allows."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, fields, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import Caution, DesignError, NeuroharmWarning, PluginError, count, listing
from neuroharm.execution import Context
from neuroharm.pipeline.choices import Choices
from neuroharm.pipeline.config import RunOptions
from neuroharm.pipeline.run_log import log
from neuroharm.pipeline.schedule import Step
from neuroharm.pipeline.terminal import log_notes
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.model import StudyModel
from neuroharm.plugin.model_file import packed, save_model
from neuroharm.plugin.registry import installed, name_of
from neuroharm.readers.audit.quality import flagged_scans
from neuroharm.results import Result, Results, Table
from neuroharm.study import Exclusion, Study

_LIBRARIES = "neuroharm", "numpy", "scipy", "pandas", "scikit-learn", "numba", "nilearn", "torch", "gpytorch"


def analyse(
    read: Study, study: Study, audit: Result, choices: Choices, options: RunOptions, context: Context
) -> tuple[dict[str, Result], dict[str, str]]:
    """The results of the analyses that ran, and why each other did not.

    ``study`` is the part of ``read`` that models can be fitted to. A saved model scores the rest too.
    """
    inputs = Inputs(
        study,
        context,
        **choices.methods,
        contrast=options.contrast,
        as_read=read if options.model else None,
        flagged=np.any(list(flagged_scans(study).values()), axis=0),
    )
    results: dict[str, Result] = {}
    skipped, taken = {}, {"measures", "exclusions", *audit.tables}
    for name, step in choices.steps.items():
        if reason := _unwanted(step, study, options):
            skipped[name] = reason
            continue
        log.info("Running %s", name)
        try:
            results[name] = _with_saving_note(run_analysis(step.analysis, inputs, results), options)
        except DesignError as error:
            if step.is_demanded:
                raise
            skipped[name] = str(error)
            log.info("  Skipped: %s", error)
            continue
        if clashing := taken & results[name].tables.keys():
            raise PluginError(
                f"Plugin {name!r} made the table {listing(clashing)}, which the run already has."
            )
        taken |= results[name].tables.keys()
        log_notes(results[name].notes)
    return results, skipped


def _unwanted(step: Step, study: Study, options: RunOptions) -> str | None:
    if not step.is_wanted:
        return "It was left out by --analysis."
    with blamed_on(step.analysis):
        return None if step.is_demanded or options.analysis else step.analysis.why_not_by_default(study)


def run_analysis(analysis: Analysis, inputs: Inputs, earlier: Mapping[str, Result]) -> Result:
    """The analysis's result, if the study and the ``earlier`` results are what it declares that it needs."""
    if lacking := [name for name in analysis.builds_on if name not in earlier]:
        raise DesignError(f"It builds on the analysis {listing(lacking)}, which did not run.")
    with blamed_on(analysis):
        for need in analysis.needs:
            need(inputs.study)
        result = analysis.run(replace(inputs, results={name: earlier[name] for name in analysis.builds_on}))
        for name, table in result.tables.items():
            if not (name in analysis.tables and name.isidentifier() and isinstance(table, Table)):
                raise TypeError(f"{name!r} must be a Table, with a plain name that `tables` declares")
    return result


def _with_saving_note(result: Result, options: RunOptions) -> Result:
    if result.model is None:
        return result
    try:
        packed(result.model)
        if isinstance(result.model, StudyModel) and not options.save_training_data:
            notes = result.model.shareable().saving_notes(result.model.sites_)
            result = replace(result, notes=(*result.notes, *notes))
    except (PluginError, DesignError) as error:
        # The results stand without it.
        note = f"The model was not saved. {str(error).rstrip('.')}."
        return replace(result, notes=(*result.notes, note), model=None)
    if not result.model.holds_participant_data:
        return result
    outcome = (
        "share the saved file only as you would share the study."
        if options.save_training_data
        else "it was not saved. Use --save-training-data to save it."
    )
    note = f"A {name_of(result.model)} model holds its training participants' data, so {outcome}"
    return replace(
        result, notes=(*result.notes, note), model=result.model if options.save_training_data else None
    )


def study_result(
    read: Study, study: Study, audit: Result, analyses: Mapping[str, Result], warnings: Iterable[str]
) -> Result:
    """What was read, the audit, and everything that any step left out."""
    left_out = [*study.history.exclusions, *audit.exclusions]
    left_out += [entry for result in analyses.values() for entry in result.exclusions]
    exclusions = pd.DataFrame(
        map(astuple, dict.fromkeys(left_out)), columns=[f.name for f in fields(Exclusion)]
    )
    tables = {
        "measures": Table(
            read.to_frame(),
            "The measures as read: who each scan is, its covariates, then one column per region. "
            "exclusions.tsv lists those that the analyses could not use.",
            metadata={
                "Covariates": study.covariates,
                "SizeCovariate": study.size_covariate if len(study.blocks) > 1 else None,
                "ControlLabels": study.group[study.is_control].present,
                "Regions": None if read.grid else read.region_names,
            },
        ),
        "exclusions": Table(
            exclusions[["participant_id", "session_id", "dataset", "region", "reason"]],
            "Everything left out: a scan (no region), a region (no participant) or one cell (both).",
            {"reason": "Why it was left out."},
        ),
    }
    notes = dict.fromkeys(
        (*study.history.notes, *audit.notes, *_first_scans_only(study, analyses), *map(Caution, warnings))
    )
    return replace(audit, tables={**tables, **audit.tables}, notes=tuple(notes))


def _first_scans_only(study: Study, analyses: Mapping[str, Result]) -> Iterator[Caution]:
    if analyses and len(study.group.present) > 1 and (later := np.sum(~study.is_first_scan)):
        yield Caution(
            f"Groups are compared on each person's first scan. The {count(later, 'later scan')} "
            f"{'counts' if later == 1 else 'count'} only in a finding about change."
        )


def provenance(study: Study, choices: Choices, options: RunOptions) -> dict[str, Any]:
    used = [installed().plugins[name].distribution for name in choices.settings]
    versions = {"Python": python_version()}
    for name in (*_LIBRARIES, *used):
        # The default methods need no torch, which reaches a new Python late.
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    saved = (
        {"SavedModelCovariates": choices.methods["normative_model"].schema_.used_in(study)}
        if options.model
        else {}
    )
    # Folders, in which the report looks for atlases. The list of files stays in group/.
    folders = [source for source in study.history.sources if Path(source).is_dir()]
    return {"Seed": options.seed, "Versions": versions, "Sources": folders, **saved}


def write_models(results: Results, choices: Choices, options: RunOptions, folder: Path) -> None:
    for name, result in results.analyses.items():
        if result.model is not None:
            file_name = choices.steps[name].analysis.model_name or f"{name}_model"
            # The result's notes have already said what the file leaves out.
            with warnings.catch_warnings(action="ignore", category=NeuroharmWarning):
                path = folder / "group" / f"{file_name}.npz"
                save_model(result.model, path, keep_small_sites=options.save_training_data)
