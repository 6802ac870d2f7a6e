"""What a model keeps of one regression, for the mean or for the log of the spread."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm_plugins.gp.mixed import SortedDesign
from neuroharm_plugins.gp.scans import FEWEST_PEOPLE

# The mean features of fewer people could give away their ages.
_FEWEST_FOR_FEATURES = 5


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
        few = people.max(axis=0) < _FEWEST_FOR_FEATURES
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

    def predict(self, design: SortedDesign, block: slice) -> FloatArray:
        return design.predict(self.coefficients[block], self.offsets[block])

    def variance(self, design: SortedDesign, block: slice) -> FloatArray:
        anchors = self.anchoring[block, :, None] * self.site_means
        return design.variance(self.covariance[block], anchors, self.offset_variances[block]).clip(min=0)
