"""``combat``: y = α + Xβ + σ (γ_site + δ_site ε), harmonized to α + Xβ + σ ε."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from neuroharm.plugin import DesignError, Study, UsageError, listing
from neuroharm.plugin.arrays import BoolArray, Factor, FloatArray, IntArray
from neuroharm.plugin.base import Methods
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.linear import Design, LinearModel, has_ages
from neuroharm.plugin.site_checks import age_caveats, site_caveats
from neuroharm.plugin.site_privacy import (
    is_exposed,
    keep_site_rows,
    shared_centre,
    with_round_knots,
    without_lone_cells,
    without_lone_levels,
)
from neuroharm.plugin.stats import ratio, row_blocks
from neuroharm_plugins.combat import shrinkage
from neuroharm_plugins.combat.covariance import FEWEST_CONTROLS, ScoreAdjustment
from neuroharm_plugins.combat.smoothing import smooth_slopes
from neuroharm_plugins.references import CHEN, FORTIN, JOHNSON, POMPONIO

DIAGNOSIS = "the diagnosis"
"""The covariate that carries a protected diagnosis. The space keeps it apart from any usual column."""

_FEW_REGIONS, _FEWEST_TO_SHARE = 50, 5


@dataclass(eq=False, repr=False)
class Combat(Harmonizer):
    """Removes a location and a scale per site and region, each shrunk toward the site's other regions."""

    empirical_bayes: Annotated[bool, Field(description="Shrink site effects across regions")] = True
    parametric: Annotated[
        bool, Field(description="Normal and inverse-gamma priors; if false, the other regions are the prior")
    ] = True
    mean_only: Annotated[bool, Field(description="Leave each site's spread as it is")] = False
    reference_site: Annotated[
        str | int | None, Field(description="Map every site onto this one, which stays unchanged")
    ] = None
    smooth_age: Annotated[bool, Field(description="Keep a smooth age curve, not a line (ComBat-GAM)")] = False
    age_knots: Annotated[int, Field(description="Knots of the age curve", ge=3, le=50)] = 10
    covariance: Annotated[bool, Field(description="Harmonize covariance between regions too (CovBat)")] = (
        False
    )
    covariance_share: Annotated[
        float, Field(description="Share of variance in the components that CovBat adjusts", gt=0, le=1)
    ] = 0.95
    protect_diagnosis: Annotated[
        bool,
        Field(description="Fit on everyone with diagnosis kept: for group statistics, never for classifiers"),
    ] = False

    # As for a file of format 1.
    has_exposed_ = False

    @property
    def uses_diagnosis(self) -> bool:
        return self.protect_diagnosis

    def aligned(self, data: Study | pd.DataFrame) -> Study:
        study = super().aligned(data)
        return with_diagnosis(study) if self.protect_diagnosis else study

    def learn(self, study: Study) -> None:
        study = with_diagnosis(study) if self.protect_diagnosis else study
        self.reference_ = self._reference_row()
        if self.smooth_age and not has_ages(study):
            raise UsageError("combat.smooth_age needs age, in numbers, among the covariates.")
        design = with_round_knots(Design.of(study, self.age_knots if self.smooth_age else None), study)
        self.design_ = design.to_state()
        self.age_range_ = self.reference_sample_.ages if has_ages(study) else None

        regression = design.fit(study)
        design.refuse_aliased(regression)
        if n_bends := regression.design.shape[1] - len(design.coder.owners):
            regression.slopes = smooth_slopes(regression, n_bends, int(study.is_first_scan.sum()))
        self.slopes_ = regression.slopes
        self._learn_common_site(regression)
        self.location_, self.scale_, self.known_ = self._site_effects(regression)
        self.counts_, people = regression.counts, regression.counts.max(axis=1)
        self.has_exposed_ = bool(np.any(is_exposed(people) & (people > 1)))
        """α is the mean of all sites, as in the papers. Whether it would give a small one away."""
        if self.reference_ is not None:
            self.location_[self.reference_], self.scale_[self.reference_] = 0.0, 1.0
            self.known_[self.reference_] = True

        self.scores_ = None
        if self.covariance:
            residuals = self._training_residuals(regression, 0)
            self.scores_ = vars(
                ScoreAdjustment.of(
                    residuals, regression.site, regression.weights, self.covariance_share, self.reference_
                )
            )
        self._forget_lone_levels(design, study)

    def get_state(self) -> dict[str, Any]:
        state = without_lone_cells(super().get_state(), location_=0.0, scale_=1.0)
        has_centre = self.has_centre_ & ~np.isnan(state["centre_"])
        return state | {"centre_": np.nan_to_num(state["centre_"]), "has_centre_": has_centre}

    def learn_sites(self, study: Study) -> None:
        regression = Design.from_state(self.design_).fit(study)
        regression.slopes = self.slopes_
        location, scale, known = self._site_effects(regression)
        self.location_, self.scale_ = np.vstack([self.location_, location]), np.vstack([self.scale_, scale])
        self.known_ = np.vstack([self.known_, known])
        self.counts_ = np.vstack([self.counts_, regression.counts])
        if self.scores_:
            residuals = self._training_residuals(regression, len(self.sites_))
            adjustment = ScoreAdjustment(**self.scores_)
            self.scores_ = vars(adjustment.with_sites(residuals, regression.site, regression.weights))

    def harmonize(self, study: Study) -> FloatArray:
        site, design = self.site_rows(study), Design.from_state(self.design_).matrix(study)
        harmonized = self._rescaled(study.values, design, site)
        if self.scores_:
            adjustment, adjustable = ScoreAdjustment(**self.scores_), self._adjustable
            if self.reference_ is not None:
                adjustable[self.reference_] = False
            residuals = self._residuals(harmonized, design, site)
            for rows in row_blocks(harmonized):
                change = adjustment.change(residuals[rows], site[rows])
                harmonized[rows] += change * self.sd_ * adjustable[site[rows]]
        return harmonized

    def caveats(self, study: Study) -> Iterator[str]:
        yield from site_caveats(study, self.sites_, self.counts_, self.known_)
        if len(self.sites_) > 1 and not self.mean_only:
            yield from age_caveats(study, self.age_range_)
        small = (self.counts_.max(axis=1) < FEWEST_CONTROLS) & np.isin(self.sites_, study.site.present)
        if self.covariance and small.any():
            yield (
                f"Site {listing(np.array(self.sites_)[small])} has fewer than {FEWEST_CONTROLS} controls, "
                "too few to estimate a covariance, so only its locations and scales were harmonized."
            )
        if self.empirical_bayes and self.parametric and self.mean_only and len(self.centre_) > 1:
            yield (
                "Mean-only ComBat shrinks each offset as if its site had one scan, as the R original does, "
                "and can leave most of it in place. Set empirical_bayes=false, or use the sequential "
                "harmonizer."
            )
        if self.empirical_bayes and not self.parametric and 1 < len(self.centre_) < _FEW_REGIONS:
            yield (
                "Non-parametric ComBat takes each region's site effects from the other regions' alone, and "
                f"{len(self.centre_)} regions offer few to choose from. The parametric default fits closer."
            )

    def methods(self) -> Methods:
        prior = "parametric" if self.parametric else "non-parametric"
        text = (
            f"Site differences in each region's {'mean' if self.mean_only else 'mean and variance'} were "
            "removed with ComBat (Johnson et al., 2007; Fortin et al., 2018), "
            + (f"with {prior} empirical Bayes, " if self.empirical_bayes else "without empirical Bayes, ")
            + ("fitted on everyone and keeping the effects of diagnosis and the covariates."
               if self.protect_diagnosis else "fitted on the controls and keeping covariate effects.")
        )  # fmt: skip
        references = [JOHNSON, FORTIN]
        if self.reference_site is not None:
            text += f" Site {self.reference_site} was the reference."
        if self.smooth_age:
            text += " Age was modelled by a penalized cubic spline (ComBat-GAM; Pomponio et al., 2020)."
            references.append(POMPONIO)
        if self.covariance:
            text += (
                " Covariance was harmonized in the principal components that held "
                f"{self.covariance_share:.0%} of the residual variance (CovBat; Chen et al., 2022)."
            )
            references.append(CHEN)
        return Methods(text, tuple(references))

    def _reference_row(self) -> int | None:
        if self.reference_site is None:
            return 0 if len(self.sites_) == 1 else None
        if str(self.reference_site) not in self.sites_:
            raise UsageError(
                f"combat.reference_site is {self.reference_site!r}, which is not a site with controls. "
                f"Choose from: {listing(self.sites_, most=30)}."
            )
        return self.sites_.index(str(self.reference_site))

    def _learn_common_site(self, regression: LinearModel) -> None:
        """α and σ."""
        parts = regression.levels, regression.counts, regression.squares
        if self.reference_ is None:
            centre = shared_centre(regression, with_small_sites=True)
            counts, total = (part.sum(axis=0) for part in parts[1:])
        else:
            centre, counts, total = (part[self.reference_] for part in parts)
            # A region that is constant at the reference site is nothing to map the others onto.
            centre = np.where(counts > 1, centre, np.nan)
        self.has_centre_ = ~np.isnan(centre)
        self.centre_ = np.where(self.has_centre_, centre, 0.0)
        sd = np.sqrt(total / np.where(counts > 0, counts, np.inf))
        self.varies_ = sd > 1e-9 * np.abs(self.centre_)
        if not self.varies_.any() and np.any(regression.counts):
            where = "in all" if self.reference_ is None else f"at site {self.sites_[self.reference_]}"
            raise DesignError(
                f"There are too few controls {where} to estimate a variance beside the sites and covariates. "
                "Use --harmonizer sequential, or fewer covariates."
            )
        # Any unit serves a region that does not vary: it is only shifted.
        self.sd_ = np.where(self.varies_, sd, 1.0)

    def drop_sites(self, keep: BoolArray) -> None:
        exposes, self.has_exposed_ = self.has_exposed_, False
        if self.reference_ is not None:
            if not keep[self.reference_]:
                raise DesignError(
                    "Its reference site has so few controls that its file would give them away."
                )
            self.reference_ = int(keep[: self.reference_].sum())
        keep_site_rows(self, keep, "location_", "scale_", "known_", "counts_")
        if exposes and self.reference_ is None:
            shift = np.nan_to_num(
                ratio(np.sum(self.counts_ * self.location_, axis=0), self.counts_.sum(axis=0))
            )
            self.centre_ = self.centre_ + self.sd_ * shift
            self.location_ = self.location_ - shift * self.known_
        if self.scores_:
            kept = ScoreAdjustment(**self.scores_).keep_sites(keep)
            self.scores_ = vars(kept.about_zero(self.reference_ is not None) if exposes else kept)

    def _forget_lone_levels(self, design: Design, study: Study) -> None:
        self.centre_, self.slopes_ = without_lone_levels(design, study, self.centre_, self.slopes_)

    def _site_effects(self, regression: LinearModel) -> tuple[FloatArray, FloatArray, BoolArray]:
        """Sites x regions: γ, δ, and whether there is an estimate."""
        levels = regression.levels
        squares = _without_pairs(regression.squares / self.sd_**2, regression.counts * self.varies_)
        known = ~np.isnan(levels) & self.has_centre_
        location, variance = np.where(known, levels - self.centre_, 0.0) / self.sd_, np.ones(levels.shape)
        shrink = shrinkage.parametric if self.parametric else shrinkage.nonparametric
        is_whole = regression.counts.all() and self.varies_.all() and len(self.sd_) > 1
        if is_whole and self.empirical_bayes and self.parametric:
            effect = shrink(shrinkage.SiteSummary(regression.counts, location, squares), self.mean_only)
            return effect.location, np.sqrt(effect.variance), known
        for row, counts in enumerate(regression.counts):
            used = (counts > 0) & self.varies_
            site = shrinkage.SiteSummary(counts[used], location[row, used], squares[row, used])
            estimate = shrink if self.empirical_bayes and used.sum() > 1 else shrinkage.unshrunk
            location[row, used], variance[row, used] = estimate(site, self.mean_only)
        return location, np.sqrt(variance), known

    @property
    def _adjustable(self) -> BoolArray:
        return (self.counts_ > 0) & self.varies_

    def _rescaled(self, values: FloatArray, design: FloatArray, site: IntArray) -> FloatArray:
        """y + (1/δ - 1)(y - α - Xβ) - σγ/δ: written as a change, so that untouched cells stay exact."""
        stretch = 1 / self.scale_ - 1
        shift = stretch * self.centre_ + self.sd_ * self.location_ / self.scale_
        rescaled = np.empty(values.shape)
        for rows in row_blocks(values):
            change = np.subtract(values[rows], design[rows] @ self.slopes_, out=rescaled[rows])
            change *= stretch[site[rows]]
            change -= shift[site[rows]]
            change += values[rows]
        return rescaled

    def _residuals(self, rescaled: FloatArray, design: FloatArray, site: IntArray) -> FloatArray:
        """ε, with zero, its expectation, where a cell is missing or says nothing of it."""
        residuals = rescaled - design @ self.slopes_
        residuals -= self.centre_
        residuals /= self.sd_
        residuals[np.isnan(residuals) | ~self._adjustable[site]] = 0.0
        return residuals

    def _training_residuals(self, regression: LinearModel, first_row: int) -> FloatArray:
        design, site = regression.design, regression.site + first_row
        residuals = self._residuals(self._rescaled(regression.values, design, site), design, site)
        # A lone control's would show in the components' means.
        return np.where(self.counts_[site] > 1, residuals, 0.0)


def _without_pairs(squares: FloatArray, counts: FloatArray) -> FloatArray:
    """Two controls' mean and spread would give both away, so such regions share their site's mean spread."""
    paired = counts == 2
    n = paired.sum(axis=1, keepdims=True)
    shared = np.sum(squares * paired, axis=1, keepdims=True) / np.maximum(n, 1)
    return np.where(paired, np.where(n >= _FEWEST_TO_SHARE, shared, 1.0), squares)


def with_diagnosis(study: Study) -> Study:
    """``study`` with a last covariate that is one level for all controls and one for each other group."""
    if DIAGNOSIS in study.covariates:
        return study
    group = study.group
    # The controls' level sorts first, so that it is the baseline, which a group unseen in training gets too.
    levels = ("", "?", *(f"group {level}" for level in group.levels))
    diagnosis = Factor(np.where(study.is_control, 0, group.codes + 2), levels)
    return replace(
        study, columns={**study.columns, DIAGNOSIS: diagnosis}, covariates=(*study.covariates, DIAGNOSIS)
    )
