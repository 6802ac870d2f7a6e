"""Gets norms for a study, by fitting them or from a saved model, and scores everyone out of sample."""

from functools import partial
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.normative.scoring import Scores, adapted, cross_validate, fitted, score
from neuroharm.errors import DesignError, listing
from neuroharm.execution import Context
from neuroharm.plugin.normative import NormativeModel
from neuroharm.stats.arrays import by_region
from neuroharm.study import FloatArray, Study

_FEWEST_CONTROLS = 10
_FEWEST_VALUES, _FEWEST_DIFFERENT = 8, 4


class Norms(NamedTuple):
    model: NormativeModel
    """Fitted or adapted to all the controls."""
    study: Study
    """With the model's regions and covariates, as in ``scores``."""
    scores: Scores
    n_folds: int | None
    method: str
    """How the z were made, as a sentence."""
    why_left_out: str
    """Why a region that the model lacks has no z."""
    notes: tuple[str, ...] = ()


def own_norms(study: Study, model: NormativeModel, most_folds: int, context: Context) -> Norms:
    controls = study.is_control & study.is_first_scan
    if controls.sum() < _FEWEST_CONTROLS:
        raise DesignError(
            f"Norms need at least {_FEWEST_CONTROLS} controls, and this study has {controls.sum()}. Name the "
            "reference group with --control-label, add controls with --add-input, or score the study with a "
            "saved model (--model)."
        )
    learnable = by_region(_is_learnable, study.values, controls)[0] > 0
    why = f"fewer than {_FEWEST_VALUES} controls have a value in it, or nearly all have the same"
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
    scores = cross_validate(study, study.is_control, partial(fitted, model), n_folds, context)
    return Norms(whole, study, scores, n_folds, method, why)


def _is_learnable(values: FloatArray) -> list[FloatArray]:
    above, below = values > np.fmin.reduce(values), values < np.fmax.reduce(values)
    different = np.minimum(above.sum(axis=0), below.sum(axis=0))
    return [(np.sum(~np.isnan(values), axis=0) >= _FEWEST_VALUES) & (different >= _FEWEST_DIFFERENT)]


def saved_norms(study: Study, model: NormativeModel, most_folds: int, context: Context) -> Norms:
    study = model.aligned(study)
    known = study.site.is_in(*model.sites_)
    learners = study.is_control & study.has_covariates & ~known
    method, notes = "z-scores came from a saved model.", []
    if model.was_fitted_to(study):
        notes.append(
            "The saved model was fitted to these very controls, so their z are in-sample: too small, and not "
            "comparable with anyone else's. Leave out --model for cross-validated z."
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
        notes.append(f"The new sites were not adapted to. {error}")
    if whole is model:
        scores = score(model, study)
    else:
        n_folds = min(most_folds, int(study.family.max()) + 1)
        scores = cross_validate(study, learners, partial(adapted, model), n_folds, context)
        method += (
            f" Where a new site had enough controls, it was adapted on them, by {n_folds}-fold "
            "cross-validation, so that no one was scored by a model that had seen them."
        )
    return Norms(whole, study, scores, None, method, "the saved model does not know it", tuple(notes))
