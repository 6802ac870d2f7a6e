"""Covariates as the features of a reduced-rank Gaussian process, shared by all regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg import helmert

from neuroharm.plugin import AGE, SEX, FloatArray, IntArray, Study
from neuroharm.plugin.linear import indicators
from neuroharm.plugin.normative import person_weights
from neuroharm.plugin.site_privacy import with_lone_levels_merged

_KNOTS = 10
_AGE_RANK, _OTHER_RANK = 7, 4
_LENGTHSCALE_IN_RANGES = 0.75
_KNEE_IN_MEAN_AGES = 0.1
# Saved models depend on these three: they say which of the age features the smaller terms take.
_BY_SEX_RANK, _BY_SEX_LINE = 2, 0.3
_SPREAD_RANK = 3


@dataclass(frozen=True, eq=False)
class Curve:
    """A numeric covariate: a straight line, and the Nyström features of a Matérn 5/2 kernel."""

    name: str
    low: float
    high: float
    knee: float | None
    """Age is taken as asinh(age / knee): a logarithm that is also defined at and below zero."""
    centre: float
    spread: float
    lengthscale: float
    knots: FloatArray
    projection: FloatArray
    """Knots x features, largest eigenvalue first."""
    offset: FloatArray
    """The features' training means."""

    @classmethod
    def of(cls, name: str, numbers: FloatArray, weights: FloatArray, low: float, high: float) -> Self:
        """``weights`` sum to one."""
        knee = _KNEE_IN_MEAN_AGES * float(weights @ numbers) if name == AGE and numbers.min() >= 0 else None
        bent, ends = _bend(numbers, knee), _bend(np.array([low, high]), knee)
        centre = float(weights @ bent)
        spread = float(np.sqrt(weights @ (bent - centre) ** 2))
        knots = (np.linspace(ends[0], ends[1], _KNOTS) - centre) / spread
        lengthscale = float(_LENGTHSCALE_IN_RANGES * np.ptp(knots))
        eigenvalues, vectors = np.linalg.eigh(_matern(knots, knots, lengthscale))
        projection = (vectors * np.sign(vectors[0]) / np.sqrt(eigenvalues))[:, ::-1]
        projection = projection[:, : _AGE_RANK if name == AGE else _OTHER_RANK].copy()
        offset = weights @ _matern((bent - centre) / spread, knots, lengthscale) @ projection
        return cls(name, low, high, knee, centre, spread, lengthscale, knots, projection, offset)

    def position(self, numbers: FloatArray) -> FloatArray:
        return (_bend(numbers, self.knee) - self.centre) / self.spread

    def features(self, position: FloatArray) -> FloatArray:
        return _matern(position, self.knots, self.lengthscale) @ self.projection - self.offset


def _bend(numbers: FloatArray, knee: float | None) -> FloatArray:
    return numbers if knee is None else np.arcsinh(numbers / knee)


def _matern(left: FloatArray, right: FloatArray, lengthscale: float) -> FloatArray:
    distance = np.sqrt(5) * np.abs(left[:, None] - right) / lengthscale
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


@dataclass(frozen=True, eq=False)
class Features:
    matrix: FloatArray
    """Scans x features. The first is the constant."""
    terms: IntArray
    """Features of one term share a prior variance. The constant is term 0."""

    @classmethod
    def of(cls, terms: Sequence[FloatArray]) -> Self:
        return cls(np.hstack(terms), np.repeat(np.arange(len(terms)), [term.shape[1] for term in terms]))


@dataclass(frozen=True, eq=False)
class Basis:
    curves: tuple[Curve, ...]
    shares: Mapping[str, Mapping[str, float]]
    """Each categorical covariate's levels, and their shares of the controls."""

    @classmethod
    def of(cls, study: Study, names: Sequence[str], ranges: Mapping[str, tuple[float, float]]) -> Self:
        """Covariates that are constant in ``study`` get no features, nor does a level that one person has."""
        curves, shares, weights, study = [], {}, person_weights(study), with_lone_levels_merged(study)
        weights /= weights.sum()
        for name in sorted(names):
            if name in ranges:
                if np.ptp(study.numbers(name)):
                    curves.append(Curve.of(name, study.numbers(name), weights, *ranges[name]))
            else:
                factor = study.factor(name)
                totals = np.bincount(factor.codes_in(factor.present), weights)
                shares[name] = dict(zip(factor.present, totals.tolist(), strict=True))
        return cls(tuple(curves), shares)

    def for_mean(self, study: Study) -> Features:
        terms = [np.ones((len(study), 1))]
        levels = self._levels(study)
        for curve in self.curves:
            position = curve.position(study.numbers(curve.name))
            smooth = curve.features(position)
            terms += [position[:, None], smooth]
            if curve.name == AGE and SEX in levels:
                by_age = np.column_stack([position * _BY_SEX_LINE, smooth[:, :_BY_SEX_RANK]])
                terms.append((levels[SEX][:, :, None] * by_age[:, None]).reshape(len(study), -1))
        return Features.of([*terms, *levels.values()])

    def for_spread(self, study: Study) -> Features:
        """Coarser than the mean's, and level beyond the training range."""
        terms = [np.ones((len(study), 1))]
        for curve in self.curves:
            position = curve.position(study.numbers(curve.name).clip(curve.low, curve.high))
            terms.append(position[:, None])
            if curve.name == AGE:
                terms.append(curve.features(position)[:, :_SPREAD_RANK])
        return Features.of([*terms, *self._levels(study).values()])

    def excess(self, study: Study) -> FloatArray:
        """Each scan's squared distance from the training ranges, in SDs of the covariates.

        A level that was not learnt counts as one SD.
        """
        total = np.zeros(len(study))
        for name, shares in self.shares.items():
            total += ~study.factor(name).is_in(*shares)
        for curve in self.curves:
            numbers = study.numbers(curve.name)
            inside = numbers.clip(curve.low, curve.high)
            # A logarithm alone would make light of old ages. A quarter of the range is about an SD.
            plain = 4 * (numbers - inside) / (curve.high - curve.low)
            total += np.maximum(plain**2, (curve.position(numbers) - curve.position(inside)) ** 2)
        return total

    def _levels(self, study: Study) -> dict[str, FloatArray]:
        """Orthonormal contrasts, so that the prior treats all levels alike whatever their names.

        A level that was not learnt lies midway between the others.
        """
        columns = {}
        for name, shares in self.shares.items():
            if len(shares) > 1:
                centred = indicators(study.factor(name), list(shares)) - list(shares.values())
                columns[name] = centred @ helmert(len(shares)).T
        return columns

    def to_state(self) -> dict[str, Any]:
        return {"curves": [vars(curve) for curve in self.curves], "shares": self.shares}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(tuple(Curve(**curve) for curve in state["curves"]), state["shares"])
