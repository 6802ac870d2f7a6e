"""Which scans and cells can be harmonized, and why the others cannot."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import BoolArray, DesignError, Exclusion, Harmonizer, Study, listing, needs
from neuroharm.plugin.linear import Design
from neuroharm.plugin.stats import Selection, levels_of, people_at_site, scans_only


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
            f"{len(rows)} cell(s) of harmonized.tsv are empty because no control of their site has the "
            f"region: {listing(study.regions[column].name for column in np.unique(columns))}."
        )
    return study, exclusions, notes


def _cells_without_reference(study: Study, harmonizer: Harmonizer) -> BoolArray:
    measured, training = ~np.isnan(study.values), learnt_from(study, harmonizer)
    sites = range(len(study.site.levels))
    covered = np.array([measured[training & (study.site.codes == site)].any(axis=0) for site in sites])
    return measured & ~covered[study.site.codes]
