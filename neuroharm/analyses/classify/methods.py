"""Which methods a classification runs, and the baselines that use no brain measure."""

from typing import Any

import numpy as np

from neuroharm.analyses.classify.validation import HeldOut, Method, Validation
from neuroharm.plugin import Caution, Classifier, Harmonizer, JointHarmonizer, NeuroharmError, defaults
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import LOGISTIC, CovariateCoder, ridge_path, site_sums
from neuroharm.plugin.registry import create, name_of


def chosen_method(
    validation: Validation, harmonizer: Harmonizer, classifier: Classifier | None
) -> tuple[Method, tuple[str, ...]]:
    """The method asked for, and a note if it had to be changed."""
    notes: tuple[str, ...] = ()
    if isinstance(harmonizer, JointHarmonizer):
        if classifier is not None and classifier.get_params() != type(classifier)().get_params():
            notes = (
                f"Options of {name_of(classifier)} apply to the sequential rows: "
                f"{name_of(harmonizer)} has its own.",
            )
        return Method(name_of(harmonizer), "chosen", create(defaults.SITE_OFFSETS), clone(harmonizer)), notes
    if not harmonizer.feeds_classifiers:
        harmonizer = create(defaults.SITE_OFFSETS)
    elif harmonizer.uses_diagnosis:
        leak = f"{name_of(harmonizer)} was set to read diagnoses, which would leak into a classifier"
        try:
            validation.preparations[0].harmonized(harmonizer, validation.design.study.values)
            notes = (f"{leak}, so for classification it was fitted to training controls alone.",)
        except NeuroharmError:
            harmonizer = create(defaults.SITE_OFFSETS)
            notes = (Caution(f"{leak}, so classification used {defaults.SITE_OFFSETS} instead."),)
    model = create(defaults.CLASSIFIER) if classifier is None else clone(classifier)
    return Method(f"{name_of(harmonizer)} + {name_of(model)}", "chosen", harmonizer, model), notes


def other_methods(chosen: Method, classifier: Classifier | None, separate_sites: bool) -> list[Method]:
    """The sequential form beside a joint method, and for two diseases the joint form and the paper's rows."""
    offsets, default = create(defaults.SITE_OFFSETS), create(defaults.CLASSIFIER)
    methods = []
    joint: Any
    if isinstance(chosen.model, JointHarmonizer):
        joint, sequential = chosen.model, classifier or chosen.model.sequential_form() or default
        methods.append(
            Method(f"{name_of(offsets)} + {name_of(sequential)}", "comparison", offsets, sequential)
        )
    else:
        sequential = chosen.model if chosen.model.joint_form() else default
        joint = sequential.joint_form()
        methods += [Method(name_of(joint), "comparison", offsets, joint)] if separate_sites else []
    published = joint.published_forms(sequential) if separate_sites else {}
    return methods + [Method(name, "paper", offsets, model) for name, model in published.items()]


def from_demographics(validation: Validation) -> HeldOut:
    """Logistic regression on the covariates, each less its mean in the training controls of the site.

    Uncentred, they would be trained to tell the sites apart, which is not what the AUC asks of them.
    """
    design = validation.design
    study, labels, site = design.study, design.labels, design.study.site.codes
    scores = np.zeros(len(study))
    covariates = CovariateCoder.of(study).matrix(study)
    for preparation in validation.preparations if covariates.shape[1] else ():
        training, held = preparation.is_training & (labels >= 0), ~preparation.is_training
        is_reference = preparation.is_training & study.is_control
        is_reference |= design.per_site(is_reference) == 0
        sums = site_sums(site, site.max() + 1, is_reference.astype(np.float64), covariates)
        features = covariates - sums[site] / design.per_site(is_reference)[:, None]
        (point,) = ridge_path(
            LOGISTIC, features[training], 2.0 * labels[training] - 1, [np.ones(training.sum())]
        )
        scores[held] = features[held] @ point[:-1] + point[-1]
    return HeldOut(scores)


def from_site(validation: Validation) -> HeldOut:
    """The log odds of the second group among the training people of the same site."""
    design, scores = validation.design, np.empty(len(validation.design.study))
    for preparation in validation.preparations:
        first, second = (
            design.per_site(preparation.is_training & (design.labels == label)) for label in (0, 1)
        )
        np.copyto(scores, np.log((second + 0.5) / (first + 0.5)), where=~preparation.is_training)
    return HeldOut(scores)
