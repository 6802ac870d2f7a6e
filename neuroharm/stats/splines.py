"""The bend of a smooth curve, as design columns to put beside its straight line."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.study import FloatArray


@dataclass(frozen=True, eq=False)
class SplineCoder:
    """A natural cubic spline less its straight line. It runs straight on beyond the outer knots.

    The sum of squared coefficients is proportional to the curve's roughness, the integral of f''².
    """

    knots: FloatArray
    heights: FloatArray
    """Knots x columns: each column's value at the knots."""

    @classmethod
    def of(cls, numbers: FloatArray, n_knots: int) -> Self:
        """Knots at quantiles of the distinct ``numbers``. Fewer than three of those give no columns."""
        distinct = np.unique(numbers)
        knots = np.quantile(distinct, np.linspace(0, 1, min(n_knots, len(distinct))))
        if len(knots) < 3:
            return cls(knots, np.empty((len(knots), 0)))
        from scipy.interpolate import CubicSpline

        cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        # f'' is linear between knots, so two Gauss-Legendre points per interval integrate its square exactly.
        half = np.diff(knots)[:, None] / 2
        points = knots[:-1, None] + half * (1 + np.array([-1, 1]) / np.sqrt(3))
        bends = (cardinal(points, 2) * np.sqrt(half)[..., None]).reshape(-1, len(knots))
        _, roughness, axes = np.linalg.svd(bends, full_matrices=False)
        heights = axes[:-2].T / roughness[:-2]
        heights /= heights.std(axis=0).max()
        # Without their own straight line in these numbers, the bends leave age's slope the curve's average.
        slope, level = np.polyfit(numbers, cls(knots, heights).matrix(numbers), 1)
        return cls(knots, heights - np.outer(knots, slope) - level)

    def matrix(self, numbers: FloatArray) -> FloatArray:
        if not self.heights.shape[1]:
            return np.empty((len(numbers), 0))
        from scipy.interpolate import CubicSpline

        curve = CubicSpline(self.knots, self.heights, bc_type="natural")
        inside = np.clip(numbers, self.knots[0], self.knots[-1])
        return curve(inside) + curve(inside, 1) * (numbers - inside)[:, None]
