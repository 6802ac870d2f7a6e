"""The fitted distributions of regions that share their covariates."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, IntArray, Study
from neuroharm.plugin.stats import region_blocks
from neuroharm_plugins.gp.basis import Basis
from neuroharm_plugins.gp.mixed import SortedDesign
from neuroharm_plugins.gp.posterior import Posterior
from neuroharm_plugins.gp.site_priors import SitePriors
from neuroharm_plugins.gp.tails import Tails
from neuroharm_plugins.gp.versions import Versions
from neuroharm_plugins.gp.warp import Warp

# Saved models depend on these two. The noise SD is in the region's overall SDs, and its variance grows by
# the second for each squared SD that a covariate lies outside its training range.
LOG_SD_RANGE = (-7.0, 3.0)
_WIDENING = 0.25


@dataclass(frozen=True, eq=False)
class Norms:
    regions: IntArray
    """Their positions among the model's regions."""
    basis: Basis
    warp: Warp
    mean: Posterior
    spread: Posterior
    tails: Tails
    priors: SitePriors
    versions: Versions | None = None
    """Published norms have these in place of their training sites."""

    def designs(
        self, study: Study, order: IntArray, sites: IntArray, n_sites: int
    ) -> tuple[SortedDesign, SortedDesign]:
        """For the mean and the spread of the scans in ``order``, which sorts them into ``sites``."""
        for_mean, for_spread = self.basis.for_mean(study), self.basis.for_spread(study)
        return SortedDesign(for_mean.matrix[order], sites, n_sites), SortedDesign(
            for_spread.matrix[order], sites, n_sites
        )

    def predictions(self, study: Study, sites: IntArray) -> Iterator[tuple[Any, "Prediction"]]:
        """For each block of regions, an index into scans x regions arrays, and its cells' distributions."""
        order = np.argsort(sites, kind="stable")
        designs = self.designs(study, order, sites[order], self.mean.offsets.shape[1])
        widening = 1 + _WIDENING * self.basis.excess(study)[order]
        versions = self.versions.of_scans(study, sites)[order] if self.versions else None
        for block in region_blocks(len(self.regions), len(order)):
            yield np.ix_(order, self.regions[block]), Prediction(self, block, *designs, widening, versions)

    def keep_regions(self, keep: BoolArray) -> Self:
        """``keep`` covers all the model's regions."""
        own = keep[self.regions]
        return replace(
            self,
            regions=np.cumsum(keep)[self.regions[own]] - 1,
            warp=Warp(*(part[own] for part in vars(self.warp).values())),
            mean=self.mean.keep_regions(own),
            spread=self.spread.keep_regions(own),
            tails=replace(self.tails, shape=self.tails.shape[own]),
            versions=self.versions and self.versions.keep_regions(own),
        )

    def keep_sites(self, keep: BoolArray) -> Self:
        return replace(
            self,
            mean=self.mean.keep_sites(keep),
            spread=self.spread.keep_sites(keep),
            versions=self.versions and self.versions.keep_sites(keep),
        )

    def to_state(self) -> dict[str, Any]:
        parts = {name: vars(getattr(self, name)) for name in ("warp", "tails", "priors")}
        nested = {name: getattr(self, name).to_state() for name in ("basis", "mean", "spread")}
        return {"regions": self.regions, "versions": self.versions and vars(self.versions), **parts, **nested}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        mean = Posterior.from_state(state["mean"])
        return cls(
            state["regions"],
            Basis.from_state(state["basis"]),
            Warp(**state["warp"]),
            mean,
            Posterior.from_state(state["spread"]),
            Tails(**state["tails"]),
            SitePriors(**state["priors"])
            if "priors" in state
            else SitePriors.assumed(mean.coefficients.shape[1]),
            Versions(**state["versions"]) if state.get("versions") else None,
        )


@dataclass(frozen=True, eq=False)
class Prediction:
    """Its methods take and return regions x scans."""

    norms: Norms
    block: slice
    mean_design: SortedDesign
    spread_design: SortedDesign
    widening: FloatArray
    versions: IntArray | None

    def z(self, values: FloatArray) -> FloatArray:
        return self._z_and_slope(values)[0]

    def slope(self, values: FloatArray) -> FloatArray:
        return self._z_and_slope(values)[1]

    def values(self, z: FloatArray) -> FloatArray:
        # One z for all scans, as for a median or a centile, needs only one inversion.
        z = z[:, :1] if (z == z[:, :1]).all() else z
        warped = self._mean() + self._sd() * self.norms.tails.invert(z, self.block)
        return self.norms.warp.invert(warped, self.block)

    def harmonized(self, values: FloatArray) -> FloatArray:
        """The values of the same centile where both site effects are zero."""
        norms, block, sites = self.norms, self.block, self.mean_design.sites
        mean = self._mean()
        residual = (norms.warp.apply(values, block)[0] - mean) * np.exp(
            -norms.spread.offsets[block][:, sites]
        )
        return norms.warp.invert(mean - norms.mean.offsets[block][:, sites] + residual, block)

    def _z_and_slope(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        warped, warp_slope = self.norms.warp.apply(values, self.block)
        sd = self._sd()
        z, tail_slope = self.norms.tails.apply((warped - self._mean()) / sd, self.block)
        return z, tail_slope * warp_slope / sd

    def _mean(self) -> FloatArray:
        mean, versions = self.norms.mean.predict(self.mean_design, self.block), self.norms.versions
        return mean + versions.offsets[self.block][:, self.versions] if versions else mean

    def _sd(self) -> FloatArray:
        """The denominator of Eq. 1 in Nunes et al. (2020), with the noise variance's posterior mean."""
        spread, design, block = self.norms.spread, self.spread_design, self.block
        noise = np.exp(
            2 * (spread.predict(design, block).clip(*LOG_SD_RANGE) + spread.variance(design, block))
        )
        variance = self.norms.mean.variance(self.mean_design, block)
        if versions := self.norms.versions:
            narrowing = (versions.between[block] - versions.between[block, -1:])[:, self.versions]
            variance += narrowing * (self.norms.mean.anchoring[block][:, design.sites] == 0)
        return np.sqrt(variance + self.widening * noise)
