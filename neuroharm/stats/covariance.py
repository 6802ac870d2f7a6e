"""The covariance of z-scores between regions, in a low-rank form that also serves voxels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from neuroharm.stats.arrays import missing_patterns, ratio
from neuroharm.study import BoolArray, FloatArray, IntArray

# So that a failed segmentation does not become an axis.
_LARGEST_Z = 4.0
# A total is the sum of its parts, but their z agree only as far as their separate norms do.
_LEAST_NOISE = 0.02
# With an axis for each person, the axes would give those people's values away.
_PEOPLE_PER_AXIS = 3
_MANY_REGIONS, _AXES_OF_MANY, _PEOPLE_OF_MANY = 1000, 40, 1000
_AXES_TO_FILL_IN = 20


class Conditioned(NamedTuple):
    """What a covariance Σ, with inverse P, makes of each scan's observed regions."""

    z: FloatArray
    """Scans x regions: (Pz)_j / √P_jj, a region's z given the others."""
    overall: FloatArray
    """The sum of z over its SD. For several groups of regions it is scans x groups."""


@dataclass(frozen=True, eq=False)
class Covariance:
    """Σ = loadings @ loadings.T + diag(noise)."""

    loadings: FloatArray
    """Regions x axes."""
    noise: FloatArray

    @classmethod
    def along(cls, axes: FloatArray, variances: FloatArray, more: FloatArray | float = 0.0) -> Self:
        """``variances`` has one for each orthonormal axis, then the one of every other direction."""
        noise = max(float(variances[-1]), _LEAST_NOISE)
        return cls(axes * np.sqrt((variances[:-1] - noise).clip(min=0)), np.full(len(axes), noise) + more)

    def condition(self, z: FloatArray) -> Conditioned:
        """A missing cell is left out of Σ, not filled in."""
        conditional, overall = np.full(z.shape, np.nan), np.full(len(z), np.nan)
        for seen, rows, residuals, diagonal in self._residuals(z):
            conditional[np.ix_(rows, seen)] = residuals[:, seen] / np.sqrt(diagonal[seen])
            variance = np.sum((seen @ self.loadings) ** 2) + seen @ self.noise
            overall[rows] = np.nansum(z[rows], axis=1) / np.sqrt(variance)
        return Conditioned(conditional, overall)

    def filled(self, z: FloatArray) -> FloatArray:
        """``z`` with each missing cell's expected value, given the scan's other cells."""
        filled = np.nan_to_num(z)
        for seen, rows, residuals, _ in self._residuals(z):
            filled[np.ix_(rows, ~seen)] = -residuals[:, ~seen] * np.sqrt(self.noise[~seen])
        return filled

    def conditional_correlations(self, left: IntArray, right: IntArray) -> FloatArray:
        """Between the conditional z of these pairs of regions, where a scan has every region."""
        a, b = self._explained[left], self._explained[right]
        return -np.sum(a * b, axis=1) / np.sqrt((1 - np.sum(a * a, axis=1)) * (1 - np.sum(b * b, axis=1)))

    @cached_property
    def _explained(self) -> FloatArray:
        """V, where P = I - VV' once each region is in units of its noise (Woodbury's identity)."""
        loadings = self.loadings / np.sqrt(self.noise)[:, None]
        spectrum, axes = np.linalg.eigh(loadings.T @ loadings)
        return loadings @ (axes / np.sqrt(spectrum + 1))

    def _residuals(self, z: FloatArray) -> Iterator[tuple[BoolArray, IntArray, FloatArray, FloatArray]]:
        """For rows with the same regions: those regions, the rows, and in those units Pz and P_jj."""
        whole = self._explained
        diagonal = 1 - np.einsum("ij,ij->i", whole, whole)
        for seen, rows in missing_patterns(z.T):
            if seen.any():
                # Leaving regions out adds as many columns to V, but never more than it has.
                _, size, turn = np.linalg.svd(whole[~seen], full_matrices=False)
                more = whole @ (turn.T * size / np.sqrt(1 - size**2))
                cells = np.where(seen, z[rows] / np.sqrt(self.noise), 0.0)
                residuals = cells - cells @ whole @ whole.T - cells @ more @ more.T
                yield seen, rows, residuals, diagonal - np.einsum("ij,ij->i", more, more)


@dataclass(frozen=True, eq=False)
class GroupedCovariance:
    """A covariance for each group of regions, and none between groups."""

    groups: IntArray
    """Each region's position among ``parts``, or -1 for a region that is left out."""
    parts: tuple[Covariance, ...]

    def condition(self, z: FloatArray) -> Conditioned:
        scans = Conditioned(np.full(z.shape, np.nan), np.full((len(z), len(self.parts)), np.nan))
        for group, part in enumerate(self.parts):
            if (regions := self.groups == group).any():
                scans.z[:, regions], scans.overall[:, group] = part.condition(z[:, regions])
        return scans

    def condition_with_pairs(self, z: FloatArray, pairs: IntArray) -> Conditioned:
        """With a further column for each row of ``pairs``: the sum of two regions, given all the others."""
        scans, correlations = self.condition(z), np.zeros(len(pairs))
        if not len(pairs):
            return scans
        for group, part in enumerate(self.parts):
            own, place = self.groups[pairs[:, 0]] == group, np.cumsum(self.groups == group) - 1
            correlations[own] = part.conditional_correlations(*place[pairs[own]].T)
        sums = scans.z[:, pairs].sum(axis=2) / np.sqrt(2 + 2 * correlations)
        return Conditioned(np.hstack([scans.z, sums]), scans.overall)

    def keep_regions(self, keep: BoolArray) -> Self:
        kept = (keep[self.groups == group] for group in range(len(self.parts)))
        parts = (
            Covariance(p.loadings[rows], p.noise[rows]) for p, rows in zip(self.parts, kept, strict=True)
        )
        return type(self)(self.groups[keep], tuple(parts))

    def to_state(self) -> dict[str, Any]:
        return {"groups": self.groups, "parts": [(part.loadings, part.noise) for part in self.parts]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["groups"], tuple(Covariance(*part) for part in state["parts"]))


def cross_fitted(
    z: FloatArray, learners: BoolArray, fold: IntArray, groups: IntArray
) -> Callable[[int | None], GroupedCovariance]:
    """A function that gives the learners' covariance without one fold, or for ``None`` with all."""
    parts = [
        _cross_fitted(z[np.ix_(learners, groups == group)], fold[learners])
        for group in range(groups.max() + 1)
    ]
    return lambda left_out: GroupedCovariance(groups, tuple(part(left_out) for part in parts))


def _cross_fitted(z: FloatArray, fold: IntArray) -> Callable[[int | None], Covariance]:
    """The axes are principal components, and the variance along each is that of held-out people.

    That shrinks the eigenvalues as far as their error calls for (Abadir, Distaso and Žikeš 2014).
    """
    from scipy.optimize import isotonic_regression

    present = ~np.isnan(z).all(axis=1)
    if len(np.unique(fold[present])) < 2:
        return lambda _: Covariance(np.zeros((z.shape[1], 0)), np.ones(z.shape[1]))
    z, fold = (z, fold) if present.all() else (z[present], fold[present])
    rank = min(z.shape[1] - 1, len(z) // _PEOPLE_PER_AXIS)
    if z.shape[1] > _MANY_REGIONS:
        step = -(-len(z) // _PEOPLE_OF_MANY)
        z, fold, rank = z[::step], fold[::step], min(rank, _AXES_OF_MANY)
    rank = min(rank, len(z) - np.bincount(fold).max())
    cells = z.clip(-_LARGEST_Z, _LARGEST_Z, out=z)
    if (missing := np.isnan(cells)).any():
        cells = _pilot(np.nan_to_num(cells), min(rank, _AXES_TO_FILL_IN)).filled(cells)
    # An expected value has less variance than the z that it stands for.
    unfilled = (missing.sum(axis=0) - np.einsum("ij,ij,ij->j", cells, cells, missing)).clip(min=0) / len(
        cells
    )
    axes_without = _principal_axes(cells, rank)
    squares = sum(np.sum((cells[fold == k] @ axes_without(fold == k)) ** 2, axis=0) for k in np.unique(fold))
    rest = cells.shape[1] - rank
    variances = np.append(squares, (np.vdot(cells, cells) - np.sum(squares)) / rest) / len(cells)
    falling = isotonic_regression(variances, weights=np.append(np.ones(rank), rest), increasing=False).x
    return lambda left_out: Covariance.along(axes_without(fold == left_out), falling, unfilled)


def _pilot(cells: FloatArray, rank: int) -> Covariance:
    """Probabilistic principal components (Tipping and Bishop 1999)."""
    axes = _principal_axes(cells, rank)(np.zeros(len(cells), dtype=bool))
    squares = np.sum((cells @ axes) ** 2, axis=0)
    rest = (np.vdot(cells, cells) - squares.sum()) / (cells.shape[1] - rank)
    return Covariance.along(axes, np.append(squares, rest) / len(cells))


def _principal_axes(cells: FloatArray, rank: int) -> Callable[[BoolArray], FloatArray]:
    """A function that gives regions x axes without some rows, from the smaller of the two Gram matrices."""
    is_wide = cells.shape[1] > len(cells)
    gram = cells @ cells.T if is_wide else cells.T @ cells

    def without(rows: BoolArray) -> FloatArray:
        own = gram * np.outer(~rows, ~rows) if is_wide else gram - cells[rows].T @ cells[rows]
        spectrum, vectors = (part[..., ::-1][..., :rank] for part in np.linalg.eigh(own))
        if not is_wide:
            return vectors
        return cells.T @ np.nan_to_num(ratio(vectors, np.sqrt(spectrum * (spectrum > 1e-9))))

    return without
