"""``sequential``: Eq. 1 of Zhang et al. (2016), for any number of sites and with covariates."""

from collections.abc import Iterable

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, Harmonizer, Methods, Study
from neuroharm.plugin.linear import CovariateCoder, Design
from neuroharm.plugin.site_checks import site_caveats
from neuroharm_plugins.references import ZHANG


class Sequential(Harmonizer):
    """Subtracts one offset per site and region, estimated on controls beside their covariates."""

    only_shifts_sites = True

    def learn(self, study: Study) -> None:
        design = Design.of(study)
        regression = design.fit(study)
        design.refuse_aliased(regression)
        self.coder_, self.slopes_ = design.coder.to_state(), regression.slopes
        self.centre_ = regression.centre if len(self.sites_) > 1 else regression.levels[0]
        self.offsets_, self.known_ = self._offsets(regression.levels)
        self.counts_ = regression.counts

    def learn_sites(self, study: Study) -> None:
        regression = Design(CovariateCoder(**self.coder_)).fit(study)
        regression.slopes = self.slopes_
        offsets, known = self._offsets(regression.levels)
        self.offsets_ = np.vstack([self.offsets_, offsets])
        self.known_ = np.vstack([self.known_, known])
        self.counts_ = np.vstack([self.counts_, regression.counts])

    def _offsets(self, levels: FloatArray) -> tuple[FloatArray, BoolArray]:
        offsets = levels - self.centre_
        known = ~np.isnan(offsets)
        return np.where(known, offsets, 0.0), known

    def harmonize(self, study: Study) -> FloatArray:
        offsets = self.offsets_[self.site_rows(study)]
        return np.subtract(study.values, offsets, out=offsets)

    def caveats(self, study: Study) -> Iterable[str]:
        return site_caveats(study, self.sites_, self.counts_, self.known_)

    def methods(self) -> Methods:
        return Methods(
            "Each region was regressed on site and the covariates in the controls, and each site's offset "
            "from the controls' mean was subtracted from all of its scans (the sequential method of Zhang et "
            "al., 2016). Covariate effects were kept.",
            (ZHANG,),
        )
