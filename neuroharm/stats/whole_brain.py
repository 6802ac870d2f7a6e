"""Scores of a whole scan from its regions' z: each region given the others, and one p-value.

Four statistics look for four kinds of change. Real z have heavier tails than a normal's, so each statistic is
judged by its distribution in controls whom the covariance has not seen.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from neuroharm.stats.arrays import ratio, row_blocks
from neuroharm.stats.covariance import Conditioned, GroupedCovariance, Layout, cross_fitted, has_any
from neuroharm.stats.robust import robust_sd
from neuroharm.study import BoolArray, FloatArray, IntArray

FEWEST_CONTROLS = 10
KINDS = {
    "focal": "one region stands out from the rest of the brain",
    "extreme": "a region, or its two sides together, lies far from the norm",
    "scattered": "many regions disagree with the rest of the brain",
    "overall": "the regions are shifted together",
}

# How many people's worth of weight a scale's expected value has against a sample's own.
_REGION_PRIOR, _OVERALL_PRIOR = 30.0, 10.0
_FEWEST_FOR_REGION_SCALES = 5
_GROSS_Z, _LARGEST_SCATTERED_Z = 8.0, 3.5
# For m normal z, the fourth root of the mean max(z, 0)⁴ has this relative variance, times 1 / m.
_SCATTER_VARIANCE = 67 / 48
# The shares of controls above the knots of a null distribution, and the fewest people above the last.
_SHARES, _FEWEST_IN_TAIL = np.array([0.98, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.005]), 8
# Plain z are many and overlap with the focal test, and would otherwise use up the pairs' error rate.
_PLAIN_DISCOUNT = 0.9
# Near the bar, the chance of a larger |z| falls about as this power of it.
_TAIL_POWER = 8
_FAR_Z, _FREEDOMS = 3.0, np.geomspace(3, 300, 60)


class Scores(NamedTuple):
    conditional: FloatArray
    """Scans x regions: each region's z given the scan's other regions."""
    p_values: FloatArray
    """Scans x ``KINDS``, each for its own test alone."""
    p_value: FloatArray
    """Of the least of those, allowing for there being several."""

    @property
    def kind(self) -> list[str | None]:
        """The kind that decides each scan's p-value."""
        kinds = [*KINDS, None]
        return [kinds[k] for k in np.where(np.isnan(self.p_value), -1, self.p_values.argmin(axis=1)).tolist()]


class Scales(NamedTuple):
    """How large the conditioned scores of held-out controls are."""

    regions: FloatArray
    """The SD of each region's conditional z, then of each pair's."""
    overall: FloatArray
    """The SD of each overall z."""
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


class _Summary(NamedTuple):
    """What the statistics need of each scan's regions."""

    regions: FloatArray
    far: FloatArray
    """How many conditional z lie beyond ``_FAR_Z``."""
    focal: FloatArray
    extreme: FloatArray
    pairs: FloatArray
    below: FloatArray
    above: FloatArray
    """The fourth root of the mean z⁴, with only the z of one sign."""


@dataclass(frozen=True, eq=False)
class WholeBrain:
    covariance: GroupedCovariance
    scales: Scales
    freedom: float
    """Of the Student's t whose tails are those of conditional z."""
    scatter: tuple[float, float]
    """Its median, and its variance between people beyond what chance among the regions gives."""
    agreement: FloatArray
    """The correlations of the overall z."""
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
        signs: FloatArray | None = None,
    ) -> tuple[Self, Scores]:
        """Learn from the rows ``learners``, and score every row without the learners of its ``fold``.

        ``z`` should come from norms that had not seen the row. There must be ``FEWEST_CONTROLS`` learners
        who have a z, in two folds or more. The rest is a :class:`Layout`: by default one group, no pairs.
        """
        layout = Layout(
            np.zeros(z.shape[1], dtype=np.intp) if groups is None else groups,
            np.empty((0, 2), dtype=np.intp) if pairs is None else pairs,
            np.ones(z.shape[1]) if signs is None else signs,
        )
        learners = learners & has_any(z, layout.groups >= 0)
        without = cross_fitted(z, learners, fold, layout)
        scales, scans = _scaled(
            _conditioned(z, fold, without, layout, layout.groups.max() + 1), learners, 1.0
        )
        covariance = without(None)
        summary = _summarized(z, scans.z, covariance, scales)

        own = _Summary(*(part[learners] for part in summary))
        freedom = float(
            _FREEDOMS[np.argmin(np.abs(_tail(_FAR_Z, _FREEDOMS) - own.far.sum() / own.regions.sum()))]
        )
        scatter = np.append(own.below, own.above)
        typical = max(round(float(np.median(scatter)), 2), 0.01)
        uneven = max(
            float(robust_sd(scatter / typical - 1) ** 2 - np.mean(_SCATTER_VARIANCE / own.regions)), 0.0
        )
        model = cls(covariance, scales, freedom, (typical, uneven), _agreement(scans.overall[learners]))
        statistics = model._statistics(own, scans.overall[learners])
        model = replace(model, nulls=tuple(map(Null.of, statistics.T)), overlap=_overlap(statistics))
        return model, model._judge(summary, scans, 1.0)

    def scores(
        self, z: FloatArray, scales: Scales | None = None, falls_back: BoolArray | None = None
    ) -> Scores:
        """Of new scans. At a site that the norms were adapted to, give that site's ``scales``."""
        scans, scales = self._condition(z, falls_back), scales or self.scales
        scans.z[:] /= scales.regions
        scans.overall[:] /= scales.overall
        return self._judge(_summarized(z, scans.z, self.covariance, self.scales), scans, scales.doubt)

    def at_site(
        self, z: FloatArray, learners: BoolArray, falls_back: BoolArray | None = None
    ) -> tuple[Scales, Scores]:
        """:meth:`fit` for a new site, whose scanner and offsets have errors of their own.

        It learns only the scales, so a few controls will do.
        """
        learners = learners & has_any(z, self.covariance.layout.groups >= 0)
        scales, scans = _scaled(self._condition(z, falls_back), learners, self.scales.regions)
        doubt = float(np.sqrt(1 + 2 / learners.sum()))
        summary = _summarized(z, scans.z, self.covariance, self.scales)
        return scales._replace(doubt=doubt), self._judge(summary, scans, doubt)

    def keep_regions(self, keep: BoolArray) -> Self:
        return replace(
            self,
            covariance=self.covariance.keep_regions(keep),
            scales=self.kept_scales(self.scales, keep),
            fallback=self.fallback and self.fallback.keep_regions(keep),
        )

    def kept_scales(self, scales: Scales, keep: BoolArray) -> Scales:
        """A site's scales, to go with :meth:`keep_regions`."""
        pairs = keep[self.covariance.layout.pairs].all(axis=1)
        return scales._replace(regions=scales.regions[np.append(keep, pairs)])

    def _condition(self, z: FloatArray, falls_back: BoolArray | None) -> Conditioned:
        choice = np.zeros(len(z), dtype=np.intp) if falls_back is None else falls_back.astype(np.intp)
        own = self.covariance
        return _conditioned(z, choice, lambda k: (k and self.fallback) or own, own.layout, len(own.parts))

    def _statistics(self, scans: _Summary, overall: FloatArray) -> FloatArray:
        """Scans x ``KINDS``, in forms that hardly depend on how many regions a scan has."""
        typical, uneven = self.scatter
        # Disease mostly moves regions one way, and a noisy scan both ways.
        scatter = np.maximum(scans.below, scans.above) / typical - 1
        return np.column_stack(
            [
                _surprise(scans.focal, scans.regions, self.freedom),
                _surprise(scans.extreme, scans.regions + scans.pairs, self.freedom),
                scatter / np.sqrt(ratio(_SCATTER_VARIANCE, scans.regions) + uneven),
                _largest_overall(overall, self.agreement),
            ]
        )

    def _judge(self, summary: _Summary, scaled: Conditioned, doubt: float) -> Scores:
        tests = zip(self.nulls, self._statistics(summary, scaled.overall).T, strict=True)
        p_values = np.column_stack([null.p_values(statistics, doubt) for null, statistics in tests])
        # Šidák's correction: the chance that no test would do as well.
        with np.errstate(divide="ignore"):
            none = len(KINDS) * np.log1p(-p_values.min(axis=1))
        return Scores(
            scaled.z[:, : len(self.covariance.layout.groups)], p_values, -np.expm1(self.overlap * none)
        )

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


def _conditioned(
    z: FloatArray,
    choice: IntArray,
    covariance_of: Callable[[int], GroupedCovariance],
    layout: Layout,
    groups: int,
) -> Conditioned:
    """Each row by the covariance of its ``choice``. The result is the only array as large as ``z``."""
    scans = Conditioned(np.empty((len(z), z.shape[1] + len(layout.pairs))), np.empty((len(z), 2 * groups)))

    def fill(covariance: GroupedCovariance, rows: IntArray) -> None:
        for block in row_blocks(z[: len(rows)]):
            scans.z[rows[block]], scans.overall[rows[block]] = covariance.condition(z[rows[block]])

    for index in np.unique(choice):
        fill(covariance_of(index), np.flatnonzero(choice == index))
    return scans


def _scaled(
    scans: Conditioned, learners: BoolArray, expected: FloatArray | float
) -> tuple[Scales, Conditioned]:
    """The learners' scales, and the scores divided by them in place. A learner's leave that learner out."""
    own_rows = np.flatnonzero(learners)
    blocks = [own_rows[block] for block in row_blocks(scans.z[: len(own_rows)])]

    def parts(rows: IntArray) -> tuple[FloatArray, BoolArray]:
        squares = np.minimum(np.square(scans.z[rows] / expected), _GROSS_Z**2)
        return np.fmax(squares, 0.0), ~np.isnan(squares)

    total, count = np.sum([[part.sum(axis=0) for part in parts(rows)] for rows in blocks], axis=0)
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
    for rows in blocks:
        squares, present = parts(rows)
        scans.z[rows] /= region_sds(total - squares, count - present)
    np.divide(scans.z, scales.regions, out=scans.z, where=~learners[:, None])
    return scales, Conditioned(scans.z, scans.overall / np.sqrt((overall - own) / (people - counted)))


def _summarized(z: FloatArray, scaled: FloatArray, covariance: GroupedCovariance, scales: Scales) -> _Summary:
    # Where the others predict a region closely, a slip of the segmentation makes a large conditional z. The
    # weight gives the geometric mean of that z and of the same departure in the region's own SDs.
    weights = np.sqrt(covariance.conditional_sd * scales.regions[: z.shape[1]])
    powers = weights**_TAIL_POWER
    blocks = [_block_summary(z[rows], scaled[rows], weights, powers) for rows in row_blocks(z)]
    return _Summary(*np.hstack([np.empty((len(_Summary._fields), 0)), *blocks]))


def _block_summary(z: FloatArray, scaled: FloatArray, weights: FloatArray, powers: FloatArray) -> _Summary:
    single, paired = np.hsplit(scaled, [z.shape[1]])
    present, size = ~np.isnan(single), np.fmax(np.abs(single), 0.0)
    count, far = np.count_nonzero(present, axis=1), np.count_nonzero(size > _FAR_Z, axis=1)
    # In a noisy scan every region stands out somewhat. Among few regions, noise and change look alike.
    noise = np.sqrt((size.sum(axis=1) * np.sqrt(np.pi / 2) + _REGION_PRIOR) / (count + _REGION_PRIOR))
    # So that the weights of a scan's regions leave its chance of an extreme about as it was.
    mean_weight = ratio(np.einsum("ij,j->i", present, powers), count) ** (1 / _TAIL_POWER)
    focal = np.max(size * weights, axis=1) / (mean_weight * noise)
    plain = np.max(np.abs(z), axis=1, where=present, initial=0.0) * _PLAIN_DISCOUNT
    extreme = np.fmax(plain, np.fmax.reduce(np.abs(paired), axis=1, initial=0.0) / noise)
    # Fourth powers find a few changed regions far sooner than squares, to which every region adds noise.
    np.square(size.clip(max=_LARGEST_SCATTERED_Z, out=size), out=size)
    below, above = (np.einsum("ij,ij,ij->i", size, size, side) for side in (single < 0, single > 0))
    return _Summary(
        count,
        far,
        focal,
        np.where(count > 0, extreme, np.nan),
        np.sum(~np.isnan(paired), axis=1),
        *ratio([below, above], count) ** 0.25,
    )


def _tail(z: FloatArray | float, freedom: FloatArray | float) -> FloatArray:
    """The chance of a larger |z| under a Student's t of variance 1."""
    return 2 * stdtr(freedom, -z * np.sqrt(freedom / (freedom - 2)))


def _surprise(largest: FloatArray, count: FloatArray, freedom: float) -> FloatArray:
    """Minus the log of how many among ``count`` are expected to be as large."""
    return -np.log(-np.log1p(-_tail(largest, freedom).clip(1e-300, 1 - 1e-12)) * count.clip(min=1))


def _agreement(overall: FloatArray) -> FloatArray:
    present, cells = ~np.isnan(overall), np.nan_to_num(overall).clip(-_FAR_Z, _FAR_Z)
    products = cells.T @ cells / (present.T.astype(np.float64) @ present + _OVERALL_PRIOR)
    return np.where(np.eye(len(products)), 1.0, products.clip(0, 1))


def _largest_overall(overall: FloatArray, agreement: FloatArray) -> FloatArray:
    """The largest of the overall z and their sum's, as the |z| that alone would be as surprising."""
    present = ~np.isnan(overall)
    together = ratio(np.nansum(overall, axis=1), np.sqrt(np.sum((present @ agreement) * present, axis=1)))
    largest = np.fmax(np.fmax.reduce(np.abs(overall), axis=1), np.abs(together)).clip(1e-6, 30)
    return -ndtri(-np.expm1(present.sum(axis=1) * np.log1p(-2 * ndtr(-largest))) / 2)


def _overlap(statistics: FloatArray) -> float:
    """Judged on about the most extreme tenth of the controls, and taken to be none where they are few."""
    ranks = np.argsort(np.argsort(-statistics, axis=0, kind="stable"), axis=0)
    extreme = ranks < np.ceil(0.1 * len(statistics) / len(KINDS))
    return float((extreme.any(axis=1).sum() + len(KINDS)) / (extreme.sum() + len(KINDS)))
