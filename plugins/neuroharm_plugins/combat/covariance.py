"""CovBat (Chen et al., 2022): equal means and variances, across sites, of the residuals' principal scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import site_sums

FEWEST_CONTROLS = 10
"""Below this a site's covariance is left alone: its score variances are mostly noise, and are not shrunk."""


@dataclass(frozen=True, eq=False)
class ScoreAdjustment:
    """Works on ComBat's standardized residuals, with zero for a missing cell."""

    mean: FloatArray
    spread: FloatArray
    """Per region: the principal axes are those of the correlation matrix."""
    axes: FloatArray
    """Components x regions."""
    target_mean: FloatArray
    target_sd: FloatArray
    gain: FloatArray
    shift: FloatArray
    """Sites x components: a score becomes ``gain * score + shift``."""

    @classmethod
    def of(
        cls, residuals: FloatArray, site: IntArray, weights: FloatArray, share: float, reference: int | None
    ) -> Self:
        mean = weights @ residuals / weights.sum()
        scaled = (residuals - mean) * np.sqrt(weights / weights.sum())[:, None]
        spread = np.sqrt(np.einsum("ij,ij->j", scaled, scaled))
        spread[spread == 0] = 1.0
        scaled /= spread
        axes = _leading_axes(scaled, share)

        empty = np.empty((0, len(axes)))
        blank = cls(mean, spread, axes, np.empty(0), np.empty(0), empty, empty)
        n, means, squares = _site_moments(blank._scores(residuals), site, weights)
        if reference is None:
            target_mean, target_variance = n @ means / n.sum(), squares.sum(axis=0) / n.sum()
        else:
            target_mean, target_variance = means[reference], squares[reference] / max(n[reference] - 1, 1)
        aimed = replace(blank, target_mean=target_mean, target_sd=np.sqrt(target_variance))
        return aimed.with_sites(residuals, site, weights)

    def with_sites(self, residuals: FloatArray, site: IntArray, weights: FloatArray) -> Self:
        """With more sites, which ``site`` numbers from zero."""
        n, means, squares = _site_moments(self._scores(residuals), site, weights)
        sd = np.sqrt(squares / np.maximum(n - 1, 1)[:, None])
        usable = (n[:, None] >= FEWEST_CONTROLS) & (sd > 1e-8) & (self.target_sd > 1e-8)
        gain = np.divide(self.target_sd, sd, out=np.ones(sd.shape), where=usable)
        shift = np.where(usable, self.target_mean - gain * means, 0.0)
        return replace(self, gain=np.vstack([self.gain, gain]), shift=np.vstack([self.shift, shift]))

    def keep_sites(self, keep: BoolArray) -> Self:
        return replace(self, gain=self.gain[keep], shift=self.shift[keep])

    def about_zero(self, has_reference: bool) -> Self:
        """With no trace of the residuals' mean, which is mostly what shrinkage left of the smallest site."""
        moved = (self.mean / self.spread) @ self.axes.T
        target = (self.target_mean + moved) * has_reference
        shift = np.where(self.gain == 1, 0.0, self.shift + target - self.target_mean - self.gain * moved)
        return replace(self, mean=np.zeros(len(self.mean)), target_mean=target, shift=shift)

    def change(self, residuals: FloatArray, site: IntArray) -> FloatArray:
        """What to add to ``residuals``."""
        return (self._scores(residuals) * (self.gain[site] - 1) + self.shift[site]) @ self.axes * self.spread

    def _scores(self, residuals: FloatArray) -> FloatArray:
        return ((residuals - self.mean) / self.spread) @ self.axes.T


def _leading_axes(scaled: FloatArray, share: float) -> FloatArray:
    """The fewest principal axes that hold more than ``share`` of the variance."""
    wide = scaled.shape[1] > len(scaled)
    spectrum, vectors = np.linalg.eigh(scaled @ scaled.T if wide else scaled.T @ scaled)
    spectrum, vectors = spectrum[::-1], vectors[:, ::-1]
    needed = np.sum(np.cumsum(spectrum) <= share * spectrum.sum()) + 1
    kept = min(needed, np.sum(spectrum > 1e-10))
    axes = vectors[:, :kept].T
    return (axes / np.sqrt(spectrum[:kept, None])) @ scaled if wide else axes.copy()


def _site_moments(
    scores: FloatArray, site: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    n = np.bincount(site, weights).round(9).astype(np.float64)
    means = site_sums(site, len(n), weights, scores) / n[:, None]
    return n, means, site_sums(site, len(n), weights, (scores - means[site]) ** 2)
