"""``sequential``: Eq. 1 of Zhang et al. (2016), for any number of sites and with covariates."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, Harmonizer, Methods, Study
from neuroharm.plugin.linear import CovariateCoder, Design
from neuroharm.plugin.site_checks import site_caveats
from neuroharm.plugin.site_privacy import (
    keep_site_rows,
    shared_centre,
    without_lone_cells,
    without_lone_levels,
)
from neuroharm_plugins.references import ZHANG


class Sequential(Harmonizer):
    """Subtracts one offset per site and region, estimated on controls beside their covariates."""

    only_shifts_sites = True

    def learn(self, study: Study) -> None:
        design = Design.of(study)
        regression = design.fit(study)
        design.refuse_aliased(regression)
        self.coder_ = design.coder.to_state()
        centre = shared_centre(regression) if len(self.sites_) > 1 else regression.levels[0]
        self.offsets_, self.known_ = _offsets(regression.levels, centre)
        self.centre_, self.slopes_ = without_lone_levels(design, study, centre, regression.slopes)
        self.counts_ = regression.counts

    def learn_sites(self, study: Study) -> None:
        regression = Design(CovariateCoder(**self.coder_)).fit(study)
        regression.slopes = self.slopes_
        offsets, known = _offsets(regression.levels, self.centre_)
        self.offsets_ = np.vstack([self.offsets_, offsets])
        self.known_ = np.vstack([self.known_, known])
        self.counts_ = np.vstack([self.counts_, regression.counts])

    def drop_sites(self, keep: BoolArray) -> None:
        keep_site_rows(self, keep, "offsets_", "known_", "counts_")

    def get_state(self) -> dict[str, Any]:
        return without_lone_cells(super().get_state(), offsets_=0.0)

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


def _offsets(levels: FloatArray, centre: FloatArray) -> tuple[FloatArray, BoolArray]:
    offsets = levels - centre
    known = ~np.isnan(offsets)
    return np.where(known, offsets, 0.0), known
