"""Who takes part in a classification, and which of the designs of Zhang et al. (2016, Fig. 1) they form."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from neuroharm.plugin import BoolArray, DesignError, Exclusion, IntArray, Study, listing
from neuroharm.plugin.contrast import contrast_of
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import Selection, people_at_site, robust_sd, strata_of

MOST_SDS = 10

_FEWEST_CONTROLS = 2


@dataclass(frozen=True, eq=False)
class StudyDesign:
    study: Study
    """One scan per person. People and regions are sorted, so that the input's order changes nothing."""
    input_rows: IntArray
    names: tuple[str, str]
    labels: IntArray
    """0 or 1, or -1 for a control who is in neither group."""
    separate_sites: bool
    """Whether each disease has its own sites, so that patients are compared through their sites' controls."""
    notes: tuple[str, ...]
    exclusions: tuple[Exclusion, ...]

    @property
    def kind(self) -> str:
        if self.separate_sites:
            return "two-disease"
        return "one-site" if len(self.study.site.present) == 1 else "multi-site"

    @property
    def has_relatives(self) -> bool:
        return len(np.unique(self.study.family)) < len(self.study)

    def per_site(self, rows: BoolArray) -> IntArray:
        """How many of ``rows`` each scan's site has."""
        return self.study.site[rows].counts[self.study.site.codes]

    def control_labels(self, known: BoolArray | bool = True) -> IntArray:
        """For a control, the one disease among their site's ``known`` patients; otherwise -1."""
        first, second = (self.per_site(known & (self.labels == label)) > 0 for label in (0, 1))
        return np.where((self.labels < 0) & (first != second), second, -1)


def design_of(
    study: Study,
    named: tuple[str, str] | None,
    levels: Mapping[str, tuple[str, ...]] | None = None,
    sites_are_folds: bool = False,
) -> StudyDesign:
    """``levels`` are those of the covariates that can be used, by default all."""
    names, labels = contrast_of(study, named)
    between_patients = not study.is_control[labels >= 0].any()
    chosen = Selection(study, "Classification")
    notes = chosen.notes
    if named is None and between_patients:
        notes.append(
            f"The two patient groups, {names[0]} and {names[1]}, were separated. "
            "--contrast A B chooses another pair."
        )
    is_other = (labels < 0) & ~(study.is_control & between_patients)
    chosen.leave_out(is_other, f"neither {names[0]} nor {names[1]}", None)
    chosen.leave_out(~study.has_covariates, "no site, or a missing covariate")
    chosen.keep_first_scans()
    for label, name in enumerate(names):
        if not (chosen.keep & (labels == label)).any():
            raise DesignError(
                f"Every scan labelled {name} lacks a covariate, or is a later scan of someone in another "
                "group. Classification compares different people: give each one group, and every covariate."
            )

    if sites_are_folds:
        chosen.leave_out(
            _is_away_from_family(study, chosen.keep),
            "their relatives are at another site, and a family must be held out whole",
        )
    chosen.keep_levels(levels or {})
    if not all((chosen.keep & (labels == label)).any() for label in (0, 1)):
        raise DesignError(f"Nobody is left in one of the groups. {notes[-1]}")

    def at_site(rows: BoolArray) -> IntArray:
        return people_at_site(study, chosen.keep & rows)

    is_reference = study.is_control & (labels < 1)
    is_shared = (at_site(labels == 0) > 0) & (at_site(labels == 1) > 0)
    separate_sites = between_patients and any(
        is_shared[chosen.keep & (labels == label)].mean() < 0.5 for label in (0, 1)
    )
    has_controls = at_site(is_reference) >= _FEWEST_CONTROLS
    if (
        between_patients
        and not separate_sites
        and has_controls[chosen.keep & is_shared & (labels >= 0)].mean() < 0.5
    ):
        chosen.leave_out(labels < 0, "too few controls share the patients' sites", None)
        is_reference = labels == 0
        has_controls = at_site(is_reference) >= _FEWEST_CONTROLS
        notes.append(
            f"Most sites of {names[0]} and {names[1]} lack controls, so {names[0]} served as the reference."
        )

    for label in (0, 1) if separate_sites else (1,):
        if not has_controls[members := chosen.keep & (labels == label)].any():
            raise DesignError(
                f"No site with {names[label]} ({listing(study.site[members].present)}) has "
                f"{_FEWEST_CONTROLS} or more controls, so the disease cannot be told from the site. Add "
                "controls from those sites (--add-input, --control-label), or merge sites that are one "
                "scanner with --recode."
            )
    chosen.keep_sites(has_controls, f"fewer than {_FEWEST_CONTROLS} controls")

    rows = np.flatnonzero(chosen.keep)[np.argsort(study.person[chosen.keep])]
    kept, n_capped = capped(_with_sorted_regions(replace(study, is_control=is_reference).take(rows)))
    if n_capped:
        notes.append(
            f"For classification, {count(n_capped, 'value')} {'was' if n_capped == 1 else 'were'} capped at "
            f"{MOST_SDS} robust SDs from the site's median."
        )
    return StudyDesign(
        kept, rows, names, labels[rows], separate_sites, tuple(notes), tuple(chosen.exclusions)
    )


def _is_away_from_family(study: Study, among: BoolArray) -> BoolArray:
    """The scans outside the site that has most of their family. A tie goes to the smaller site."""
    family, site = study.family, study.site.codes
    household = strata_of(family, site)
    order = np.lexsort(
        (site, np.bincount(site, among)[site], -np.bincount(household, among)[household], family)
    )
    home = site[order[np.unique(family[order], return_index=True)[1]]]
    return site != home[family]


def _with_sorted_regions(study: Study) -> Study:
    if study.grid:
        return study
    order = np.lexsort((np.array(study.region_names), study.region_groups.codes))
    return replace(
        study, values=study.values.take(order, axis=1), regions=tuple(study.regions[i] for i in order)
    )


def capped(study: Study) -> tuple[Study, int]:
    """With every value within ``MOST_SDS`` robust SDs of its site's median, and how many cells that moved.

    One mistyped number would set its region's scale and hide any effect there. No diagnosis is read.
    """
    centre = pd.DataFrame(study.values).groupby(study.site.codes).transform("median").to_numpy()
    distance = np.abs(study.values - centre)
    reach = MOST_SDS * robust_sd(distance)
    # Where most values are tied, there is no scale to judge the others by.
    is_gross = (distance > reach) & (reach > 0)
    values = np.where(is_gross, centre + np.copysign(reach, study.values - centre), study.values)
    return study.with_values(values), int(is_gross.sum())
