"""The tables that show whether harmonization worked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm.analyses.harmonize.held_out import HeldOut
from neuroharm.analyses.harmonize.offsets import overall_offsets, site_offsets
from neuroharm.results import Table
from neuroharm.stats.arrays import ratio
from neuroharm.stats.design import Design
from neuroharm.stats.linear import LinearModel
from neuroharm.stats.robust import median
from neuroharm.study import Factor, FloatArray, IntArray, Study


class Statistic(NamedTuple):
    """A row of ``harmonization.tsv``."""

    statistic: str
    before: float
    after: float
    ideal: float
    description: str


class RegionColumn(NamedTuple):
    name: str
    values: FloatArray
    description: str


class Evidence(NamedTuple):
    statistics: list[Statistic]
    region_columns: list[RegionColumn]


def offset_tables(controls: Study, held_out: HeldOut | None) -> dict[str, Table]:
    design = Design.curved(controls)
    fit = design.fit(controls)
    sites, by_region = np.array(controls.site.present, dtype=object), site_offsets(fit)
    overall = overall_offsets(controls, design, fit)
    interval = {"ci_low": "Lower end of the 95% interval of offset", "ci_high": "Upper end of that interval"}

    per_site = pd.DataFrame({"site": sites, "n_controls": fit.sizes.round().astype(int)})
    per_site = per_site.assign(**_with_interval(*overall))
    site_columns = {
        "site": "Site",
        "n_controls": "Controls at the site",
        "offset": "The site's distance from the controls' mean before harmonization, covariates allowed for, "
        "in within-site SDs and averaged over regions",
        **interval,
    }
    if held_out:
        after = _harmonized(controls, held_out)
        refit = design.fit(after)
        left = overall_offsets(after, design, refit).estimate[:, 0]
        per_site["offset_after"] = per_site["site"].map(dict(zip(after.site.present, left, strict=True)))
        site_columns["offset_after"] = (
            "The same in held-out controls after harmonization. Sampling errors cancel over the folds, so "
            "this shows only what the harmonizer leaves systematically"
        )

    names = np.array(controls.region_names, dtype=object)
    per_region = pd.DataFrame({"site": np.repeat(sites, len(names)), "region": np.tile(names, len(sites))})
    per_region = per_region.assign(
        **_with_interval(*by_region), offset_sd=(by_region.estimate / fit.sd).ravel()
    )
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


def held_out_evidence(controls: Study, held_out: HeldOut) -> Evidence:
    after = _harmonized(controls, held_out)
    before = controls if held_out.scored.all() else controls.take(held_out.scored)
    share = "share of held-out controls' variance that site explains beyond the covariates and chance (ω²)"
    statistics = [
        Statistic(
            "site_variance",
            float(median(held_out.before.variance)),
            float(median(held_out.after.variance)),
            0.0,
            f"Median over regions of the {share}. Offsets are estimates, so about (sites / controls) remains",
        ),
        Statistic(
            "site_accuracy",
            held_out.before.accuracy,
            held_out.after.accuracy,
            1 / len(after.site.present),
            "Balanced accuracy of predicting a held-out control's site from the measures; the ideal is "
            "chance",
        ),
    ]
    columns = [
        RegionColumn("site_variance_before", held_out.before.variance, f"Before harmonization, the {share}"),
        RegionColumn("site_variance_after", held_out.after.variance, "The same after harmonization"),
    ]
    for statistic, effects in _covariate_effects(before, after):
        statistics.append(statistic)
        columns += effects
    if (travelled := np.bincount(before.person)[before.person] > 1).any():
        statistics.append(
            Statistic(
                "between_site_cv",
                _between_site_cv(before.take(travelled)),
                _between_site_cv(after.take(travelled)),
                0.0,
                "Coefficient of variation between sites of controls scanned at several: mean over people, "
                "median over regions",
            )
        )
    return Evidence(statistics, columns)


def _covariate_effects(before: Study, after: Study) -> Iterator[tuple[Statistic, list[RegionColumn]]]:
    """Effects within sites before, against effects with no site in the model after.

    With site in both, a harmonizer that took age differences between sites for scanner effects would pass.
    """
    design = Design.curved(before)
    within = design.fit(before)
    pooled = design.fit(after.with_columns(site=Factor.constant("all", len(after))))
    coder = design.coder
    for name, levels in coder.levels.items():
        terms = np.flatnonzero([owner == name for owner in coder.owners])
        was, now = (
            _in_sds(fit, within, terms, coder.scale[terms] if levels else 1.0) for fit in (within, pooled)
        )
        if not np.nansum(was**2) > 0:
            continue
        columns = []
        for index, level in enumerate(levels[1:] if levels else [None]):
            label = f"{name}_{level}" if len(terms) > 1 else name
            unit = f"{name} {level} against {levels[0]}" if levels else f"one SD of {name}"
            columns += [
                RegionColumn(f"{label}_effect_before", was[index], f"Effect of {unit} within sites, in SDs"),
                RegionColumn(
                    f"{label}_effect_after",
                    now[index],
                    "The same in harmonized held-out controls, with no site in the model",
                ),
            ]
        kept = float(np.nansum(was * now) / np.nansum(was**2))
        description = (
            f"Share of the within-site effect of {name} that harmonized held-out controls still show"
        )
        yield Statistic(f"{name}_effect", 1.0, kept, 1.0, description), columns


def _in_sds(fit: LinearModel, unit: LinearModel, terms: IntArray, scale: FloatArray | float) -> FloatArray:
    return fit.slopes[terms] / np.reshape(scale, (-1, 1)) / unit.sd


def _between_site_cv(study: Study) -> float:
    people = pd.DataFrame(study.values).groupby(study.person)
    return float(
        median(pd.DataFrame(ratio(people.std().to_numpy(), people.mean().to_numpy())).mean().to_numpy())
    )


def _harmonized(controls: Study, held_out: HeldOut) -> Study:
    return (controls if held_out.scored.all() else controls.take(held_out.scored)).with_values(
        held_out.harmonized
    )


def _with_interval(estimate: FloatArray, margin: FloatArray) -> dict[str, FloatArray]:
    return {
        "offset": estimate.ravel(),
        "ci_low": (estimate - margin).ravel(),
        "ci_high": (estimate + margin).ravel(),
    }
