"""Who takes part in a classification, and which of the designs of Zhang et al. (2016, Fig. 1) they form."""

from dataclasses import dataclass, replace

import numpy as np

from neuroharm.analyses.classify.extremes import MOST_SDS, capped
from neuroharm.errors import DesignError, listing
from neuroharm.plugin.contrast import contrast_of
from neuroharm.study import BoolArray, Exclusion, IntArray, Study

_FEWEST_CONTROLS = 2


@dataclass(frozen=True, eq=False)
class Design:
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

    def per_site(self, rows: BoolArray) -> IntArray:
        """How many of ``rows`` each scan's site has."""
        return _per_site(self.study, rows)

    def control_labels(self, known: BoolArray | bool = True) -> IntArray:
        """For a control, the one disease among their site's ``known`` patients; otherwise -1."""
        first, second = (self.per_site(known & (self.labels == label)) > 0 for label in (0, 1))
        return np.where((self.labels < 0) & (first != second), second, -1)


def design_of(study: Study, named: tuple[str, str] | None) -> Design:
    names, labels = contrast_of(study, named)
    between_patients = not study.is_control[labels >= 0].any()
    notes, exclusions = [], list[Exclusion]()
    if named is None and between_patients:
        notes.append(
            f"The two patient groups, {names[0]} and {names[1]}, were separated. "
            "--contrast A B chooses another pair."
        )
    keep = np.ones(len(study), dtype=bool)

    def leave_out(rows: BoolArray, reason: str) -> None:
        exclusions.extend(study.exclusions_of(rows & keep, f"not classified: {reason}"))
        keep[rows] = False

    leave_out((labels < 0) & ~(study.is_control & between_patients), f"neither {names[0]} nor {names[1]}")
    is_repeat = np.zeros(len(study), dtype=bool)
    is_repeat[keep] = ~study.take(keep).is_first_scan
    if is_repeat.any():
        leave_out(is_repeat, "a repeat scan, and each person counts once")
        notes.append(
            f"Classification used each person's first scan, and left out {is_repeat.sum()} later one(s)."
        )

    for label, name in enumerate(names):
        if not (keep & (labels == label)).any():
            raise DesignError(
                f"Every scan labelled {name} is a later scan of someone in another group, and classification "
                "compares different people. Give each person one group."
            )

    is_reference = study.is_control & (labels < 1)
    is_shared = np.all([_per_site(study, keep & (labels == label)) > 0 for label in (0, 1)], axis=0)
    separate_sites = between_patients and any(
        is_shared[keep & (labels == label)].mean() < 0.5 for label in (0, 1)
    )
    has_controls = _per_site(study, keep & is_reference) >= _FEWEST_CONTROLS
    if (
        between_patients
        and not separate_sites
        and has_controls[keep & is_shared & (labels >= 0)].mean() < 0.5
    ):
        leave_out(labels < 0, "too few controls share the patients' sites")
        is_reference = labels == 0
        has_controls = _per_site(study, keep & is_reference) >= _FEWEST_CONTROLS
        notes.append(
            f"Most patients' sites lack controls, so site and covariate effects were learnt from {names[0]}."
        )

    for label in (0, 1) if separate_sites else (1,):
        if not has_controls[members := keep & (labels == label)].any():
            raise DesignError(
                f"No site with {names[label]} ({listing(study.site[members].present)}) has "
                f"{_FEWEST_CONTROLS} or more controls, so the disease cannot be told from the site. Add "
                "controls from those sites (--add-input, --control-label), or merge sites that are one "
                "scanner with --recode."
            )
    if (lacking := keep & ~has_controls).any():
        leave_out(lacking, f"the site has fewer than {_FEWEST_CONTROLS} controls")
        notes.append(
            f"Classification left out {lacking.sum()} scan(s) at sites with fewer than {_FEWEST_CONTROLS} "
            f"controls: {listing(study.site[lacking].present, most=20)}."
        )

    rows = np.flatnonzero(keep)[np.argsort(study.person[keep])]
    kept, n_capped = capped(_with_sorted_regions(replace(study, is_control=is_reference).take(rows)))
    if n_capped:
        notes.append(
            f"For classification, {n_capped} value(s) were capped at {MOST_SDS} robust SDs from their site's "
            "median."
        )
    return Design(kept, rows, names, labels[rows], separate_sites, tuple(notes), tuple(exclusions))


def _per_site(study: Study, rows: BoolArray) -> IntArray:
    return study.site[rows].counts[study.site.codes]


def _with_sorted_regions(study: Study) -> Study:
    if study.grid:
        return study
    order = np.lexsort((np.array(study.region_names), study.region_groups.codes))
    return replace(
        study, values=study.values.take(order, axis=1), regions=tuple(study.regions[i] for i in order)
    )
