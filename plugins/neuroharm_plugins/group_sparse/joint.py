"""``joint``: Eq. 4 of Zhang et al. (2016), for any number of sites and with covariates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from neuroharm.plugin import BoolArray, Classifier, DesignError, FloatArray, IntArray, Methods, Study, listing
from neuroharm.plugin.classifier import GridFit, JointHarmonizer, Scans, Setting
from neuroharm.plugin.contrast import contrast_of
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import CovariateCoder, Design
from neuroharm.plugin.site_privacy import keep_site_rows, shared_centre, without_lone_levels
from neuroharm_plugins.group_sparse import options
from neuroharm_plugins.group_sparse.classifier import GroupSparse
from neuroharm_plugins.group_sparse.problem import EXACT, Problem, Sites
from neuroharm_plugins.references import ZHANG

_Share = Annotated[float, Field(gt=0, lt=1)]


@dataclass(eq=False, repr=False)
class Joint(JointHarmonizer):
    """Site offsets learnt together with a group-sparse classifier.

    A classification chooses among the values of ``k`` and ``lam``. A plain ``fit`` takes the middle ones.
    """

    k: options.GroupLimit = options.PAPER_LIMITS
    lam: Annotated[
        _Share | Annotated[tuple[_Share, ...], Field(min_length=1)],
        Field(description="λ, the weight of harmonization against classification, or several to choose from"),
    ] = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
    solver: options.SolverOption = "swap"
    ridge: options.Ridge = options.RIDGE
    standardize: Annotated[
        bool, Field(description="Whether a plain fit scales each region; a classification always does")
    ] = True

    pairs_with = ("group-sparse",)

    def settings(self) -> Sequence[Setting]:
        # Ties go to fewer groups, and then to the offsets that stay nearest the controls'.
        return [
            {"k": k, "lam": lam}
            for k in options.limits_of(self.k)
            for lam in np.unique(self.lam)[::-1].tolist()
        ]

    def sequential_form(self) -> GroupSparse:
        return GroupSparse(self.k, self.solver, self.ridge)

    def published_forms(self, sequential: Classifier) -> Mapping[str, Classifier | JointHarmonizer]:
        """The four rows of the paper's Table 1."""
        return {
            "SeqNoGroup": clone(sequential).set_params(k=None),
            "SeqGroup": sequential,
            "JointNoGroup": replace(self, k=None),
            "JointGroup": self,
        }

    def fit_grid(
        self,
        settings: Sequence[Setting],
        training: Scans,
        labels: IntArray,
        is_control: BoolArray,
        groups: IntArray,
        new: Scans,
    ) -> GridFit:
        problem, sites = _problem(
            training, labels, is_control, groups, max(training.site.max(), new.site.max()) + 1
        )
        residuals = new.features - sites.levels[new.site]
        scores, weights = np.empty((len(settings), len(residuals))), np.empty((len(settings), len(groups)))
        for lam in {setting["lam"] for setting in settings}:
            rows = [row for row, setting in enumerate(settings) if setting["lam"] == lam]
            solved = problem.solve(self.solver, [settings[row]["k"] for row in rows], lam, self.ridge)
            weights[rows] = solved.weights
            scores[rows] = (
                solved.weights @ residuals.T + solved.intercepts[:, None] + solved.shifts[:, new.site]
            )
        return GridFit(scores, weights)

    def learn(self, study: Study) -> None:
        study = study.take(study.is_first_scan)
        if bare := sorted(set(self.sites_) - set(study.controls().site.present)):
            raise DesignError(f"joint needs controls at every site, and there are none at {listing(bare)}.")
        design = Design.of(study.controls())
        model = design.fit(study.controls())
        centre, self.coder_ = np.nan_to_num(shared_centre(model)), design.coder.to_state()
        self.centre_, self.slopes_ = without_lone_levels(design, study.controls(), centre, model.slopes)
        self.levels_ = self.centre_ + np.nan_to_num(model.levels - centre)
        self.counts_ = model.counts
        self.coef_, self.intercept_ = np.zeros(len(study.regions)), 0.0
        if not study.is_control.all():
            expected = design.matrix(study) @ self.slopes_ + self.levels_[self.site_rows(study)]
            self._learn_classifier(study, np.nan_to_num(study.values - expected))

    def _learn_classifier(self, study: Study, residuals: FloatArray) -> None:
        contrast = contrast_of(study)
        self.classes_ = contrast.names
        spread = residuals.std(axis=0) if self.standardize else np.ones(len(study.regions))
        scale = np.where(spread > 1e-12 * np.abs(self.centre_), spread, 1.0)
        site = study.site.codes_in(self.sites_)
        scans = Scans((residuals + self.levels_[site]) / scale, site)
        problem, sites = _problem(
            scans, contrast.labels, study.is_control, study.region_groups.codes, len(self.sites_)
        )
        limits, lams = options.limits_of(self.k), np.unique(self.lam)
        k, lam = limits[(len(limits) - 1) // 2], lams[(len(lams) - 1) // 2]
        (weights,), (intercept,), (shifts,) = replace(problem, tolerance=EXACT).solve(
            self.solver, [k], lam, self.ridge
        )
        self.levels_ = (sites.levels - np.outer(shifts, weights) / max(weights @ weights, 1e-300)) * scale
        self.coef_, self.intercept_ = weights / scale, float(intercept)

    def drop_sites(self, keep: BoolArray) -> None:
        keep_site_rows(self, keep, "levels_", "counts_")

    def get_state(self) -> dict[str, Any]:
        """Without the levels that one control alone informed, which would give back that person's values."""
        state = super().get_state()
        centre = np.where(self.counts_.sum(axis=0) == 1, 0.0, self.centre_)
        is_private = (self.counts_ == 1) | (self.counts_.sum(axis=0) == 1)
        return state | {"centre_": centre, "levels_": np.where(is_private, centre, self.levels_)}

    def set_state(self, state: Mapping[str, Any]) -> None:
        # A file of format 1 has no counts.
        super().set_state({"counts_": np.zeros(np.shape(state["levels_"])), **state})

    def harmonize(self, study: Study) -> FloatArray:
        return study.values - (self.levels_ - self.centre_)[self.site_rows(study)]

    def decision_function(self, data: Study | pd.DataFrame) -> FloatArray:
        """The classifier's scores: above zero for ``classes_[1]``. A missing cell counts as a control's."""
        study = self.aligned(data)
        expected = self.centre_ + CovariateCoder(**self.coder_).matrix(study) @ self.slopes_
        residuals = np.where(np.isnan(study.values), 0.0, self.harmonized(study) - expected)
        return residuals @ self.coef_ + self.intercept_

    def caveats(self, study: Study) -> Iterator[str]:
        yield "joint chose its offsets to separate the groups: test no group difference on these values."
        if len(
            lone := np.array(self.sites_)[
                (self.counts_ == 1).any(axis=1) & np.isin(self.sites_, study.site.present)
            ]
        ):
            yield (
                f"Site {listing(lone)} has offsets that rest on one control. They hold that person's own "
                "deviations, so a saved model leaves them out. Add controls, or leave the site out."
            )

    def methods(self) -> Methods:
        lams = ", ".join(f"{lam:g}" for lam in np.unique(self.lam))
        text = f"Site offsets were learnt jointly (λ = {lams}) with {options.describe(self.k, self.solver)}"
        return Methods(text, (ZHANG,))


def _problem(
    training: Scans, labels: IntArray, is_control: BoolArray, groups: IntArray, n_sites: int
) -> tuple[Problem, Sites]:
    membership = np.arange(n_sites)[:, None] == training.site[is_control]
    # A site without controls here keeps its first estimate, held as firmly as by one control.
    counts = np.maximum(membership.sum(axis=1), 1)
    levels = membership @ training.features[is_control] / counts[:, None]
    labelled = labels >= 0
    sites = Sites(training.site[labelled], levels, counts / max(is_control.sum(), 1))
    residuals = training.features[labelled] - levels[sites.of_scan]
    return Problem(residuals, labels[labelled] == 1, groups, sites), sites
