"""Draws tables like the study's, but in which the groups do not differ."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.analyses.classify.design import Design
from neuroharm.analyses.classify.regression import age_terms, inflation, orthonormal, regressions
from neuroharm.study import FloatArray


@dataclass(frozen=True, eq=False)
class NullModel:
    """A wild bootstrap. It keeps each person's site, covariates, noise level and missing cells.

    It also keeps the bend of the age curve and the sites' own age trends, as far as they exceed chance.
    """

    fitted: FloatArray
    residuals: FloatArray

    @classmethod
    def of(cls, design: Design) -> Self:
        fitted, terms = design.study.values.copy(), age_terms(design.study)
        residuals, trends = np.zeros(fitted.shape), np.zeros((len(terms), *fitted.shape))
        found, by_chance = np.zeros((2, len(terms)))
        for fit in regressions(design):
            cells, known, bases = np.ix_(fit.rows, fit.regions), fit.basis, []
            for term in terms:
                bases.append(orthonormal(term[fit.rows] - known @ (known.T @ term[fit.rows])))
                known = np.hstack([known, bases[-1]])
            parts = [basis @ (basis.T @ fit.residuals) for basis in bases]
            fitted[cells] -= fit.residuals
            noise = (fit.residuals - sum(parts)) * inflation(np.sum(known**2, axis=1))[:, None]
            residuals[cells] = noise
            # Every region counts alike, whatever its unit. One that is fitted exactly counts for nothing.
            total = np.sum(fit.residuals**2, axis=0)
            total[total <= 1e-20 * np.sum(fitted[cells] ** 2, axis=0)] = np.inf
            for index, (basis, part) in enumerate(zip(bases, parts, strict=True)):
                trends[index][cells] = part
                found[index] += np.sum(part**2 / total)
                by_chance[index] += np.sum(np.sum(basis**2, axis=1) @ noise**2 / total)
        # Each draw adds chance trends of its own, so only what exceeds chance is kept.
        for index in np.flatnonzero(found > by_chance).tolist():
            fitted += np.sqrt(1 - by_chance[index] / found[index]) * trends[index]
        return cls(fitted, residuals)

    def draw(self, rng: np.random.Generator) -> FloatArray:
        values = self.residuals * rng.choice([-1.0, 1.0], size=(len(self.residuals), 1))
        values += self.fitted
        return values
