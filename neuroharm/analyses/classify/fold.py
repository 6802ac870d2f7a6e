"""Learning in one fold, with settings chosen by an inner loop or by the rule of Zhang et al. (2016)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.features import Preparation
from neuroharm.analyses.classify.splits import Split
from neuroharm.analyses.classify.statistics import balanced_accuracy
from neuroharm.plugin import Classifier, FloatArray, IntArray, JointHarmonizer
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.classifier import GridFit, Scans, Setting
from neuroharm.plugin.stack import Stack

Model: TypeAlias = Classifier | JointHarmonizer


class FoldFit(NamedTuple):
    setting: Setting
    weights: FloatArray | None


@dataclass(frozen=True, eq=False)
class Fold:
    """Its methods give the scores of the ``held`` scans, and the fit that they came from."""

    design: StudyDesign
    preparation: Preparation
    features: FloatArray
    """Scans x tables x regions, in the order of the adjustment's rows."""
    inner: Split | None
    """Without it, the first setting is used."""

    @cached_property
    def training(self) -> IntArray:
        return self.preparation.adjustment.rows[: self.preparation.is_training.sum()]

    @cached_property
    def held(self) -> IntArray:
        return self.preparation.adjustment.rows[len(self.training) :]

    def is_stacked_by(self, model: Model) -> bool:
        with blamed_on(model):
            return isinstance(model, Classifier) and model.takes_stack(self._stack)

    def tuned(self, model: Model, settings: Sequence[Setting]) -> list[tuple[FloatArray, FoldFit]]:
        """For each table."""
        if isinstance(model, Classifier) and self.is_stacked_by(model):
            return self._together(model, settings)
        return [self._alone(model, settings, table) for table in range(self.features.shape[1])]

    def by_accuracy(self, model: Model, settings: Sequence[Setting]) -> tuple[FloatArray, FoldFit]:
        """The mean score of the settings that tie for the best disease minus control training accuracy."""
        design, training = self.design, self.training
        scores, weights = self._fit(model, settings, 0, training, np.arange(len(design.study)))
        disease, control = (
            balanced_accuracy(scores[:, training], labels[training])
            for labels in (design.labels, design.control_labels(self.preparation.is_training))
        )
        merit = disease - np.nan_to_num(control)
        tied = np.flatnonzero(merit >= merit.max() - 1e-12)
        assert weights is not None
        # Fig. 3 shows the largest of the tied patterns.
        largest = tied[np.count_nonzero(weights[tied], axis=1).argmax()]
        return scores[np.ix_(tied, self.held)].mean(axis=0), FoldFit(settings[largest], weights[largest])

    @property
    def _stack(self) -> Stack:
        # It refers back to this fold. Cached, it would keep the features alive until the collector came by.
        labels = self.design.labels[self.training]
        n_labelled = np.count_nonzero(labels >= 0)
        rows, is_learnt = np.empty(0, dtype=np.intp), np.empty((0, 0), dtype=bool)
        if self.inner:
            rows = self.preparation.places[self.inner.rows]
            is_learnt = np.arange(self.inner.n_folds)[:, None] != self.inner.fold
        return Stack(
            self.features[:n_labelled].swapaxes(0, 1),
            labels[:n_labelled] == 1,
            self.design.study.region_groups.codes,
            rows[rows < n_labelled],
            is_learnt[:, rows < n_labelled],
            self._choose,
        )

    def _together(self, model: Classifier, settings: Sequence[Setting]) -> list[tuple[FloatArray, FoldFit]]:
        tables = self.features.swapaxes(0, 1)
        with blamed_on(model):
            fitted = model.fit_stack(settings, self._stack)
            points = checked_finite(model, fitted.points, (len(tables), tables.shape[2] + 1))
            chosen = [settings[choice] for choice in fitted.choices]
        scores = _scores(points[:, None], tables[:, len(self.training) :])[:, 0]
        return [
            (own, FoldFit(setting, point[:-1]))
            for own, setting, point in zip(scores, chosen, points, strict=True)
        ]

    def _choose(self, points: FloatArray) -> IntArray:
        if not self.inner:
            return np.zeros(len(points), dtype=np.intp)
        places, folds = self.preparation.places[self.inner.rows], self.inner.fold
        scores = [
            _scores(points[:, fold], self.features[places[folds == fold]].swapaxes(0, 1))
            for fold in range(self.inner.n_folds)
        ]
        in_order = np.concatenate(scores, axis=2).take(np.argsort(np.argsort(folds, kind="stable")), axis=2)
        return self.inner.auc(in_order.reshape(-1, len(folds))).reshape(len(points), -1).argmax(axis=1)

    def _alone(self, model: Model, settings: Sequence[Setting], table: int) -> tuple[FloatArray, FoldFit]:
        setting = settings[0]
        if inner := self.inner:
            scores = np.empty((len(settings), len(inner.rows)))
            for held in (inner.fold == fold for fold in range(inner.n_folds)):
                scores[:, held] = self._fit(
                    model, settings, table, inner.rows[~held], inner.rows[held]
                ).scores
            setting = settings[int(inner.auc(scores).argmax())]
        scores, weights = self._fit(model, [setting], table, self.training, self.held)
        return scores[0], FoldFit(setting, None if weights is None else weights[0])

    def _fit(
        self, model: Model, settings: Sequence[Setting], table: int, training: IntArray, new: IntArray
    ) -> GridFit:
        """Learns from some scans under each setting, and scores others."""
        study, labels = self.design.study, self.design.labels
        groups, site = study.region_groups.codes, study.site.codes

        def features(rows: IntArray) -> FloatArray:
            return self.features[self.preparation.places[rows], table].astype(np.float64, copy=False)

        with blamed_on(model):
            if isinstance(model, JointHarmonizer):
                known, unknown = (Scans(features(rows), site[rows]) for rows in (training, new))
                fitted = model.fit_grid(
                    settings, known, labels[training], study.is_control[training], groups, unknown
                )
            else:
                training = training[labels[training] >= 0]
                fitted = model.fit_grid(
                    settings, features(training), labels[training] == 1, groups, features(new)
                )
            scores, weights = fitted
            return GridFit(
                checked_finite(model, scores, (len(settings), len(new))),
                None if weights is None else checked_finite(model, weights, (len(settings), len(groups))),
            )


def _scores(points: FloatArray, tables: FloatArray) -> FloatArray:
    """Tables x points x scans."""
    points = points.astype(tables.dtype, copy=False)
    return points[..., :-1] @ tables.mT + points[..., -1:]
