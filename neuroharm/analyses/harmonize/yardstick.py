"""The host's own model of the covariates, by which every harmonizer's input and output are measured."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from neuroharm.plugin.linear import CovariateCoder, least_squares
from neuroharm.plugin.splines import SplineCoder, has_ages
from neuroharm.plugin.within_sites import WithinSites
from neuroharm.study import AGE, FloatArray, Study

_AGE_KNOTS = 4
_FEWEST_FOR_A_CURVE = 50


class Fit(NamedTuple):
    regression: WithinSites
    slopes: FloatArray
    levels: FloatArray
    centre: FloatArray
    squares: FloatArray
    sd: FloatArray
    """Pooled within sites. NaN for a region that does not vary."""

    def standardized(
        self, values: FloatArray, design: FloatArray, regions: slice = slice(None)
    ) -> FloatArray:
        """Deviations from what the covariates predict at the average site, in SDs."""
        deviations = design @ -self.slopes[:, regions]
        deviations += values[:, regions]
        deviations -= self.centre[regions]
        deviations /= self.sd[regions]
        return deviations


@dataclass(frozen=True, eq=False)
class Yardstick:
    """The covariates and, so that curved ageing is not taken for site, a bend in age."""

    coder: CovariateCoder
    spline: SplineCoder | None = None
    overlap: FloatArray | None = None
    """Taken off the bends to make them orthogonal to the rest, so that age's slope is the curve's average."""

    @classmethod
    def of(cls, study: Study) -> Self:
        coder = CovariateCoder.of(study)
        if not has_ages(study) or study.is_first_scan.sum() < _FEWEST_FOR_A_CURVE:
            return cls(coder)
        spline = SplineCoder.of(study.numbers(AGE), _AGE_KNOTS)
        return cls(coder, spline, least_squares(coder.matrix(study), spline.matrix(study.numbers(AGE))))

    def matrix(self, study: Study) -> FloatArray:
        straight = self.coder.matrix(study)
        if self.spline is None or self.overlap is None:
            return straight
        return np.hstack([straight, self.spline.matrix(study.numbers(AGE)) - straight @ self.overlap])

    def fit(self, study: Study) -> Fit:
        regression = WithinSites(study, self.matrix(study))
        slopes = regression.slopes(self.coder.applies(study, regression.design.shape[1]))
        levels, squares = regression.levels(slopes), regression.squares(slopes)
        centre, freedom = regression.centre(levels), regression.freedom - np.count_nonzero(slopes, axis=0)
        sd = np.sqrt(squares.sum(axis=0) / np.where(freedom > 0, freedom, np.nan))
        return Fit(
            regression, slopes, levels, centre, squares, np.where(sd > 1e-9 * np.abs(centre), sd, np.nan)
        )


def ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    """NaN where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
