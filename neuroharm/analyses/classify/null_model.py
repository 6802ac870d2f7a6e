"""Draws tables like the study's, but in which the groups do not differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.analyses.classify.design import Design
from neuroharm.analyses.classify.regression import inflation, orthonormal, regressions
from neuroharm.plugin.linear import CovariateCoder
from neuroharm.study import AGE, Factor, FloatArray, Study

_FEWEST_FOR_A_SLOPE = 10


@dataclass(frozen=True, eq=False)
class NullModel:
    """A wild bootstrap. It keeps each person's site, covariates, noise level and missing cells.

    It also keeps the sites' own age trends: where patients are older, those would pass for a disease.
    """

    fitted: FloatArray
    residuals: FloatArray

    @classmethod
    def of(cls, design: Design) -> Self:
        fitted, by_site = design.study.values.copy(), _age_by_site(design.study)
        residuals, trends = np.zeros(fitted.shape), np.zeros(fitted.shape)
        found = by_chance = 0.0
        for fit in regressions(design):
            cells, ages = np.ix_(fit.rows, fit.regions), by_site[fit.rows]
            basis = orthonormal(ages - fit.basis @ (fit.basis.T @ ages))
            leverage, slopes = np.sum(basis**2, axis=1), basis.T @ fit.residuals
            fitted[cells] -= fit.residuals
            trends[cells] = trend = basis @ slopes
            residuals[cells] = noise = (fit.residuals - trend) * inflation(fit.leverage + leverage)[:, None]
            # Every region counts alike, whatever its unit. One that is fitted exactly counts for nothing.
            total = np.sum(fit.residuals**2, axis=0)
            total[total <= 1e-20 * np.sum(fitted[cells] ** 2, axis=0)] = np.inf
            found += np.sum(slopes**2 / total)
            by_chance += np.sum(leverage @ noise**2 / total)
        # Each draw adds chance trends of its own, so only what exceeds chance is kept.
        if found > by_chance:
            fitted += np.sqrt(1 - by_chance / found) * trends
        return cls(fitted, residuals)

    def draw(self, rng: np.random.Generator) -> FloatArray:
        values = self.residuals * rng.choice([-1.0, 1.0], size=(len(self.residuals), 1))
        values += self.fitted
        return values


def _age_by_site(study: Study) -> FloatArray:
    """Scans x the larger sites: age at that site, and zero elsewhere."""
    if AGE not in study.covariates or isinstance(study.columns[AGE], Factor):
        return np.empty((len(study), 0))
    larger = np.flatnonzero(study.site.counts >= _FEWEST_FOR_A_SLOPE)
    return (study.site.codes[:, None] == larger) * CovariateCoder.of(study, [AGE]).matrix(study)
