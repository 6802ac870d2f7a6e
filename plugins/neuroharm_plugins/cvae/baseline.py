"""The linear part of the model: covariate effects and site offsets, which the network need not learn.

Keeping site here, and additive, is what lets a fitted model take a new site from a few controls.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from neuroharm.plugin import DesignError, Factor, FloatArray, listing
from neuroharm.plugin.linear import LinearModel, indicators

_LEAST_FREEDOM = 3
# A site offset's prior is worth this many controls: at least, at most, and where one site gives no evidence.
_PRIOR_LEAST, _PRIOR_MOST, _PRIOR_GUESS = 0.1, 50.0, 2.0


@dataclass(frozen=True, eq=False)
class Baseline:
    """Every array's last axis is regions."""

    centre: FloatArray
    scale: FloatArray
    slopes: FloatArray
    sites: tuple[str, ...]
    offsets: FloatArray
    counts: FloatArray
    """The controls behind each site's offset."""
    prior: FloatArray
    """How many controls' worth of belief pulls an offset to zero: noise over between-site variance."""

    @classmethod
    def fit(cls, values: FloatArray, covariates: FloatArray, site: Factor, names: Sequence[str]) -> Self:
        """Covariate effects within sites, and how much sites differ. :meth:`with_sites` adds the offsets."""
        measured = ~np.isnan(values)
        n = measured.sum(axis=0)
        model = LinearModel(values, covariates, site.codes_in(site.present))
        levels, counts = np.nan_to_num(model.levels), indicators(site, site.present).T @ measured
        freedom = n - np.count_nonzero(counts, axis=0) - covariates.shape[1]
        if (starved := freedom < _LEAST_FREEDOM).any():
            raise DesignError(
                f"Too few controls have a value in {listing(np.compress(starved, names))} for cvae to learn "
                "their sites and covariates. Leave those regions out, or use --normative-model gp."
            )
        noise = model.squares.sum(axis=0) / freedom

        centre = (counts * levels).sum(axis=0) / n
        # The one-way analysis-of-variance estimate of the variance between sites.
        excess = (counts * (levels - centre) ** 2).sum(axis=0) - (len(levels) - 1) * noise
        between = excess / np.maximum(n - (counts**2).sum(axis=0) / n, 1)
        prior = np.divide(noise, between, out=np.full_like(noise, _PRIOR_MOST), where=between > 0)
        prior = (
            prior.clip(_PRIOR_LEAST, _PRIOR_MOST) if len(levels) > 1 else np.full_like(noise, _PRIOR_GUESS)
        )
        scale = np.where(noise > (1e-12 * centre) ** 2, np.sqrt(noise), 1.0)
        none = np.empty((0, values.shape[1]))
        return cls(centre, scale, model.slopes, (), none, none, prior)

    def with_sites(
        self, values: FloatArray, covariates: FloatArray, site: Factor, names: Sequence[str]
    ) -> Self:
        """With an offset for each named site, from these controls."""
        residuals = values - self.centre - covariates @ self.slopes
        membership = indicators(site, names)
        counts = membership.T @ ~np.isnan(residuals)
        offsets = membership.T @ np.nan_to_num(residuals) / (counts + self.prior)
        return replace(
            self,
            sites=(*self.sites, *names),
            offsets=np.vstack([self.offsets, offsets]),
            counts=np.vstack([self.counts, counts]),
        )

    def effects(self, covariates: FloatArray, site: Factor) -> FloatArray:
        return covariates @ self.slopes + indicators(site, self.sites) @ self.offsets

    def inflation(self, site: Factor) -> FloatArray:
        """How much the uncertainty of its site's offset adds to a new scan's variance, as a factor."""
        return 1 + 1 / (indicators(site, self.sites) @ self.counts + self.prior)
