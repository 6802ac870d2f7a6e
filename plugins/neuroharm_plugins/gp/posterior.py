"""What a model keeps of one regression, for the mean or for the log of the spread."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from neuroharm.plugin import FEWEST_DESCRIBED, BoolArray, FloatArray
from neuroharm_plugins.gp.mixed import SortedDesign
from neuroharm_plugins.gp.scans import FEWEST_PEOPLE


class Trend(NamedTuple):
    """How an adapted site departs from the common curves, along the directions that its controls showed.

    Features here are those after the constant.
    """

    centre: FloatArray
    """The site's mean features, where the trend is zero."""
    directions: FloatArray
    """Features x directions."""
    unlearnt: FloatArray
    """Features x features: the prior covariance of all other directions, in units of ``noise``."""
    noise: FloatArray
    """Each region's noise variance."""
    coefficients: FloatArray
    """Regions x directions."""
    covariance: FloatArray
    """For each region, of its offset and its coefficients. It covers the error of the common curves."""

    def predict(self, features: FloatArray, block: slice) -> FloatArray:
        return self.coefficients[block] @ ((features - self.centre) @ self.directions).T

    def variance(self, features: FloatArray, block: slice) -> FloatArray:
        centred = features - self.centre
        design = np.column_stack([np.ones(len(centred)), centred @ self.directions])
        learnt = np.sum((self.covariance[block] @ design.T) * design.T, axis=1)
        return learnt + self.noise[block, None] * np.sum((centred @ self.unlearnt) * centred, axis=1)

    def keep_regions(self, keep: BoolArray) -> "Trend":
        return self._replace(**{name: getattr(self, name)[keep] for name in self._fields[3:]})


@dataclass(frozen=True, eq=False)
class Posterior:
    """The last site stands for every site that the model has not seen."""

    coefficients: FloatArray
    """Regions x features."""
    covariance: FloatArray
    """Regions x the upper triangle of the coefficients' covariance, row by row."""
    offsets: FloatArray
    """Regions x sites."""
    offset_variances: FloatArray
    """Regions x sites, given the coefficients. The last is the variance between sites."""
    anchoring: FloatArray
    """Regions x sites: how far the offset rests on the site's own controls, from 0 to 1."""
    site_means: FloatArray
    """Sites x features: where the offset makes up for an error in the coefficients."""
    trends: Mapping[int, Trend] = field(default_factory=dict)
    """By site."""

    @classmethod
    def without_sites(cls, coefficients: FloatArray, covariance: FloatArray, between: FloatArray) -> Self:
        zeros = np.zeros((len(between), 1))
        return cls(
            coefficients, covariance, zeros, between[:, None], zeros, np.zeros((1, coefficients.shape[1]))
        )

    @property
    def between(self) -> FloatArray:
        return self.offset_variances[:, -1:]

    def with_sites(
        self,
        offsets: FloatArray,
        variances: FloatArray,
        priors: FloatArray,
        means: FloatArray,
        people: FloatArray,
    ) -> Self:
        """Add sites. ``means`` is sites x features, and the other arrays are regions x sites."""
        known, site_means = people >= FEWEST_PEOPLE, means.copy()
        # The mean features of fewer people could give away their ages.
        few = people.max(axis=0) < FEWEST_DESCRIBED
        site_means[few, 1:] = 0.0

        def added(old: FloatArray, new: FloatArray) -> FloatArray:
            return np.hstack([old[:, :-1], np.where(known, new, old[:, -1:]), old[:, -1:]])

        return replace(
            self,
            offsets=added(self.offsets, offsets),
            offset_variances=added(self.offset_variances, variances),
            anchoring=added(self.anchoring, 1 - variances / priors),
            site_means=np.vstack([self.site_means[:-1], site_means, self.site_means[-1:]]),
        )

    def with_site(
        self, offsets: FloatArray, variances: FloatArray, means: FloatArray, people: FloatArray
    ) -> Self:
        """Add one adapted site, whose prior was at least as wide as the training sites'."""
        return self.with_sites(offsets, variances, self.between + offsets**2 + variances, means[None], people)

    def with_unlearnt_site(self) -> Self:
        zeros = np.zeros(self.between.shape)
        return self.with_site(zeros, zeros, self.site_means[-1], zeros)

    def with_trend(self, trend: Trend) -> Self:
        """For the site that was added last."""
        return replace(self, trends={**self.trends, self.offsets.shape[1] - 2: trend})

    def keep_regions(self, keep: BoolArray) -> Self:
        names = ("coefficients", "covariance", "offsets", "offset_variances", "anchoring")
        trends = {site: trend.keep_regions(keep) for site, trend in self.trends.items()}
        return replace(self, trends=trends, **{name: getattr(self, name)[keep] for name in names})

    def keep_sites(self, keep: BoolArray) -> Self:
        own, place = np.append(keep, True), np.cumsum(keep) - 1
        columns = {name: getattr(self, name)[:, own] for name in ("offsets", "offset_variances", "anchoring")}
        trends = {int(place[site]): trend for site, trend in self.trends.items() if keep[site]}
        return replace(self, trends=trends, site_means=self.site_means[own], **columns)

    def predict(self, design: SortedDesign, block: slice) -> FloatArray:
        predicted = design.predict(self.coefficients[block], self.offsets[block])
        for site, trend in self.trends.items():
            predicted[:, design.spans[site]] += trend.predict(design.matrix[design.spans[site], 1:], block)
        return predicted

    def variance(self, design: SortedDesign, block: slice) -> FloatArray:
        anchors = self.anchoring[block, :, None] * self.site_means
        variance = design.variance(self.covariance[block], anchors, self.offset_variances[block])
        for site, trend in self.trends.items():
            variance[:, design.spans[site]] = trend.variance(design.matrix[design.spans[site], 1:], block)
        return variance.clip(min=0)

    def variance_at(self, features: FloatArray) -> FloatArray:
        """Of each region's common curve, at one point."""
        rows, columns = np.triu_indices(len(features))
        return self.covariance @ (features[rows] * features[columns] * (2 - (rows == columns)))

    def typical_covariance(self, units: FloatArray) -> FloatArray:
        """Features x features: the mean over regions, each in its own units of variance."""
        rows, columns = np.triu_indices(self.coefficients.shape[1])
        square = np.empty((self.coefficients.shape[1],) * 2)
        square[rows, columns] = square[columns, rows] = (1 / units[:, 0]) @ self.covariance / len(units)
        return square

    def to_state(self) -> dict[str, Any]:
        return vars(self) | {"trends": {site: trend._asdict() for site, trend in self.trends.items()}}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Format 1 has no trends."""
        trends = {site: Trend(**trend) for site, trend in state.get("trends", {}).items()}
        return cls(**{**state, "trends": trends})
