"""Bayesian regression on shared features plus one random effect per site, for many regions at once.

Sites are eliminated by a Schur complement, so the cost is linear in scans and in sites. Arrays of cells are
regions x scans here.
"""

from itertools import pairwise

import numpy as np

from neuroharm.plugin import IntArray
from neuroharm_plugins.gp.arrays import Array, columns_of, namespace, on_device_of


class SortedDesign:
    """Scans x features, the first of them constant, with the rows sorted by site."""

    def __init__(self, matrix: Array, sites: IntArray, n_sites: int) -> None:
        self.matrix = matrix
        self.sites = sites
        self.spans = [slice(*ends) for ends in pairwise(np.searchsorted(sites, range(n_sites + 1)).tolist())]
        upper = np.triu_indices(matrix.shape[1])
        square = np.empty((matrix.shape[1],) * 2, dtype=np.intp)
        square[upper] = square[upper[::-1]] = np.arange(len(upper[0]))
        self.rows, self.columns = (on_device_of(matrix, index) for index in upper)
        self.square = square
        self.multiplicity = on_device_of(matrix, 2.0 - (upper[0] == upper[1]))
        self.transposed = columns_of(matrix.T, np.arange(len(matrix)))
        self.products = self.transposed[self.rows] * self.transposed[self.columns]

    def site_sums(self, cells: Array) -> Array:
        """Regions x sites x features: ``cells @ matrix`` over each site's scans."""
        return namespace(cells).stack([cells[:, span] @ self.matrix[span] for span in self.spans], axis=1)

    def site_means(self, weights: Array) -> Array:
        """Sites x features."""
        sums = self.site_sums(weights[None])[0]
        return sums / sums[:, :1]

    def predict(self, coefficients: Array, offsets: Array) -> Array:
        predicted = coefficients @ self.transposed
        predicted += columns_of(offsets, self.sites)
        return predicted

    def variance(self, covariance: Array, anchors: Array, offset_variances: Array) -> Array:
        """The prediction's posterior variance, (x - a)'Σ(x - a) + v, where a and v are the site's."""
        pulls = -2 * anchors @ columns_of(covariance, self.square)
        pulls[:, :, 0] += offset_variances - (pulls * anchors).sum(axis=2) / 2
        variance = (covariance * self.multiplicity) @ self.products
        for site, span in enumerate(self.spans):
            if span.start < span.stop:
                variance[:, span] += pulls[:, site] @ self.transposed[:, span]
        return variance


class System:
    """The normal equations under given weights and prior variances, the last of which is the sites'."""

    def __init__(self, design: SortedDesign, weights: Array, priors: Array) -> None:
        xp = namespace(weights)
        self.design, self.weights, self.priors = design, weights, priors
        sums = design.site_sums(weights)
        self.offset_variances = 1 / (sums[:, :, 0] + 1 / priors[:, -1:])
        self.anchors = sums * self.offset_variances[:, :, None]
        precision = columns_of(weights @ design.products.T, design.square)
        precision -= sums.mT @ self.anchors
        diagonal = on_device_of(weights, np.arange(precision.shape[1]))
        precision[:, diagonal, diagonal] += 1 / priors[:, :-1]
        self.inverse = xp.linalg.inv(precision)
        self.covariance = self.inverse[:, design.rows, design.columns]

    def solve(self, targets: Array) -> tuple[Array, Array]:
        """Posterior means: regions x features of coefficients, and regions x sites of offsets."""
        sums = self.design.site_sums(self.weights * targets)
        moments = sums.sum(axis=1)[:, :, None] - self.anchors.mT @ sums[:, :, :1]
        coefficients = self.inverse @ moments
        offsets = sums[:, :, 0] * self.offset_variances - (self.anchors @ coefficients)[:, :, 0]
        return coefficients[:, :, 0], offsets

    def variance(self) -> Array:
        return self.design.variance(self.covariance, self.anchors, self.offset_variances)

    def evidence(self, coefficients: Array, offsets: Array) -> tuple[Array, Array]:
        """The squared size and the effective degrees of freedom of each coefficient, then of the sites."""
        xp = namespace(coefficients)
        site_variance = ((self.anchors @ self.inverse) * self.anchors).sum(axis=2) + self.offset_variances
        freedom = 1 - self.covariance[:, self.design.rows == self.design.columns] / self.priors[:, :-1]
        site_freedom = (1 - site_variance / self.priors[:, -1:]).sum(axis=1)
        return (
            xp.column_stack([coefficients**2, (offsets**2).sum(axis=1)]),
            xp.column_stack([freedom, site_freedom]).clip(min=0),
        )
