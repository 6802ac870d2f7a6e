"""Gets norms for a study, by fitting them or from a saved model, and scores everyone out of sample."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm.plugin import Caution, Context, DesignError, NeuroharmWarning, Study, listing
from neuroharm.plugin.arrays import BoolArray, FloatArray, IntArray
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.stats import (
    by_region,
    column_means,
    deal_folds,
    gross_cells,
    has_unknown_level,
    strata_of,
)

Trainer = Callable[[Study], NormativeModel]

_FEWEST_CONTROLS = 10
_LOSSES_AT_ONCE = 5_000_000
# Where about half of the controls or more lie on a floor, as outside a map's tissue, the rest get enormous z.
_FEWEST_VALUES, _FEWEST_DIFFERENT, _LEAST_SHARE_DIFFERENT = 8, 4, 0.6


class Scores(NamedTuple):
    z: FloatArray
    flags: pd.DataFrame
    scored: BoolArray
    """False where a covariate is missing, or has a level that the scan's model never saw."""
    beyond: pd.DataFrame
    """By covariate, the scans that lie beyond the limits of their model."""
    losses: FloatArray
    """Per region, sums over held-out controls: count, error, squared error, standardized log loss.

    They are NaN for a model that cannot turn z into values."""
    without_head_size: BoolArray
    """The scans that a model which would have used a head size scored without one."""
    fold: IntArray | None = None


class Norms(NamedTuple):
    model: NormativeModel
    """Fitted or adapted to all the controls."""
    study: Study
    """With the model's regions and covariates, as in ``scores``."""
    scores: Scores
    gross: BoolArray
    """The controls' cells that are too far off to be anatomy, and so are in no fit statistic."""
    held_out: BoolArray
    """The controls that their model had not seen."""
    n_folds: int | None
    method: str
    """How the z were made, as a sentence."""
    why_left_out: str
    """Why a region that the model lacks has no z."""
    notes: tuple[str, ...] = ()
    saved: NormativeModel | None = None
    """The model as it was given, if it was not fitted here."""


def shortage_of_controls(study: Study) -> str | None:
    """Why the study cannot have norms of its own, if that is so."""
    if (controls := np.sum(study.is_control & study.is_first_scan)) >= _FEWEST_CONTROLS:
        return None
    return f"Norms need at least {_FEWEST_CONTROLS} controls, and this study has {controls}."


def own_norms(study: Study, model: NormativeModel, most_folds: int, context: Context) -> Norms:
    controls = study.is_control & study.is_first_scan
    learnable = by_region(_is_learnable, study.values, controls)[0] > 0
    why = f"fewer than {_FEWEST_VALUES} controls have a value in it, or too many have the same"
    if not learnable.any():
        raise DesignError(f"No region can have norms: in each, {why.replace(' in it', '')}.")
    study = study if learnable.all() else study.keep_regions(learnable)
    # First, so that a model that refuses the study does so at once.
    whole = fitted(model, study)
    n_folds = min(most_folds, len(np.unique(study.family[controls])))
    method = (
        f"z-scores came from {n_folds}-fold cross-validation: each model was fitted to the controls of the "
        "other folds, and any patients were dealt to the same folds, so that all were scored alike."
    )
    gross = _gross(study)
    train = partial(_fitted_fold, model, whole.limits())
    scores = cross_validate(study, study.is_control, gross, train, n_folds, context)
    return Norms(whole, study, scores, gross, study.is_control, n_folds, method, why)


def _gross(study: Study) -> BoolArray:
    gross = np.zeros(study.values.shape, dtype=bool)
    gross[study.is_control] = gross_cells(study.values[study.is_control])
    return gross


def _is_learnable(values: FloatArray) -> list[FloatArray]:
    above, below = values > np.fmin.reduce(values), values < np.fmax.reduce(values)
    different = np.minimum(above.sum(axis=0), below.sum(axis=0))
    known = np.sum(~np.isnan(values), axis=0)
    enough = np.maximum(_FEWEST_DIFFERENT, _LEAST_SHARE_DIFFERENT * known)
    return [(known >= _FEWEST_VALUES) & (different >= enough)]


def saved_norms(study: Study, model: NormativeModel, most_folds: int, context: Context) -> Norms:
    model = model.for_regions_of(study)
    study, sample = model.aligned(study), model.reference_sample_
    known, is_own = study.site.is_in(*model.sites_), model.was_fitted_to(study)
    source = f"the {sample.name} norms" if sample.name else "a saved model"
    method = f"z-scores came from {source}, whose reference sample is {sample.description}."
    notes: list[str] = []
    if (assumed := study.is_assumed_control).any():
        notes.append(
            Caution(
                "The input has no groups, so its people may be patients: they were scored, but no site was "
                "adapted on them, and they are not counted as controls. Say who the controls are with "
                "--group-column, or that everyone is one with --all-controls."
            )
        )
        groups = [
            None if unsaid else group for unsaid, group in zip(assumed, study.group.labels, strict=True)
        ]
        study = replace(study.with_groups(groups), is_control=study.is_control & ~assumed)
    within = ~np.any([np.zeros(len(study), dtype=bool), *model.beyond_limits(study).values()], axis=0)
    learners, gross = study.is_control & study.has_covariates & within & ~known, _gross(study)
    held_out = study.is_control & ~(known & is_own)
    unjudged = gross | ~held_out[:, None]
    if is_own:
        notes.append(
            Caution(
                "The saved model was fitted or adapted to these very controls, so their z are in-sample: too "
                "small, and not comparable with anyone else's. They are in no fit statistic. "
                "Leave out --model for cross-validated z."
            )
        )
    elif known.any():
        notes.append(
            f"The saved model already knows site {listing(study.site[known].present)} by name, and used what "
            "it learnt there. It keeps no record of whom it was fitted to: if any of these people were among "
            "them, their z are too small. If this is another scanner, give the site a name of its own."
        )
    try:
        whole = adapted(model, study.take(learners))
    except DesignError as error:
        whole = model
        notes.append(Caution(f"The new sites were not adapted to. {error}"))
    if whole is model:
        scores = score(model, study, unjudged)
    else:
        n_folds = min(most_folds, int(study.family.max()) + 1)
        scores = cross_validate(study, learners, unjudged, partial(adapted, model), n_folds, context)
        method += (
            f" Where a new site had enough controls, it was adapted on them, by {n_folds}-fold "
            "cross-validation, so that no one was scored by a model that had seen them."
        )
    if sample.name and held_out.any():
        cells = np.where(unjudged | np.isnan(scores.z), np.nan, study.values)[held_out]
        scores.losses[-1] += _own_baseline(cells, model)
    why = f"the {sample.name} norms do not have it" if sample.name else "the saved model does not know it"
    return Norms(whole, study, scores, gross, held_out, None, method, why, tuple(notes), model)


def fitted(model: NormativeModel, controls: Study) -> NormativeModel:
    return clone(model).fit(controls)


def _fitted_fold(
    model: NormativeModel, limits: dict[str, tuple[float, float]], controls: Study
) -> NormativeModel:
    return fitted(model, controls).as_fold_of(limits)


@contextmanager
def _unwarned() -> Iterator[None]:
    """For what the analysis has notes of its own: sites too small to learn, and scans without a z."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NeuroharmWarning)
        yield


def adapted(model: NormativeModel, controls: Study) -> NormativeModel:
    if not len(controls):
        return model
    with _unwarned():
        return model.adapt(controls)


def cross_validate(
    study: Study, learners: BoolArray, unjudged: BoolArray, train: Trainer, n_folds: int, context: Context
) -> Scores:
    """Everyone is dealt to a fold, and scored by a model trained on the ``learners`` of the other folds.

    The ``unjudged`` cells get a z, but are left out of the losses.
    """
    strata = strata_of((~learners).astype(np.intp), study.site.codes, study.group.codes)
    fold = deal_folds(study.family, strata, n_folds, context.rng("normative folds"))
    z, (scored, unsized) = np.empty(study.values.shape), np.empty((2, len(study)), dtype=bool)
    flags, beyond, losses = [], [], np.zeros((4, len(study.regions)))
    work = partial(_score_fold, study, learners, unjudged, fold, train)
    for index, part in enumerate(context.map(work, range(n_folds), "Cross-validating norms")):
        rows = np.flatnonzero(fold == index)
        z[rows], scored[rows], unsized[rows] = part.z, part.scored, part.without_head_size
        flags.append(part.flags.set_axis(rows))
        beyond.append(part.beyond.set_axis(rows))
        losses += part.losses
    return Scores(
        z, pd.concat(flags).sort_index(), scored, pd.concat(beyond).sort_index(), losses, unsized, fold
    )


def _score_fold(
    study: Study, learners: BoolArray, unjudged: BoolArray, fold: IntArray, train: Trainer, index: int
) -> Scores:
    return score(
        train(study.take(learners & (fold != index))), study.take(fold == index), unjudged[fold == index]
    )


def score(model: NormativeModel, study: Study, unjudged: BoolArray) -> Scores:
    """``study`` has the model's regions and covariates."""
    scored = study.has_covariates & ~has_unknown_level(study, model.schema_.levels)
    usable = model.aligned(study if scored.all() else study.take(scored))
    z = np.full(study.values.shape, np.nan)
    controls = usable.controls()
    if unjudged.any():
        controls = controls.with_values(
            np.where(unjudged[scored & study.is_control], np.nan, controls.values)
        )
    with _unwarned():
        z[scored] = model.z(usable)
        parts = np.array_split(np.arange(len(controls)), 1 + controls.values.size // _LOSSES_AT_ONCE)
        places = np.flatnonzero(scored & study.is_control)
        losses = np.sum([_losses(model, controls.take(rows), z[places[rows]]) for rows in parts], axis=0)
    flags, beyond = (
        pd.DataFrame(part, index=range(len(usable)))
        .set_axis(np.flatnonzero(scored))
        .reindex(range(len(study)), fill_value=False)
        for part in (model.flags(usable), model.beyond_limits(usable))
    )
    return Scores(z, flags, scored, beyond, losses, model.without_head_size(study))


def _losses(model: NormativeModel, controls: Study, z: FloatArray) -> FloatArray:
    """The log loss is less that of a normal with the training mean and SD (Rasmussen and Williams 2006)."""
    with suppress(DesignError):
        errors = controls.values - model.values_at(controls, 0.0).to_numpy()
        loss = _log_normal(controls.values, *model.moments_) - model.log_density_given(controls, z)
        return np.stack([np.nansum(part, axis=0) for part in (~np.isnan(errors), errors, errors**2, loss)])
    return np.full((4, len(controls.regions)), np.nan)


def _log_normal(values: FloatArray, mean: FloatArray, sd: FloatArray) -> FloatArray:
    return -np.log(sd) - (((values - mean) / sd) ** 2 + np.log(2 * np.pi)) / 2


def _own_baseline(cells: FloatArray, model: NormativeModel) -> FloatArray:
    """What moves the summed losses' baseline to these controls' own mean and SD.

    The mean of a whole lifespan, on other scanners, is too easy to beat.
    """
    mean = column_means(cells)
    sd = np.sqrt(column_means((cells - mean) ** 2))
    own = _log_normal(cells, mean, np.where(sd > 0, sd, np.nan))
    return np.where(sd > 0, np.nansum(own - _log_normal(cells, *model.moments_), axis=0), np.nan)
