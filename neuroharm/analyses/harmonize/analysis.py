"""The harmonization analysis, from a study to its tables."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field
from pydantic_core import to_jsonable_python

from neuroharm.analyses.harmonize import report
from neuroharm.analyses.harmonize.eligibility import eligible, mixes_site_and_time
from neuroharm.analyses.harmonize.evidence import evidence_of
from neuroharm.plugin import Caution, Context, Result, Study, Table, defaults, listing, needs
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.arrays import FloatArray
from neuroharm.plugin.base import figures_of, methods_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.classifier import JointHarmonizer
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.registry import create, name_of
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import scans_only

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
    same_time: Annotated[
        bool, Field(description="Expect no change between a person's scans, as in travelling heads")
    ] = False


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
        result = harmonize(inputs.study, create(defaults.SITE_OFFSETS), self, inputs.context)
        note = (
            f"The residuals of {name_of(inputs.harmonizer)} carry the diagnosis, so the harmonized table "
            f"comes from {defaults.SITE_OFFSETS}."
        )
        table = result.tables["harmonized"]
        table = replace(table, description=f"{table.description} {note}")
        return replace(result, tables={**result.tables, "harmonized": table}, notes=(*result.notes, note))


def harmonize(study: Study, harmonizer: Harmonizer, options: Options, context: Context) -> Result:
    if options.same_time:
        study = replace(study, visits=replace(study.visits, clocks=np.zeros_like(study.visits.clocks)))
    study, exclusions, notes = eligible(study, harmonizer, options.min_controls)
    model = clone(harmonizer).fit(study)
    evidence = evidence_of(study, harmonizer, options.folds, context)
    values = model.harmonized(study)
    with blamed_on(model):
        notes += model.caveats_for(study)

    impossible = np.sum(values < 0, axis=0) * ~np.any(study.values < 0, axis=0)
    if impossible.any():
        regions = listing(study.regions[column].name for column in np.flatnonzero(impossible))
        notes.append(
            Caution(
                f"Harmonization made {count(impossible.sum(), 'value')} negative, in {regions}. They are not "
                f"clipped, which would bias group means. The harmonizer {defaults.HARMONIZER} makes none."
            )
        )
    if model.uses_diagnosis:
        notes.append(Caution(_NO_CLASSIFIERS))
    if not model.keeps_change and mixes_site_and_time(scans_only(study).controls()):
        evidence.metadata["MayRemoveChange"] = True
        notes.append(
            Caution(
                f"Some sites' controls are later in their follow-up than others', and {name_of(model)} "
                f"can take their change for a site effect. {defaults.HARMONIZER} allows for it."
            )
        )
    evidence.add("impossible_values", 0, impossible.sum(), 0, _IMPOSSIBLE)
    evidence.add_by_region("impossible_values", impossible, _IMPOSSIBLE)
    tables = {"harmonized": _harmonized_table(study, values, model), **evidence.tables(name_of(model))}
    notes += evidence.notes
    return Result(tables, methods_of(model), tuple(notes), tuple(exclusions), figures_of(model), model)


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
