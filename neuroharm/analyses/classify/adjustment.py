"""Takes site and covariates out of one fold's measures, in a way that leaves a classifier nothing of them.

Slopes that are fitted to the controls have errors that training and held-out patients share. Where patients
are older, a classifier learns age through those errors. Slopes that are fitted to all the training people,
without their groups, leave residuals that are unrelated to the errors.

Every step works on the measures' products with one design matrix, so the measures themselves are read once
and corrected once.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from neuroharm.analyses.classify.blocks import BlockMatrix
from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.gaps import GapMatrix
from neuroharm.analyses.classify.trends import Covariates, TrendFit
from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import LinearModel, NormalEquations, site_sums

_ROUNDING = 1e-10
"""A spread that is this share of a region's largest value is only rounding."""
_MOST_DENSE_COLUMNS = 400


class Sums(NamedTuple):
    """Of some people's tables: their products with the design matrix, and their squares."""

    moments: FloatArray
    squares: FloatArray


@dataclass(frozen=True, eq=False)
class Part:
    """The training people or the held-out ones: their rows of the design matrix, and their unknown cells."""

    matrix: BlockMatrix
    gap_rows: IntArray
    gappy: IntArray
    """The regions with an unknown cell."""
    gaps: NDArray[np.uint8]
    """``gap_rows`` x ``gappy``, eight to a byte."""

    @classmethod
    def of(cls, matrix: csr_array, unknown: BoolArray) -> Self:
        rows, regions = (np.flatnonzero(unknown.any(axis=axis)) for axis in (1, 0))
        return cls(BlockMatrix.of(matrix), rows, regions, np.packbits(unknown[rows][:, regions], axis=1))

    @property
    def unknown(self) -> BoolArray:
        return np.unpackbits(self.gaps, axis=1, count=len(self.gappy)).view(bool)

    def blank(self, tables: FloatArray) -> None:
        if len(self.gappy):
            rows, regions = np.divmod(np.flatnonzero(self.unknown), len(self.gappy))
            tables[self.gap_rows[rows], :, self.gappy[regions]] = 0.0

    def sums(self, tables: FloatArray) -> Sums:
        squares = np.zeros(tables.shape[1:])
        return Sums(self.matrix.moments(tables, squares), squares)

    def subtract_from(
        self, tables: FloatArray, coefficients: FloatArray, scale: FloatArray | None = None
    ) -> None:
        self.matrix.subtract_from(tables, coefficients, scale)
        self.blank(tables)


@dataclass(frozen=True, eq=False)
class Adjustment:
    """One fold's regression, less the measures: what is the same in every resample is worked out once.

    The design matrix has columns for the sites, the terms (the covariates' lines, the age terms, then being
    in one of the two groups), the two diseases and the trends.
    """

    rows: IntArray
    """The order of the features: the training people of the two groups, the others, then the held-out."""
    training: Part
    held: Part
    columns: tuple[slice, ...]
    """Of the sites, terms, diseases and trends."""
    gram: FloatArray | csr_array
    gap_matrix: GapMatrix
    counts: FloatArray
    """Sites x 1 x regions: the known cells of the training people, or of everyone at a site without any."""
    new_site: IntArray
    """Each held-out person's site if it has no training people, otherwise -1."""
    inverses: FloatArray
    """Regions x terms x terms: the inverse Gram matrices, which differ where cells are missing."""
    trend_fit: TrendFit
    disease_shifts: FloatArray
    """Sites x diseases: from the residuals' sums over each disease to its part in each site's mean."""
    least_sd: FloatArray

    @classmethod
    def of(cls, design: StudyDesign, covariates: Covariates, is_training: BoolArray) -> Self:
        study, labels = design.study, design.labels
        site = study.site.codes_in(study.site.present)
        rows = np.lexsort((site, is_training & (labels < 0), ~is_training))
        training, held = np.split(rows, [is_training.sum()])
        learnt_sites, own_site = np.unique(site[training], return_inverse=True)
        # Two diseases may share an effect, which is not age's just because all patients are older.
        terms = np.column_stack([covariates.lines, covariates.age_terms, labels >= 0])
        # One person's worth of ridge steadies the curve at ages that only held-out people have.
        ridge = np.diag(
            np.repeat([0.0, 1.0, 0.0], [covariates.lines.shape[1], covariates.age_terms.shape[1], 1])
        )
        model = LinearModel(study.values[training], terms[training], own_site)
        inverses = np.zeros((len(study.regions), terms.shape[1], terms.shape[1]))

        def keep_inverse(equations: NormalEquations) -> FloatArray:
            inverses[equations.regions] = model.inverse(equations.gram + ridge)
            return equations.moments

        model.solve(keep_inverse)

        has_disease = ((labels[:, None] == [0, 1]) & ~study.is_control[:, None]).astype(np.float64)
        diseases = LinearModel(np.empty((len(training), 0)), has_disease[training], own_site)
        at_site = csr_array((np.ones(len(site)), (np.arange(len(site)), site)))
        pieces = [at_site, csr_array(terms), csr_array(has_disease), covariates.trends]
        matrix, edges = hstack(pieces, format="csr"), np.cumsum([0, *(piece.shape[1] for piece in pieces)])
        disease_shifts = np.zeros((edges[1], 2))
        disease_shifts[learnt_sites] = diseases.design_means @ diseases.inverse(diseases.gram)

        # A held-out site's diagnoses are unknown, so it is centred on all its people.
        unknown, is_new = np.isnan(study.values), ~np.isin(site, learnt_sites)
        counts = at_site[is_new].T @ (~unknown[is_new]).astype(np.float64)
        counts[learnt_sites] = model.counts
        unknown |= (counts == 0)[site]
        learnt = matrix[training]
        gram, part = learnt.T @ learnt, Part.of(learnt, unknown[training])
        return cls(
            rows,
            part,
            Part.of(matrix[held], unknown[held]),
            tuple(map(slice, edges[:-1], edges[1:])),
            gram.toarray() if edges[-1] <= _MOST_DENSE_COLUMNS else csr_array(gram),
            GapMatrix.of(learnt[part.gap_rows], part.unknown),
            np.maximum(counts, 1)[:, None],
            np.where(is_new, site, -1)[held],
            inverses,
            TrendFit.of(model, ridge, covariates.trends[training], covariates.kinds),
            disease_shifts,
            _ROUNDING * np.fmax.reduce(np.abs(model.values), initial=0.0),
        )

    @property
    def is_complete(self) -> bool:
        return not (len(self.training.gappy) or len(self.held.gappy))

    def held_sums(self, tables: FloatArray) -> Sums:
        return self.held.sums(tables.take(self.rows[self.training.matrix.shape[0] :], axis=0))

    def __call__(
        self,
        tables: FloatArray,
        out: FloatArray | None,
        *,
        is_centred: bool = False,
        sums: Sums | None = None,
    ) -> FloatArray:
        """``rows`` x tables x regions, in training SDs from what is expected of a control.

        ``tables`` is scans x tables x regions. A missing cell becomes 0. Unless the sites' levels are known
        to be near zero, they are taken off first, since they would swamp the sums of squares. ``sums``
        are the training people's, if they are known.
        """
        features = tables.take(self.rows, axis=0, out=out, mode="clip")
        training, held = np.split(features, [self.training.matrix.shape[0]])
        self.training.blank(training)
        if not is_centred:
            levels, sites = self.training.matrix.moments(training), self.columns[0]
            levels[sites] /= self.counts
            levels[sites.stop :] = 0.0
            self.training.subtract_from(training, levels)
            self.held.subtract_from(held, levels)
        coefficients, scale = self._fit(training, *(sums or self.training.sums(training)))
        for part, own in ((self.training, training), (self.held, held)):
            part.subtract_from(own, coefficients, scale.astype(features.dtype))
        if (is_new := self.new_site >= 0).any():
            site, own = self.new_site[is_new], held[is_new]
            totals = site_sums(site, len(self.counts), np.ones(len(site)), own.reshape(len(site), -1))
            held[is_new] = own - (totals.reshape(-1, *own.shape[1:]) / self.counts)[site]
            self.held.blank(held)
        return features

    def _fit(
        self, training: FloatArray, moments: FloatArray, squares: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The coefficients, as columns x tables x regions, and one over the SD of what they leave."""
        sites, terms, diseases, trends = self.columns
        n = len(training)
        least = np.maximum(n * self.least_sd**2, 100 * np.finfo(training.dtype).eps * squares)
        fit, gappy = np.zeros(moments.shape), self.training.gappy
        in_gaps = self.gap_matrix.products(self.training.unknown, training.dtype)

        def left(columns: slice) -> FloatArray:
            """Some columns' products with the residuals of ``fit``, over the known cells."""
            fitted = self.gram[columns] @ fit.reshape(len(fit), -1)
            products = moments[columns] - fitted.reshape(-1, *fit.shape[1:])
            if len(gappy):
                products[..., gappy] += in_gaps(fit[..., gappy])[columns]
            return products

        def spread() -> tuple[FloatArray, FloatArray]:
            """What every column has left, and one over the residuals' SD, or 0 where they are constant."""
            products = left(slice(None))
            rest = squares - np.einsum("ctr,ctr->tr", fit, moments + products)
            rest -= products[sites].sum(axis=0) ** 2 / n
            return products, np.sqrt(n / np.where(rest > least, rest, np.inf))

        fit[sites] = moments[sites] / self.counts
        fit[terms] = (self.inverses @ left(terms).transpose(2, 0, 1)).transpose(1, 2, 0)
        fit[sites] += left(sites) / self.counts
        products, scale = spread()
        fit[trends] = self.trend_fit.slopes(products[trends], scale / np.sqrt(n))
        fit[terms] -= np.tensordot(self.trend_fit.overlap, fit[trends], 1)
        fit[terms.stop - 1] = 0.0
        fit[sites] += left(sites) / self.counts
        # A site's mean holds its share of each disease. Put back, it leaves every site's controls near zero.
        fit[sites] -= np.tensordot(self.disease_shifts, left(diseases), 1)
        return fit, spread()[1]
