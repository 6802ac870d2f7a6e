"""What a straight line in each covariate misses: the curve's bends, and slopes that differ between people."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from neuroharm.plugin import AGE, BoolArray, FloatArray, Study
from neuroharm.plugin.linear import CovariateCoder, LinearModel, SplineCoder, has_ages

_KNOTS, _MOST_AGE_KNOTS = 4, 8
_PEOPLE_PER_BEND = 100
_FEWEST_FOR_A_SITE_SLOPE = 10
_MOST_SITE_SLOPES = 100
"""The fit's cost grows as the cube of this. Among more sites, the smaller ones' slopes average out."""
_ROUNDING = 1e-9
"""A sum of squares that is this share of the number of people is only rounding."""


def age_terms(study: Study) -> FloatArray:
    """Scans x columns: the bends of the age curve, and age times each other covariate of one column.

    A study that is large enough to have these fits them in full. Shrunk like a trend, part of a curve would
    stay, most of all in the regions that have most of it, for a sparse classifier to pick.
    """
    n_knots = min(2 + len(study) // _PEOPLE_PER_BEND, _MOST_AGE_KNOTS)
    if n_knots < _KNOTS or not has_ages(study):
        return np.empty((len(study), 0))
    coder = CovariateCoder.of(study)
    lines, owners = coder.matrix(study), coder.owners
    age = lines[:, owners.index(AGE)]
    bends = np.linalg.qr(SplineCoder.of(age, n_knots).matrix(age))[0] * np.sqrt(len(study))
    others = lines[:, [name != AGE and owners.count(name) == 1 for name in owners]]
    return np.hstack([bends, age[:, None] * others])


@dataclass(frozen=True, eq=False)
class Covariates:
    """A study's covariates as columns. No diagnosis and no measure goes into them."""

    lines: FloatArray
    age_terms: FloatArray
    trends: csr_array
    """Scans x columns."""
    kinds: BoolArray
    """Kinds x those columns. One covariate's bends are a kind, and so are its slopes at the sites."""

    @classmethod
    def of(cls, study: Study) -> Self:
        coder = CovariateCoder.of(study)
        lines, owners = coder.matrix(study), np.array(coder.owners, dtype=str)
        largest = np.argsort(-study.site.counts, kind="stable")[:_MOST_SITE_SLOPES]
        sites = np.sort(largest[study.site.counts[largest] >= _FEWEST_FOR_A_SITE_SLOPE])
        at_site, nothing = csr_array(study.site.codes[:, None] == sites), csr_array((len(study), 0))
        kinds, of_age = [nothing], age_terms(study)
        for name in study.covariates:
            own = lines[:, owners == name].T
            if name != AGE or not of_age.size:
                kinds += [csr_array(SplineCoder.of(line, _KNOTS).matrix(line)) for line in own]
            kinds.append(hstack([nothing, *(at_site * line[:, None] for line in own)]))
        kind = np.repeat(np.arange(len(kinds)), [columns.shape[1] for columns in kinds])
        return cls(lines, of_age, hstack(kinds, format="csr"), np.unique(kind)[:, None] == kind)


@dataclass(frozen=True, eq=False)
class TrendFit:
    """Fits trends to the residuals of a linear model, as random effects whose variance all regions share.

    A trend that the data do not show is shrunk away, and costs a small study nothing. If the regions' trends
    are of like size, what shrinkage leaves in the training people is unrelated to what it leaves in others.
    """

    kinds: BoolArray
    overlap: FloatArray
    """The model's columns x trends: the part of each trend that the model already has."""
    gram: FloatArray
    """Of the trends, less that part."""
    whiteners: tuple[FloatArray, ...]
    """For each kind, what turns its moments into uncorrelated ones of equal variance."""
    freedom: float
    """Of the model's residuals."""

    @classmethod
    def of(cls, model: LinearModel, ridge: FloatArray, trends: csr_array, kinds: BoolArray) -> Self:
        n, inverse = len(model.site), model.inverse(model.gram + ridge)
        sums, products = (
            csr_array((np.ones(n), (model.site, np.arange(n)))) @ trends,
            model.centred.T @ trends,
        )
        overlap, whiteners = inverse @ products, []
        gram = (trends.T @ trends - sums.T @ (sums / model.sizes[:, None])).toarray() - products.T @ overlap
        for kind in kinds:
            spectrum, axes = np.linalg.eigh(gram[np.ix_(kind, kind)])
            varies = spectrum > _ROUNDING * n
            whiteners.append((axes[:, varies] / np.sqrt(spectrum[varies])).T)
        freedom = n - len(model.sizes) - round(np.trace(inverse @ model.gram))
        return cls(kinds, overlap, gram, tuple(whiteners), freedom)

    def slopes(self, moments: FloatArray, scale: FloatArray) -> FloatArray:
        """Trends x tables x regions, from the trends' products with the residuals, laid out alike.

        ``scale`` brings each region's residuals to a sum of squares of 1, or of 0.
        """
        n_varying = np.maximum(np.count_nonzero(scale, axis=1, keepdims=True), 1)
        scaled, prior_sd = moments * (scale / np.sqrt(n_varying)), np.zeros((len(scale), len(self.gram)))
        for kind, whitener in zip(self.kinds, self.whiteners, strict=True):
            if 0 < (rank := len(whitener)) < self.freedom:
                whitened = np.tensordot(whitener, scaled[kind], 1)
                explained = np.einsum("ktr,ktr->t", whitened, whitened)[:, None]
                # The method of moments gives the trend's variance over the noise's.
                noise = np.maximum(1 - explained, _ROUNDING) / (self.freedom - rank)
                excess = np.maximum(explained / noise - rank, 0)
                prior_sd[:, kind] = np.sqrt(excess / self.gram.diagonal()[kind].sum())
        slopes = np.zeros(moments.shape)
        for table, sd in enumerate(prior_sd):
            used = np.flatnonzero(sd)
            precision = self.gram[used][:, used] + np.diag(sd[used] ** -2.0)
            slopes[used, table] = np.linalg.inv(precision) @ moments[used, table]
        return slopes
