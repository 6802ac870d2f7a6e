"""Turns standardized residuals r into normal z: shift + scale * r, with a smooth bend in each tail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm_plugins.gp.arrays import Array, to_numpy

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
# A large study's residuals are tallied on a grid that all regions share. Its step adds 0.02% to their SD.
_STEP, _MOST_UNTALLIED = 0.05, 1_000_000
_GRID = _STEP * np.arange(-round((_GROSS_SDS + 1) / _STEP), round((_GROSS_SDS + 1) / _STEP) + 1)
# Student's t has about this much damping for the bend that it would be given.
_DAMPING_PER_BEND = 4.0


def _hinges(r: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The low and the high hinge, then their slopes, which go from 0 in the middle to -1 in their tail."""
    below, above = r + _HINGE, r - _HINGE
    low_root, high_root = np.sqrt(1 + below * below), np.sqrt(1 + above * above)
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
        cells = [(to_numpy(residuals[block]), to_numpy(counts[block])) for block in blocks]
        if math.prod(residuals.shape) > _MOST_UNTALLIED and 2 * residuals.shape[1] > len(_GRID):
            tallies = np.empty((len(residuals), len(_GRID)), dtype=np.float32)
            for block, part in zip(blocks, cells, strict=True):
                tallies[block] = _tally(*part)
            cells = [(_GRID[None], tallies[block]) for block in blocks]
        straight = np.array([_STRAIGHT])
        pooled = straight
        for _ in range(2):
            parts = [_derivatives(pooled, *part) for part in cells]
            gradient, curvature = map(np.concatenate, zip(*parts, strict=True))
            start, totals = pooled, (gradient.sum(axis=0)[None], curvature.sum(axis=0)[None])
            pooled = _step(start, straight, *totals)
        shape = _step(start, pooled, gradient, curvature)
        for block, part in zip(blocks, cells, strict=True):
            shape[block] = _step(shape[block], pooled, *_derivatives(shape[block], *part))
        bend = float(pooled[0, 2:].mean() / pooled[0, 1])
        people = to_numpy(counts).sum(axis=1, dtype=np.float64).clip(min=2 * _OPTIMISM)
        return cls(
            shape * np.sqrt(1 - _OPTIMISM / people)[:, None],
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


def _tally(residuals: FloatArray, counts: FloatArray) -> FloatArray:
    """Regions x grid. A residual is shared between the two nearest points."""
    place = (residuals.clip(_GRID[0], _GRID[-1]) - _GRID[0]) / _STEP
    below, size = place.astype(np.intp), len(residuals) * len(_GRID)
    above = counts * (place - below)
    below += len(_GRID) * np.arange(len(residuals))[:, None]
    tallies = np.bincount(below.ravel(), (counts - above).ravel(), size)
    tallies[1:] += np.bincount(below.ravel(), above.ravel(), size)[:-1]
    return np.asarray(tallies, dtype=np.float64).reshape(-1, len(_GRID))


def _derivatives(shape: FloatArray, r: FloatArray, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Each region's gradient and curvature of Σ log(φ(z) dz/dr), with gross errors left out."""
    r = r.clip(-_GROSS_SDS - 1, _GROSS_SDS + 1)
    weights = counts * (_GROSS_SDS + 1 - abs(r)).clip(max=1)
    low, high, low_slope, high_slope = _hinges(r)
    one = np.ones_like(r)
    basis, slopes = np.stack([one, r, low, high], axis=1), np.stack([one, low_slope, high_slope], axis=1)
    flatness = 1 / (shape[:, None, 1:] @ slopes)[:, 0]
    curvature = _sums_of_products(weights, basis)
    gradient = -(curvature @ shape[:, :, None])[:, :, 0]
    weights *= flatness
    gradient[:, 1:] += (slopes @ weights[:, :, None])[:, :, 0]
    curvature[:, 1:, 1:] += _sums_of_products(weights * flatness, slopes)
    return gradient, curvature


def _sums_of_products(weights: FloatArray, terms: FloatArray) -> FloatArray:
    """Regions x terms x terms. Where the regions share their terms, that is one product of matrices."""
    if len(terms) > 1:
        return (terms * weights[:, None]) @ terms.mT
    return np.tensordot(weights, terms[0, :, None] * terms[0], (1, 2))


def _step(
    shape: FloatArray, prior_mean: FloatArray, gradient: FloatArray, curvature: FloatArray
) -> FloatArray:
    """Where a bend meets its limit, the shift and the scale make up for it."""
    solve, prior = np.linalg.solve, np.diag(_PRIOR_PRECISION)
    pull, curvature = gradient - (shape - prior_mean) @ prior, curvature + prior
    shape = shape + solve(curvature, pull[:, :, None])[:, :, 0]
    beyond = shape[:, 2:] - _limited(shape)
    shape[:, 2:] -= beyond
    shape[:, :2] += solve(curvature[:, :2, :2], curvature[:, :2, 2:] @ beyond[:, :, None])[:, :, 0]
    shape[:, 1] = shape[:, 1].clip(*_SCALE_RANGE)
    shape[:, 2:] = _limited(shape)
    return shape


def _limited(shape: FloatArray) -> FloatArray:
    scale = shape[:, 1:2].clip(*_SCALE_RANGE)
    return scale * (shape[:, 2:] / scale).clip(-_MOST_BEND, _MOST_BEND)
