"""Each region regressed on site and covariates over everyone: for the null, and for effect sizes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm.analyses.classify.design import Design
from neuroharm.plugin.linear import CovariateCoder, indicators, missing_patterns
from neuroharm.plugin.splines import SplineCoder, has_ages
from neuroharm.study import AGE, FloatArray, IntArray, Study

_FEWEST_FOR_A_SLOPE, _FEWEST_FOR_A_BEND = 10, 30
_KNOTS = 4


class Regression(NamedTuple):
    """Of regions that share their covariates and missing cells."""

    rows: IntArray
    regions: IntArray
    basis: FloatArray
    """Orthonormal columns that span all but the difference between the two groups."""
    residuals: FloatArray

    @property
    def leverage(self) -> FloatArray:
        return np.einsum("ij,ij->i", self.basis, self.basis)


def regressions(design: Design, *more: FloatArray) -> Iterator[Regression]:
    """``x ~ site + covariates``, plus being a patient where both groups are patients, and ``more``."""
    study = design.study
    shared = np.column_stack([indicators(study.site, study.site.present), design.labels >= 0, *more])
    for block in study.blocks:
        matrix = np.hstack([shared, CovariateCoder.of(study, block.covariates).matrix(study)])
        for rows, columns in missing_patterns(study.values[:, block.regions]):
            basis, values = orthonormal(matrix[rows]), study.values[np.ix_(rows, block.regions[columns])]
            residuals = values - basis @ (basis.T @ values)
            yield Regression(np.flatnonzero(rows), block.regions[columns], basis, residuals)


def age_terms(study: Study) -> list[FloatArray]:
    """Two sets of columns: the bend of the age curve, and age at each of the larger sites.

    Where the groups' ages differ, either would pass for a disease.
    """
    if not has_ages(study):
        return []
    age, larger = study.numbers(AGE), np.flatnonzero(study.site.counts >= _FEWEST_FOR_A_SLOPE)
    slopes = (study.site.codes[:, None] == larger) * CovariateCoder.of(study, [AGE]).matrix(study)
    return [SplineCoder.of(age, _KNOTS).matrix(age), slopes] if len(study) >= _FEWEST_FOR_A_BEND else [slopes]


def orthonormal(columns: FloatArray) -> FloatArray:
    """A basis for columns whose entries are about 1 in size, or else only rounding."""
    sizes, directions = np.linalg.eigh(columns.T @ columns)
    kept = sizes > 1e-11 * sizes.max(initial=1.0)
    return columns @ (directions[:, kept] / np.sqrt(sizes[kept]))


def inflation(leverage: FloatArray) -> FloatArray:
    """1/sqrt(1 - leverage), which gives residuals the variance of the errors; 0 for a row fitted exactly."""
    return np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf) ** -0.5


def effect_sizes(design: Design) -> pd.DataFrame:
    """Second group less first, in residual SDs, with heteroskedasticity-robust (HC3) intervals and tests."""
    from scipy.stats import false_discovery_control, t

    effect, error, freedom = np.full((3, len(design.study.regions)), np.nan)
    for fit in regressions(design, *age_terms(design.study)):
        # By the Frisch-Waugh theorem, the part of the label that the rest cannot explain decides.
        label = (design.labels[fit.rows] == 1).astype(np.float64)
        label -= fit.basis @ (fit.basis.T @ label)
        size, spare = label @ label, len(label) - fit.basis.shape[1] - 1
        if size < 1e-8 or spare < 1:
            continue
        difference = label @ fit.residuals / size
        squares = (fit.residuals - np.outer(label, difference)) ** 2
        spread = np.sqrt(squares.sum(axis=0) / spare)
        spread[spread <= 1e-12 * np.abs(design.study.values[fit.rows[0], fit.regions])] = np.nan
        influence = label / size * inflation(fit.leverage + label**2 / size) ** 2
        effect[fit.regions], error[fit.regions] = (
            difference / spread,
            np.sqrt(influence**2 @ squares) / spread,
        )
        freedom[fit.regions] = spare
    margin, p_value = t.ppf(0.975, freedom) * error, 2 * t.sf(np.abs(effect / error), freedom)
    q_value, tested = p_value.copy(), np.isfinite(p_value)
    q_value[tested] = false_discovery_control(p_value[tested])
    return pd.DataFrame(
        {
            "effect_size": effect,
            "effect_ci_low": effect - margin,
            "effect_ci_high": effect + margin,
            "effect_p_value": p_value,
            "effect_q_value": q_value,
            "larger_in": np.where(np.isnan(effect), None, np.where(effect > 0, *design.names[::-1])),  # type: ignore[call-overload]
        }
    )
