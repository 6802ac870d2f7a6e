"""``group-sparse``: Eq. 3 of Zhang et al. (2016)."""

from collections.abc import Sequence
from dataclasses import dataclass

from neuroharm.plugin import BoolArray, Classifier, FloatArray, IntArray, Methods
from neuroharm.plugin.classifier import GridFit, JointHarmonizer, Setting
from neuroharm.plugin.stack import Stack, StackFit
from neuroharm_plugins.group_sparse import options, stacked
from neuroharm_plugins.group_sparse.problem import EXACT, Problem
from neuroharm_plugins.references import ZHANG


@dataclass(eq=False, repr=False)
class GroupSparse(Classifier):
    """Logistic regression on at most k groups of regions."""

    k: options.GroupLimit = options.PAPER_LIMITS
    solver: options.SolverOption = "swap"
    ridge: options.Ridge = options.RIDGE

    scores_are_log_odds = True

    def settings(self) -> Sequence[Setting]:
        return [{"k": k} for k in options.limits_of(self.k)]

    def learn(self, features: FloatArray, labels: BoolArray, groups: IntArray) -> None:
        largest = options.limits_of(self.k)[-1:]
        solved = Problem(features, labels, groups, tolerance=EXACT).solve(
            self.solver, largest, ridge=self.ridge
        )
        self.coef_, self.intercept_ = solved.weights[0], float(solved.intercepts[0])

    def scores(self, features: FloatArray) -> FloatArray:
        return features @ self.coef_ + self.intercept_

    def weights(self) -> FloatArray:
        return self.coef_

    def joint_form(self) -> JointHarmonizer:
        from neuroharm_plugins.group_sparse.joint import Joint

        return Joint(self.k, solver=self.solver, ridge=self.ridge)

    def fit_grid(
        self,
        settings: Sequence[Setting],
        features: FloatArray,
        labels: BoolArray,
        groups: IntArray,
        new: FloatArray,
    ) -> GridFit:
        limits = [setting["k"] for setting in settings]
        solved = Problem(features, labels, groups).solve(self.solver, limits, ridge=self.ridge)
        return GridFit(solved.weights @ new.T + solved.intercepts[:, None], solved.weights)

    def takes_stack(self, stack: Stack) -> bool:
        most = options.limits_of(self.k)[-1]
        return self.solver == "swap" and most is not None and stacked.suits(stack, most)

    def fit_stack(self, settings: Sequence[Setting], stack: Stack) -> StackFit:
        return stacked.fit_stack(stack, [setting["k"] for setting in settings], self.ridge)

    def methods(self) -> Methods:
        return Methods(f"The classifier was {options.describe(self.k, self.solver)}", (ZHANG,))
