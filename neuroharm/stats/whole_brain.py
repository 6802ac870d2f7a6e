"""Scores of a whole scan from its regions' z: each region given the others, and one p-value.

Four statistics look for four kinds of change. Real z have heavier tails than a normal's, so each statistic is
judged by its distribution in controls whom the covariance has not seen.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from neuroharm.stats.arrays import ratio, row_blocks
from neuroharm.stats.covariance import Conditioned, GroupedCovariance, cross_fitted
from neuroharm.stats.robust import robust_sd
from neuroharm.study import BoolArray, FloatArray, IntArray

FEWEST_CONTROLS = 10
KINDS = {
    "focal": "one region stands out from the rest of the brain",
    "extreme": "a region, or its two sides together, lies far from the norm",
    "scattered": "many regions disagree with the rest of the brain",
    "overall": "the regions are shifted together",
}
# Each kind's share of the error rate. The second mostly fires with the first: it is there for change in both
# hemispheres, where each side explains the other.
_WEIGHTS = np.array([0.3, 0.1, 0.3, 0.3])

# How many people's worth of weight a scale's expected value has against a sample's own.
_REGION_PRIOR, _OVERALL_PRIOR = 30.0, 10.0
_FEWEST_FOR_REGION_SCALES = 5
_GROSS_Z, _LARGEST_SCATTERED_Z = 8.0, 3.5
# For m normal z, the fourth root of the mean z⁴ has this variance times 1 / m, relative to its mean.
_SCATTER_VARIANCE = 2 / 3
# The shares of controls above the knots of a null distribution, and the fewest people above the last.
_SHARES, _FEWEST_IN_TAIL = np.array([0.98, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005]), 8
# Pairs have heavier tails than single z, and would otherwise use up the whole of their test's error rate.
_PAIR_DISCOUNT = 0.85
_FAR_Z, _FREEDOMS = 3.0, np.geomspace(3, 300, 60)


class Scores(NamedTuple):
    conditional: FloatArray
    """Scans x regions: each region's z given the scan's other regions."""
    p_values: FloatArray
    """Scans x ``KINDS``, each for its own test alone."""
    p_value: FloatArray
    """Of the least of those, weighted, allowing for there being several."""

    @property
    def kind(self) -> list[str | None]:
        """The kind that decides each scan's p-value."""
        least = np.argmin(self.p_values / _WEIGHTS, axis=1)
        return [None if np.isnan(p) else list(KINDS)[k] for p, k in zip(self.p_value, least, strict=True)]


class Scales(NamedTuple):
    """How large the conditioned scores of held-out controls are."""

    regions: FloatArray
    """The SD of each region's conditional z, then of each pair's."""
    overall: FloatArray
    """The SD of each group's overall z."""
    doubt: float = 1.0
    """The factor by which the error in these scales widens a statistic."""


class Null(NamedTuple):
    """A statistic's distribution: quantiles, and beyond the last an exponential tail of uncertain mean."""

    knots: FloatArray
    shares: FloatArray
    excess: float
    in_tail: float

    @classmethod
    def of(cls, statistics: FloatArray) -> "Null":
        shares = _SHARES[(len(statistics) * _SHARES >= _FEWEST_IN_TAIL) | (_SHARES >= 0.3)]
        # Rounded, so that none is one person's score.
        knots = np.quantile(statistics, 1 - shares, method="weibull").round(2)
        in_tail = float(shares[-1] * len(statistics))
        excess = float(np.sum((statistics - knots[-1]).clip(min=0))) / in_tail
        return cls(knots, shares, max(excess, 0.01), in_tail)

    def p_values(self, statistics: FloatArray, doubt: float) -> FloatArray:
        median = self.knots[self.shares == 0.5]
        statistics = median + (statistics - median) / doubt
        within = np.exp(np.interp(statistics, self.knots, np.log(self.shares), left=0.0))
        beyond = (statistics - self.knots[-1]).clip(min=0) / (self.excess * self.in_tail)
        return within * (1 + beyond) ** -self.in_tail


@dataclass(frozen=True, eq=False)
class WholeBrain:
    covariance: GroupedCovariance
    scales: Scales
    freedom: float
    """Of the Student's t whose tails are those of conditional z."""
    scatter: tuple[float, float]
    """Its median, and its variance between people beyond what chance among the regions gives."""
    agreement: FloatArray
    """Groups x groups: the correlation of their overall z."""
    pairs: IntArray
    """Pairs x 2: the left and the right side of one structure."""
    nulls: tuple[Null, ...] = ()
    overlap: float = 1.0
    """How many controls are extreme by any test, over the sum of those who are by each."""
    fallback: GroupedCovariance | None = None
    """For scans whose z come from other norms, such as ones that do without head size."""

    @classmethod
    def fit(
        cls,
        z: FloatArray,
        learners: BoolArray,
        fold: IntArray,
        groups: IntArray | None = None,
        pairs: IntArray | None = None,
    ) -> tuple[Self, Scores]:
        """Learn from the rows ``learners``, and score every row without the learners of its ``fold``.

        ``z`` should come from norms that had not seen the row. There must be ``FEWEST_CONTROLS`` learners
        who have a z, in two folds or more. A region is conditioned on the others of its group, which by
        default is all of them; group -1 is left out.
        The ``pairs``, each within one group, are also tested together.
        """
        groups = np.zeros(z.shape[1], dtype=np.intp) if groups is None else groups
        learners = learners & ~np.isnan(z)[:, groups >= 0].all(axis=1)
        pairs = np.empty((0, 2), dtype=np.intp) if pairs is None else pairs
        without = cross_fitted(z, learners, fold, groups)
        scans = Conditioned(
            np.empty((len(z), len(groups) + len(pairs))), np.empty((len(z), groups.max() + 1))
        )
        for index in np.unique(fold):
            scans.z[fold == index], scans.overall[fold == index] = without(index).condition_with_pairs(
                z[fold == index], pairs
            )
        scales, scans = _scaled(scans, learners, 1.0)

        single = scans.z[:, : len(groups)]
        far, count = np.sum([_count_far(single[rows][learners[rows]]) for rows in row_blocks(z)], axis=0)
        freedom = float(_FREEDOMS[np.argmin(np.abs(_tail(_FAR_Z, _FREEDOMS) - far / count))])
        scatter, by_chance = np.hstack([_scatter(single[rows]) for rows in row_blocks(z)])[:, learners]
        typical = max(round(float(np.median(scatter)), 2), 0.01)
        uneven = max(float(robust_sd(scatter / typical - 1) ** 2 - by_chance.mean()), 0.0)
        model = cls(
            without(None), scales, freedom, (typical, uneven), _agreement(scans.overall[learners]), pairs
        )
        statistics = model._statistics(z, scans)[learners]
        model = replace(model, nulls=tuple(map(Null.of, statistics.T)), overlap=_overlap(statistics))
        return model, model._judge(z, scans, 1.0)

    def scores(
        self, z: FloatArray, scales: Scales | None = None, falls_back: BoolArray | None = None
    ) -> Scores:
        """Of new scans. At a site that the norms were adapted to, give that site's ``scales``."""
        scans, scales = self._condition(z, falls_back), scales or self.scales
        return self._judge(
            z, Conditioned(scans.z / scales.regions, scans.overall / scales.overall), scales.doubt
        )

    def at_site(
        self, z: FloatArray, learners: BoolArray, falls_back: BoolArray | None = None
    ) -> tuple[Scales, Scores]:
        """:meth:`fit` for a new site, whose scanner and offsets have errors of their own.

        It learns only the scales, so a few controls will do.
        """
        learners = learners & ~np.isnan(z).all(axis=1)
        scales, scans = _scaled(self._condition(z, falls_back), learners, self.scales.regions)
        doubt = float(np.sqrt(1 + 2 / learners.sum()))
        return scales._replace(doubt=doubt), self._judge(z, scans, doubt)

    def keep_regions(self, keep: BoolArray) -> Self:
        return replace(
            self,
            covariance=self.covariance.keep_regions(keep),
            scales=self.kept_scales(self.scales, keep),
            pairs=np.cumsum(keep)[self.pairs[keep[self.pairs].all(axis=1)]] - 1,
            fallback=self.fallback and self.fallback.keep_regions(keep),
        )

    def kept_scales(self, scales: Scales, keep: BoolArray) -> Scales:
        """A site's scales, to go with :meth:`keep_regions`."""
        return scales._replace(regions=scales.regions[np.append(keep, keep[self.pairs].all(axis=1))])

    def _condition(self, z: FloatArray, falls_back: BoolArray | None) -> Conditioned:
        scans = self.covariance.condition_with_pairs(z, self.pairs)
        if self.fallback and falls_back is not None:
            scans.z[falls_back], scans.overall[falls_back] = self.fallback.condition_with_pairs(
                z[falls_back], self.pairs
            )
        return scans

    def _statistics(self, z: FloatArray, scaled: Conditioned) -> FloatArray:
        """Scans x ``KINDS``, in forms that hardly depend on how many regions a scan has."""
        blocks = (
            self._block_statistics(z[rows], Conditioned(*(x[rows] for x in scaled))) for rows in row_blocks(z)
        )
        return np.vstack([np.empty((0, len(KINDS))), *blocks])

    def _block_statistics(self, z: FloatArray, scaled: Conditioned) -> FloatArray:
        single, paired = np.hsplit(scaled.z, [z.shape[1]])
        size, count = np.abs(single), np.sum(~np.isnan(single), axis=1)
        # In a noisy scan every region stands out somewhat. Among few regions, noise and change look alike.
        noise = (np.nansum(size, axis=1) * np.sqrt(np.pi / 2) + _REGION_PRIOR) / (count + _REGION_PRIOR)
        focal = np.fmax.reduce(size, axis=1) / np.sqrt(noise)
        far = np.abs(
            np.hstack([np.where(np.isnan(single), np.nan, z), paired * _PAIR_DISCOUNT / noise[:, None]])
        )
        (scatter, by_chance), (typical, uneven) = _scatter(single), self.scatter
        return np.column_stack(
            [
                _surprise(focal, count, self.freedom),
                _surprise(np.fmax.reduce(far, axis=1), np.sum(~np.isnan(far), axis=1), self.freedom),
                (scatter / typical - 1) / np.sqrt(by_chance + uneven),
                _largest_overall(scaled.overall, self.agreement),
            ]
        )

    def _judge(self, z: FloatArray, scaled: Conditioned, doubt: float) -> Scores:
        pairs = zip(self.nulls, self._statistics(z, scaled).T, strict=True)
        p_values = np.column_stack([null.p_values(statistics, doubt) for null, statistics in pairs])
        # Šidák's correction, with weights: the chance that no test would do as well.
        with np.errstate(divide="ignore"):
            none = np.max(np.log1p(-p_values) / _WEIGHTS, axis=1)
        return Scores(scaled.z[:, : z.shape[1]], p_values, -np.expm1(self.overlap * none))

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {
            "covariance": self.covariance.to_state(),
            "scales": self.scales._asdict(),
            "nulls": [null._asdict() for null in self.nulls],
            "fallback": self.fallback and self.fallback.to_state(),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        parts = {
            "covariance": GroupedCovariance.from_state(state["covariance"]),
            "fallback": state["fallback"] and GroupedCovariance.from_state(state["fallback"]),
            "scales": Scales(**state["scales"]),
            "nulls": tuple(Null(**null) for null in state["nulls"]),
        }
        return cls(**{**state, **parts})


def _scaled(
    scans: Conditioned, learners: BoolArray, expected: FloatArray | float
) -> tuple[Scales, Conditioned]:
    """The learners' scales, and the scores divided by them in place. A learner's leave that learner out."""

    def parts(rows: slice) -> tuple[FloatArray, BoolArray]:
        counted = learners[rows, None] & ~np.isnan(scans.z[rows])
        return np.where(counted, (scans.z[rows] / expected).clip(-_GROSS_Z, _GROSS_Z) ** 2, 0.0), counted

    total, count = np.sum([np.sum(parts(rows), axis=1) for rows in row_blocks(scans.z)], axis=0)
    enough = count >= _FEWEST_FOR_REGION_SCALES

    def region_sds(total: FloatArray, count: FloatArray) -> FloatArray:
        """Each variance is shrunk towards the expected one, times a factor that all regions share."""
        shared = (total.sum(axis=-1, keepdims=True) + 1) / (count.sum(axis=-1, keepdims=True) + 1)
        return expected * np.sqrt(
            (total * enough + _REGION_PRIOR * shared) / (count * enough + _REGION_PRIOR)
        )

    counted = learners[:, None] & ~np.isnan(scans.overall)
    own = np.where(counted, scans.overall.clip(-_GROSS_Z, _GROSS_Z) ** 2, 0.0)
    overall, people = own.sum(axis=0) + _OVERALL_PRIOR, counted.sum(axis=0) + _OVERALL_PRIOR
    scales = Scales(region_sds(total, count), np.sqrt(overall / people))
    for rows in row_blocks(scans.z):
        squares, present = parts(rows)
        scans.z[rows] /= region_sds(total - squares, count - present)
    return scales, Conditioned(scans.z, scans.overall / np.sqrt((overall - own) / (people - counted)))


def _count_far(z: FloatArray) -> tuple[int, int]:
    return int(np.sum(np.abs(z) > _FAR_Z)), int(np.sum(~np.isnan(z)))


def _tail(z: FloatArray | float, freedom: FloatArray | float) -> FloatArray:
    """The chance of a larger |z| under a Student's t of variance 1."""
    return 2 * stdtr(freedom, -z * np.sqrt(freedom / (freedom - 2)))


def _surprise(largest: FloatArray, count: IntArray, freedom: float) -> FloatArray:
    """Minus the log of how many among ``count`` are expected to be as large."""
    return -np.log(-np.log1p(-_tail(largest, freedom).clip(1e-300, 1 - 1e-12)) * count.clip(min=1))


def _agreement(overall: FloatArray) -> FloatArray:
    present, cells = ~np.isnan(overall), np.nan_to_num(overall).clip(-_FAR_Z, _FAR_Z)
    products = cells.T @ cells / (present.T.astype(np.float64) @ present + _OVERALL_PRIOR)
    return np.where(np.eye(len(products)), 1.0, products.clip(0, 1))


def _largest_overall(overall: FloatArray, agreement: FloatArray) -> FloatArray:
    """The largest of the groups' overall z and their sum's, as the |z| that alone would be as surprising."""
    present = ~np.isnan(overall)
    together = ratio(np.nansum(overall, axis=1), np.sqrt(np.sum((present @ agreement) * present, axis=1)))
    largest = np.fmax(np.fmax.reduce(np.abs(overall), axis=1), np.abs(together)).clip(1e-6, 30)
    return -ndtri(-np.expm1(present.sum(axis=1) * np.log1p(-2 * ndtr(-largest))) / 2)


def _scatter(z: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The fourth root of each scan's mean z⁴, and its relative variance by chance.

    It finds a few changed regions far sooner than the Mahalanobis distance, to which every region adds noise.
    """
    count = np.sum(~np.isnan(z), axis=1)
    squares = np.minimum(z * z, _LARGEST_SCATTERED_Z**2)
    return ratio(np.nansum(squares * squares, axis=1), count) ** 0.25, ratio(_SCATTER_VARIANCE, count)


def _overlap(statistics: FloatArray) -> float:
    """Judged on about the most extreme tenth of the controls, and taken to be none where they are few."""
    ranks = np.argsort(np.argsort(-statistics, axis=0, kind="stable"), axis=0)
    extreme = ranks < np.ceil(0.1 * len(statistics) * _WEIGHTS)
    return float((extreme.any(axis=1).sum() + len(KINDS)) / (extreme.sum() + len(KINDS)))
