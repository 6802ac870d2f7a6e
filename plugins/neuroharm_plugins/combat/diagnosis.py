"""Diagnosis as a covariate, so that ComBat keeps its effect."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import Factor, Study

DIAGNOSIS = "the diagnosis"
"""The covariate that carries a protected diagnosis. The space keeps it apart from any usual column."""


def with_diagnosis(study: Study) -> Study:
    """``study`` with a last covariate that is one level for all controls and one for each other group."""
    if DIAGNOSIS in study.covariates:
        return study
    group = study.group
    # The controls' level sorts first, so that it is the baseline, which a group unseen in training gets too.
    levels = ("", "?", *(f"group {level}" for level in group.levels))
    diagnosis = Factor(np.where(study.is_control, 0, group.codes + 2), levels)
    return replace(
        study, columns={**study.columns, DIAGNOSIS: diagnosis}, covariates=(*study.covariates, DIAGNOSIS)
    )
