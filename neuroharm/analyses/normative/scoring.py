"""z for every scan, from a model that did not learn from that person."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.plugin.normative import NormativeModel
from neuroharm.stats.folds import deal_folds, strata_of
from neuroharm.study import BoolArray, FloatArray, IntArray, Study
from neuroharm.study.selection import has_unknown_level

Trainer = Callable[[Study], NormativeModel]


class Scores(NamedTuple):
    z: FloatArray
    flags: pd.DataFrame
    scored: BoolArray
    """False where a covariate is missing, or has a level that the scan's model never saw."""
    losses: FloatArray
    """Per region, sums over held-out controls: count, error, squared error, standardized log loss.

    They are NaN for a model that cannot turn z into values."""


def fitted(model: NormativeModel, controls: Study) -> NormativeModel:
    return clone(model).fit(controls)


def adapted(model: NormativeModel, controls: Study) -> NormativeModel:
    if not len(controls):
        return model
    with warnings.catch_warnings():
        # A site that is too small to learn ends up flagged, and the analysis has a note for that.
        warnings.simplefilter("ignore", NeuroharmWarning)
        return model.adapt(controls)


def cross_validate(
    study: Study, learners: BoolArray, train: Trainer, n_folds: int, context: Context
) -> Scores:
    """Everyone is dealt to a fold, and scored by a model trained on the ``learners`` of the other folds."""
    strata = strata_of((~learners).astype(np.intp), study.site.codes, study.group.codes)
    fold = deal_folds(study.family, strata, n_folds, context.rng("normative folds"))
    z, scored = np.empty(study.values.shape), np.empty(len(study), dtype=bool)
    flags, losses = [], np.zeros((4, len(study.regions)))
    work = partial(_score_fold, study, learners, fold, train)
    for index, part in enumerate(context.map(work, range(n_folds), "Cross-validating norms")):
        rows = np.flatnonzero(fold == index)
        z[rows], scored[rows] = part.z, part.scored
        flags.append(part.flags.set_axis(rows))
        losses += part.losses
    return Scores(z, pd.concat(flags).sort_index(), scored, losses)


def _score_fold(study: Study, learners: BoolArray, fold: IntArray, train: Trainer, index: int) -> Scores:
    return score(train(study.take(learners & (fold != index))), study.take(fold == index))


def score(model: NormativeModel, study: Study) -> Scores:
    """``study`` has the model's regions and covariates."""
    scored = study.has_covariates & ~has_unknown_level(study, model.schema_.levels)
    usable = model.aligned(study if scored.all() else study.take(scored))
    z = np.full(study.values.shape, np.nan)
    z[scored] = model.z(usable)
    flags = model.flags(usable).set_axis(np.flatnonzero(scored)).reindex(range(len(study)), fill_value=False)
    return Scores(z, flags, scored, _losses(model, usable.controls()))


def _losses(model: NormativeModel, controls: Study) -> FloatArray:
    """The log loss is less that of a normal with the training mean and SD (Rasmussen and Williams 2006)."""
    with suppress(DesignError):
        errors = controls.values - model.values_at(controls, 0.0).to_numpy()
        mean, sd = model.moments_
        baseline = -np.log(sd) - (((controls.values - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2
        loss = baseline - model.log_density(controls).to_numpy()
        return np.stack([np.nansum(part, axis=0) for part in (~np.isnan(errors), errors, errors**2, loss)])
    return np.full((4, len(controls.regions)), np.nan)
