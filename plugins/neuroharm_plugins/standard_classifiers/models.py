"""``logistic`` and ``svm``: scikit-learn's linear classifiers on every region."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from neuroharm.plugin import BoolArray, Classifier, FloatArray, IntArray, Methods
from neuroharm.plugin.classifier import Setting

_SCIKIT_LEARN = (
    "Pedregosa F, et al. (2011). Scikit-learn: machine learning in Python. "
    "Journal of Machine Learning Research 12, 2825-2830."
)


@dataclass(eq=False, repr=False)
class _LinearModel(Classifier):
    C: Annotated[
        PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)],
        Field(description="Inverse strength of the ridge penalty, or several to choose from"),
    ] = (0.001, 0.01, 0.1, 1.0)

    @abstractmethod
    def _estimator(self, C: float) -> Any: ...

    def settings(self) -> Sequence[Setting]:
        return [{"C": C} for C in np.unique(self.C).tolist()]

    def learn(self, features: FloatArray, labels: BoolArray, groups: IntArray) -> None:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            fitted = self._estimator(float(np.max(self.C))).fit(features, labels)
        self.coef_, self.intercept_ = fitted.coef_[0], float(fitted.intercept_[0])

    def scores(self, features: FloatArray) -> FloatArray:
        return features @ self.coef_ + self.intercept_

    def weights(self) -> FloatArray:
        return self.coef_


class Logistic(_LinearModel):
    """Ridge logistic regression on every region."""

    scores_are_log_odds = True

    def _estimator(self, C: float) -> LogisticRegression:
        return LogisticRegression(C=C, solver="newton-cholesky")

    def methods(self) -> Methods:
        return Methods("The classifier was ridge logistic regression on all regions.", (_SCIKIT_LEARN,))


class SupportVectorMachine(_LinearModel):
    """A linear support vector machine on every region, with the two classes weighted equally."""

    def _estimator(self, C: float) -> LinearSVC:
        return LinearSVC(C=C, dual=False, class_weight="balanced", tol=1e-6, random_state=0)

    def methods(self) -> Methods:
        text = "The classifier was a linear support vector machine (squared hinge loss) on all regions."
        return Methods(text, (_SCIKIT_LEARN,))
