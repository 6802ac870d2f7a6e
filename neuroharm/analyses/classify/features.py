"""From measures to one fold's features. All that is learnt on the way is learnt from its training people."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from neuroharm.analyses.classify.adjustment import Adjustment, Sums
from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.trends import Covariates
from neuroharm.plugin import BoolArray, FloatArray, Harmonizer, IntArray, Study
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import CovariateCoder, LinearModel


@dataclass(frozen=True, eq=False)
class Preparation:
    """What one fold's features need besides the measures, and is therefore the same in every resample."""

    study: Study
    is_training: BoolArray
    adjustment: Adjustment

    @classmethod
    def of(cls, design: StudyDesign, covariates: Covariates, is_training: BoolArray) -> Self:
        return cls(design.study, is_training, Adjustment.of(design, covariates, is_training))

    @cached_property
    def places(self) -> IntArray:
        """Each scan's place among the adjustment's rows."""
        return np.argsort(self.adjustment.rows)

    @property
    def controls(self) -> IntArray:
        """The training controls."""
        return np.flatnonzero(self.is_training & self.study.is_control)

    def features(self, harmonizer: Harmonizer, values: FloatArray) -> FloatArray:
        """Harmonized, less site and covariates, and scaled. A missing cell becomes 0."""
        return self.stacked(harmonizer, values[:, None])[self.places, 0]

    def stacked(
        self,
        harmonizer: Harmonizer,
        tables: FloatArray,
        out: FloatArray | None = None,
        *,
        is_centred: bool = False,
        sums: Sums | None = None,
    ) -> FloatArray:
        """The features of scans x tables x regions, in the order of the adjustment's rows."""
        if harmonizer.only_shifts_sites:
            return self.adjustment(tables, out, is_centred=is_centred, sums=sums)
        each = (np.ascontiguousarray(values) for values in tables.swapaxes(0, 1))
        return self.adjustment(
            np.stack([self.harmonized(harmonizer, values) for values in each], axis=1), out
        )

    def published_features(self, harmonizer: Harmonizer, values: FloatArray) -> FloatArray:
        """The same for the protocol of Zhang et al. (2016), in which only the controls are learnt from."""
        harmonized, controls = self.harmonized(harmonizer, values), self.controls
        coder = CovariateCoder.of(self.study.take(controls))
        covariates = np.column_stack([coder.matrix(self.study), np.ones(len(values))])
        applies = coder.applies(self.study, covariates.shape[1])
        slopes = LinearModel(harmonized[controls], covariates[controls], applies=applies).slopes
        features = np.nan_to_num(harmonized - covariates @ slopes)
        sd = features[self.is_training].std(axis=0)
        return features / np.where(sd > self.adjustment.least_sd, sd, np.inf)

    def harmonized(self, harmonizer: Harmonizer, values: FloatArray) -> FloatArray:
        study = self.study.with_values(values)
        model = clone(harmonizer).fit(study.take(self.controls))
        if (is_new_site := ~study.site.is_in(*model.sites_)).any():
            # A held-out site's diagnoses are unknown, so all its people stand in for its controls.
            unknown = study.take(is_new_site).blinded()
            model = model.adapt(unknown.with_groups(["control"] * len(unknown)))
        return model.harmonized(study)
