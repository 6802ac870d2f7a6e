"""``sequential``: Eq. 1 of Zhang et al. (2016), for any number of sites and with covariates."""

import numpy as np

from neuroharm.plugin import DesignError, FloatArray, Harmonizer, Study, listing
from neuroharm.plugin.linear import CovariateCoder, indicators, least_squares


class Sequential(Harmonizer):
    """Subtracts one offset per site and region, estimated on controls beside their covariates."""

    def learn(self, study: Study) -> None:
        sites = indicators(study.site, self.sites_)
        levels = np.empty((len(self.sites_), len(study.regions)))
        for block in study.blocks:
            design = np.hstack([sites, CovariateCoder.of(study, block.covariates).matrix(study)])
            levels[:, block.regions] = least_squares(design, study.values[:, block.regions])[: len(levels)]
        self.offsets_ = levels - sites.mean(axis=0) @ levels

    def harmonize(self, study: Study) -> FloatArray:
        site = study.site.codes_in(self.sites_)
        if (site < 0).any():
            raise DesignError(f"No controls were seen at {listing(study.site[site < 0].present)}.")
        return study.values - self.offsets_[site]
