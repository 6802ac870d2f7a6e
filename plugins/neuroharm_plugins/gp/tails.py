"""Turns standardized residuals r into normal z: shift + scale * r, with a smooth bend in each tail."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm_plugins.gp.arrays import Array, namespace, on_device_of, to_numpy

# Saved models depend on these two: where the bends lie in r, and where the far tails begin in z.
_HINGE, _FAR = 2.0, 3.3
_STRAIGHT = (0.0, 1.0, 0.0, 0.0)
_PRIOR_PRECISION = (1.0, 1.0, 15.0, 15.0)
_SCALE_RANGE = (0.3, 3.0)
# A tail keeps at least 60% of the middle's slope, however many failed scans lie in it.
_MOST_BEND = 0.4
# The skew and the bends are fitted to the same residuals, which makes those look this many people too small.
_OPTIMISM = 2.5
_GROSS_SDS = 6.0
# Student's t has about this much damping for the bend that it would be given.
_DAMPING_PER_BEND = 4.0


def _hinges(r: Array) -> tuple[Array, Array, Array, Array]:
    """The low and the high hinge, then their slopes, which go from 0 in the middle to -1 in their tail."""
    xp = namespace(r)
    below, above = r + _HINGE, r - _HINGE
    low_root, high_root = xp.sqrt(1 + below * below), xp.sqrt(1 + above * above)
    return (
        0.5 * (low_root - below),
        -0.5 * (high_root + above),
        0.5 * below / low_root - 0.5,
        -0.5 * above / high_root - 0.5,
    )


@dataclass(frozen=True, eq=False)
class Tails:
    shape: FloatArray
    """Regions x (shift, scale, low bend, high bend)."""
    damping: float
    """Beyond |z| = 3.3, an excess e becomes log(1 + damping * e) / damping. It is 0 for normal data."""

    @classmethod
    def fit(cls, residuals: Array, counts: Array, blocks: Sequence[slice]) -> Self:
        """One shape for all regions, then each region's own with that as its prior mean.

        The likelihood is concave and nearly quadratic, so a few Newton steps do.
        """
        straight = on_device_of(residuals, np.array([_STRAIGHT]))
        pooled = straight
        for _ in range(2):
            parts = [_derivatives(pooled, residuals[block], counts[block]) for block in blocks]
            gradient, curvature = (
                namespace(residuals).concatenate(part) for part in zip(*parts, strict=True)
            )
            start, totals = pooled, (gradient.sum(axis=0)[None], curvature.sum(axis=0)[None])
            pooled = _step(start, straight, *totals)
        shape = _step(start, pooled, gradient, curvature)
        for block in blocks:
            shape[block] = _step(
                shape[block], pooled, *_derivatives(shape[block], residuals[block], counts[block])
            )
        bend = float(pooled[0, 2:].mean() / pooled[0, 1])
        people = to_numpy(counts).sum(axis=1, dtype=np.float64).clip(min=2 * _OPTIMISM)
        return cls(
            to_numpy(shape) * np.sqrt(1 - _OPTIMISM / people)[:, None],
            float(np.clip(_DAMPING_PER_BEND * bend, 0, 1)),
        )

    def apply(self, r: FloatArray, block: slice) -> tuple[FloatArray, FloatArray]:
        """z and dz/dr."""
        z, slope = self._bend(r, block)
        if self.damping:
            far = np.abs(z) > _FAR
            excess = self.damping * (np.abs(z[far]) - _FAR)
            z[far] = np.sign(z[far]) * (_FAR + np.log1p(excess) / self.damping)
            slope[far] /= 1 + excess
        return z, slope

    def invert(self, z: FloatArray, block: slice) -> FloatArray:
        if self.damping:
            excess = (np.abs(z) - _FAR).clip(min=0)
            z = z + np.sign(z) * (np.expm1(self.damping * excess) / self.damping - excess)
        r = (z - self.shape[block, :1]) / self.shape[block, 1:2]
        for _ in range(50):
            reached, slope = self._bend(r, block)
            step = (reached - z) / slope
            r = r - step
            if not (np.abs(step) > 1e-8 * (1 + np.abs(r))).any():
                break
        return r

    def _bend(self, r: FloatArray, block: slice) -> tuple[FloatArray, FloatArray]:
        shift, scale, low, high = self.shape[block].T[:, :, None]
        low_hinge, high_hinge, low_slope, high_slope = _hinges(r)
        return (
            shift + scale * r + low * low_hinge + high * high_hinge,
            scale + low * low_slope + high * high_slope,
        )


def _derivatives(shape: Array, r: Array, counts: Array) -> tuple[Array, Array]:
    """Each region's gradient and curvature of Σ log(φ(z) dz/dr), with gross errors left out."""
    xp = namespace(r)
    r = r.clip(-_GROSS_SDS - 1, _GROSS_SDS + 1)
    weights = (counts * (_GROSS_SDS + 1 - abs(r)).clip(max=1))[:, None]
    low, high, low_slope, high_slope = _hinges(r)
    one = xp.ones_like(r)
    basis, slopes = xp.stack([one, r, low, high], axis=1), xp.stack([one, low_slope, high_slope], axis=1)
    ratio = slopes / (shape[:, None, 1:] @ slopes)
    curvature = (basis * weights) @ basis.mT
    gradient = -curvature @ shape[:, :, None]
    gradient[:, 1:] += ratio @ weights.mT
    curvature[:, 1:, 1:] += (ratio * weights) @ ratio.mT
    return gradient[:, :, 0], curvature


def _step(shape: Array, prior_mean: Array, gradient: Array, curvature: Array) -> Array:
    """Where a bend meets its limit, the shift and the scale make up for it."""
    solve, prior = namespace(shape).linalg.solve, on_device_of(shape, np.diag(_PRIOR_PRECISION))
    pull, curvature = gradient - (shape - prior_mean) @ prior, curvature + prior
    shape = shape + solve(curvature, pull[:, :, None])[:, :, 0]
    beyond = shape[:, 2:] - _limited(shape)
    shape[:, 2:] -= beyond
    shape[:, :2] += solve(curvature[:, :2, :2], curvature[:, :2, 2:] @ beyond[:, :, None])[:, :, 0]
    shape[:, 1] = shape[:, 1].clip(*_SCALE_RANGE)
    shape[:, 2:] = _limited(shape)
    return shape


def _limited(shape: Array) -> Array:
    scale = shape[:, 1:2].clip(*_SCALE_RANGE)
    return scale * (shape[:, 2:] / scale).clip(-_MOST_BEND, _MOST_BEND)
