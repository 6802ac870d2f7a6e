"""The warp that takes the skew out of a region's values: log(1 + skew * u) / skew, a shifted logarithm.

Where its slope has changed by a set factor it goes on as a straight line. So it is defined for every value,
zero and negative ones included, and cannot fold an extreme away.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.gp.arrays import Array, namespace, row_dots

# Saved models depend on these: the range of 1 + skew * u over which the warp is a logarithm.
_LEAST, _MOST = 0.3, 5.0
_SKEW_RANGE = (-0.5, 1.5)
_PRIOR_SCALE = 0.1
_LONGEST_STEP = 0.3
NO_SKEW = 1e-6
"""The formulas divide by the skew, so it keeps this far from zero."""
# The quantiles that give a first guess, and the standard error of that guess times the root of the count.
_TAIL, _ERROR_OF_A_GUESS, _SHORTEST_TAIL = 0.05, 1.3, 0.1
# Its square is finite.
_FARTHEST = 1e100
# In SDs. It lies within the logarithm at any skew.
_FARTHEST_CENTRE = 0.4


def warp_of(u: Array, skew: Array) -> tuple[Array, Array]:
    """The warp and its slope."""
    line = skew * u
    curved = line.clip(_LEAST - 1, _MOST - 1)
    slope = 1 / (1 + curved)
    return (namespace(u).log1p(curved) + (line - curved) * slope) / skew, slope


def skew_of(ordered: FloatArray, count: IntArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    """The skew that makes each sorted row's two tails equally long, less its standard error."""
    place = np.ceil(_TAIL * (count - 1)).astype(np.intp)
    ends = np.take_along_axis(ordered, np.hstack([place, count - 1 - place]), 1)
    below, above = np.fmax(np.abs(ends.T - centre) / scale, _SHORTEST_TAIL)
    guess, error = 1 / below - 1 / above, _ERROR_OF_A_GUESS / np.sqrt(count[:, 0].clip(min=1))
    guess = (guess - guess.clip(-error, error)).clip(*_SKEW_RANGE)
    return np.where(np.abs(guess) < NO_SKEW, NO_SKEW, guess)


def skew_derivatives(u: Array, skew: Array, warped: Array, slope: Array) -> tuple[Array, Array]:
    """Of the warp and of its log slope, with respect to the skew."""
    tangent, line = u * slope, skew * u
    return (tangent - warped) / skew, -tangent * ((line > _LEAST - 1) & (line < _MOST - 1))


def skew_step(skew: Array, squares: Sequence[Array], log_slope_change: Array, counts: Array) -> Array:
    """A Gauss-Newton step on the profile likelihood, -n/2 log(residual squares) + Σ log slope.

    ``squares`` holds the penalised residual sums of squares and products of the warp and its derivative. The
    prior is Cauchy, since most regions have little skew and the ventricles have much.
    """
    own, cross, derivative = squares
    count, own, weighted = counts.sum(axis=1), own.clip(min=1e-12), counts * log_slope_change
    prior = 2 / (_PRIOR_SCALE**2 + skew**2)
    gradient = weighted.sum(axis=1) - count * cross / own - prior * skew
    curvature = count * (derivative / own - (cross / own) ** 2).clip(min=0) + row_dots(
        weighted, log_slope_change
    )
    moved = (skew + (gradient / (curvature + prior)).clip(-_LONGEST_STEP, _LONGEST_STEP)).clip(*_SKEW_RANGE)
    return namespace(skew).where(abs(moved) < NO_SKEW, NO_SKEW, moved) - skew


@dataclass(frozen=True, eq=False)
class Warp:
    """One of each per region: u = (value - centre) / scale."""

    centre: FloatArray
    scale: FloatArray
    skew: FloatArray

    def centred_at(self, centre: FloatArray) -> tuple["Warp", FloatArray]:
        """The same logarithm about a nearby centre, and by how much that lowers the warped values."""
        u = ((centre - self.centre) / self.scale).clip(-_FARTHEST_CENTRE, _FARTHEST_CENTRE)
        shift, slope = warp_of(u, self.skew)
        return Warp(self.centre + u * self.scale, self.scale / slope, self.skew), shift

    def apply(self, values: FloatArray, block: slice) -> tuple[FloatArray, FloatArray]:
        """Warped values, and their slope."""
        scale = self.scale[block, None]
        u = ((values - self.centre[block, None]) / scale).clip(-_FARTHEST, _FARTHEST)
        warped, slope = warp_of(u, self.skew[block, None])
        return warped, slope / scale

    def invert(self, warped: FloatArray, block: slice) -> FloatArray:
        skew = self.skew[block, None]
        curved = (skew * warped).clip(np.log(_LEAST), np.log(_MOST))
        u = (np.expm1(curved) + (skew * warped - curved) * np.exp(curved)) / skew
        return self.centre[block, None] + self.scale[block, None] * u
