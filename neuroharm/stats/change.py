"""A person's z in one region as a Gaussian process in time, and each scan's z given the earlier ones.

Two scans of one person have the correlation exp(-Σ size × distance), over six kinds of distance between
them. Each is a variogram, so that this is a valid covariance for any number of visits (Schoenberg 1938).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from neuroharm.stats.robust import median
from neuroharm.study import BoolArray, FloatArray, IntArray

# In the order of _distances: noise, another scanner, an interval of unknown length, and three kinds of drift.
# Where the controls say nothing of one, it is this multiple of the noise, give or take a factor of e^1.5.
_USUAL_SIZES, _DOUBT_IN_SIZES = np.array([1.0, 1.0, 0.15, 0.15, 1.0, 1.0]), 1.5
_FAST_YEARS, _SLOW_YEARS, _STEADY_YEARS = 1.0, 6.0, 10.0
# How the log sizes are expected to vary over regions: all together, the drifts together, and each alone.
_IS_DRIFT = np.arange(6) >= 2
_USUAL_SPREAD = 0.4 + 0.4 * np.outer(_IS_DRIFT, _IS_DRIFT) + 0.15 * np.eye(6)
# Regions change together, so that however many there are, they say about as much as ten would.
_INDEPENDENT_REGIONS = 10
_USUAL_TREND = 0.02
"""The z a year, or a visit, by which controls are expected to leave norms that came from single scans."""
_GROSS_SDS, _MEDIAN_OF_SQUARES = 4.0, 0.455
_LEAST_NOISE, _FEWEST_PAIRS, _ROUNDS = 1e-6, 4, 8
_FEWEST_MOVERS = 3
"""From fewer, a scanner's offset would be those people's own change."""
_CELLS_AT_ONCE = 2**20


class Timeline(NamedTuple):
    """Scans sorted by person, and then in time."""

    person: IntArray
    years: FloatArray
    """The sum of the person's known intervals so far."""
    untimed: FloatArray
    """The number of their intervals so far whose length is unknown."""
    site: IntArray
    site_error: FloatArray
    """The variance of the error in what the norms take to be the site's offset."""

    def take(self, rows: IntArray | BoolArray) -> "Timeline":
        return Timeline._make(column[rows] for column in self)

    def by_length(self) -> Iterator[IntArray]:
        """For each number of visits above one, people x visits of rows."""
        _, starts, lengths = np.unique(self.person, return_index=True, return_counts=True)
        for length in np.unique(lengths[lengths > 1]):
            yield starts[lengths == length, None] + np.arange(length)


class Forecast(NamedTuple):
    """Scans x regions: the mean and SD of z given the person's earlier scans, or NaN without any."""

    mean: FloatArray
    sd: FloatArray


@dataclass(frozen=True, eq=False)
class ChangeProcess:
    sizes: FloatArray
    """Regions x the kinds of distance. NaN where too few controls have the region twice."""
    moved: IntArray
    """The sites to or from which enough controls moved."""
    effects: FloatArray
    """Regions x the mean change in z: per year, per interval of unknown length, and at each moved site."""
    errors: FloatArray
    """Regions x effects x effects: their posterior covariance."""

    @classmethod
    def fit(cls, z: FloatArray, scans: Timeline) -> Self:
        """From the differences between every two scans of a control.

        Rounds of generalized least squares for the effects alternate with Fisher scoring for the sizes.
        Both have priors that are estimated over the regions.
        """
        earlier, later, weight = _pairs(scans)
        changes = z[later] - z[earlier]
        known = ~np.isnan(changes)
        weights = weight[:, None] * known
        distances = _distances(scans.take(earlier), scans.take(later))
        effects = _Effects(scans, earlier, later, z.shape[1])
        squares = changes**2
        sizes = _Sizes(median(squares / (distances @ _USUAL_SIZES)[:, None]) / (2 * _MEDIAN_OF_SQUARES))
        changes[~known], residuals = 0.0, np.nan_to_num(changes)
        for _ in range(_ROUNDS):
            exponent = distances @ np.exp(sizes.logs).T
            variance = -2 * np.expm1(-exponent)
            # A failed segmentation must not widen everyone's scores.
            gross = np.maximum(residuals**2 / (_GROSS_SDS**2 * variance), 1.0)
            fitted, doubt = effects.update(changes, weights / (variance * gross))
            residuals = changes - fitted
            excess = np.minimum((residuals**2 + doubt) / variance, _GROSS_SDS**2) - 1
            sizes.update(distances, 2 / variance - 1, excess, weights)
        is_learnt = weights.sum(axis=0) >= _FEWEST_PAIRS
        learnt = np.where(is_learnt[:, None], np.exp(sizes.logs), np.nan)
        return cls(learnt, effects.moved, effects.means, effects.errors)

    def correlation(self, years: float, untimed: float = 0.0) -> FloatArray:
        """In each region, of two scans that far apart on one scanner."""
        scans = Timeline(*np.array([[0, 0], [0, years], [0, untimed], [0, 0], [0, 0]]))
        return np.exp(-self.sizes @ _distances(scans.take(np.array([0])), scans.take(np.array([1])))[0])

    def forecast(self, z: FloatArray, scans: Timeline) -> Forecast:
        """A missing cell is passed over: the next scan is judged by those before it."""
        mean, sd = np.full(z.shape, np.nan), np.full(z.shape, np.nan)
        for people in scans.by_length():
            step = max(1, _CELLS_AT_ONCE // (people.shape[1] ** 2 * z.shape[1]))
            for rows in np.split(people, range(step, len(people), step)):
                mean[rows], sd[rows] = _in_turn(z[rows], *self._prior(scans.take(rows)))
        return Forecast(mean, sd)

    def _prior(self, scans: Timeline) -> tuple[FloatArray, FloatArray]:
        """For people x visits: the mean x regions, and the covariance x visits x regions."""
        one, other = (Timeline._make(np.expand_dims(column, axis) for column in scans) for axis in (1, 2))
        is_apart = ~np.eye(scans.site.shape[1], dtype=bool)[..., None]
        covariance = np.exp(-(_distances(one, other) * is_apart) @ self.sizes.T)
        at_site = scans.site[..., None] == self.moved
        covariance += ((one.site == other.site) * (scans.site_error * ~at_site.any(axis=2))[:, None])[
            ..., None
        ]
        design = np.dstack([scans.years, scans.untimed, at_site])
        # No one needs more columns than these, however many sites there are.
        used = np.argsort(design.any(axis=1), axis=1, kind="stable")[:, -(2 + design.shape[1]) :]
        own = np.take_along_axis(design, used[:, None], axis=2)
        errors = self.errors.T[used[:, :, None], used[:, None]]
        covariance += np.einsum("nap,nbq,npqr->nabr", own, own, errors, optimize=True)
        return design @ self.effects.T, covariance


def _distances(one: Timeline, other: Timeline) -> FloatArray:
    years = np.abs(other.years - one.years)
    drifts = -np.expm1(-years / _FAST_YEARS), -np.expm1(-years / _SLOW_YEARS), (years / _STEADY_YEARS) ** 2
    steps = np.ones(years.shape), one.site != other.site, np.abs(other.untimed - one.untimed)
    return np.stack([*steps, *drifts], axis=-1)


def _in_turn(z: FloatArray, mean: FloatArray, covariance: FloatArray) -> Forecast:
    """Condition on each visit in turn. ``mean`` and ``covariance`` are overwritten."""
    seen = ~np.isnan(z)
    for visit in range(z.shape[1] - 1):
        rest = slice(visit + 1, None)
        gain = covariance[:, rest, visit] / covariance[:, [visit], visit] * seen[:, [visit]]
        mean[:, rest] += gain * np.nan_to_num(z[:, [visit]] - mean[:, [visit]])
        covariance[:, rest, rest] -= gain[:, :, None] * covariance[:, [visit], rest]
    has_earlier = np.cumsum(seen, axis=1) > seen
    sd = np.sqrt(np.einsum("nvvr->nvr", covariance))
    return Forecast(np.where(has_earlier, mean, np.nan), np.where(has_earlier, sd, np.nan))


def _pairs(scans: Timeline) -> tuple[IntArray, IntArray, FloatArray]:
    """The rows of every two scans of one person, and weights by which n scans count as n - 1 pairs."""
    parts = []
    for people in scans.by_length():
        earlier, later = (people[:, visits].ravel() for visits in np.triu_indices(people.shape[1], 1))
        parts.append((earlier, later, np.full(len(later), 2 / people.shape[1])))
    earlier, later, weight = map(np.concatenate, zip(*parts, strict=True))
    return earlier, later, weight


class _Effects:
    """The mean change in each region, by ridge regression."""

    def __init__(self, scans: Timeline, earlier: IntArray, later: IntArray, n_regions: int) -> None:
        ends = np.column_stack([later, earlier])
        site, moves = scans.site[ends], np.diff(scans.site[ends]) != 0
        movers = np.unique(ends[moves[:, 0]])
        stays = np.unique(np.column_stack([scans.site, scans.person, scans.site_error])[movers], axis=0)
        sites, first, people = np.unique(stays[:, 0], return_index=True, return_counts=True)
        self.moved, first = sites[people >= _FEWEST_MOVERS].astype(np.intp), first[people >= _FEWEST_MOVERS]
        self.usual = np.concatenate([[_USUAL_TREND**2] * 2, stays[first, 2]])
        self.priors, width = self.usual.copy(), len(self.usual)
        is_fitted = moves & np.isin(site, self.moved)
        self.unfitted = np.sum(scans.site_error[ends] * (moves & ~is_fitted), axis=1, keepdims=True)
        columns = np.column_stack([0 * later, 0 * later + 1, is_fitted * (2 + self.moved.searchsorted(site))])
        times = (clock[later] - clock[earlier] for clock in (scans.years, scans.untimed))
        entries = np.column_stack([*times, is_fitted * [1, -1]])
        self.design = _sparse(entries, columns, width)
        self.products = _sparse(
            entries[:, :, None] * entries[:, None], columns[:, :, None] * width + columns[:, None], width**2
        )
        self.means, self.errors = np.zeros((n_regions, width)), np.zeros((n_regions, width, width))

    def update(self, changes: FloatArray, precisions: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Pairs x regions: the fitted changes, and their posterior variances."""
        gram = (self.products.T @ precisions).T.reshape(self.errors.shape)
        self.errors = np.linalg.inv(gram + np.diag(1 / self.priors))
        self.means = np.einsum("rpq,qr->rp", self.errors, self.design.T @ (precisions * changes))
        # MacKay's (1992) update of each prior variance. The sites share one factor.
        kind = np.minimum(np.arange(len(self.priors)), 2)
        found = np.bincount(kind, np.mean(self.means**2, axis=0) / self.usual)
        learnt = np.bincount(kind, 1 - np.einsum("rpp->p", self.errors) / len(self.errors) / self.priors)
        usual = 1 / min(len(self.means), _INDEPENDENT_REGIONS)
        self.priors = self.usual * ((found + usual) / (learnt + usual))[kind]
        doubt = self.products @ self.errors.reshape(len(self.errors), -1).T + self.unfitted
        return self.design @ self.means.T, doubt


def _sparse(entries: FloatArray, columns: IntArray, width: int) -> csr_array:
    """A matrix from the same number of entries in each row."""
    starts = np.arange(len(entries) + 1) * entries[0].size
    matrix = csr_array((entries.flatten(), columns.flatten(), starts), shape=(len(entries), width))
    matrix.eliminate_zeros()
    return matrix


class _Sizes:
    """The log sizes of each region, with a normal prior whose centre and spread all regions share."""

    def __init__(self, noise: FloatArray) -> None:
        start = np.log(np.nan_to_num(noise, nan=0.1).clip(_LEAST_NOISE, 1.0))
        self.logs = start[:, None] + np.log(_USUAL_SIZES)
        self.centre, self.spread = self.logs.mean(axis=0), _USUAL_SPREAD

    def update(
        self, distances: FloatArray, slope: FloatArray, excess: FloatArray, weights: FloatArray
    ) -> None:
        """One step for the regions and their centre together.

        ``excess`` is each squared change over its variance, less one. ``slope`` is the derivative of the log
        variance by the exponent.
        """
        sizes, (n_regions, n_kinds) = np.exp(self.logs), self.logs.shape
        # Heavy tails make a squared change say less than a normal's would.
        dispersion = max(float(np.vdot(weights, excess**2) / weights.sum()), 2.0)
        pull = weights * slope / dispersion
        products = (distances[:, :, None] * distances[:, None]).reshape(len(distances), -1)
        information = ((pull * slope).T @ products).reshape(-1, n_kinds, n_kinds)
        precision, deviations = np.linalg.inv(self.spread), self.logs - self.centre
        posterior = np.linalg.inv(information * sizes[:, :, None] * sizes[:, None] + precision)
        gradient = (pull * excess).T @ distances * sizes - deviations @ precision
        steps = np.einsum("rpq,rq->rp", posterior, gradient)

        worth, contrasts = min(n_regions, _INDEPENDENT_REGIONS), np.eye(n_kinds)[1:] - np.eye(n_kinds)[0]
        usual = contrasts.T @ contrasts / _DOUBT_IN_SIZES**2
        shift = np.linalg.solve(
            worth * (precision - precision @ posterior.mean(axis=0) @ precision) + usual,
            worth * precision @ np.mean(deviations + steps, axis=0)
            - usual @ (self.centre - np.log(_USUAL_SIZES)),
        ).clip(-1, 1)
        self.centre = self.centre + shift
        self.logs += (steps + posterior @ (precision @ shift)).clip(-1, 1)
        # Beyond e² nothing of the first scan is left to predict the second.
        self.logs[:, 0] = self.logs[:, 0].clip(np.log(_LEAST_NOISE), 2.0)
        deviations = self.logs - self.centre
        squares = deviations.T @ deviations + posterior.sum(axis=0) + _INDEPENDENT_REGIONS * _USUAL_SPREAD
        self.spread = squares / (n_regions + _INDEPENDENT_REGIONS)
