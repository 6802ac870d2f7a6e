"""The covariance of z-scores between regions, in a low-rank form that also serves voxels."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from neuroharm.stats.arrays import missing_patterns, ratio, row_blocks
from neuroharm.study import BoolArray, FloatArray, IntArray

# So that a failed segmentation does not become an axis.
_LARGEST_Z = 4.0
# A total is the sum of its parts, but their z agree only as far as their separate norms do.
_LEAST_NOISE = 0.02
# With an axis for each person, the axes would give those people's values away.
_PEOPLE_PER_AXIS = 3
_MANY_REGIONS, _AXES_OF_MANY, _PEOPLE_OF_MANY = 1000, 40, 1000
_AXES_TO_FILL_IN = 20
# The axes explain little of any one voxel, and a few missing voxels change that by less than this share.
_NEGLIGIBLE_AMONG_MANY = 0.1
# How many people's worth of weight the typical variance has against one pair's own.
_SD_PRIOR = 20.0

# For the fold that is left out, the arguments of Covariance.along.
_Spectrum = Callable[[int | None], tuple[FloatArray, FloatArray]]


class Conditioned(NamedTuple):
    """What a covariance Σ, with inverse P, makes of each scan's observed regions."""

    z: FloatArray
    """Scans x regions: (Pz)_j / √P_jj, a region's z given the others."""
    overall: FloatArray
    """Scans x 2 for each group of regions, each over its SD: the sum of z with their signs, and 1'Pz.

    These are O'Brien's (1984) ordinary and generalized least-squares tests of a shift in every region.
    """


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

    def condition(self, z: FloatArray, signs: FloatArray) -> Conditioned:
        """A missing cell is left out of Σ, not filled in."""
        missing, whole, cells = np.isnan(z), self._explained, z / np.sqrt(self.noise)
        cells[missing] = 0.0
        # Where no cell is missing, one row stands for all.
        seen = ~missing if missing.any() else ~missing[:1]
        ones, diagonal = seen / np.sqrt(self.noise), np.where(seen, self._diagonal, np.nan)
        along, ones_along = cells @ whole, ones @ whole
        precision = np.einsum("ij,ij->i", ones, ones) - np.sum(ones_along**2, axis=1)
        for rows, more in self._left_out(z, missing):
            along[rows] += along[rows] @ more @ more.T
            precision[rows] -= np.sum((ones_along[rows] @ more) ** 2, axis=1)
            if len(whole) <= _MANY_REGIONS or np.sum(more**2) > _NEGLIGIBLE_AMONG_MANY:
                diagonal[rows] -= np.sum((whole @ more) ** 2, axis=1)
        signed = cells @ (signs * np.sqrt(self.noise))
        variance = np.sum((seen * signs @ self.loadings) ** 2, axis=1) + seen @ self.noise
        cells -= along @ whole.T
        sums = np.column_stack([signed, np.einsum("ij,ij->i", cells, np.broadcast_to(ones, cells.shape))])
        overall = sums / np.sqrt(np.where(seen.any(axis=1), [variance, precision], np.nan)).T
        return Conditioned(np.divide(cells, np.sqrt(diagonal, out=diagonal), out=cells), overall)

    def filled(self, z: FloatArray) -> FloatArray:
        """``z`` with each missing cell's expected value, given the scan's other cells."""
        missing, unit = np.isnan(z), np.sqrt(self.noise)
        along = np.where(missing, 0.0, z / unit) @ self._explained
        for rows, more in self._left_out(z, missing):
            along[rows] += along[rows] @ more @ more.T
        return np.where(missing, along @ self._explained.T * unit, z)

    @property
    def conditional_sd(self) -> FloatArray:
        """Of each region's z, given all the others."""
        return np.sqrt(self.noise / self._diagonal)

    def conditional_correlations(self, left: IntArray, right: IntArray) -> FloatArray:
        """Between the conditional z of these pairs of regions, where a scan has every region."""
        a, b = self._explained[left], self._explained[right]
        return -np.sum(a * b, axis=1) / np.sqrt(self._diagonal[left] * self._diagonal[right])

    @cached_property
    def _explained(self) -> FloatArray:
        """V, where P = I - VV' once each region is in units of its noise (Woodbury's identity)."""
        loadings = self.loadings / np.sqrt(self.noise)[:, None]
        spectrum, axes = np.linalg.eigh(loadings.T @ loadings)
        return loadings @ (axes / np.sqrt(spectrum + 1))

    @cached_property
    def _diagonal(self) -> FloatArray:
        return 1 - np.einsum("ij,ij->i", self._explained, self._explained)

    def _left_out(self, z: FloatArray, missing: BoolArray) -> Iterator[tuple[IntArray, FloatArray]]:
        """For rows that lack the same regions: the rows, and B, where their P is I - V(I + BB')V'."""
        holed = np.flatnonzero(missing.any(axis=1))
        for seen, rows in missing_patterns(z[holed].T):
            _, size, turn = np.linalg.svd(self._explained[~seen], full_matrices=False)
            yield holed[rows], turn.T * (size / np.sqrt(1 - size**2))


class Layout(NamedTuple):
    """What is known of the regions beforehand."""

    groups: IntArray
    """A region is conditioned on the others of its group. Group -1 is left out."""
    pairs: IntArray
    """Pairs x 2: the left and the right side of one structure, within one group."""
    signs: FloatArray
    """-1 for a region that grows as the others shrink, and otherwise 1."""

    def keep_regions(self, keep: BoolArray) -> "Layout":
        return Layout(self.groups[keep], _within(self.pairs, keep), self.signs[keep])


@dataclass(frozen=True, eq=False)
class GroupedCovariance:
    """A covariance for each group of regions, and none between groups."""

    layout: Layout
    parts: tuple[Covariance, ...]

    def condition(self, z: FloatArray) -> Conditioned:
        """With a further column of z for each pair: the sum of its two sides, given all the others."""
        groups, pairs, signs = self.layout
        if not (groups.any() or len(pairs) or self.parts[1:]):
            return self.parts[0].condition(z, signs)
        single, overall = np.full(z.shape, np.nan), np.full((len(z), len(self.parts), 2), np.nan)
        correlations = np.empty(len(pairs))
        for group, part in enumerate(self.parts):
            if (own := groups == group).any():
                single[:, own], overall[:, group] = part.condition(z.compress(own, axis=1), signs[own])
                correlations[own[pairs[:, 0]]] = part.conditional_correlations(*_within(pairs, own).T)
        sums = (single[:, pairs[:, 0]] + single[:, pairs[:, 1]]) / np.sqrt(2 + 2 * correlations)
        return Conditioned(np.hstack([single, sums]), overall.reshape(len(z), -1))

    @property
    def conditional_sd(self) -> FloatArray:
        sd = np.ones(len(self.layout.groups))
        for group, part in enumerate(self.parts):
            sd[self.layout.groups == group] = part.conditional_sd
        return sd

    def keep_regions(self, keep: BoolArray) -> Self:
        kept = (keep[self.layout.groups == group] for group in range(len(self.parts)))
        parts = (
            Covariance(p.loadings[rows], p.noise[rows]) for p, rows in zip(self.parts, kept, strict=True)
        )
        return type(self)(self.layout.keep_regions(keep), tuple(parts))

    def to_state(self) -> dict[str, Any]:
        return {"layout": self.layout._asdict(), "parts": [(p.loadings, p.noise) for p in self.parts]}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(Layout(**state["layout"]), tuple(Covariance(*part) for part in state["parts"]))


def cross_fitted(
    z: FloatArray, learners: BoolArray, fold: IntArray, layout: Layout
) -> Callable[[int | None], GroupedCovariance]:
    """A function that gives the learners' covariance without one fold, or for ``None`` with all."""
    members = (layout.groups == group for group in range(layout.groups.max() + 1))
    parts = [_cross_fitted(z, learners, fold, own, _within(layout.pairs, own)) for own in members]
    return lambda left_out: GroupedCovariance(layout, tuple(part(left_out) for part in parts))


def has_any(z: FloatArray, regions: BoolArray) -> BoolArray:
    """Which scans have a z in one of these regions."""
    return np.concatenate(
        [np.empty(0, bool), *((~np.isnan(z[rows]) & regions).any(axis=1) for rows in row_blocks(z))]
    )


def _within(pairs: IntArray, regions: BoolArray) -> IntArray:
    """The pairs among these regions, by their positions there."""
    return np.cumsum(regions)[pairs[regions[pairs].all(axis=1)]] - 1


def _cross_fitted(
    z: FloatArray, learners: BoolArray, fold: IntArray, regions: BoolArray, pairs: IntArray
) -> Callable[[int | None], Covariance]:
    rows, n_regions = np.flatnonzero(learners & has_any(z, regions)), int(regions.sum())
    if len(np.unique(fold[rows])) < 2:
        return lambda _: Covariance(np.zeros((n_regions, 0)), np.ones(n_regions))
    rank, is_many = len(rows) // _PEOPLE_PER_AXIS, n_regions > _MANY_REGIONS
    if is_many:
        rows, rank, pairs = rows[:: -(-len(rows) // _PEOPLE_OF_MANY)], min(rank, _AXES_OF_MANY), pairs[:0]
    fold, unfilled = fold[rows], np.zeros(n_regions)
    rank = min(rank, n_regions - 1, len(rows) - np.bincount(fold).max())
    cells = np.empty((len(rows), n_regions), dtype=np.float32 if is_many else np.float64)
    for block in row_blocks(cells):
        z[rows[block]].compress(regions, axis=1).clip(-_LARGEST_Z, _LARGEST_Z, out=cells[block])
    if (missing := np.isnan(cells)).any():
        cells[missing] = 0.0
        pilot = _pilot(cells, min(rank, _AXES_TO_FILL_IN))
        for block in row_blocks(cells):
            cells[block] = pilot.filled(np.where(missing[block], np.nan, cells[block]))
        # An expected value has less variance than the z that it stands for.
        unfilled = (missing.sum(axis=0) - np.einsum("ij,ij,ij->j", cells, cells, missing)).clip(0) / len(rows)
    without = _mirrored(cells, fold, rank, pairs) if len(pairs) else _shrunk(cells, fold, rank)
    return lambda left_out: Covariance.along(*without(left_out), unfilled)


def _shrunk(cells: FloatArray, fold: IntArray, rank: int) -> _Spectrum:
    """The axes are principal components, and the variance along each is that of held-out people.

    That shrinks the eigenvalues as far as their error calls for (Abadir, Distaso and Žikeš 2014).
    """
    from scipy.optimize import isotonic_regression

    axes = _PrincipalAxes(cells, min(rank, cells.shape[1] - 1))
    squares = np.sum([axes.squares_of(fold == k, without=fold == k) for k in np.unique(fold)], axis=0)
    weights = np.append(np.ones(axes.rank), cells.shape[1] - axes.rank)
    falling = isotonic_regression(axes.variances(squares), weights=weights, increasing=False).x
    return lambda left_out: (axes.without(fold == left_out), falling)


def _mirrored(cells: FloatArray, fold: IntArray, rank: int, pairs: IntArray) -> _Spectrum:
    """Where the hemispheres are alike, left plus right is uncorrelated with left minus right.

    That leaves two covariances of half the size to learn, and gives each asymmetry a variance of its own.
    """
    turn, (left, right) = np.eye(cells.shape[1]), pairs.T
    turn[left, left] = turn[left, right] = turn[right, left] = np.sqrt(0.5)
    turn[right, right] = -np.sqrt(0.5)
    halves = [_half(cells, axes, fold, rank) for axes in (turn[:, right], np.delete(turn, right, axis=1))]

    def without(left_out: int | None) -> tuple[FloatArray, FloatArray]:
        variances, axes = np.linalg.eigh(halves[0](left_out) + halves[1](left_out))
        return axes[:, :0:-1], variances[::-1]

    return without


def _half(
    cells: FloatArray, axes: FloatArray, fold: IntArray, rank: int
) -> Callable[[int | None], FloatArray]:
    """The part of Σ along these axes, from their SDs and their shrunk correlations."""
    half = cells @ axes
    squares = {k: np.sum(half[fold == k] ** 2, axis=0) for k in np.unique(fold)}
    typical = max(np.vdot(half, half) / half.size, _LEAST_NOISE)

    def sd(left_out: int | None) -> FloatArray:
        total = sum(own for k, own in squares.items() if k != left_out)
        return np.sqrt((total + _SD_PRIOR * typical) / (np.sum(fold != left_out) + _SD_PRIOR))

    spectrum = _shrunk(np.divide(half, sd(None), out=half), fold, rank)

    def without(left_out: int | None) -> FloatArray:
        part, back = Covariance.along(*spectrum(left_out)), axes * sd(left_out)
        root = np.hstack([back @ part.loadings, back * np.sqrt(part.noise)])
        return root @ root.T

    return without


def _pilot(cells: FloatArray, rank: int) -> Covariance:
    """Probabilistic principal components (Tipping and Bishop 1999)."""
    axes, nobody = _PrincipalAxes(cells, rank), np.zeros(len(cells), dtype=bool)
    return Covariance.along(axes.without(nobody), axes.variances(axes.squares_of(~nobody, without=nobody)))


class _PrincipalAxes:
    """Of all but some rows, from the smaller of the two Gram matrices."""

    def __init__(self, cells: FloatArray, rank: int) -> None:
        self.cells, self.rank, self.is_wide = cells, rank, cells.shape[1] > len(cells)
        self.gram = (cells @ cells.T if self.is_wide else cells.T @ cells).astype(np.float64)
        self.solved: dict[bytes, FloatArray] = {}

    def without(self, rows: BoolArray) -> FloatArray:
        """Regions x axes."""
        vectors = self._vectors(rows)
        return (
            (self.cells.T @ vectors.astype(self.cells.dtype)).astype(np.float64) if self.is_wide else vectors
        )

    def squares_of(self, rows: BoolArray, without: BoolArray) -> FloatArray:
        """These rows' sum of squares along each axis."""
        return np.sum(
            ((self.gram if self.is_wide else self.cells)[rows] @ self._vectors(without)) ** 2, axis=0
        )

    def variances(self, squares: FloatArray) -> FloatArray:
        """Along each axis, and then in every other direction."""
        rest = (np.trace(self.gram) - squares.sum()) / (self.cells.shape[1] - self.rank)
        return np.append(squares, rest) / len(self.cells)

    def _vectors(self, rows: BoolArray) -> FloatArray:
        if (key := rows.tobytes()) not in self.solved:
            if self.is_wide:
                own = self.gram * np.outer(~rows, ~rows)
            else:
                own = self.gram - (left_out := self.cells[rows]).T @ left_out
            spectrum, vectors = (part[..., ::-1][..., : self.rank] for part in np.linalg.eigh(own))
            sizes = np.sqrt(spectrum * (spectrum > 1e-6 * spectrum.sum())) if self.is_wide else 1.0
            self.solved[key] = np.nan_to_num(ratio(vectors, sizes))
        return self.solved[key]
