"""The z-scores that groups are compared on. Each function returns a study whose values are z."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from neuroharm.analyses.folds import deal_folds, strata_of
from neuroharm.analyses.heterogeneity.options import Options
from neuroharm.errors import DesignError, UsageError, listing
from neuroharm.execution import Context
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.study import BoolArray, Exclusion, Factor, FloatArray, IntArray, Study

_FEWEST_TO_LEARN_A_SITE = 2


class Scored(NamedTuple):
    z: Study
    method: str
    """How the z-scores were made, as a sentence for the methods paragraph."""


def is_fitted(model: NormativeModel) -> bool:
    return hasattr(model, "sites_")


def without(study: Study, rows: BoolArray, reason: str) -> Study:
    """``study`` less those scans, which its history then lists."""
    if not rows.any():
        return study
    exclusions = study.exclusions_of(rows, f"Heterogeneity: {reason}")
    return study.take(~rows).with_history(
        exclusions, [f"Heterogeneity leaves out {rows.sum()} scan(s): {reason}."]
    )


def with_known_sites(study: Study, model: NormativeModel) -> Study:
    """Without controls a site's offset is unknown, and would pass for a pattern that its patients share."""
    known = {*study.site[study.is_control].present, *(model.sites_ if is_fitted(model) else ())}
    unknown = ~study.site.is_in(*known)
    return without(study, unknown, f"no controls at their site ({listing(study.site[unknown].present)})")


def training_half(study: Study, model: NormativeModel, context: Context) -> BoolArray:
    """Half of the controls of each site that the model has yet to learn, but two where there are two."""
    known = model.sites_ if is_fitted(model) else ()
    rows = np.flatnonzero(study.is_control & ~study.site.is_in(*known))
    rows = rows[np.argsort(study.person[rows])]
    site = study.site[rows]
    order = np.lexsort((context.rng("heterogeneity half").random(len(rows)), site.codes))
    rank = np.arange(len(rows)) - (np.cumsum(site.counts) - site.counts)[site.codes[order]]
    quota = np.maximum(site.counts // 2, _FEWEST_TO_LEARN_A_SITE)
    training = np.zeros(len(study), dtype=bool)
    training[rows[order]] = rank < quota[site.codes[order]]
    return training


def unseen_z(study: Study, training: BoolArray, model: NormativeModel) -> Scored:
    """z of everyone who is not in ``training``, all from one model."""
    if not is_fitted(model):
        model = clone(model).fit(study.take(training))
        source = "fitted to a random half of each site's controls; patients were compared with the other half"
    elif training.any():
        model = model.adapt(study.take(training))
        source = (
            "fitted elsewhere and adapted on a random half of each new site's controls, who were set aside"
        )
    else:
        source = "fitted elsewhere"
    compared = study.take(~training)
    reason = "a covariate has a level that no training control has"
    compared = model.aligned(without(compared, _has_unknown_level(model, compared), reason))
    unseen = ~compared.site.is_in(*model.sites_)
    reason = f"too few controls to learn their site ({listing(compared.site[unseen].present)})"
    compared = without(compared, unseen, reason)
    return Scored(compared.with_values(model.z(compared)), f"The z-scores came from a model {source}.")


def _has_unknown_level(model: NormativeModel, study: Study) -> BoolArray:
    """A rare level, such as one left-handed control, may fall outside the training half."""
    unknown = np.zeros(len(study), dtype=bool)
    for name, levels in model.schema_.levels.items():
        if levels is not None and isinstance(column := study.columns.get(name), Factor):
            unknown |= ~column.is_in(*levels)
    return unknown


def paper_z(study: Study, model: NormativeModel, options: Options, context: Context) -> Scored:
    """Cross-validated controls, and patients scored by a model of all controls (Nunes et al. 2020)."""
    if is_fitted(model):
        raise UsageError(
            "The paper's recipe fits its own models: drop --model or heterogeneity.recipe=paper."
        )
    controls = study.controls()
    n_folds = min(options.folds, len(controls))
    fold = deal_folds(controls, strata_of(controls.site.codes), n_folds, context.rng("heterogeneity folds"))
    control_z, expected = np.empty((2, *controls.values.shape))
    work = partial(_score_fold, controls, fold, model, options.least_explained is not None)
    for index, outcome in enumerate(context.map(work, range(n_folds), "Cross-validating controls")):
        control_z[fold == index], expected[fold == index] = outcome

    z = np.empty(study.values.shape)
    z[study.is_control] = control_z
    if not study.is_control.all():
        z[~study.is_control] = _score(clone(model).fit(controls), study.take(~study.is_control), False)[0]
    scored = study.with_values(z)
    method = (
        f"As in that paper, controls were scored by {n_folds}-fold cross-validation and patients by a model "
        "of all controls."
    )
    if options.least_explained is None:
        return Scored(scored, method)
    explained = 1 - np.nanvar(controls.values - expected, axis=0) / np.nanvar(controls.values, axis=0)
    scored = _well_explained(scored, explained, options.least_explained)
    kept = f"The {len(scored.regions)} regions with over {options.least_explained:.0%} of variance explained"
    return Scored(scored, f"{method} {kept} were kept.")


def _score_fold(
    controls: Study, fold: IntArray, model: NormativeModel, predict: bool, index: int
) -> FloatArray:
    return _score(clone(model).fit(controls.take(fold != index)), controls.take(fold == index), predict)


def _score(model: NormativeModel, study: Study, predict: bool) -> FloatArray:
    """z and, if asked, the predicted values. Scans that the model cannot score stay NaN."""
    scores = np.full((2, *study.values.shape), np.nan)
    if (known := ~_has_unknown_level(model, study)).any():
        scores[0, known] = model.z(study.take(known))
        scores[1, known] = _expected(model, study.take(known)) if predict else np.nan
    return scores


def _expected(model: NormativeModel, study: Study) -> FloatArray:
    try:
        return model.values_at(study, 0.0).to_numpy()
    except DesignError as error:
        raise DesignError(
            f"{name_of(model)} predicts no values, so the paper's recipe cannot choose regions by explained "
            "variance. Keep every region with --set heterogeneity.least_explained=null."
        ) from error


def _well_explained(z: Study, explained: FloatArray, least: float) -> Study:
    keep = explained > least
    if keep.sum() < 2:
        raise DesignError(
            f"The model explains over {least:.0%} of the variance in {keep.sum()} region(s), too few for the "
            "paper's recipe. Keep every region with --set heterogeneity.least_explained=null."
        )
    reason = f"Heterogeneity: the model explains no more than {least:.0%} of its variance"
    dropped = (Exclusion(reason, region=z.region_names[index]) for index in np.flatnonzero(~keep))
    return z.keep_regions(keep).with_history(dropped)
