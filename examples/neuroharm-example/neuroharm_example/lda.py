from typing import Annotated

from pydantic import Field
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from neuroharm.plugin import BoolArray, Classifier, FloatArray, IntArray, Methods

Shrinkage = Annotated[float, Field(gt=0, le=1, description="How far to shrink the covariance to a sphere.")]


class Lda(Classifier):
    def __init__(self, shrinkage: Shrinkage = 0.5) -> None:
        self.shrinkage = shrinkage

    def learn(self, features: FloatArray, labels: BoolArray, groups: IntArray) -> None:
        model = LinearDiscriminantAnalysis("lsqr", self.shrinkage, priors=[0.5, 0.5]).fit(features, labels)
        self.weights_, self.intercept_ = model.coef_[0], model.intercept_[0]

    def scores(self, features: FloatArray) -> FloatArray:
        return features @ self.weights_ + self.intercept_

    def weights(self) -> FloatArray:
        return self.weights_

    def methods(self) -> Methods:
        return Methods(f"Groups were separated by a linear discriminant with shrinkage {self.shrinkage}.")
