"""Each site's offset from the controls' mean, by least squares, with a 95% interval."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neuroharm.plugin import FloatArray, IntArray, Study, Table
from neuroharm.plugin.linear import Design, LinearModel, design_effects
from neuroharm.plugin.stats import ratio, scans_only

_PRIOR_FREEDOM = 4
"""The weight of the pooled variance in a site's own, which two or three controls could not give."""


class Offsets(NamedTuple):
    """Sites x regions."""

    estimate: FloatArray
    margin: FloatArray

    @property
    def columns(self) -> dict[str, FloatArray]:
        estimate, margin = self.estimate.ravel(), self.margin.ravel()
        return {"offset": estimate, "ci_low": estimate - margin, "ci_high": estimate + margin}


def site_offsets(fit: LinearModel, family: IntArray) -> Offsets:
    counts, freedom = fit.counts, np.maximum(fit.counts - 1, 0) + _PRIOR_FREEDOM
    variance = (fit.squares + _PRIOR_FREEDOM * fit.sd**2) / freedom
    share = ratio(counts, counts.sum(axis=0))
    of_level = ratio(variance, counts) * design_effects(fit, family)
    of_contrast = of_level * (1 - 2 * share) + np.nansum(share**2 * of_level, axis=0)
    # A site with unusual covariates also inherits the error in their slopes.
    gap = fit.design_means - np.average(fit.design_means, axis=0, weights=fit.sizes)
    leverage = np.sum(gap @ fit.inverse(fit.gram) * gap, axis=1, keepdims=True)
    distinct, which = np.unique(freedom, return_inverse=True)
    margin = stdtrit(distinct, 0.975)[which] * np.sqrt(of_contrast + leverage * fit.sd**2)
    return Offsets(fit.levels - fit.centre, margin)


def overall_offsets(study: Study, design: Design, fit: LinearModel) -> Offsets:
    """Sites x 1, in SDs: the offsets of each scan's mean deviation, as regions are far from independent."""
    deviations = fit.standardized(study.values, fit.design)
    measured = np.sum(~np.isnan(deviations), axis=1, keepdims=True)
    mean = ratio(np.nan_to_num(deviations, copy=False).sum(axis=1, keepdims=True), measured)
    return site_offsets(design.fit(scans_only(study).with_values(mean)), study.family)


def offset_tables(controls: Study, after: Study | None) -> dict[str, Table]:
    """``after`` has the held-out controls as they were harmonized."""
    design = Design.curved(controls)
    fit = design.fit(controls)
    sites, by_region = np.array(controls.site.present, dtype=object), site_offsets(fit, controls.family)
    overall = overall_offsets(controls, design, fit)
    interval = {"ci_low": "Lower end of the 95% interval of offset", "ci_high": "Upper end of that interval"}

    per_site = pd.DataFrame({"site": sites, "n_controls": fit.sizes.round().astype(int)})
    per_site = per_site.assign(**overall.columns)
    site_columns = {
        "site": "Site",
        "n_controls": "Controls at the site",
        "offset": "The site's distance from the controls' mean before harmonization, covariates allowed for, "
        "in within-site SDs and averaged over regions",
        **interval,
    }
    if after:
        refit = design.fit(after)
        left = overall_offsets(after, design, refit).estimate[:, 0]
        per_site["offset_after"] = per_site["site"].map(dict(zip(after.site.present, left, strict=True)))
        site_columns["offset_after"] = (
            "The same in held-out controls after harmonization. Sampling errors cancel over the folds, so "
            "this shows only what the harmonizer leaves systematically"
        )

    names = np.array(controls.region_names, dtype=object)
    per_region = pd.DataFrame({"site": np.repeat(sites, len(names)), "region": np.tile(names, len(sites))})
    per_region = per_region.assign(**by_region.columns, offset_sd=(by_region.estimate / fit.sd).ravel())
    region_columns = {
        "site": "Site",
        "region": "Region",
        "offset": "The site's distance from the controls' mean before harmonization, in the region's units",
        **interval,
        "offset_sd": "The offset in within-site SDs",
    }
    how = "by least squares on the controls, whichever harmonizer ran"
    return {
        "harmonization_sites": Table(per_site, f"Each site's overall offset, {how}.", site_columns),
        "harmonization_offsets": Table(
            per_region, f"Each site's offset in each region, {how}.", region_columns
        ),
    }
