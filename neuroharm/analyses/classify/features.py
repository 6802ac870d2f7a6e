"""From measures to one fold's features. All that is learnt on the way is learnt from its training people."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import clone

from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.linear import CovariateCoder, least_squares
from neuroharm.study import BoolArray, Factor, FloatArray, IntArray, Study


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
    blocks: tuple[tuple[BoolArray, IntArray | slice], ...]
    """The covariate columns that apply to each set of regions."""

    @classmethod
    def of(cls, study: Study, is_training: BoolArray) -> Self:
        controls = np.flatnonzero(is_training & study.is_control)
        study = study.with_columns(**known_levels(study, controls))
        coder = CovariateCoder.of(study.take(controls))
        covariates = np.column_stack([coder.matrix(study), np.ones(len(study))])
        applies, is_whole = coder.applies(study, covariates.shape[1]), len(study.blocks) == 1
        blocks = tuple(
            (applies[:, block.regions[0]], slice(None) if is_whole else block.regions)
            for block in study.blocks
        )
        return cls(
            study, is_training, controls, ~study.site.is_in(*study.site[controls].present), covariates, blocks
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

        design, controls = self.covariates[self.controls], harmonized[self.controls]
        slopes = np.zeros((design.shape[1], len(study.regions)))
        for columns, regions in self.blocks:
            slopes[:, regions] = np.eye(len(columns))[:, columns] @ least_squares(
                design[:, columns], controls[:, regions]
            )
        features = self.covariates @ slopes
        np.subtract(harmonized, features, out=features)
        np.copyto(features, 0.0, where=np.isnan(features))

        weight = self.is_training / self.is_training.sum()
        variance = np.einsum("i,ij,ij->j", weight, features, features) - (weight @ features) ** 2
        # What varies by no more than rounding is constant in this fold.
        features *= np.where(variance > (1e-10 * slopes[-1]) ** 2, variance, np.inf) ** -0.5
        return features


def known_levels(study: Study, controls: IntArray) -> dict[str, Factor]:
    """The categorical covariates with a level that none of ``controls`` has, recoded to their commonest."""
    recoded = {}
    for name in study.covariates:
        if isinstance(column := study.columns[name], Factor):
            counts = column[controls].counts
            if not (is_known := counts[column.codes] > 0).all():
                recoded[name] = replace(column, codes=np.where(is_known, column.codes, counts.argmax()))
    return recoded
