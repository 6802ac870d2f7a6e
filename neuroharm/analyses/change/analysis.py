"""The analysis of change, from a study and its z to tables."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.analyses.change import report
from neuroharm.analyses.change.groups import compare_rates
from neuroharm.analyses.change.scores import score_change
from neuroharm.analyses.change.tables import NAMES, follow_up_table
from neuroharm.plugin import FEWEST_DESCRIBED, Caution, DesignError, Result, Study
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.repeats import (
    ALIASED,
    UNORDERED,
    count_people,
    is_scanner_aliased,
    refuse_new_versions,
    repeated,
    unordered,
)
from neuroharm.plugin.report.wording import count


class ChangeOverTime(Analysis):
    title, question, order = "Change", "How do people change over time?", 45
    tables, builds_on = NAMES, ("normative",)
    # It saves the normative model again, with what it learnt of change.
    model_name = "normative_model"
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def run(self, inputs: Inputs) -> Result:
        study = inputs.as_read or inputs.study
        if not (later := int(np.sum(~study.is_first_scan))):
            raise DesignError(_why_single(study))
        try:
            return self._result(inputs)
        except DesignError as error:
            raise DesignError(
                f"{error} {report.FIRST_SCANS_ONLY.format(count(later, 'later scan'))}"
            ) from None

    def _result(self, inputs: Inputs) -> Result:
        study, usable = inputs.as_read or inputs.study, inputs.study
        if hasattr(inputs.normative_model, "schema_"):
            study, usable = _without_assumed_controls(study), _without_assumed_controls(usable)
        everyone = np.ones(len(study), dtype=bool)
        lost = unordered(study, everyone)
        if 2 * count_people(study, lost) > count_people(study, repeated(study, everyone)):
            raise DesignError(UNORDERED)
        refuse_new_versions(study, ~lost)
        controls = repeated(study, study.is_control & ~lost)
        if count_people(study, controls) >= FEWEST_DESCRIBED and is_scanner_aliased(study, controls):
            raise DesignError(ALIASED)

        rates, untested = compare_rates(usable)
        try:
            scores = score_change(study, inputs)
        except DesignError as error:
            if "change_regions" not in rates.tables:
                raise
            scores = Result({}, notes=(Caution(f"No one has change scores. {error}"),))
        notes = [*scores.notes, *rates.notes]
        if lost.any():
            who = count(count_people(study, lost), "person", "people")
            notes.append(Caution(f"Change leaves out {who}. {UNORDERED}"))
        exclusions = study.exclusions_of(lost, "Change: the order of this person's scans is not known")
        follow_up = follow_up_table(study, scores.tables.get("change_summary"), untested)
        return Result(
            {**scores.tables, **rates.tables, "change_groups": follow_up},
            (*scores.methods, *rates.methods),
            tuple(notes),
            (*exclusions, *scores.exclusions, *rates.exclusions),
            model=scores.model,
        )


def _why_single(study: Study) -> str:
    people = set(zip(study.factor("dataset").labels, study.factor("participant_id").labels, strict=True))
    lost = [
        x.reason for x in study.history.exclusions if not x.region and (x.dataset, x.participant_id) in people
    ]
    if not lost:
        return "Everyone has one scan."
    return (
        f"Everyone has one usable scan. {count(len(lost), 'other scan')} of these people could not be used, "
        f"mostly for this reason: {max(sorted(set(lost)), key=lost.count)}. Fill in each scan's row; "
        "exclusions.tsv lists them."
    )


def _without_assumed_controls(study: Study) -> Study:
    """Scans that a saved model scores may be patients', unless the input says otherwise."""
    if not (assumed := study.is_assumed_control).any():
        return study
    unlabelled = study.with_groups(pd.Series(study.group.labels).mask(assumed))
    return replace(unlabelled, is_control=study.is_control & ~assumed)
