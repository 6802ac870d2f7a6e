"""Which scans and cells can be harmonized, and why the others cannot."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import BoolArray, DesignError, Exclusion, Harmonizer, Study, listing, needs
from neuroharm.plugin.linear import Design, aliased_with_time, follow_up_years, visit_weights
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.site_checks import refuse_aliased_visits
from neuroharm.plugin.stats import Selection, levels_of, people_at_site, scans_only

_FEW_SCANS = 0.1
"""Up to this share of the scans, sites that are aliased with visit are left out and the rest harmonized."""


def learnt_from(study: Study, harmonizer: Harmonizer) -> BoolArray:
    return study.is_control | harmonizer.uses_diagnosis


def eligible(study: Study, harmonizer: Harmonizer, fewest: int) -> tuple[Study, list[Exclusion], list[str]]:
    """What can be harmonized, what cannot, and the notes that say so."""
    needs.several_sites(study)
    who = "people" if harmonizer.uses_diagnosis else "controls"
    training = learnt_from(study, harmonizer)
    sparse = (people_at_site(study, training) < fewest) & harmonizer.needs_site_controls
    if len(study.site[~sparse].present) < 2:
        raise DesignError(
            f"Harmonization needs two sites with at least {fewest} {who} each, and site "
            f"{listing(study.site[sparse].present)} has fewer: there a site's effect cannot be told from a "
            "disease's. If there are controls, name their group with --control-label."
        )
    chosen = Selection(study, "Harmonization")
    chosen.keep_sites(~sparse, f"fewer than {fewest} {who}")
    chosen.keep_levels(levels_of(study, training & chosen.keep))
    _keep_sites_apart_from_time(chosen, harmonizer)
    study, exclusions, notes = chosen.study, chosen.exclusions, chosen.notes
    if harmonizer.needs_site_controls:
        learnt = scans_only(study).take(learnt_from(study, harmonizer))
        design = Design.of(learnt)
        design.refuse_aliased(design.fit(learnt))
    if harmonizer.needs_site_controls and (cells := _cells_without_reference(study, harmonizer)).any():
        study = study.with_values(np.where(cells, np.nan, study.values))
        rows, columns = np.nonzero(cells)
        scans = study.exclusions_of(rows, "Harmonization: no control of its site has this region")
        exclusions += [replace(e, region=study.regions[c].name) for e, c in zip(scans, columns, strict=True)]
        notes.append(
            f"harmonized.tsv has {count(len(rows), 'empty cell')} where no control of the site has the "
            f"region: {listing(study.regions[column].name for column in np.unique(columns))}."
        )
    return study, exclusions, notes


def _keep_sites_apart_from_time(chosen: Selection, harmonizer: Harmonizer) -> None:
    study = scans_only(chosen.whole)
    learnt = study.take(chosen.keep & learnt_from(study, harmonizer))
    if not len(learnt):
        return
    years = follow_up_years(learnt)
    aliased = study.site.is_in(*learnt.site[aliased_with_time(learnt, years)].present)
    if aliased[chosen.keep].mean() > _FEW_SCANS or len(study.site[chosen.keep & ~aliased].present) < 2:
        refuse_aliased_visits(learnt, years)
    chosen.keep_sites(~aliased, "later visits, whose change cannot be told from the scanner")


def mixes_site_and_time(controls: Study) -> bool:
    """Whether some sites' controls are later in their follow-up than others', by over three months."""
    weights, site = visit_weights(controls), controls.site.codes_in(controls.site.present)
    means = np.bincount(site, weights * follow_up_years(controls)) / np.bincount(site, weights)
    return len(means) > 1 and bool(np.ptp(means) > 0.25)


def _cells_without_reference(study: Study, harmonizer: Harmonizer) -> BoolArray:
    measured, training = ~np.isnan(study.values), learnt_from(study, harmonizer)
    sites = range(len(study.site.levels))
    covered = np.array([measured[training & (study.site.codes == site)].any(axis=0) for site in sites])
    return measured & ~covered[study.site.codes]
