"""``logistic`` and ``svm``: linear classifiers on every region, with scikit-learn's objectives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat

from neuroharm.plugin import BoolArray, Classifier, FloatArray, IntArray, Methods
from neuroharm.plugin.classifier import GridFit, Setting
from neuroharm.plugin.linear import LOGISTIC, SQUARED_HINGE, Loss, ridge_path
from neuroharm.plugin.stack import Stack, StackFit
from neuroharm_plugins.standard_classifiers.stacked import fit_stack


@dataclass(eq=False, repr=False)
class _LinearModel(Classifier):
    C: Annotated[
        PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)],
        Field(description="Inverse strength of the ridge penalty, or several to choose from"),
    ] = (0.001, 0.01, 0.1, 1.0)

    _loss: ClassVar[Loss]
    _fewest_per_region: ClassVar[float]
    """With fewer people the groups are so separable that Newton's method is faster than a stack's descent."""

    def _shares(self, labels: BoolArray, learnt: BoolArray) -> FloatArray:
        """Each scan's cost where C is 1, for each row of ``learnt``, which says who is learnt from."""
        return learnt.astype(np.float64)

    def _path(self, features: FloatArray, labels: BoolArray, Cs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Weights and intercepts, for each of the rising ``Cs``."""
        costs = np.outer(Cs, self._shares(labels, np.ones_like(labels)))
        path = ridge_path(self._loss, features, 2.0 * labels - 1, costs)
        return path[:, :-1], path[:, -1]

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

    def takes_stack(self, stack: Stack) -> bool:
        return len(stack.labels) >= self._fewest_per_region * len(stack.groups)

    def fit_stack(self, settings: Sequence[Setting], stack: Stack) -> StackFit:
        return fit_stack(stack, self._loss, np.array([setting["C"] for setting in settings]), self._shares)

    def scores(self, features: FloatArray) -> FloatArray:
        return features @ self.coef_ + self.intercept_

    def weights(self) -> FloatArray:
        return self.coef_


class Logistic(_LinearModel):
    """Ridge logistic regression on every region."""

    scores_are_log_odds = True
    _loss, _fewest_per_region = LOGISTIC, 0.6

    def methods(self) -> Methods:
        return Methods("The classifier was ridge logistic regression on all regions.")


class SupportVectorMachine(_LinearModel):
    """A linear support vector machine on every region, with the two classes weighted equally."""

    _loss, _fewest_per_region = SQUARED_HINGE, 2.0

    def _shares(self, labels: BoolArray, learnt: BoolArray) -> FloatArray:
        second = (learnt & labels).sum(axis=-1, keepdims=True) / learnt.sum(axis=-1, keepdims=True)
        return learnt * 0.5 / np.where(labels, second, 1 - second)

    def methods(self) -> Methods:
        return Methods(
            "The classifier was a linear support vector machine (squared hinge loss) on all regions."
        )
