"""Cross-validation of a method, on the observed measures or on resamples."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from neuroharm.analyses.classify.adjustment import Sums
from neuroharm.analyses.classify.design import StudyDesign, design_of
from neuroharm.analyses.classify.features import Preparation
from neuroharm.analyses.classify.fold import Fold, FoldFit
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.splits import Split, nested_split
from neuroharm.analyses.classify.threads import one_thread
from neuroharm.analyses.classify.trends import Covariates
from neuroharm.plugin import Classifier, Context, FloatArray, Harmonizer, JointHarmonizer, Study
from neuroharm.plugin.base import Plugin, PluginFigure, figures_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import with_quality
from neuroharm.plugin.stats import has_unknown_level, levels_of

Role = Literal["chosen", "unadjusted", "comparison", "paper", "baseline"]


class Method(NamedTuple):
    name: str
    role: Role
    harmonizer: Harmonizer
    model: Classifier | JointHarmonizer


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
        return self.run_each(method, values[:, None])[0]

    def run_each(self, method: Method, tables: FloatArray, *, is_centred: bool = False) -> list[HeldOut]:
        """Everything that is learnt, from harmonization on. The observed data and each resample come here.

        ``tables`` is scans x tables x regions, and ``is_centred`` says that its sites' levels are near zero.
        """
        with blamed_on(method.model):
            settings = method.model.settings()
        scores, fits, room = np.empty(tables.shape[1::-1]), [], np.empty(tables.shape, tables.dtype)
        known = self._training_sums(tables) if is_centred else None
        for index, (preparation, inner) in enumerate(zip(self.preparations, self.split.inner, strict=True)):
            if method.role == "paper":
                features = preparation.published_features(method.harmonizer, tables[:, 0])
                fold = Fold(self.design, preparation, features[preparation.adjustment.rows, None], None)
                outcomes = [fold.by_accuracy(method.model, settings)]
            else:
                sums = known[index] if known else None
                features = preparation.stacked(
                    method.harmonizer, tables, room, is_centred=is_centred, sums=sums
                )
                fold = Fold(self.design, preparation, features, inner if len(settings) > 1 else None)
                outcomes = fold.tuned(method.model, settings)
            scores[:, fold.held] = [own for own, _ in outcomes]
            fits.append([fit for _, fit in outcomes])
        return [HeldOut(own, folds) for own, folds in zip(scores, zip(*fits, strict=True), strict=True)]

    def _training_sums(self, tables: FloatArray) -> list[Sums] | None:
        """A fold trains on those whom the others hold out, so one pass over everyone gives all their sums."""
        adjustments = [preparation.adjustment for preparation in self.preparations]
        times_held = np.sum([~preparation.is_training for preparation in self.preparations], axis=0)
        if (times_held != 1).any() or not all(adjustment.is_complete for adjustment in adjustments):
            return None
        held = [adjustment.held_sums(tables) for adjustment in adjustments]
        return [
            Sums(*(np.sum(parts, axis=0) for parts in zip(*held[:index], *held[index + 1 :], strict=True)))
            for index in range(len(held))
        ]

    def can_stack(self, method: Method) -> bool:
        """Whether both the harmonizer and the model deal with many tables at once."""
        fold = Fold(self.design, self.preparations[0], self.design.study.values[:, None], self.split.inner[0])
        return method.harmonizer.only_shifts_sites and fold.is_stacked_by(method.model)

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
