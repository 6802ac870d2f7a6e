"""``partial-pooling``: g(y) = α + Xβ + σ (γ_site + δ_site ε), where g is the logarithm for skewed sizes."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from neuroharm.plugin import FEWEST_DESCRIBED, BoolArray, DesignError, FloatArray, Harmonizer, Methods, Study
from neuroharm.plugin.linear import Design, follow_up_years, has_ages
from neuroharm.plugin.site_checks import age_caveats, refuse_aliased_visits, site_caveats
from neuroharm.plugin.site_privacy import is_exposed, keep_site_rows, with_round_knots, without_lone_levels
from neuroharm.plugin.stats import ratio, row_blocks, scans_only
from neuroharm_plugins.partial_pooling.estimation import Summary, summarize
from neuroharm_plugins.partial_pooling.scale import changed, needs_logarithm, on_scale
from neuroharm_plugins.partial_pooling.shrinkage import Estimates, Prior
from neuroharm_plugins.references import EFRON


class PartialPooling(Harmonizer):
    """Removes as much of each site's difference in mean and spread as its controls bear out."""

    feeds_classifiers = False
    keeps_change = True

    def learn(self, study: Study) -> None:
        light, years = scans_only(study), follow_up_years(study)
        design = with_round_knots(Design.curved(study), study)
        refuse_aliased_visits(light, years)
        design.refuse_aliased(Design(design.coder).fit(light))
        self.design_ = design.to_state()
        self.is_signed_ = np.fmin.reduce(study.values) < 0
        self.is_logged_ = needs_logarithm(study, self.is_signed_)

        sites, correlations = summarize(study, design, years, self.is_logged_)
        if np.isnan(sites.sd).all() and sites.counts.any():
            raise DesignError(
                "There are too few controls to estimate a variance beside the sites and covariates. "
                "Use --harmonizer sequential, or fewer covariates."
            )
        self.sd_, self.scatter_ = sites.sd, sites.scatter
        spreads, self.log_spread_ = sites.log_spreads(self.scatter_).centred(sites.counts)
        self.spread_prior_ = Prior.of(spreads.with_long_left_tail(), correlations[1])._asdict()
        scale = self._scales(spreads)
        self.common_variance_ = ratio(sites.counts.sum(axis=0), np.sum(sites.counts * scale**2, axis=0))
        offsets, centre = self._levels(sites, scale).centred(sites.counts * ~is_exposed(sites.counts))
        self.offset_prior_ = Prior.of(offsets, correlations[0])._asdict()

        # Slopes that rest on too few people would show their values. The last is the change per year.
        slopes = np.where(np.isnan(centre), 0.0, sites.slopes)
        slopes[-1] *= study.first_scans(years > 0).sum() >= FEWEST_DESCRIBED
        self.centre_, self.slopes_ = without_lone_levels(design, study, centre * self.sd_, slopes)
        self.counts_ = sites.counts
        self.location_, self.scale_, self.known_ = self._effects(sites, offsets, scale)

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        controls = scans_only(self.aligned(data)).controls()
        is_new = ~controls.site.is_in(*self.sites_)
        began_elsewhere = np.isin(controls.person, controls.person[controls.is_first_scan & ~is_new])
        if follow_up_years(controls)[is_new & began_elsewhere].any():
            raise DesignError(
                "Controls at the new site are later visits of people first scanned at a known one, so "
                "adapting would remove their change with the scanner. Fit the model again, on all visits."
            )
        return super().adapt(data)

    def learn_sites(self, study: Study) -> None:
        design, years = Design.from_state(self.design_), follow_up_years(study)
        sites = summarize(study, design, years, self.is_logged_, self.slopes_).summary
        value, error = sites.log_spreads(self.scatter_)
        scale = self._scales(Estimates(value - self.log_spread_, error))
        value, error = self._levels(sites, scale)
        location, scale, known = self._effects(
            sites, Estimates(value - self.centre_ / self.sd_, error), scale
        )
        self.location_, self.scale_ = np.vstack([self.location_, location]), np.vstack([self.scale_, scale])
        self.known_, self.counts_ = np.vstack([self.known_, known]), np.vstack([self.counts_, sites.counts])

    def drop_sites(self, keep: BoolArray) -> None:
        keep_site_rows(self, keep, "location_", "scale_", "known_", "counts_")

    def harmonize(self, study: Study) -> FloatArray:
        site, design = self.site_rows(study), Design.from_state(self.design_).matrix(study)
        stretch = 1 / self.scale_ - 1
        shift = np.nan_to_num(stretch * self.centre_ + self.sd_ * self.location_ / self.scale_)
        harmonized = np.empty(study.values.shape)
        for rows in row_blocks(harmonized):
            change = on_scale(study.values[rows], self.is_logged_)
            change -= design[rows] @ self.slopes_[:-1]
            change *= stretch[site[rows]]
            change -= shift[site[rows]]
            harmonized[rows] = changed(study.values[rows], change, self.is_logged_, self.is_signed_)
        return harmonized

    def caveats(self, study: Study) -> Iterator[str]:
        yield from site_caveats(study, self.sites_, self.counts_, self.known_)
        if has_ages(study) and len(self.sites_) > 1:
            yield from age_caveats(study, self.reference_sample_.ages)

    def methods(self) -> Methods:
        return Methods(
            "Each region was regressed on site and the covariates in the controls, on a log scale if it was "
            "a size whose SD exceeded a quarter of its mean. Each site's differences in mean and in spread "
            "were shrunk toward zero by empirical Bayes (Efron and Morris, 1973), and removed from all of "
            "its scans by a map that keeps sizes positive. Covariate effects were kept.",
            (EFRON,),
        )

    def _scales(self, spreads: Estimates) -> FloatArray:
        return np.exp(Prior(**self.spread_prior_).posterior(spreads.with_long_left_tail()))

    def _levels(self, sites: Summary, scale: FloatArray) -> Estimates:
        """In pooled SDs. A lone control gives none: it would be that person's own value."""
        value = np.where(sites.counts > 1, sites.levels / self.sd_, np.nan)
        variance = self.common_variance_ * scale**2
        return Estimates(value, sites.level_errors * sites.design_effects * variance + 0 * value)

    def _effects(
        self, sites: Summary, offsets: Estimates, scale: FloatArray
    ) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Sites x regions: γ, δ, and whether the cell is harmonized."""
        has_estimates = (sites.counts > 1).any(axis=1, keepdims=True)
        moved = (sites.counts > 0) & has_estimates & ~np.isnan(self.centre_)
        location = Prior(**self.offset_prior_).posterior(offsets)
        is_constant = (sites.counts == 0) & ~np.isnan(sites.levels)
        return np.where(moved, location, 0.0), np.where(moved, scale, 1.0), moved | is_constant
