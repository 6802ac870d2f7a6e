"""Regression of every region on covariates with one level per site, in time linear in the scans.

Sites are absorbed by centring the design within each, so no matrix has a column per site.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from neuroharm.study import BoolArray, FloatArray, IntArray, Study

_BLOCK_CELLS = 2**17
_GAPPY_COLUMNS_AT_ONCE = 4096
_NEGLIGIBLE = 1e-7
"""A sum of squares of a unit-variance column, over all scans, that is only rounding."""
_FEWEST_TO_CALL_CONSTANT = 3


class NormalEquations(NamedTuple):
    """The within-site normal equations of some regions."""

    regions: IntArray
    terms: IntArray
    """The design columns that apply to them."""
    gram: FloatArray
    """Regions x terms x terms, or 1 x terms x terms where the regions share their rows."""
    moments: FloatArray
    """Regions x terms x 1."""


def generalized_inverse(gram: FloatArray) -> FloatArray:
    """Of each matrix in a stack. Directions in which the scans do not vary get no weight."""
    spectrum, axes = np.linalg.eigh(gram)
    return (axes / np.where(spectrum > _NEGLIGIBLE, spectrum, np.inf)[..., None, :]) @ axes.mT


def ordinary_slopes(equations: NormalEquations) -> FloatArray:
    return generalized_inverse(equations.gram) @ equations.moments


def row_blocks(values: FloatArray) -> Iterator[slice]:
    """Slices of rows that keep temporary arrays small."""
    step = max(32, _BLOCK_CELLS // max(1, values.shape[1]))
    return (slice(start, start + step) for start in range(0, len(values), step))


def visit_weights(study: Study) -> FloatArray:
    """Weights by which a person counts once at a site, however often they were scanned there."""
    if study.factor("participant_id").counts.max(initial=0) <= 1:
        return np.ones(len(study))
    visit = study.person * len(study.site.levels) + study.site.codes
    _, which, repeats = np.unique(visit, return_inverse=True, return_counts=True)
    return 1 / repeats[which]


def site_sums(site: IntArray, n_sites: int, weights: FloatArray, values: FloatArray) -> FloatArray:
    """Sites x columns of weighted sums."""
    return csc_array((weights, site, np.arange(len(site) + 1)), shape=(n_sites, len(site))) @ values


def constant_cells(site: IntArray, n_sites: int, values: FloatArray) -> FloatArray:
    """Sites x regions: the value, where three or more scans of a site all have the same one, else NaN."""
    order, sizes = np.argsort(site, kind="stable"), np.bincount(site, minlength=n_sites)
    constants = np.full((n_sites, values.shape[1]), np.nan)
    large = np.flatnonzero(sizes >= _FEWEST_TO_CALL_CONSTANT)
    starts = (np.cumsum(sizes) - sizes)[large]
    # Three scans rule out nearly every cell, so few columns are ever read in full.
    glance = values[order[starts + np.arange(_FEWEST_TO_CALL_CONSTANT)[:, None]]]
    suspect = ~(np.fmax.reduce(glance) > np.fmin.reduce(glance))
    for index in np.flatnonzero(suspect.any(axis=1)):
        columns = np.flatnonzero(suspect[index])
        cells = values[np.ix_(site == large[index], columns)]
        highest = np.fmax.reduce(cells)
        enough = np.sum(~np.isnan(cells), axis=0) >= _FEWEST_TO_CALL_CONSTANT
        constants[large[index], columns] = np.where(
            enough & (highest == np.fmin.reduce(cells)), highest, np.nan
        )
    return constants


class WithinSites:
    """The sums behind ``values ~ site + design``, for the sites present in ``study``, in their order.

    Each region uses its own observed rows, and a person counts once per site. Where a region is constant
    in a site, that site gets a level but has no say in the slopes, the centre or any variance.
    Scale the design's columns to about unit variance.
    """

    def __init__(self, study: Study, design: FloatArray) -> None:
        self.sites = study.site.present
        self.design, self.values = design, study.values
        self.site, self.weights = study.site.codes_in(self.sites), visit_weights(study)
        self.sizes = np.bincount(self.site, self.weights).round(9).astype(np.float64)
        self.design_means = self._sums(design) / self.sizes[:, None]
        self.centred = design - self.design_means[self.site]
        self.gram = (self.centred.T * self.weights) @ self.centred

        self.constants = constant_cells(self.site, len(self.sites), self.values)
        self.unused = np.isnan(self.values)
        if not np.isnan(self.constants).all():
            self.unused |= ~np.isnan(self.constants)[self.site]
        self._gappy = np.flatnonzero(self.unused.any(axis=0))
        self._gap_rows = np.flatnonzero(self.unused.any(axis=1))

        sums = np.zeros(self.constants.shape)
        self._moments = np.zeros((design.shape[1], self.values.shape[1]))
        for rows in row_blocks(self.values):
            block = self._without_gaps(self.values[rows].copy(), rows)
            sums += self._sums(block, rows)
            self._moments += (self.centred[rows].T * self.weights[rows]) @ block

        self.counts = np.repeat(self.sizes[:, None], self.values.shape[1], axis=1)
        """Sites x regions: the people who inform each cell."""
        lost = self._lost_to_gaps()
        self.counts[:, self._gappy] = np.round(self.counts[:, self._gappy] - lost[:, 0], 9)
        divisor = np.where(self.counts > 0, self.counts, np.inf)
        self.means = sums / divisor
        # Where rows are missing, the centred design no longer averages zero within a site.
        self._drift = -lost[:, 1:] / divisor[:, None, self._gappy]
        self._moments[:, self._gappy] += np.einsum("spr,sr->pr", lost[:, 1:], self.means[:, self._gappy])

    def slopes(
        self,
        applies: BoolArray | None = None,
        solve: Callable[[NormalEquations], FloatArray] = ordinary_slopes,
    ) -> FloatArray:
        """Design columns x regions. ``applies``, of that shape, says which columns a region may use."""
        slopes = np.zeros(self._moments.shape)
        if len(slopes):
            for equations in self._equations(np.ones(slopes.shape, bool) if applies is None else applies):
                slopes[equations.terms[:, None], equations.regions] = solve(equations)[..., 0].T
        return slopes

    def levels(self, slopes: FloatArray) -> FloatArray:
        """Sites x regions: the mean where the design is zero, or NaN where the site lacks the region."""
        levels = np.where(self.counts > 0, self.means, self.constants) - self.design_means @ slopes
        levels[:, self._gappy] -= np.einsum("spr,pr->sr", self._drift, slopes[:, self._gappy])
        return levels

    def centre(self, levels: FloatArray) -> FloatArray:
        """Per region, the mean of ``levels`` over people, or NaN where no site has the region."""
        known = ~np.isnan(levels)
        shares = np.where(self.counts.any(axis=0), self.counts, known * self.sizes[:, None])
        total = shares.sum(axis=0)
        return np.sum(shares * np.where(known, levels, 0), axis=0) / np.where(total > 0, total, np.nan)

    def squares(self, slopes: FloatArray) -> FloatArray:
        """Sites x regions: sums of squared residuals."""
        levels, squares = self.levels(slopes), np.zeros(self.counts.shape)
        for rows in row_blocks(self.values):
            residuals = self.values[rows] - levels[self.site[rows]]
            residuals -= self.design[rows] @ slopes
            squares += self._sums(self._without_gaps(np.square(residuals, out=residuals), rows), rows)
        return squares

    @property
    def freedom(self) -> FloatArray:
        """Per region: people less sites."""
        return np.maximum(self.counts - 1, 0).sum(axis=0)

    def aliased(self, n_columns: int) -> BoolArray:
        """Which of the first design columns vary between sites in a way that they never vary within one."""
        spectrum, axes = np.linalg.eigh(self.gram[:n_columns, :n_columns])
        unseen = axes[:, spectrum <= _NEGLIGIBLE]
        between = (self.design_means - self.design_means[0])[:, :n_columns] @ unseen @ unseen.T
        return np.abs(between).max(axis=0) > 1e-6

    def _sums(self, values: FloatArray, rows: slice | IntArray = slice(None)) -> FloatArray:
        return site_sums(self.site[rows], len(self.sites), self.weights[rows], values)

    def _without_gaps(self, block: FloatArray, rows: slice) -> FloatArray:
        if len(self._gappy):
            np.copyto(block, 0.0, where=self.unused[rows])
        return block

    def _gaps(self, columns: IntArray) -> FloatArray:
        return self.unused[self._gap_rows].take(columns, axis=1).astype(np.float64)

    def _lost_to_gaps(self) -> FloatArray:
        """Sites x (1, centred design) x gappy regions: sums over the rows that each region lacks."""
        rows, width = self._gap_rows, self.design.shape[1] + 1
        if not len(rows):
            return np.zeros((len(self.sites), width, 0))
        entries = np.column_stack([np.ones(len(rows)), self.centred[rows]]) * self.weights[rows, None]
        places = self.site[rows, None] * width + np.arange(width)
        summing = csc_array(
            (entries.ravel(), places.ravel(), np.arange(len(rows) + 1) * width),
            shape=(len(self.sites) * width, len(rows)),
        )
        return (summing @ self._gaps(self._gappy)).reshape(len(self.sites), width, -1)

    def _grams(self) -> Iterator[tuple[IntArray, FloatArray]]:
        yield np.delete(np.arange(self.values.shape[1]), self._gappy), self.gram[None]
        lacking = self.centred[self._gap_rows]
        products = np.einsum("i,ip,iq->ipq", self.weights[self._gap_rows], lacking, lacking)
        for start in range(0, len(self._gappy), _GAPPY_COLUMNS_AT_ONCE):
            chunk = slice(start, start + _GAPPY_COLUMNS_AT_ONCE)
            columns, drift = self._gappy[chunk], self._drift[..., chunk].T
            lost = np.tensordot(self._gaps(columns), products, axes=(0, 0))
            yield columns, self.gram - lost - (drift * self.counts.T[columns, None]) @ drift.mT

    def _equations(self, applies: BoolArray) -> Iterator[NormalEquations]:
        for columns, grams in self._grams():
            pending = np.ones(len(columns), dtype=bool)
            while pending.any():
                used = applies[:, columns[pending.argmax()]]
                alike = (applies[:, columns] == used[:, None]).all(axis=0)
                pending &= ~alike
                if len(terms := np.flatnonzero(used)):
                    gram = (grams if len(grams) == 1 else grams[alike])[:, terms[:, None], terms]
                    moments = self._moments[terms[:, None], columns[alike]].T[..., None]
                    yield NormalEquations(columns[alike], terms, gram, moments)
