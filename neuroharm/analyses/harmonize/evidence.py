"""The tables that show whether harmonization worked."""

import warnings

import numpy as np
import pandas as pd

from neuroharm.analyses.harmonize.held_out import HeldOut, cross_validate
from neuroharm.analyses.harmonize.offsets import offset_tables
from neuroharm.analyses.harmonize.site_signal import site_variance_within_people, spread_excess
from neuroharm.plugin import (
    FEWEST_DESCRIBED,
    BoolArray,
    Context,
    DesignError,
    Factor,
    FloatArray,
    IntArray,
    NeuroharmWarning,
    Study,
    Table,
)
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.linear import Design, follow_up_years, has_travelled
from neuroharm.plugin.stats import column_means, median, people_at_site, ratio

_COLUMNS = {
    "statistic": "What was measured",
    "before": "Its value in the measures as read",
    "after": "Its value after harmonization",
    "ideal": "Its value if site were gone and all else kept",
    "description": "What the statistic means",
}


class Evidence:
    """Gathers the rows of ``harmonization.tsv`` and the columns of ``harmonization_regions.tsv``."""

    def __init__(self, study: Study) -> None:
        self.rows: list[tuple[str, float, float, float, str]] = []
        self.regions, self.described = pd.DataFrame({"region": study.region_names}), {"region": "Region"}
        self.offsets: dict[str, Table] = {}
        self.metadata: dict[str, int] = {}
        self.notes: list[str] = []

    def add(self, statistic: str, before: float, after: float, ideal: float, description: str) -> None:
        self.rows.append((statistic, before, after, ideal, description))

    def add_by_region(self, name: str, values: FloatArray, description: str) -> None:
        self.regions[name], self.described[name] = values, description

    def tables(self, harmonizer: str) -> dict[str, Table]:
        frame, metadata = (
            pd.DataFrame(self.rows, columns=list(_COLUMNS)),
            {"Harmonizer": harmonizer, **self.metadata},
        )
        about = "Whether harmonization worked, judged on controls that the harmonizer had not seen."
        by_region = Table(self.regions, "The evidence on harmonization, region by region.", self.described)
        return {
            "harmonization": Table(frame, about, _COLUMNS, metadata),
            "harmonization_regions": by_region,
            **self.offsets,
        }


def evidence_of(study: Study, harmonizer: Harmonizer, most_folds: int, context: Context) -> Evidence:
    evidence, held_out = Evidence(study), None
    unchecked = "Harmonization could not be checked on held-out controls."
    # At a later visit, change would pass for site.
    at_start = study.first_scans(study.is_control & (follow_up_years(study) == 0), per_site=True)
    counted = at_start & (people_at_site(study, at_start) > 1)
    if len(study.site[counted].present) < 2:
        evidence.notes.append(f"{unchecked} That needs two sites with two controls each at a first visit.")
        return evidence
    unrelated = _one_per_family(study, counted)
    try:
        with warnings.catch_warnings():
            # The fit to the whole study has already said what the folds would repeat.
            warnings.simplefilter("ignore", NeuroharmWarning)
            if most_folds:
                held_out = cross_validate(study, unrelated, harmonizer, max(most_folds, 2), context)
    except DesignError as error:
        evidence.notes.append(f"{unchecked} {error}")
    controls, after = study if counted.all() else study.take(counted), None
    if held_out:
        scored = np.flatnonzero(unrelated)[held_out.scored]
        before = controls if len(scored) == len(controls) else study.take(scored)
        after = before.with_values(held_out.harmonized)
        people, sites = int(after.is_first_scan.sum()), len(after.site.present)
        evidence.metadata = {"Folds": held_out.n_folds, "HeldOutControls": people, "Sites": sites}
        _add_site_signal(evidence, held_out, sites)
        _add_spread(evidence, before, after)
        _add_covariate_effects(evidence, before, after)
        _add_travellers(evidence, before, after, held_out.fold)
    evidence.offsets = offset_tables(controls, after)
    return evidence


def _one_per_family(study: Study, counted: BoolArray) -> BoolArray:
    """Relatives at one site resemble each other, which would pass for an effect of that site."""
    rows = np.flatnonzero(counted)
    rows = rows[np.argsort(study.person[rows], kind="stable")]
    unit = study.family[rows] * len(study.site.levels) + study.site.codes[rows]
    return np.isin(np.arange(len(study)), rows[np.unique(unit, return_index=True)[1]])


def _add_site_signal(evidence: Evidence, held_out: HeldOut, n_sites: int) -> None:
    before, after = held_out.before, held_out.after
    share = "share of held-out controls' variance that site explains beyond the covariates and chance (ω²)"
    about = f"Median over regions of the {share}. Offsets are estimates, so about (sites / controls) remains"
    evidence.add("site_variance", float(median(before.variance)), float(median(after.variance)), 0.0, about)
    about = "Balanced accuracy of predicting a held-out control's site from the measures; the ideal is chance"
    evidence.add("site_accuracy", before.accuracy, after.accuracy, 1 / n_sites, about)
    evidence.add_by_region("site_variance_before", before.variance, f"Before harmonization, the {share}")
    evidence.add_by_region("site_variance_after", after.variance, "The same after harmonization")


def _add_spread(evidence: Evidence, before: Study, after: Study) -> None:
    if not np.isnan(was := spread_excess(before)):
        about = "Largest difference in spread between one site and the others, beyond chance; 100% is double"
        evidence.add("site_spread", was, spread_excess(after), 0.0, about)


def _add_covariate_effects(evidence: Evidence, before: Study, after: Study) -> None:
    """Effects within sites before, against effects with no site in the model after.

    With site in both, a harmonizer that took age differences between sites for scanner effects would pass.
    """
    design = Design.curved(before)
    within, pooled = (
        design.fit(before),
        design.fit(after.with_columns(site=Factor.constant("all", len(after)))),
    )
    for name, levels in design.coder.levels.items():
        terms = np.flatnonzero([owner == name for owner in design.coder.owners])
        scale = design.coder.scale[terms, None] if levels else 1.0
        was, now = (fit.slopes[terms] / scale / within.sd for fit in (within, pooled))
        if not np.nansum(was**2) > 0:
            continue
        about = f"Share of the within-site effect of {name} that harmonized held-out controls still show"
        evidence.add(f"{name}_effect", 1.0, np.nansum(was * now) / np.nansum(was**2), 1.0, about)
        for index, level in enumerate(levels[1:] if levels else [None]):
            label = f"{name}_{level}" if len(terms) > 1 else name
            unit = f"{name} {level} against {levels[0]}" if levels else f"one SD of {name}"
            evidence.add_by_region(
                f"{label}_effect_before", was[index], f"Effect of {unit} within sites, in SDs"
            )
            about = "The same in harmonized held-out controls, with no site in the model"
            evidence.add_by_region(f"{label}_effect_after", now[index], about)


def _add_travellers(evidence: Evidence, before: Study, after: Study, fold: IntArray) -> None:
    def variation(study: Study) -> float:
        people = pd.DataFrame(study.values[travelled]).groupby(study.person[travelled])
        return float(median(column_means(ratio(people.std().to_numpy(), people.mean().to_numpy()))))

    travelled = has_travelled(before)
    people = int(np.sum(travelled & before.is_first_scan))
    if people < FEWEST_DESCRIBED:
        return
    evidence.metadata["Travellers"] = people
    about = "Coefficient of variation between sites of controls scanned at several: mean over people"
    evidence.add("between_site_cv", variation(before), variation(after), 0.0, f"{about}, median over regions")
    was, now = (site_variance_within_people(x.take(travelled), fold[travelled]) for x in (before, after))
    if not np.isnan(was):
        about = "Median over regions of the share of the variance within such a person that site explains"
        evidence.add("site_variance_within_people", was, now, 0.0, about)
    evidence.notes.append(
        "Some controls were scanned at several sites, with no time between by their ages or dates. Their "
        "differences count as the scanners'. If those are follow-up visits, give each scan its own age."
    )
