"""AUCs that no constant added to a site's scores can change, and the paper's accuracies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import gammaln

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import site_sums
from neuroharm.plugin.stats import strata_of


class StratifiedAuc:
    """The AUC over pairs of a 0 and a 1 from the same stratum. Other labels take no part."""

    def __init__(self, labels: IntArray, strata: IntArray, *, equal_strata: bool = False) -> None:
        """With ``equal_strata`` it is the mean of the strata's AUCs; otherwise every pair counts alike."""
        n_strata = strata.max(initial=0) + 1
        zeros, ones = (np.bincount(strata[labels == label], minlength=n_strata) for label in (0, 1))
        pairs = zeros * ones
        self.compared = (labels >= 0) & (pairs[strata] > 0)
        self._rows = np.flatnonzero(labels >= 0)
        self._is_one = labels[self._rows].astype(np.uint64)
        # Scores are brought within ±1, so this spacing sorts by stratum first, and keeps them positive.
        self._spacing = 4.0 * strata[self._rows] + 2
        weight = 1 / np.maximum(pairs * np.count_nonzero(pairs) if equal_strata else pairs.sum(), 1)
        weight, sizes = np.where(pairs, weight, 0.0), zeros + ones
        rank = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        self._weighted_rank = np.repeat(weight, sizes) * rank
        self._least = weight @ (ones * (ones - 1) / 2)

    def __call__(self, scores: FloatArray) -> FloatArray:
        """One AUC for each row of settings x scans, or NaN where there is no pair."""
        if not self.compared.any():
            return np.full(len(scores), np.nan)
        # Positive numbers sort as their bits do, and one more bit carries the label through the sort.
        spaced = _normalized(scores.take(self._rows, axis=1)) + self._spacing
        keys = spaced.view(np.uint64) << 1
        keys |= self._is_one
        keys.sort()
        ranks = (keys & 1) @ self._weighted_rank
        if (tied := ((keys[:, 1:] ^ keys[:, :-1]) == 1).any(axis=1)).any():
            # That sort gave every tie to the ones. The opposite one gives it to the zeros.
            ranks[tied] = (ranks[tied] + (~np.sort(keys[tied] ^ 1) & 1) @ self._weighted_rank) / 2
        # Rounded, so that equal counts of pairs give equal AUCs whatever the order of the sum.
        return (ranks - self._least).round(12)


def _normalized(scores: FloatArray) -> FloatArray:
    return scores / np.maximum(np.abs(scores).max(axis=1, keepdims=True).astype(np.float64), 1e-300)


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
        sums = site_sums(cells, n_cells, np.ones(len(cells)), scores.T[self.is_reference]).T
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
    if not (labels >= 0).any():
        return np.nan
    counts = np.bincount((2 * labels + (scores > 0))[labels >= 0], minlength=4)
    # Every table with the same margins, by its first cell.
    a, b, c, d = counts
    shift = np.arange(-min(a, d), min(b, c) + 1)
    log_chance = -gammaln(counts[:, None] + np.outer([1, -1, -1, 1], shift) + 1).sum(axis=0)
    chance = np.exp(log_chance - log_chance.max())
    return float(chance[log_chance <= log_chance[shift == 0] + 1e-7].sum() / chance.sum())
