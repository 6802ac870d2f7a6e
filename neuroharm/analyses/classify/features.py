"""From measures to one fold's features. All that is learnt on the way is learnt from its training people."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import clone

from neuroharm.plugin import BoolArray, FloatArray, Harmonizer, IntArray, Study
from neuroharm.plugin.linear import CovariateCoder, LinearModel


@dataclass(frozen=True, eq=False)
class Preparation:
    """What one fold's features need besides the measures, and is therefore the same in every resample."""

    study: Study
    is_training: BoolArray
    controls: IntArray
    """The training controls."""
    is_new_site: BoolArray
    covariates: FloatArray
    """Scans x (covariate columns, then a constant)."""
    applies: BoolArray
    """Which of those columns each region takes."""

    @classmethod
    def of(cls, study: Study, is_training: BoolArray) -> Self:
        controls = np.flatnonzero(is_training & study.is_control)
        coder = CovariateCoder.of(study.take(controls))
        covariates = np.column_stack([coder.matrix(study), np.ones(len(study))])
        is_new_site = ~study.site.is_in(*study.site[controls].present)
        return cls(
            study, is_training, controls, is_new_site, covariates, coder.applies(study, covariates.shape[1])
        )

    def features(self, harmonizer: Harmonizer, values: FloatArray) -> FloatArray:
        """Harmonized, less the training controls' covariate effects, and scaled. A missing cell becomes 0."""
        study = self.study.with_values(values)
        model = clone(harmonizer).fit(study.take(self.controls))
        if self.is_new_site.any():
            # A held-out site's diagnoses are unknown, so all its people stand in for its controls.
            unknown = study.take(self.is_new_site).blinded()
            model = model.adapt(unknown.with_groups(["control"] * len(unknown)))
        harmonized = model.harmonized(study)

        slopes = LinearModel(
            harmonized[self.controls], self.covariates[self.controls], applies=self.applies
        ).slopes
        features = self.covariates @ slopes
        np.subtract(harmonized, features, out=features)
        np.copyto(features, 0.0, where=np.isnan(features))

        weight = self.is_training / self.is_training.sum()
        variance = np.einsum("i,ij,ij->j", weight, features, features) - (weight @ features) ** 2
        # What varies by no more than rounding is constant in this fold.
        features *= np.where(variance > (1e-10 * slopes[-1]) ** 2, variance, np.inf) ** -0.5
        return features
