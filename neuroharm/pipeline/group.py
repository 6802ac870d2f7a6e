"""The group level: every analysis that the study's design allows."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, fields, replace
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import pandas as pd

from neuroharm.analyses.classify import classify
from neuroharm.analyses.harmonize import harmonize
from neuroharm.analyses.heterogeneity import heterogeneity
from neuroharm.analyses.normative import normative
from neuroharm.errors import DesignError, PluginError
from neuroharm.execution import Context
from neuroharm.pipeline.choices import Choices
from neuroharm.pipeline.config import RunOptions
from neuroharm.pipeline.run_log import log
from neuroharm.plugin.model_file import packed, save_model
from neuroharm.plugin.registry import installed, name_of
from neuroharm.results import Result, Results, Table
from neuroharm.study import Exclusion, Study

_MODEL_FILES = {"normative": "normative_model.npz", "harmonize": "harmonization_model.npz"}
_LIBRARIES = (
    "neuroharm",
    "numpy",
    "scipy",
    "pandas",
    "scikit-learn",
    "numba",
    "nilearn",
    "torch",
    "gpytorch",
)


def analyse(
    read: Study, study: Study, choices: Choices, options: RunOptions, context: Context
) -> tuple[dict[str, Result], dict[str, str]]:
    """The results of the analyses that ran, and why each other did not.

    ``study`` is the part of ``read`` that models can be fitted to. A saved model scores the rest too.
    """
    own, scored = choices.analysis_options, read if options.model else study
    steps: dict[str, Callable[[], Result]] = {
        "harmonize": lambda: _harmonize(study, choices, context),
        "classify": lambda: classify(
            study, choices.harmonizer, choices.classifier, options.contrast, own["classify"], context
        ),
        "normative": lambda: normative(scored, choices.model, own["normative"], context),
        "heterogeneity": lambda: heterogeneity(
            study, choices.model, choices.metric, own["heterogeneity"], context
        ),
    }
    # What the user asked for by name must happen, or the run must fail.
    demanded = {*(options.analysis or ()), *(["classify"] if options.contrast else [])}
    demanded |= {"normative"} if options.model else set()
    results, skipped = {}, {}
    for name, step in steps.items():
        if reason := _unwanted(name, study, options):
            skipped[name] = reason
            continue
        log.info("Running %s", name)
        try:
            results[name] = _with_saving_note(step(), options)
        except DesignError as error:
            if name in demanded:
                raise
            skipped[name] = str(error)
            log.info("  Skipped: %s", error)
        else:
            for note in results[name].notes:
                log.info("  %s", note)
    return results, skipped


def _unwanted(name: str, study: Study, options: RunOptions) -> str | None:
    if options.analysis is not None:
        wanted = "normative" if name == "heterogeneity" else name
        return None if wanted in options.analysis else "It was left out by --analysis."
    if name == "classify" and study.grid and not options.contrast:
        return "Classification selects regions, so on voxel maps it runs only with --analysis classify."
    return None


def _harmonize(study: Study, choices: Choices, context: Context) -> Result:
    result = harmonize(study, choices.table_harmonizer, choices.analysis_options["harmonize"], context)
    if choices.table_harmonizer is choices.harmonizer:
        return result
    note = (
        f"The residuals of {name_of(choices.harmonizer)} carry the diagnosis, so the harmonized table comes "
        f"from {name_of(choices.table_harmonizer)}."
    )
    table = result.tables["harmonized"]
    table = replace(table, description=f"{table.description} {note}")
    return replace(result, tables={**result.tables, "harmonized": table}, notes=(*result.notes, note))


def _with_saving_note(result: Result, options: RunOptions) -> Result:
    if result.model is None:
        return result
    try:
        packed(result.model)
    except PluginError as error:
        # The results stand without it.
        return replace(result, notes=(*result.notes, f"The model was not saved. {error}."), model=None)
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
                "ControlLabels": study.controls().group.present,
                "Regions": None if read.grid else read.region_names,
            },
        ),
        "exclusions": Table(
            exclusions[["participant_id", "session_id", "dataset", "region", "reason"]],
            "Everything left out: a scan (no region), a region (no participant) or one cell (both).",
            {"reason": "Why it was left out."},
        ),
    }
    notes = dict.fromkeys((*study.history.notes, *audit.notes, *warnings))
    return replace(audit, tables={**tables, **audit.tables}, notes=tuple(notes))


def provenance(study: Study, choices: Choices, options: RunOptions) -> dict[str, Any]:
    used = [
        installed().plugins[name].distribution for name in choices.settings if name in installed().plugins
    ]
    versions = {"Python": python_version(), **{name: version(name) for name in (*_LIBRARIES, *used)}}
    saved = {"SavedModelCovariates": list(choices.model.schema_.levels)} if options.model else {}
    return {"Seed": options.seed, "Versions": versions, "Sources": study.history.sources, **saved}


def write_models(results: Results, folder: Path) -> None:
    for analysis, file_name in _MODEL_FILES.items():
        if analysis in results.analyses and (model := results.analyses[analysis].model) is not None:
            save_model(model, folder / "group" / file_name)
