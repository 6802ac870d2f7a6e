"""How well the groups separate without the brain."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from neuroharm.analyses.classify.validation import HeldOut, Validation
from neuroharm.stats.design import CovariateCoder


def from_demographics(validation: Validation) -> HeldOut:
    """Logistic regression on the covariates."""
    study, labels = validation.design.study, validation.design.labels
    model, scores = LogisticRegression(solver="newton-cholesky"), np.empty(len(study))
    for preparation in validation.preparations:
        training, held = preparation.is_training & (labels >= 0), ~preparation.is_training
        features = CovariateCoder.of(study.take(training)).matrix(study)
        if not features.shape[1]:
            features = np.zeros((len(study), 1))
        scores[held] = model.fit(features[training], labels[training]).decision_function(features[held])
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
