"""What a reader must know about a classification, in words and as sidecar entries."""

from collections.abc import Iterator

import numpy as np

from neuroharm.analyses.classify.design import MOST_SDS, StudyDesign
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.plugin import Methods, listing

_WHY_THEY_DIFFER = (
    "Accuracy and the site-proof AUC differ because here the site gives away the disease: any offset left "
    "between the sites is shared by training and held-out patients and counts as accuracy, while the AUC "
    "first subtracts the held-out controls of each patient's own site."
)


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
        "Resamples": resamples,
        "Statistic": statistic(design),
        "UncomparedPeople": uncompared(validation),
    }


def notes(validation: Validation, options: Options, chosen: Method) -> Iterator[str]:
    design, study = validation.design, validation.design.study
    if design.separate_sites:
        yield _WHY_THEY_DIFFER
    if count := uncompared(validation):
        partner = "no control" if design.separate_sites else "nobody of the other group"
        yield (
            f"{count} scan(s) count in the accuracies but not in the AUC: {partner} from their site was held "
            "out with them."
        )
    if missing := int(np.isnan(study.values).sum()):
        yield f"For the classifier, {missing} missing cell(s) took the value expected of a control."
    if len(chosen.model.settings()) > 1 and None in validation.split.inner:
        yield "Some folds had too few people to choose settings, and used the simplest."
    if options.leave_one_site_out:
        yield (
            "Each held-out site was harmonized on all its people, without their diagnoses, so accuracies "
            "depend on its share of patients."
        )


def protocol(validation: Validation, options: Options, resamples: int, chosen: Method) -> Methods:
    design = validation.design
    folds = "leave-one-site-out cross-validation"
    if not options.leave_one_site_out:
        folds = f"{validation.split.n_folds}-fold cross-validation, stratified by site and group"
    learnt = f" and the effects of {listing(design.study.covariates, 20)}" if design.study.covariates else ""
    sentences = [
        f"The groups {' and '.join(design.names)} were separated under {folds}, with one scan per person.",
        f"Values were capped at {MOST_SDS} robust SDs from their site's median.",
        f"Harmonization{learnt} came from each fold's training controls, and scaling from its training set.",
        f"Performance was {statistic(design)}.",
    ]
    if len(chosen.model.settings()) > 1:
        sentences.append(
            f"Settings were chosen on that statistic by an inner {options.inner_folds}-fold loop."
        )
    if resamples:
        sentences.append(
            f"The p-value and the width of the 95% interval came from {resamples} reruns of the whole "
            "procedure on data without a group difference, made by flipping the signs of each person's "
            "leverage-adjusted residuals from a linear model with site, covariates and any curved or "
            "site-specific age trends."
        )
    if design.separate_sites:
        sentences.append(
            "The four methods of Zhang et al. (2016) were also run under their protocol, with settings "
            "chosen by disease minus control accuracy on the training set."
        )
    return Methods(" ".join(sentences))
