"""The fitted distributions of regions that share their covariates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from neuroharm.plugin import FloatArray, IntArray, Study
from neuroharm_plugins.gp.basis import Basis
from neuroharm_plugins.gp.fitting import region_blocks, trust, median
from neuroharm_plugins.gp.mixed import Design, Posterior
from neuroharm_plugins.gp.warps import apply_tails, bow, invert_tails, unwarp
from .tune import T


@dataclass(frozen=True, eq=False)
class Norms:
    regions: IntArray
    basis: Basis
    centre: FloatArray
    scale: FloatArray
    skew: FloatArray
    tails: FloatArray
    mean: Posterior
    spread: Posterior

    def designs(self, study, sites, n_sites):
        return [Design(f(study).matrix, sites, n_sites) for f in (self.basis.for_mean, self.basis.for_spread)]

    def warp(self, values, block):
        u = (values - self.centre[block, None]) / self.scale[block, None]
        bowed, slope = bow(u)
        return u + self.skew[block, None] * bowed, (1 + self.skew[block, None] * slope) / self.scale[block, None]

    def unwarp(self, warped, block):
        return self.centre[block, None] + self.scale[block, None] * unwarp(warped, self.skew[block, None])

    def convert(self, what, study, sites, cells, out):
        order = np.argsort(sites, kind="stable")
        scans = study.with_values(study.values).take(order)
        designs = self.designs(scans, sites[order], self.mean.offsets.shape[1])
        excess = self.basis.excess(scans)
        for block in region_blocks(len(self.regions), len(order)):
            where = np.ix_(order, self.regions[block])
            given = np.ascontiguousarray(cells[where].T)
            mean, variance = self.mean.predict(designs[0], block)
            log_sd, log_sd_variance = self.spread.predict(designs[1], block)
            sd = np.sqrt(variance + np.exp(2 * log_sd.clip(-7, 3) + 2 * T.sv * log_sd_variance) * (1 + 0.25 * excess))
            if what == "values":
                result = self.unwarp(mean + sd * invert_tails(given, self.tails[block]), block)
            else:
                warped, slope = self.warp(given, block)
                z, tail_slope = apply_tails((warped - mean) / sd, self.tails[block])
                result = z if what == "z" else tail_slope * slope / sd
                if what == "harmonized":
                    own = self.mean.offsets[block][:, sites[order]]
                    result = self.unwarp(mean - own + (warped - mean) * np.exp(-self.spread.offsets[block][:, sites[order]]), block)
            out[where] = result.T

    def with_sites(self, study, sites, n_sites, shares):
        designs = self.designs(study, sites, n_sites)
        warped = self.warp(study.values[:, self.regions].T, slice(None))[0]
        left = np.nan_to_num(warped - self.mean.coefficients @ designs[0].matrix.T)
        counts = ~np.isnan(warped) * shares
        precision = np.exp(-2 * self.spread.coefficients @ designs[1].matrix.T)
        variances = 1 / (designs[0].site_sums(counts * precision)[:, :, 0] + 1 / self.mean.offset_variances[:, -1:])
        offsets = designs[0].site_sums(counts * precision * left)[:, :, 0] * variances
        return replace(self, mean=self.mean.with_sites(offsets, variances, designs[0].site_means()),
            spread=self.spread.with_sites(0 * offsets, 0 * offsets + self.spread.offset_variances[:, -1:], designs[1].site_means()))

    def to_state(self):
        return {**vars(self), "basis": self.basis.to_state(), "mean": vars(self.mean), "spread": vars(self.spread)}

    @classmethod
    def from_state(cls, state):
        return cls(**{**state, "basis": Basis.from_state(state["basis"]), "mean": Posterior(**state["mean"]), "spread": Posterior(**state["spread"])})
