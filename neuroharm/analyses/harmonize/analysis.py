"""The harmonization analysis, from a study to its tables."""

import warnings
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field
from pydantic_core import to_jsonable_python
from sklearn.base import clone

from neuroharm.analyses.harmonize import report
from neuroharm.analyses.harmonize.eligibility import eligible
from neuroharm.analyses.harmonize.evidence import (
    Evidence,
    RegionColumn,
    Statistic,
    held_out_evidence,
    offset_tables,
)
from neuroharm.analyses.harmonize.held_out import cross_validate
from neuroharm.errors import DesignError, NeuroharmWarning, listing
from neuroharm.execution import Context
from neuroharm.plugin import defaults, needs
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.base import figures_of, methods_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.classifier import JointHarmonizer
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.registry import create, name_of
from neuroharm.results import Result, Table
from neuroharm.study import FloatArray, Study
from neuroharm.study.selection import people_at_site

GROUP_TESTS = (
    "Keep site in the model of any group test on this table. A site's offset is an estimate, and everyone at "
    "the site inherits its error. Where groups are spread unevenly over sites, a test without site takes "
    "that shared error for a group difference, and finds far more than 5% false positives."
)
_NO_CLASSIFIERS = (
    "This table was made with every scan's diagnosis. Use it for group statistics only: a classifier trained "
    "or tested on it would see the label."
)
_IMPOSSIBLE = "Negative values in regions that had none before, over all scans"


@dataclass(frozen=True)
class Options:
    folds: Annotated[int, Field(description="Most folds for the held-out evidence; 0 skips it", ge=0)] = 5
    min_controls: Annotated[int, Field(description="Leave out sites with fewer controls", ge=1)] = 2


class Harmonization(Options, Analysis):
    title, question, order = "Harmonization", "Was site removed?", 10
    tables = (
        "harmonized",
        "harmonization",
        "harmonization_regions",
        "harmonization_sites",
        "harmonization_offsets",
    )
    needs, model_name = (needs.several_sites,), "harmonization_model"
    section = staticmethod(report.section)

    def run(self, inputs: Inputs) -> Result:
        if not isinstance(inputs.harmonizer, JointHarmonizer):
            return harmonize(inputs.study, inputs.harmonizer, self, inputs.context)
        result = harmonize(inputs.study, create(defaults.HARMONIZER), self, inputs.context)
        note = (
            f"The residuals of {name_of(inputs.harmonizer)} carry the diagnosis, so the harmonized table "
            f"comes from {defaults.HARMONIZER}."
        )
        table = result.tables["harmonized"]
        table = replace(table, description=f"{table.description} {note}")
        return replace(result, tables={**result.tables, "harmonized": table}, notes=(*result.notes, note))


class _Checks(NamedTuple):
    evidence: Evidence
    tables: dict[str, Table]
    metadata: dict[str, Any]
    notes: tuple[str, ...] = ()


def harmonize(study: Study, harmonizer: Harmonizer, options: Options, context: Context) -> Result:
    study, exclusions, notes = eligible(study, harmonizer, options.min_controls)
    model = clone(harmonizer).fit(study)
    checks = _check(study, harmonizer, options, context)
    values = model.harmonized(study)
    with blamed_on(model):
        notes += model.caveats_for(study)

    impossible = np.sum(values < 0, axis=0) * ~np.any(study.values < 0, axis=0)
    if impossible.any():
        regions = listing(study.regions[column].name for column in np.flatnonzero(impossible))
        notes += (
            f"Harmonization made {impossible.sum()} value(s) negative, in {regions}. They are not clipped, "
            "which would bias group means.",
        )
    if model.uses_diagnosis:
        notes += (_NO_CLASSIFIERS,)
    tables = {
        "harmonized": _harmonized_table(study, values, model),
        **_evidence_tables(study, checks, impossible, name_of(model)),
        **checks.tables,
    }
    return Result(
        tables, methods_of(model), (*notes, *checks.notes), tuple(exclusions), figures_of(model), model
    )


def _check(study: Study, harmonizer: Harmonizer, options: Options, context: Context) -> _Checks:
    is_evidence = study.first_scans(study.is_control, per_site=True) & (
        people_at_site(study, study.is_control) > 1
    )
    unchecked = "Harmonization could not be checked on held-out controls."
    if len(study.site[is_evidence].present) < 2:
        return _Checks(
            Evidence([], []), {}, {}, (f"{unchecked} That needs two sites with two controls each.",)
        )
    held_out, notes = None, []
    try:
        with warnings.catch_warnings():
            # The fit to the whole study has already said what the folds would repeat.
            warnings.simplefilter("ignore", NeuroharmWarning)
            if options.folds:
                held_out = cross_validate(study, is_evidence, harmonizer, max(options.folds, 2), context)
    except DesignError as error:
        notes.append(f"{unchecked} {error}")
    controls = study if is_evidence.all() else study.take(is_evidence)
    tables = offset_tables(controls, held_out)
    if held_out is None:
        return _Checks(Evidence([], []), tables, {}, tuple(notes))
    metadata = {
        "Folds": held_out.n_folds,
        "HeldOutControls": len(np.unique(controls.person[held_out.scored])),
        "Sites": len(controls.site[held_out.scored].present),
    }
    if not controls.is_first_scan.all():
        notes.append(
            "Some controls were scanned at several sites. The variance explained by site is then too low and "
            "the offsets' intervals too wide; their variation between sites is the better measure."
        )
    return _Checks(held_out_evidence(controls, held_out), tables, metadata, tuple(notes))


def _harmonized_table(study: Study, values: FloatArray, model: Harmonizer) -> Table:
    options = {name: value for name, value in model.get_params(deep=False).items() if name != "device"}
    metadata = {
        "Harmonizer": name_of(model),
        "HarmonizerOptions": to_jsonable_python(options, fallback=repr),
        "FittedOn": "everyone, with diagnosis protected" if model.uses_diagnosis else "controls",
        "GroupTests": GROUP_TESTS,
        "Classifiers": _NO_CLASSIFIERS
        if model.uses_diagnosis
        else "This table was fitted on all controls at once. To cross-validate a classifier of your own, fit "
        "the harmonizer inside each fold, as a scikit-learn Pipeline does.",
    }
    description = "The measures in their own units, with site removed and covariate effects kept."
    return Table(study.to_frame(values), description, metadata=metadata)


def _evidence_tables(study: Study, checks: _Checks, impossible: FloatArray, name: str) -> dict[str, Table]:
    statistics = [
        *checks.evidence.statistics,
        Statistic("impossible_values", 0, impossible.sum(), 0, _IMPOSSIBLE),
    ]
    columns = [*checks.evidence.region_columns, RegionColumn("impossible_values", impossible, _IMPOSSIBLE)]
    return {
        "harmonization": Table(
            pd.DataFrame(statistics),
            "Whether harmonization worked, judged on controls that the harmonizer had not seen.",
            {
                "statistic": "What was measured",
                "before": "Its value in the measures as read",
                "after": "Its value after harmonization",
                "ideal": "Its value if site were gone and all else kept",
                "description": "What the statistic means",
            },
            {"Harmonizer": name, **checks.metadata},
        ),
        "harmonization_regions": Table(
            pd.DataFrame(
                {"region": study.region_names, **{column.name: column.values for column in columns}}
            ),
            "The evidence on harmonization, region by region.",
            {"region": "Region", **{column.name: column.description for column in columns}},
        ),
    }
