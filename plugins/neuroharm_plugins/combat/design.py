"""The effects that ComBat keeps: covariates, optionally diagnosis, and optionally a bend in age."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuroharm.plugin import AGE, Factor, FloatArray, Study, UsageError
from neuroharm.plugin.linear import CovariateCoder
from neuroharm.plugin.splines import SplineCoder, has_ages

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


@dataclass(frozen=True, eq=False)
class Design:
    coder: CovariateCoder
    spline: SplineCoder | None

    @classmethod
    def of(cls, study: Study, age_knots: int | None) -> Self:
        if age_knots is None:
            return cls(CovariateCoder.of(study), None)
        if not has_ages(study):
            raise UsageError("combat.smooth_age needs age, in numbers, among the covariates.")
        return cls(CovariateCoder.of(study), SplineCoder.of(study.numbers(AGE), age_knots))

    @property
    def n_bends(self) -> int:
        return self.spline.heights.shape[1] if self.spline else 0

    def matrix(self, study: Study) -> FloatArray:
        """Scans x columns, the bends last."""
        straight = self.coder.matrix(study)
        return np.hstack([straight, self.spline.matrix(study.numbers(AGE))]) if self.spline else straight

    def to_state(self) -> dict[str, Any]:
        return {"coder": self.coder.to_state(), "spline": self.spline and self.spline.to_state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(CovariateCoder(**state["coder"]), state["spline"] and SplineCoder(**state["spline"]))
