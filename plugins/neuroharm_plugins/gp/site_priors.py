"""How far a site's own curves differ from the common ones, learnt from the training sites.

A difference has a part that all regions of one measure share, such as a scanner that thickens every child's
cortex, and a part of each region's own. Variances are in units of the region's noise variance.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.gp.basis import Features
from neuroharm_plugins.gp.scans import SortedScans

FEWEST_TO_SHARE = 4
"""Fewer regions than this cannot tell what they share from what is their own."""

# Where a term's variances (shared, own) start, and how many sites' worth of weight that has.
_TERM, _TERM_SITES = np.array([[0.02], [0.01]]), 3.0
_SHARE, _SHARE_SITES = 0.4, 4.0
_STEPS = 8


@dataclass(frozen=True, eq=False)
class SitePriors:
    trends: FloatArray
    """(Shared, own) x the mean's features after the constant: the variances of a site's coefficients."""
    mean_share: float
    """The share of the variance between sites' offsets that is common to the regions."""
    spread_share: float

    @classmethod
    def assumed(cls, n_features: int) -> Self:
        """For a model that was saved without them."""
        return cls(np.repeat(_TERM, n_features - 1, axis=1), _SHARE, _SHARE)

    @classmethod
    def learnt(
        cls,
        features: Features,
        scans: SortedScans,
        residuals: FloatArray,
        offsets: Sequence[FloatArray],
        groups: Sequence[IntArray],
    ) -> Self:
        """``residuals`` is regions x sorted scans; ``offsets`` has regions x sites for mean and spread."""
        shared = np.stack([residuals[group].mean(axis=0) for group in groups])
        own = np.vstack([residuals[group] - mean for group, mean in zip(groups, shared, strict=True)])
        matrix, terms = features.matrix[scans.order, 1:], features.terms[1:] - 1
        trends = [
            _term_variances(matrix, terms, scans, part, start)
            for part, start in zip((shared, own), _TERM[:, 0], strict=True)
        ]
        return cls(np.stack(trends), *(_common_share(part, groups) for part in offsets))


def _term_variances(
    matrix: FloatArray, terms: IntArray, scans: SortedScans, residuals: FloatArray, start: float
) -> FloatArray:
    """Fellner-Schall updates for a regression in each site, whose design all the regions share."""
    variances, noise = np.full(len(terms), start), float(np.mean(residuals**2))
    if not (len(terms) and noise > 0):
        return variances
    grams, squares = np.empty((2, scans.n_sites, len(terms), len(terms)))
    for site, span in enumerate(scans.spans):
        weights = scans.shares[span, None]
        centred = matrix[span] - np.sum(weights * matrix[span], axis=0) / weights.sum()
        moments = residuals[:, span] @ (weights * centred) / noise
        # The common curves have taken up a site's trend as far as that site made them.
        left = 1 - weights.sum() / scans.shares.sum()
        grams[site] = left * centred.T @ (weights * centred) / noise
        squares[site] = moments.T @ moments / len(moments) * (left > 1e-9)
    for _ in range(_STEPS):
        posterior = np.linalg.inv(grams + np.diag(1 / variances))
        size = np.sum((posterior @ squares) * posterior, axis=(0, 2))
        freedom = np.sum(1 - np.diagonal(posterior, axis1=1, axis2=2) / variances, axis=0)
        pooled = (np.bincount(terms, size) + _TERM_SITES * start) / (
            np.bincount(terms, freedom) + _TERM_SITES
        )
        variances = pooled[terms]
    return variances


def _common_share(offsets: FloatArray, groups: Sequence[IntArray]) -> float:
    common = sum(len(group) * np.sum(offsets[group].mean(axis=0) ** 2) for group in groups)
    found, sites = common / max(float(np.sum(offsets**2)), 1e-12), offsets.shape[1] - 1
    return float((sites * found + _SHARE_SITES * _SHARE) / (sites + _SHARE_SITES))
