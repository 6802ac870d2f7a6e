"""AUCs that no constant added to a site's scores can change, and the paper's accuracies."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.stats import strata_of


class StratifiedAuc:
    """The AUC over pairs of a 0 and a 1 from the same stratum. Other labels take no part."""

    def __init__(self, labels: IntArray, strata: IntArray, *, equal_strata: bool = False) -> None:
        """With ``equal_strata`` it is the mean of the strata's AUCs; otherwise every pair counts alike."""
        n_strata = strata.max(initial=0) + 1
        zeros, ones = (np.bincount(strata[labels == label], minlength=n_strata) for label in (0, 1))
        pairs = zeros * ones
        self.compared = (labels >= 0) & (pairs[strata] > 0)
        self._rows = [np.flatnonzero(labels == label) for label in (0, 1)]
        # Scores are brought within ±1, so this spacing sorts by stratum first.
        self._spacing = [4.0 * strata[rows] for rows in self._rows]
        pair_weight = 1 / np.maximum(pairs * np.count_nonzero(pairs) if equal_strata else pairs.sum(), 1)
        self._weight = np.repeat(np.broadcast_to(pair_weight, n_strata), ones)
        self._earlier = np.repeat(np.cumsum(zeros) - zeros, ones)

    def __call__(self, scores: FloatArray) -> FloatArray:
        """One AUC for each row of settings x scans, or NaN where there is no pair."""
        if not self.compared.any():
            return np.full(len(scores), np.nan)
        scores = _normalized(scores)
        zeros, ones = (
            np.sort(scores[:, rows] + spacing)
            for rows, spacing in zip(self._rows, self._spacing, strict=True)
        )
        beaten = [
            row.searchsorted(rivals, "left") + row.searchsorted(rivals, "right")
            for row, rivals in zip(zeros, ones, strict=True)
        ]
        # Rounded, so that equal counts of pairs give equal AUCs whatever the order of the sum.
        return ((np.array(beaten) / 2 - self._earlier) @ self._weight).round(12)


def _normalized(scores: FloatArray) -> FloatArray:
    return scores / np.maximum(np.abs(scores).max(axis=1, keepdims=True), 1e-300)


@dataclass(frozen=True, eq=False)
class SiteProofAuc:
    """Within-site pairs where the groups share sites, and control-referenced scores where they do not."""

    auc: StratifiedAuc
    cell: IntArray
    """Each scan's fold and site."""
    is_reference: BoolArray | None

    @classmethod
    def of(cls, design: StudyDesign, rows: IntArray, fold: IntArray) -> Self:
        labels, cell = design.labels[rows], strata_of(fold, design.study.site.codes[rows])
        if not design.separate_sites:
            return cls(StratifiedAuc(labels, cell), cell, None)
        is_reference = labels < 0
        referenced = np.where(np.isin(cell, cell[is_reference]), labels, -1)
        return cls(StratifiedAuc(referenced, fold, equal_strata=True), cell, is_reference)

    def referenced(self, scores: FloatArray) -> FloatArray:
        """Scores less the mean of the held-out controls of the same site and fold; NaN without any."""
        assert self.is_reference is not None
        cells, n_cells = self.cell[self.is_reference], self.cell.max() + 1
        counts = np.bincount(cells, minlength=n_cells)
        sums = np.array([np.bincount(cells, row, n_cells) for row in scores[:, self.is_reference]])
        return scores - (sums / np.where(counts, counts, np.nan))[:, self.cell]

    def __call__(self, scores: FloatArray) -> FloatArray:
        if self.is_reference is not None:
            # Rounding keeps scores tied that differ only by the error of a mean.
            scores = np.nan_to_num(self.referenced(_normalized(scores))).round(11)
        return self.auc(scores)


def balanced_accuracy(scores: FloatArray, labels: IntArray) -> FloatArray:
    """The mean of the two groups' accuracies, for each row of settings x scans."""
    if not ((labels == 0).any() and (labels == 1).any()):
        return np.full(len(scores), np.nan)
    return ((scores[:, labels == 0] <= 0).mean(axis=1) + (scores[:, labels == 1] > 0).mean(axis=1)) / 2


def fisher_p(scores: FloatArray, labels: IntArray) -> float:
    """Fisher's exact test of predicted against true labels, two-sided."""
    from scipy.stats import fisher_exact

    if not (labels >= 0).any():
        return np.nan
    counts = np.bincount((2 * labels + (scores > 0))[labels >= 0], minlength=4)
    return float(fisher_exact(counts.reshape(2, 2)).pvalue)
