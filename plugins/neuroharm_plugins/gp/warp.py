"""The warp that takes the skew out of a region's values: u + skew * bow(u).

It is the sinh-arcsinh warp of Jones and Pewsey (2009) with a tail weight of one. Far out it is a straight
line, so it cannot fold an extreme away.
"""

from dataclasses import dataclass

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm_plugins.gp.arrays import Array, namespace, row_dots

_WIDTH = 2.0  # Saved models depend on it.
_MOST_SKEW = 0.9
_PRIOR_PRECISION = 15.0
_LONGEST_STEP = 0.3
# Its square is finite.
_FARTHEST = 1e100


def bow(u: Array) -> tuple[Array, Array]:
    """The curved part of the warp, and its slope."""
    root = namespace(u).sqrt(_WIDTH**2 + u * u)
    return _WIDTH - root, -u / root


def better_skew(skew: Array, squares: tuple[Array, Array, Array], bow_slope: Array, counts: Array) -> Array:
    """Newton steps on the profile likelihood of a = skew: -n/2 log(uu + 2a ub + a² bb) + Σ log(1 + a bow').

    ``squares`` holds uu, ub and bb: the penalised residual sums of squares and products of u and its bow.
    """
    uu, ub, bb = squares
    count = counts.sum(axis=1)
    for _ in range(2):
        total = (uu + 2 * skew * ub + skew**2 * bb).clip(min=1e-12)
        lean = (ub + skew * bb) / total
        ratio = bow_slope / (1 + skew[:, None] * bow_slope)
        gradient = row_dots(counts, ratio) - count * lean - _PRIOR_PRECISION * skew
        curvature = row_dots(counts * ratio, ratio) + count * (bb / total - 2 * lean**2).clip(min=0)
        step = (gradient / (curvature + _PRIOR_PRECISION)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        skew = (skew + step).clip(-_MOST_SKEW, _MOST_SKEW)
    return skew


@dataclass(frozen=True, eq=False)
class Warp:
    """One of each per region: u = (value - centre) / scale."""

    centre: FloatArray
    scale: FloatArray
    skew: FloatArray

    def apply(self, values: FloatArray, block: slice) -> tuple[FloatArray, FloatArray]:
        """Warped values, and their slope."""
        scale, skew = self.scale[block, None], self.skew[block, None]
        u = ((values - self.centre[block, None]) / scale).clip(-_FARTHEST, _FARTHEST)
        bowed, bow_slope = bow(u)
        return u + skew * bowed, (1 + skew * bow_slope) / scale

    def invert(self, warped: FloatArray, block: slice) -> FloatArray:
        skew = self.skew[block, None]
        shifted, gap = warped - skew * _WIDTH, 1 - skew**2
        u = (shifted + skew * np.sqrt(shifted**2 + gap * _WIDTH**2)) / gap
        return self.centre[block, None] + self.scale[block, None] * u
