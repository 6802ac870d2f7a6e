"""One linear model for all regions at once, in time linear in the scans.

Sites are absorbed by centring the design within each, so no matrix has a column per site.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from neuroharm.stats.arrays import constant_cells, ratio, row_blocks, site_sums
from neuroharm.study import BoolArray, FloatArray, IntArray

_GRAM_CELLS_AT_ONCE = 2**20
_ROUNDING = 1e-11
"""A sum of squares that is this share of the design's largest is only rounding."""


class NormalEquations(NamedTuple):
    """The within-site normal equations of some regions."""

    regions: IntArray
    terms: IntArray
    """The design columns that apply to them."""
    gram: FloatArray
    """Regions x terms x terms, or 1 x terms x terms where the regions share their rows."""
    moments: FloatArray
    """Regions x terms x 1."""


class LinearModel:
    """Least squares of ``values ~ site + design``, each region on the rows that have it.

    ``site`` numbers the sites from 0, with none empty; without it there is no intercept either. ``applies``
    is design columns x regions, and says which columns a region takes. Scale the columns alike: where they
    are dependent, the solution is the smallest one. Where a region is constant in a site, that site gets a
    level but has no say in the slopes, the centre or any variance. To hold the slopes fixed, assign
    :attr:`slopes` before reading anything that follows from them.
    """

    def __init__(
        self,
        values: FloatArray,
        design: FloatArray,
        site: IntArray | None = None,
        weights: FloatArray | None = None,
        applies: BoolArray | None = None,
    ) -> None:
        self.values, self.design, self.has_sites = values, design, site is not None
        self.site = np.zeros(len(values), dtype=np.intp) if site is None else site
        self.weights = np.ones(len(values)) if weights is None else weights
        self.applies = np.ones((design.shape[1], values.shape[1]), bool) if applies is None else applies
        self.sizes = np.bincount(self.site, self.weights, 1).round(9).astype(np.float64)
        self.design_means = self._means(self._sums(design), self.sizes[:, None])
        self.centred = design - self.design_means[self.site]
        self.gram = (self.centred.T * self.weights) @ self.centred
        self._negligible = _ROUNDING * np.max(self.weights @ design**2, initial=0.0)

        self._unused = np.isnan(values)
        self._constants = np.full((len(self.sizes), values.shape[1]), np.nan)
        if site is not None:
            self._constants = constant_cells(site, len(self.sizes), values)
            if not np.isnan(self._constants).all():
                self._unused |= ~np.isnan(self._constants)[site]
        self._gappy = self._gap_rows = np.empty(0, dtype=np.intp)
        if self._unused.any():
            self._gappy, self._gap_rows = (np.flatnonzero(self._unused.any(axis=axis)) for axis in (0, 1))

        sums, self._moments = np.zeros(self._constants.shape), np.zeros(self.applies.shape)
        for rows in row_blocks(values):
            block = np.where(self._unused[rows], 0.0, values[rows]) if len(self._gappy) else values[rows]
            sums += self._sums(block, rows)
            self._moments += (self.centred[rows].T * self.weights[rows]) @ block

        self.counts = np.repeat(self.sizes[:, None], values.shape[1], axis=1)
        """Sites x regions: the people who inform each cell."""
        lost = self._lost_to_gaps()
        self.counts[:, self._gappy] = np.round(self.counts[:, self._gappy] - lost[:, 0], 9)
        self._site_means = self._means(sums, self.counts)
        # Where rows are missing, the centred design no longer averages zero within a site.
        self._drift = self._means(-lost[:, 1:], self.counts[:, None, self._gappy])
        self._moments[:, self._gappy] += np.einsum(
            "spr,sr->pr", lost[:, 1:], self._site_means[:, self._gappy]
        )

    def equations(self) -> Iterator[NormalEquations]:
        """Those of every region, in sets that take the same terms."""
        for columns, grams in self._grams():
            for terms, alike in self._terms_of(columns):
                gram = (grams if len(grams) == 1 else grams[alike])[:, terms[:, None], terms]
                moments = self._moments[terms[:, None], columns[alike]].T[..., None]
                yield NormalEquations(columns[alike], terms, gram, moments)

    def solve(self, solver: Callable[[NormalEquations], FloatArray]) -> FloatArray:
        """Design columns x regions of slopes, from ``solver``'s solutions of the normal equations."""
        slopes = np.zeros(self.applies.shape)
        for equations in self.equations():
            if len(equations.terms):
                slopes[equations.terms[:, None], equations.regions] = solver(equations)[..., 0].T
        return slopes

    def rows_of(self, rows: IntArray, terms: IntArray, regions: IntArray) -> tuple[FloatArray, FloatArray]:
        """Regions x rows x terms of the centred design, and regions x rows of a row's share of its site.

        Both are zero where a region lacks the row. ``regions`` are those of one set of :meth:`equations`,
        and one stands for all where they share their rows.
        """
        site, centred = self.site[rows], self.centred[rows[:, None], terms][None]
        if regions[0] not in self._gappy:
            return centred, self._means(np.ones(len(rows)), self.sizes[site])[None]
        sites, which = np.unique(site, return_inverse=True)
        drift = self._drift[np.ix_(sites, terms, self._gappy.searchsorted(regions))].transpose(2, 0, 1)
        is_used = ~self._unused[rows[:, None], regions].T
        centred = centred - drift.take(which, axis=1)
        centred[~is_used] = 0.0
        return centred, self._means(is_used, self.counts[site[:, None], regions].T)

    @cached_property
    def slopes(self) -> FloatArray:
        """Design columns x regions."""
        return self.solve(lambda equations: self.inverse(equations.gram) @ equations.moments)

    @cached_property
    def levels(self) -> FloatArray:
        """Sites x regions: the mean where the design is zero, or NaN where the site lacks the region."""
        levels = (
            np.where(self.counts > 0, self._site_means, self._constants) - self.design_means @ self.slopes
        )
        levels[:, self._gappy] -= np.einsum("spr,pr->sr", self._drift, self.slopes[:, self._gappy])
        return levels

    @cached_property
    def centre(self) -> FloatArray:
        """Each region's mean level over people, or NaN where no site has the region."""
        known = ~np.isnan(self.levels)
        shares = np.where(self.counts.any(axis=0), self.counts, known * self.sizes[:, None])
        return ratio(np.sum(shares * np.where(known, self.levels, 0), axis=0), shares.sum(axis=0))

    def residuals(self, rows: slice = slice(None)) -> FloatArray:
        """Scans x regions, with NaN in the cells that the fit did not use."""
        residuals = self.levels[self.site[rows]]
        np.subtract(self.values[rows], residuals, out=residuals)
        for part in row_blocks(residuals):
            residuals[part] -= self.design[rows][part] @ self.slopes
        if len(self._gappy):
            residuals[self._unused[rows]] = np.nan
        return residuals

    @cached_property
    def squares(self) -> FloatArray:
        """Sites x regions: sums of squared residuals."""
        squares = np.zeros(self.counts.shape)
        for rows in row_blocks(self.values):
            block = self.residuals(rows)
            if len(self._gappy):
                block[self._unused[rows]] = 0.0
            squares += self._sums(np.square(block, out=block), rows)
        return squares

    @property
    def freedom(self) -> FloatArray:
        """Each region's people less its sites."""
        return np.maximum(self.counts - self.has_sites, 0).sum(axis=0)

    @cached_property
    def sd(self) -> FloatArray:
        """Each region's residual SD, pooled over sites, or NaN where it does not vary."""
        sd = np.sqrt(ratio(self.squares.sum(axis=0), self.freedom - np.count_nonzero(self.slopes, axis=0)))
        return np.where(sd > 1e-9 * np.abs(self.centre), sd, np.nan)

    def standardized(
        self, values: FloatArray, design: FloatArray, regions: slice = slice(None)
    ) -> FloatArray:
        """Any scans' deviations from what ``design`` predicts at the average site, in SDs."""
        deviations = design @ -self.slopes[:, regions]
        deviations += values[:, regions]
        deviations -= self.centre[regions]
        deviations /= self.sd[regions]
        return deviations

    def inverse(self, gram: FloatArray) -> FloatArray:
        """The generalized inverse of each matrix in a stack: what does not vary gets no weight."""
        spectrum, axes = np.linalg.eigh(gram)
        return (axes / np.where(spectrum > self._negligible, spectrum, np.inf)[..., None, :]) @ axes.mT

    def aliased(self, n_columns: int) -> BoolArray:
        """Which of the first design columns vary between sites in a way that they never vary within one."""
        spectrum, axes = np.linalg.eigh(self.gram[:n_columns, :n_columns])
        unseen = axes[:, spectrum <= self._negligible]
        between = (self.design_means - self.design_means[0])[:, :n_columns] @ unseen @ unseen.T
        return np.abs(between).max(axis=0) > 1e-6

    def _terms_of(self, regions: IntArray) -> Iterator[tuple[IntArray, BoolArray]]:
        """Each set of design columns that some of ``regions`` take, and which of them do."""
        pending, applies = np.ones(len(regions), dtype=bool), self.applies[:, regions]
        while pending.any():
            used = applies[:, pending.argmax()]
            alike = (applies == used[:, None]).all(axis=0)
            pending &= ~alike
            yield np.flatnonzero(used), alike

    def _sums(self, values: FloatArray, rows: slice = slice(None)) -> FloatArray:
        return site_sums(self.site[rows], len(self.sizes), self.weights[rows], values)

    def _means(self, sums: FloatArray | BoolArray, counts: FloatArray) -> FloatArray:
        """What centring takes off: nothing where there is no site."""
        return sums / np.where((counts > 0) & self.has_sites, counts, np.inf)

    def _lost_to_gaps(self) -> FloatArray:
        """Sites x (1, centred design) x gappy regions: sums over the rows that each region lacks."""
        rows, width = self._gap_rows, self.design.shape[1] + 1
        if not len(rows):
            return np.zeros((len(self.sizes), width, 0))
        entries = np.column_stack([np.ones(len(rows)), self.centred[rows]]) * self.weights[rows, None]
        places = self.site[rows, None] * width + np.arange(width)
        summing = csc_array(
            (entries.ravel(), places.ravel(), np.arange(len(rows) + 1) * width),
            shape=(len(self.sizes) * width, len(rows)),
        )
        gaps = self._unused[np.ix_(rows, self._gappy)].astype(np.float64)
        return (summing @ gaps).reshape(len(self.sizes), width, -1)

    def _grams(self) -> Iterator[tuple[IntArray, FloatArray]]:
        """Regions, and their Gram matrices: the whole one, less the rows that each lacks."""
        yield np.delete(np.arange(self.values.shape[1]), self._gappy), self.gram[None]
        lacking = self.centred[self._gap_rows] * np.sqrt(self.weights[self._gap_rows, None])
        step = max(1, _GRAM_CELLS_AT_ONCE // max(self.gram.size, 1))
        for start in range(0, len(self._gappy), step):
            columns, drift = self._gappy[start : start + step], self._drift[..., start : start + step].T
            lost = [
                lacking[gaps].T @ lacking[gaps] for gaps in self._unused[np.ix_(self._gap_rows, columns)].T
            ]
            yield columns, self.gram - lost - (drift * self.counts.T[columns, None]) @ drift.mT


def least_squares(design: FloatArray, values: FloatArray) -> FloatArray:
    """Design columns x regions of coefficients, each region on its observed rows.

    Scale the design's columns alike. Where they are dependent, the solution is the smallest one.
    """
    return LinearModel(values, design).slopes
