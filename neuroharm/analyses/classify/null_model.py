"""Draws tables like the study's, but in which the groups do not differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.stats.design import Design, site_age_slopes
from neuroharm.stats.inference import inflation, leverages
from neuroharm.study import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class NullModel:
    """A wild bootstrap. It keeps each person's site, covariates, noise level and missing cells.

    It also keeps the bend of the age curve and the sites' own age trends, as far as they exceed chance.
    """

    fitted: FloatArray
    residuals: FloatArray
    family: IntArray

    @classmethod
    def of(cls, design: StudyDesign) -> Self:
        study, is_compared = design.study, design.labels >= 0
        # Between two diseases, being a patient stays in the model. Each model adds one kind of age trend.
        curved = Design.curved(study)
        models = [
            Design.of(study).fit(study, is_compared),
            curved.fit(study, is_compared),
            curved.fit(study, is_compared, site_age_slopes(study)),
        ]
        residuals = [np.nan_to_num(model.residuals(), copy=False) for model in models]
        hats = [leverages(model) for model in models]
        fitted, noise = study.values - residuals[0], residuals[-1] * np.sqrt(inflation(hats[-1]))
        # Every region counts alike, whatever its unit. One that is fitted exactly counts for nothing.
        total = np.where(np.isnan(models[0].sd), np.inf, np.sum(residuals[0] ** 2, axis=0))
        for step in range(len(models) - 1):
            trend = residuals[step] - residuals[step + 1]
            found, by_chance = (
                np.sum(trend**2 / total),
                np.sum((hats[step + 1] - hats[step]) * noise**2 / total),
            )
            # Each draw adds chance trends of its own, so only what exceeds chance is kept.
            if found > max(by_chance, 0):
                fitted += np.sqrt(1 - by_chance / found) * trend
        return cls(fitted, noise, np.unique(study.family, return_inverse=True)[1])

    def draw(self, rng: np.random.Generator) -> FloatArray:
        """Relatives share a sign, which keeps their likeness."""
        values = self.residuals * rng.choice([-1.0, 1.0], size=(self.family.max() + 1, 1))[self.family]
        values += self.fitted
        return values
