"""What a reader must know about a classification, in words and as sidecar entries."""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroharm.analyses.classify.design import MOST_SDS, StudyDesign
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.tables import Outcome
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.plugin import Methods
from neuroharm.plugin.report.wording import count, joined

_WHY_THEY_DIFFER = (
    "Accuracy and the site-proof AUC differ because here the site gives away the disease: any offset left "
    "between the sites is shared by training and held-out patients and counts as accuracy, while the AUC "
    "first subtracts the held-out controls of each patient's own site."
)
_BESAG_CLIFFORD = "Besag J, Clifford P (1991). Sequential Monte Carlo p-values. Biometrika 78:301-304."


def statistic(design: StudyDesign) -> str:
    if design.separate_sites:
        return (
            "the AUC of held-out patients' scores, each less the mean score of their site's held-out controls"
        )
    return "the AUC over pairs of people from the same site who were held out together"


def uncompared(validation: Validation) -> int:
    return int(np.sum((validation.design.labels >= 0) & ~validation.split.auc.auc.compared))


def metadata(validation: Validation, options: Options, resamples: int) -> dict[str, object]:
    design = validation.design
    return {
        "Design": design.kind,
        "GroupSizes": [int(np.sum(design.labels == label)) for label in (0, 1)],
        "Controls": int(design.study.is_control.sum()),
        "Sites": len(design.study.site.present),
        "Folds": validation.split.n_folds,
        "LeaveOneSiteOut": options.leave_one_site_out,
        "Covariates": list(design.study.covariates),
        "Resamples": resamples,
        "Statistic": statistic(design),
        "UncomparedPeople": uncompared(validation),
    }


def notes(validation: Validation, options: Options, chosen: Method) -> Iterator[str]:
    design, study = validation.design, validation.design.study
    if design.separate_sites:
        yield _WHY_THEY_DIFFER
    if alone := uncompared(validation):
        partner = "no control" if design.separate_sites else "nobody of the other group"
        yield (
            f"The accuracies include {count(alone, 'scan')} that the AUC does not: {partner} from the same "
            "site was held out in the same fold."
        )
    if missing := int(np.isnan(study.values).sum()):
        yield f"For the classifier, {count(missing, 'missing cell')} took the value expected of a control."
    if len(chosen.model.settings()) > 1 and None in validation.split.inner:
        yield "Some folds had too few people to choose settings, and used the simplest."
    if options.leave_one_site_out:
        yield (
            "Each held-out site was harmonized on all its people, without their diagnoses, so accuracies "
            "depend on its share of patients."
        )


def protocol(
    validation: Validation, options: Options, resamples: int, chosen: Method, outcomes: Sequence[Outcome]
) -> Methods:
    design, study = validation.design, validation.design.study
    folds = "leave-one-site-out cross-validation"
    if not options.leave_one_site_out:
        folds = f"{validation.split.n_folds}-fold cross-validation, stratified by site and group"
    sentences = [
        f"The groups {' and '.join(design.names)} were separated under {folds}, with one scan per person.",
        f"Values were capped at {MOST_SDS} robust SDs from their site's median.",
    ]
    if design.has_relatives:
        sentences.append("Relatives were kept in one fold, and resampled together.")
    if not chosen.harmonizer.only_shifts_sites:
        sentences.append("The harmonizer was fitted to each fold's training controls.")
    if study.covariates:
        sentences.append(
            f"In each fold, the effects of {joined(study.covariates)} were estimated within sites from all "
            "the training people, without a term for the difference between the two groups, and removed. "
            "Curves and site-specific slopes were included."
        )
    sentences.append("Each site's level and each region's scale came from the training set.")
    if any(outcome.role == "unadjusted" for outcome in outcomes):
        sentences.append(
            "As the groups differed in Euler number, the analysis was run with and without it as a further "
            "covariate, and a finding had to hold in both."
        )
    sentences.append(f"Performance was {statistic(design)}.")
    if len(chosen.model.settings()) > 1:
        sentences.append(
            f"Settings were chosen on that statistic by an inner {options.inner_folds}-fold loop."
        )
    if reruns := len(outcomes[0].null):
        sentences.append(
            f"The p-value and the width of the 95% interval came from {count(reruns, 'rerun')} of the whole "
            "procedure on data without a group difference, made by flipping the signs of each person's "
            "leverage-adjusted residuals from a linear model with site, covariates and any curved or "
            "site-specific age trends."
        )
    if has_stopped := any(0 < len(outcome.null) < resamples for outcome in outcomes):
        sentences.append(
            f"Of the {resamples} reruns planned, no more were made once p was sure to exceed 0.1 (Besag and "
            "Clifford, 1991)."
        )
    if design.separate_sites:
        sentences.append(
            "The four methods of Zhang et al. (2016) were also run under their protocol, with site and "
            "covariate effects from the training controls, and settings chosen by disease minus control "
            "accuracy on the training set."
        )
    return Methods(" ".join(sentences), (_BESAG_CLIFFORD,) if has_stopped else ())
