"""Which scans and cells can be harmonized, and why the others cannot."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DesignError, listing
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.linear import CovariateCoder
from neuroharm.plugin.site_checks import refuse_aliased
from neuroharm.plugin.within_sites import WithinSites
from neuroharm.study import BoolArray, Exclusion, Factor, IntArray, Study


class Eligible(NamedTuple):
    study: Study
    exclusions: tuple[Exclusion, ...]
    notes: tuple[str, ...]


def without_measures(study: Study) -> Study:
    """The scans with their first region alone, which are cheap to slice."""
    return replace(study, values=study.values[:, :1], regions=study.regions[:1], grid=None)


def first_visits(study: Study) -> BoolArray:
    """One scan for each person at each of their sites: the first by session name."""
    order = np.argsort(study.factor("session_id").codes, kind="stable")
    visit = (study.person * len(study.site.levels) + study.site.codes)[order]
    first = np.zeros(len(study), dtype=bool)
    first[order[np.unique(visit, return_index=True)[1]]] = True
    return first


def people_at_site(study: Study, counted: BoolArray) -> IntArray:
    """For each scan, how many of the ``counted`` people its site has."""
    return study.site[counted & first_visits(study)].counts[study.site.codes]


def learnt_from(study: Study, harmonizer: Harmonizer) -> BoolArray:
    return study.is_control | harmonizer.uses_diagnosis


def unseen_levels(study: Study, training: BoolArray) -> dict[str, BoolArray]:
    """By covariate, the scans with a level that no ``training`` scan has, if there are any."""
    factors = {name: c for name in study.covariates if isinstance(c := study.columns[name], Factor)}
    unseen = {name: ~factor.is_in(*factor[training].present) for name, factor in factors.items()}
    return {name: scans for name, scans in unseen.items() if scans.any()}


def eligible(study: Study, harmonizer: Harmonizer, fewest: int) -> Eligible:
    if len(study.site.present) == 1:
        raise DesignError(
            f"Harmonization does not apply: every scan is from one site ({study.site.present[0]}). "
            "If there are several, name their column with --site-column."
        )
    who = "people" if harmonizer.uses_diagnosis else "controls"
    training = learnt_from(study, harmonizer)
    sparse = (people_at_site(study, training) < fewest) & harmonizer.needs_site_controls
    if len(study.site[~sparse].present) < 2:
        raise DesignError(
            f"Harmonization needs two sites with at least {fewest} {who} each, and site "
            f"{listing(study.site[sparse].present)} has fewer: there a site's effect cannot be told from a "
            "disease's. If there are controls, name their group with --control-label."
        )
    unseen = unseen_levels(study, training & ~sparse)
    unknown = ~sparse & np.any(list(unseen.values()), axis=0)
    exclusions = [
        *study.exclusions_of(sparse, f"not harmonized: its site has fewer than {fewest} {who}"),
        *study.exclusions_of(unknown, "not harmonized: no control shares its level of a covariate"),
    ]
    notes = []
    if sparse.any():
        notes.append(
            f"harmonized.tsv leaves out {sparse.sum()} scan(s) of site "
            f"{listing(study.site[sparse].present)}: with fewer than {fewest} {who}, a site's effect cannot "
            "be told from its people's own."
        )
    if unknown.any():
        notes.append(
            f"harmonized.tsv leaves out {unknown.sum()} scan(s) with a level of {listing(unseen)} that no "
            "control has. Merge levels with --recode, or name other covariates with --covariates."
        )
    if exclusions:
        study = study.take(~(sparse | unknown))
    if harmonizer.needs_site_controls:
        learnt = without_measures(study).take(learnt_from(study, harmonizer))
        coder = CovariateCoder.of(learnt)
        refuse_aliased(WithinSites(learnt, coder.matrix(learnt)), coder.owners)
    if harmonizer.needs_site_controls and (cells := _cells_without_reference(study, harmonizer)).any():
        study = study.with_values(np.where(cells, np.nan, study.values))
        rows, columns = np.nonzero(cells)
        scans = study.exclusions_of(rows, "not harmonized: no control of its site has this region")
        exclusions += [replace(e, region=study.regions[c].name) for e, c in zip(scans, columns, strict=True)]
        notes.append(
            f"{len(rows)} cell(s) of harmonized.tsv are empty because no control of their site has the "
            f"region: {listing(study.regions[column].name for column in np.unique(columns))}."
        )
    return Eligible(study, tuple(exclusions), tuple(notes))


def _cells_without_reference(study: Study, harmonizer: Harmonizer) -> BoolArray:
    measured, training = ~np.isnan(study.values), learnt_from(study, harmonizer)
    sites = range(len(study.site.levels))
    covered = np.array([measured[training & (study.site.codes == site)].any(axis=0) for site in sites])
    return measured & ~covered[study.site.codes]
