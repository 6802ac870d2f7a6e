"""Cross-validation, with settings chosen by an inner loop or by the rule of Zhang et al. (2016)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign, design_of
from neuroharm.analyses.classify.features import Preparation
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.splits import Split, nested_split
from neuroharm.analyses.classify.statistics import balanced_accuracy
from neuroharm.analyses.classify.threads import one_thread
from neuroharm.analyses.classify.trends import Covariates
from neuroharm.plugin import Classifier, Context, FloatArray, Harmonizer, IntArray, JointHarmonizer, Study
from neuroharm.plugin.base import Plugin, PluginFigure, figures_of
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.classifier import GridFit, Scans, Setting
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import with_quality
from neuroharm.plugin.stats import has_unknown_level, levels_of

Role = Literal["chosen", "unadjusted", "comparison", "paper", "baseline"]
_Fit = Callable[[Sequence[Setting], IntArray, IntArray], GridFit]
"""Learns from some rows of one fold's features under each setting, and scores other rows."""


class Method(NamedTuple):
    name: str
    role: Role
    harmonizer: Harmonizer
    model: Classifier | JointHarmonizer


class FoldFit(NamedTuple):
    setting: Setting
    weights: FloatArray | None


class HeldOut(NamedTuple):
    scores: FloatArray
    """Each person's score from the fold that did not see them."""
    folds: tuple[FoldFit, ...] = ()


@dataclass(frozen=True, eq=False)
class Validation:
    design: StudyDesign
    split: Split
    preparations: tuple[Preparation, ...]

    @classmethod
    def of(cls, design: StudyDesign, split: Split) -> Self:
        covariates, folds = Covariates.of(design.study), range(split.n_folds)
        with one_thread():
            preparations = tuple(Preparation.of(design, covariates, split.fold != fold) for fold in folds)
        return cls(design, split, preparations)

    @classmethod
    def planned(
        cls, study: Study, contrast: tuple[str, str] | None, options: Options, context: Context
    ) -> Self:
        """The people who can be classified, in folds whose training controls have all their levels."""
        levels = None
        while True:
            design = design_of(study, contrast, levels, options.leave_one_site_out)
            split, is_control = nested_split(design, options, context), design.study.is_control
            learnt = [
                levels_of(design.study, is_control & (split.fold != fold)) for fold in range(split.n_folds)
            ]
            levels = {
                name: tuple(level for level in known if all(level in (fold[name] or ()) for fold in learnt))
                for name, known in learnt[0].items()
                if known is not None
            }
            if not has_unknown_level(design.study, levels).any():
                return cls.of(design, split)

    def given_quality(self) -> Self | None:
        """The same folds with the Euler number as one more covariate, if the groups differ in it."""
        design = self.design
        everyone = np.ones(len(design.study), dtype=bool)
        study = with_quality(design.study, everyone, design.labels == 1, design.labels >= 0)
        return None if study is None else self.of(replace(design, study=study), self.split)

    def run(self, method: Method, values: FloatArray) -> HeldOut:
        """Everything that is learnt, from harmonization on. The observed data and each resample come here."""
        with blamed_on(method.model):
            settings = method.model.settings()
        scores, fits = np.empty(len(values)), []
        for preparation, inner in zip(self.preparations, self.split.inner, strict=True):
            features = preparation.published_features if method.role == "paper" else preparation.features
            fit = partial(self._fit, method.model, features(method.harmonizer, values))
            training, held = np.flatnonzero(preparation.is_training), np.flatnonzero(~preparation.is_training)
            if method.role == "paper":
                scores[held], chosen = self._by_accuracy(fit, settings, training, held)
            else:
                setting = settings[self._best(fit, settings, inner)]
                fitted = fit([setting], training, held)
                scores[held] = fitted.scores[0]
                chosen = FoldFit(setting, None if fitted.weights is None else fitted.weights[0])
            fits.append(chosen)
        return HeldOut(scores, tuple(fits))

    def figures(self, method: Method, held_out: HeldOut) -> tuple[PluginFigure, ...]:
        """The model's own figures, if it draws any, once it is fitted to everyone."""
        if type(method.model).figures is Plugin.figures:
            return ()
        study, labels, model = self.design.study, self.design.labels, clone(method.model)
        if isinstance(model, JointHarmonizer):
            return figures_of(model.fit(study))
        settings = [fold.setting for fold in held_out.folds]
        everyone = Preparation.of(self.design, Covariates.of(study), np.ones(len(study), dtype=bool))
        features = everyone.features(method.harmonizer, study.values)
        with blamed_on(model):
            model.set_params(**max(settings, key=settings.count))
            model.learn(features[labels >= 0], labels[labels >= 0] == 1, study.region_groups.codes)
        return figures_of(model)

    def _best(self, fit: _Fit, settings: Sequence[Setting], inner: Split | None) -> int:
        if len(settings) == 1 or inner is None:
            return 0
        scores = np.empty((len(settings), len(inner.rows)))
        for fold in range(inner.n_folds):
            held = inner.fold == fold
            scores[:, held] = fit(settings, inner.rows[~held], inner.rows[held]).scores
        return int(inner.auc(scores).argmax())

    def _by_accuracy(
        self, fit: _Fit, settings: Sequence[Setting], training: IntArray, held: IntArray
    ) -> tuple[FloatArray, FoldFit]:
        """The mean score of the settings that tie for the best disease minus control training accuracy."""
        scores, weights = fit(settings, training, everyone := np.arange(len(self.design.study)))
        is_training = np.isin(everyone, training)
        disease, control = (
            balanced_accuracy(scores[:, training], labels[training])
            for labels in (self.design.labels, self.design.control_labels(is_training))
        )
        merit = disease - np.nan_to_num(control)
        tied = np.flatnonzero(merit >= merit.max() - 1e-12)
        assert weights is not None
        # Fig. 3 shows the largest of the tied patterns.
        largest = tied[np.count_nonzero(weights[tied], axis=1).argmax()]
        return scores[np.ix_(tied, held)].mean(axis=0), FoldFit(settings[largest], weights[largest])

    def _fit(
        self, model: Any, features: FloatArray, settings: Sequence[Setting], training: IntArray, new: IntArray
    ) -> GridFit:
        study, labels = self.design.study, self.design.labels
        groups, site = study.region_groups.codes, study.site.codes
        with blamed_on(model):
            if isinstance(model, JointHarmonizer):
                known, unknown = (Scans(features[rows], site[rows]) for rows in (training, new))
                fitted = model.fit_grid(
                    settings, known, labels[training], study.is_control[training], groups, unknown
                )
            else:
                training = training[labels[training] >= 0]
                fitted = model.fit_grid(
                    settings, features[training], labels[training] == 1, groups, features[new]
                )
            scores, weights = fitted
            return GridFit(
                checked_finite(model, scores, (len(settings), len(new))),
                None if weights is None else checked_finite(model, weights, (len(settings), len(groups))),
            )
