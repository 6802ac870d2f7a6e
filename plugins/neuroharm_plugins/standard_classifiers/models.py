"""``logistic`` and ``svm``: linear classifiers on every region, with scikit-learn's objectives."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat

from neuroharm.plugin import BoolArray, Classifier, FloatArray, IntArray, Methods
from neuroharm.plugin.classifier import GridFit, Setting
from neuroharm_plugins.standard_classifiers.ridge_path import logistic, ridge_path, squared_hinge


@dataclass(eq=False, repr=False)
class _LinearModel(Classifier):
    C: Annotated[
        PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)],
        Field(description="Inverse strength of the ridge penalty, or several to choose from"),
    ] = (0.001, 0.01, 0.1, 1.0)

    @abstractmethod
    def _path(self, features: FloatArray, labels: BoolArray, Cs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Weights and intercepts, for each of the rising ``Cs``."""

    def settings(self) -> Sequence[Setting]:
        return [{"C": C} for C in np.unique(self.C).tolist()]

    def learn(self, features: FloatArray, labels: BoolArray, groups: IntArray) -> None:
        weights, intercepts = self._path(features, labels, np.unique(self.C)[-1:])
        self.coef_, self.intercept_ = weights[0], float(intercepts[0])

    def fit_grid(
        self,
        settings: Sequence[Setting],
        features: FloatArray,
        labels: BoolArray,
        groups: IntArray,
        new: FloatArray,
    ) -> GridFit:
        Cs, places = np.unique([setting["C"] for setting in settings], return_inverse=True)
        weights, intercepts = self._path(features, labels, Cs)
        return GridFit((weights @ new.T + intercepts[:, None])[places], weights[places])

    def scores(self, features: FloatArray) -> FloatArray:
        return features @ self.coef_ + self.intercept_

    def weights(self) -> FloatArray:
        return self.coef_


class Logistic(_LinearModel):
    """Ridge logistic regression on every region."""

    scores_are_log_odds = True

    def _path(self, features: FloatArray, labels: BoolArray, Cs: FloatArray) -> tuple[FloatArray, FloatArray]:
        costs = np.outer(Cs, np.ones(len(labels)))
        return ridge_path(logistic, features, 2.0 * labels - 1, costs, intercept_ridge=0.0)

    def methods(self) -> Methods:
        return Methods("The classifier was ridge logistic regression on all regions.")


class SupportVectorMachine(_LinearModel):
    """A linear support vector machine on every region, with the two classes weighted equally."""

    def _path(self, features: FloatArray, labels: BoolArray, Cs: FloatArray) -> tuple[FloatArray, FloatArray]:
        costs = np.outer(Cs, 0.5 / np.where(labels, labels.mean(), 1 - labels.mean()))
        # As in LinearSVC, the intercept is penalized like a weight.
        return ridge_path(squared_hinge, features, 2.0 * labels - 1, costs, intercept_ridge=1.0)

    def methods(self) -> Methods:
        return Methods(
            "The classifier was a linear support vector machine (squared hinge loss) on all regions."
        )
