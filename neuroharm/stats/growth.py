"""Linear mixed models with a random level and rate for each person, for all regions at once.

A person's scans are rotated into their level, their slope and a remainder. Only the first two feel the random
effects, so that the inverse of a covariance is a 2 x 2 formula for any number of visits.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from neuroharm.stats.arrays import missing_patterns, ratio
from neuroharm.stats.inference import Estimate, inflation
from neuroharm.study import BoolArray, FloatArray, IntArray

_ROUNDS_OF_FEW, _ROUNDS_OF_MANY, _MANY_PEOPLE, _TANGENTS = 6, 2, 500, 3
_FEWEST_SPARE = 2
_LEAST_NOISE_SHARE = 0.01
_BORROWED_FREEDOM = 10
"""What the other regions are worth to a region's standard error, in degrees of freedom."""
# So much stays in the processor's cache.
_FAMILIES_AT_ONCE, _REGIONS_AT_ONCE = 32, 40
# A region with blank cells is fitted alone.
_FAMILIES_OF_ONE_REGION = 128


class GrowthDesign(NamedTuple):
    """``value ~ levels + years × rates``. A family's rows lie together, and within them each person's.

    It is quickest if the families of a site lie together too.
    """

    person: IntArray
    family: IntArray
    years: FloatArray
    levels: FloatArray
    rates: FloatArray
    averaged: BoolArray
    """The people whose fitted rates make the mean rate. A longer follow-up counts for more."""

    def take(self, rows: BoolArray | IntArray) -> "GrowthDesign":
        return GrowthDesign._make(column[rows] for column in self)


class Growth(NamedTuple):
    last: Estimate
    """The coefficient of the last column of ``rates``."""
    mean_rate: Estimate


def linear_growth(values: FloatArray, design: GrowthDesign, applies: BoolArray) -> Growth:
    """``applies`` is the columns of ``levels``, then of ``rates``, x regions: which each region takes.

    In each region only the people who have it at two times count. Standard errors are clustered by
    family and corrected for leverage, so they hold where a group's variance differs from the model's.
    """
    found = np.full((5, 2, values.shape[1]), np.nan)
    for observed, regions in missing_patterns(values):
        rows = np.flatnonzero(observed)
        rows = rows[_has_span(design.take(rows))] if len(rows) else rows
        kinds, kind = np.unique(applies[:, regions], axis=1, return_inverse=True)
        for index, terms in enumerate(kinds.T if len(rows) else ()):
            model, alike = _Model(design.take(rows), terms), regions[kind.ravel() == index]
            for block in np.array_split(alike, -(-len(alike) // _REGIONS_AT_ONCE)):
                found[..., block] = model.fit(values[np.ix_(rows, block)])
    return Growth(*(_moderated(*found[:, contrast]) for contrast in range(2)))


def _moderated(
    value: FloatArray, robust: FloatArray, modelled: FloatArray, freedom: FloatArray, spare: FloatArray
) -> Estimate:
    """A few people's own variance is shrunk towards the model's, times their excess over all regions.

    This is Smyth's (2004) moderated t. Without it, a group of six could show almost nothing.
    """
    excess = ratio(robust, modelled)
    excess = excess[~np.isnan(excess)]
    borrowed = min(_BORROWED_FREEDOM, max(len(excess), 1))
    expected = modelled * max(excess.mean() if len(excess) else 1.0, 1.0)
    variance = (freedom * robust + borrowed * expected) / (freedom + borrowed)
    freedom, sd = np.minimum(freedom + borrowed, spare), np.full(len(value), np.nan)
    return Estimate(value, np.sqrt(variance), freedom, sd, np.sqrt(modelled), spare)


def _starts(codes: IntArray) -> IntArray:
    return np.flatnonzero(np.diff(codes, prepend=codes[0] - 1))


def _has_span(design: GrowthDesign) -> BoolArray:
    starts = _starts(design.person)
    span = np.maximum.reduceat(design.years, starts) - np.minimum.reduceat(design.years, starts)
    return np.repeat(span > 0, np.diff(starts, append=len(design.years)))


def _derivatives(visits: IntArray, middle: FloatArray, span: FloatArray) -> FloatArray:
    """3 x components x people: how a person's level varies, covaries with their slope, and that varies.

    The components are the noise, the variance of levels, their covariance with rates, and that of rates.
    """
    zero, one, across = 0 * span, 0 * span + 1, np.sqrt(visits) * span
    levels = [one, visits, 2 * visits * middle, visits * middle**2]
    return np.array([levels, [zero, zero, across, across * middle], [one, zero, zero, span**2]])


def _valid_solution(gram: FloatArray, moments: FloatArray, least: FloatArray) -> FloatArray:
    """Components x regions that best solve these normal equations and make a valid covariance.

    A bound that the solution breaks is held, by a steep penalty. That of the correlation is curved, so its
    tangent is held instead, and moved a few times.
    """
    # With two visits at one interval, noise and the variance of rates look alike. Noise then gets it.
    gram = gram * (1 + np.diag([0, 0, 0, 1e-6]))
    inverse, is_held = np.linalg.inv(gram), np.zeros((2, len(gram)), dtype=bool)
    found = np.einsum("rij,rj->ir", inverse, moments)
    for _ in range(_TANGENTS):
        noise, levels, both, rates = found
        slope = both / np.maximum(levels, noise.clip(min=least))
        is_held |= [noise < least, rates < slope * both]
        bounds = np.array([np.eye(4)[:, [0]] + 0 * slope, [0 * slope, slope**2, -2 * slope, 1 + 0 * slope]])
        steep = 1e6 * is_held / np.einsum("kir,rij,kjr->kr", bounds, inverse, bounds)
        held = gram + np.einsum("kr,kir,kjr->rij", steep, bounds, bounds)
        found = np.linalg.solve(held, (moments + (steep[0] * least * bounds[0]).T)[..., None])[..., 0].T
    noise, levels, both, rates = found.clip(min=np.outer([1, 0, -np.inf, 0], least))
    return np.array([noise, levels, both.clip(-np.sqrt(levels * rates), np.sqrt(levels * rates)), rates])


class _Rotated(NamedTuple):
    """Columns in each person's orthonormal basis."""

    level: FloatArray
    slope: FloatArray
    """Both have a row for each person."""
    rest: FloatArray
    """What a straight line leaves of each scan of those who have three or more."""


class _Batch(NamedTuple):
    """A few families' whitened rows: their levels, then their slopes, then the rest."""

    people: slice
    family: IntArray
    used: IntArray
    """The columns that are not zero here. Leaving the others out makes many sites cost little."""
    x: FloatArray
    """Regions x rows x used columns."""
    y: FloatArray
    """Regions x rows x 1."""


class _Model:
    """The model for regions that have the same scans and take the same columns."""

    def __init__(self, design: GrowthDesign, terms: BoolArray) -> None:
        self.starts = _starts(design.person)
        self.visits = np.diff(self.starts, append=len(design.years))
        self.person = np.repeat(np.arange(len(self.starts)), self.visits)
        self.family = np.cumsum(np.diff(design.family, prepend=design.family[0]) != 0)[self.starts]
        middle = np.add.reduceat(design.years, self.starts) / self.visits
        centred = design.years - middle[self.person]
        span = np.sqrt(np.add.reduceat(centred**2, self.starts))
        self.bases = np.stack([self.visits[self.person] ** -0.5, centred / span[self.person]])
        self.derivatives = _derivatives(self.visits, middle, span)
        self.has_rest = self.visits[self.person] > 2

        matrix = np.hstack([design.levels, design.years[:, None] * design.rates])[:, terms]
        self.columns = self._rotated(matrix)
        spectrum, axes = np.linalg.eigh(matrix.T @ matrix)
        unseen = axes[:, spectrum <= 1e-11 * spectrum[-1]]
        # Added to a Gram matrix, this makes it invertible and changes nothing that can be estimated.
        self.ridge, self.rank = unseen @ unseen.T, len(spectrum) - unseen.shape[1]
        weights = design.averaged * centred**2
        contrasts = np.zeros((2, len(terms)))
        contrasts[0, -1] = 1.0
        contrasts[1, design.levels.shape[1] :] = ratio(weights @ design.rates, weights.sum())
        self.contrasts = np.nan_to_num(contrasts[:, terms])
        self.is_estimable = np.abs(contrasts[:, terms] @ self.ridge).max(axis=1) < 1e-6
        # Levels and rates each take about half of the columns.
        self.spare = len(self.starts) - self.rank / 2

    def _rotated(self, columns: FloatArray) -> _Rotated:
        level, slope = (np.add.reduceat(basis[:, None] * columns, self.starts) for basis in self.bases)
        person, (first, second) = self.person[self.has_rest], self.bases[:, self.has_rest, None]
        return _Rotated(level, slope, columns[self.has_rest] - first * level[person] - second * slope[person])

    def fit(self, values: FloatArray) -> FloatArray:
        """The arguments of :func:`_moderated` x contrasts x regions."""
        found = np.full((5, 2, values.shape[1]), np.nan)
        measured = self._rotated(values - values.mean(axis=0))
        moves = np.abs(measured.slope).max(axis=0) > 1e-9 * np.abs(values).max(axis=0)
        if self.spare < _FEWEST_SPARE or not moves.any():
            return found
        measured = _Rotated(*(part[:, moves] for part in measured))
        change = np.vstack([measured.slope, measured.rest])
        noise = np.sum(change**2, axis=0) / np.sum(self.visits - 1)
        components = np.array([noise, measured.level.var(axis=0) / self.visits.mean(), 0 * noise, 0 * noise])
        # Each round corrects for the columns' leverage, which matters only among few people.
        for _ in range(_ROUNDS_OF_FEW if len(self.visits) < _MANY_PEOPLE else _ROUNDS_OF_MANY):
            components = self._improved(measured, components, _LEAST_NOISE_SHARE * noise)
        found[:4, :, moves], found[4] = self._estimates(measured, self._whitening(components)), self.spare
        return np.where(self.is_estimable[:, None] & (found[2] > 0), found, np.nan)

    def _whitening(self, components: FloatArray) -> FloatArray:
        """People x regions of a, b and c: (a × level + b × slope, c × slope) is white, like the noise."""
        levels, both, slopes = self.derivatives.mT @ (components / components[0])
        scale = (levels - both**2 / slopes) ** -0.5
        return np.array([scale, -scale * both / slopes, slopes**-0.5])

    def _batches(self, measured: _Rotated, whitening: FloatArray) -> Iterator[_Batch]:
        rest_person = self.person[self.has_rest]
        step = max(_FAMILIES_AT_ONCE, _FAMILIES_OF_ONE_REGION // whitening.shape[2])
        for start, stop in pairwise([*_starts(self.family // step), len(self.family)]):
            people, rest = slice(start, stop), slice(*rest_person.searchsorted([start, stop]))
            columns, values = (
                _Rotated(x.level[people], x.slope[people], x.rest[rest]) for x in (self.columns, measured)
            )
            used = np.flatnonzero(np.vstack(columns).any(axis=0))
            own = whitening[:, people].mT[..., None]
            x = _whitened(own, *(part[:, used] for part in columns))
            y = _whitened(own, *(part.T[..., None] for part in values))
            yield _Batch(people, self.family[np.r_[people, people, rest_person[rest]]], used, x, y)

    def _fitted(
        self, measured: _Rotated, whitening: FloatArray
    ) -> Iterator[tuple[_Batch, FloatArray, FloatArray]]:
        """Each batch with its residuals in place of ``y``; then each region's inverse Gram matrix and fit."""
        gram = np.tile(self.ridge, (whitening.shape[2], 1, 1))
        moments = np.zeros((*gram.shape[:2], 1))
        for _, _, used, x, y in self._batches(measured, whitening):
            gram[:, used[:, None], used] += x.mT @ x
            moments[:, used] += x.mT @ y
        inverse = np.linalg.inv(gram)
        coefficients = inverse @ moments
        for batch in self._batches(measured, whitening):
            yield batch._replace(y=batch.y - batch.x @ coefficients[:, batch.used]), inverse, coefficients

    def _improved(self, measured: _Rotated, components: FloatArray, least: FloatArray) -> FloatArray:
        """One round of restricted iterative generalized least squares (Goldstein 1989), towards REML."""
        noise, whitening = components[0], self._whitening(components)
        gram, moments = np.zeros((len(noise), 4, 4)), np.zeros((len(noise), 4))
        gram[:, 0, 0] = np.sum(self.visits - 2)
        for (people, _, used, x, residuals), inverse, _ in self._fitted(measured, whitening):
            n, gain = people.stop - people.start, x @ (inverse[:, used[:, None], used] * noise[:, None, None])
            # The fit took a share of the variance with it, which is put back.
            squares = residuals[..., 0] ** 2 + np.einsum("rnp,rnp->rn", gain, x)
            products = (residuals[:, :n] * residuals[:, n : 2 * n])[..., 0]
            products += np.einsum("rnp,rnp->rn", gain[:, :n], x[:, n : 2 * n])
            targets = np.hstack([squares[:, :n], np.sqrt(2) * products, squares[:, n : 2 * n]])
            (a, b, c), (levels, both, slopes) = (
                whitening[:, people].mT[:, :, None],
                self.derivatives[..., people],
            )
            derivatives = np.dstack(
                [
                    a * a * levels + 2 * a * b * both + b * b * slopes,
                    np.sqrt(2) * c * (a * both + b * slopes),
                    c * c * slopes,
                ]
            )
            gram += derivatives @ derivatives.mT
            moments += (derivatives @ targets[..., None])[..., 0]
            moments[:, 0] += squares[:, 2 * n :].sum(axis=1)
        return _valid_solution(gram, moments, least)

    def _estimates(self, measured: _Rotated, whitening: FloatArray) -> list[FloatArray]:
        """Contrasts x regions: the value, its robust and modelled variances, and degrees of freedom."""
        sums, squares = np.zeros((3, 2, whitening.shape[2])), np.zeros(whitening.shape[2])
        for (_, family, used, x, residuals), inverse, coefficients in self._fitted(measured, whitening):
            values, whose = (
                self.contrasts @ coefficients[..., 0].T,
                1.0 * (np.unique(family)[:, None] == family),
            )
            squares += np.sum(residuals[..., 0] ** 2, axis=1)
            for index, contrast in enumerate(self.contrasts):
                influence = x @ (inverse @ contrast)[:, used, None]
                shares, pull = influence[..., 0] ** 2 @ whose.T, whose @ (influence * x)
                # A family's leverage along its own influence, which is all of it that the estimate feels.
                leverage = ratio(np.sum(pull @ inverse[:, used[:, None], used] * pull, axis=2), shares)
                robust = ((influence * residuals)[..., 0] @ whose.T) ** 2 * inflation(np.nan_to_num(leverage))
                sums[:, index] += np.sum([robust, shares, shares**2], axis=2)
        robust, shares, squared_shares = sums
        noise = squares / (len(self.person) - self.rank)
        return [values, robust, shares * noise, ratio(shares**2, squared_shares) - 1]


def _whitened(whitening: FloatArray, level: FloatArray, slope: FloatArray, rest: FloatArray) -> FloatArray:
    a, b, c = whitening
    return np.hstack([a * level + b * slope, c * slope, np.broadcast_to(rest, (len(a), *rest.shape[-2:]))])
