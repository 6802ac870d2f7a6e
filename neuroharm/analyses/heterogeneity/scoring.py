"""Who is compared, and on which z-scores. These travel as the values of a study."""

from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.plugin import Context, DesignError, Exclusion, Study, UsageError
from neuroharm.plugin.arrays import BoolArray, FloatArray, IntArray
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.stats import Selection, deal_folds, has_unknown_level, shuffled_ranks

TITLE = "Heterogeneity"
_FEWEST_TO_LEARN_A_SITE = 2


class Scored(NamedTuple):
    z: Study
    method: str
    """How the z-scores were made, as a sentence for the methods paragraph."""


def narrowed(chosen: Selection) -> Study:
    """The scans that remain, with a history that lists the others."""
    return chosen.study.with_history(chosen.exclusions, chosen.notes)


def training_half(study: Study, model: NormativeModel, context: Context) -> BoolArray:
    """Half of the controls of each site that the model has yet to learn, but two where there are two."""
    known = getattr(model, "sites_", ())
    rows = study.is_control & ~study.site.is_in(*known)
    site, rank, sizes = shuffled_ranks(
        study.family[rows], study.site.codes[rows], context.rng("heterogeneity half")
    )
    training = np.zeros(len(study), dtype=bool)
    training[rows] = rank < np.maximum(sizes // 2, _FEWEST_TO_LEARN_A_SITE)[site]
    return training


def unseen_z(study: Study, training: BoolArray, model: NormativeModel) -> Scored:
    """z of everyone who is not in ``training``, all from one model."""
    if not hasattr(model, "sites_"):
        model = clone(model).fit(study.take(training))
        source = "fitted to a random half of each site's controls; patients were compared with the other half"
    elif training.any():
        model = model.adapt(study.take(training))
        source = (
            "fitted elsewhere and adapted on a random half of each new site's controls, who were set aside"
        )
    else:
        source = "fitted elsewhere"
    chosen = Selection(study.take(~training), TITLE)
    chosen.keep_levels(model.schema_.levels)
    chosen.keep_sites(chosen.whole.site.is_in(*model.sites_), "too few controls to be learnt")
    compared = model.aligned(narrowed(chosen))
    return Scored(compared.with_values(model.z(compared)), f"The z-scores came from a model {source}.")


def paper_z(study: Study, model: NormativeModel, options: Options, context: Context) -> Scored:
    """Cross-validated controls, and patients scored by a model of all controls (Nunes et al. 2020)."""
    if hasattr(model, "sites_"):
        raise UsageError(
            "The paper's recipe fits its own models: drop --model or heterogeneity.recipe=paper."
        )
    controls = study.controls()
    n_folds = min(options.folds, int(controls.family.max()) + 1)
    fold = deal_folds(controls.family, controls.site.codes, n_folds, context.rng("heterogeneity folds"))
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
    if (known := ~has_unknown_level(study, model.schema_.levels)).any():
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


def group_rows(z: Study) -> dict[str, IntArray]:
    """Each group's rows, the controls first, each in an order that does not depend on the input's."""
    order = np.argsort(z.person)
    groups = {" + ".join(z.group[z.is_control].present) or "control": order[z.is_control[order]]}
    for name in z.group[~z.is_control].present:
        groups[name] = order[z.group.is_in(name)[order]]
    return groups


def check_controls(n_controls: int, options: Options) -> None:
    least = options.n or FEWEST_PEOPLE
    if n_controls < least:
        raise DesignError(
            f"Heterogeneity needs at least {least} controls whom the model has not seen, and there are "
            f"{n_controls}. Half of the controls train the model, so add controls, or use a model fitted "
            "to other people (--model, with --set heterogeneity.new_controls=true)"
            f"{', or lower heterogeneity.n' if options.n else ''}."
        )


def measurable(z: Study, options: Options) -> Study:
    """The people who have a group of sufficient size, and some z."""
    chosen, least = Selection(z, TITLE), options.n or FEWEST_PEOPLE
    chosen.leave_out((z.group.codes < 0) & ~z.is_control, "no group")
    chosen.leave_out(np.isfinite(z.values).sum(axis=1) == 0, "no z-score")
    check_controls(int(z.is_control[chosen.keep].sum()), options)
    for name in z.group[~z.is_control].present:
        if (members := chosen.keep & z.group.is_in(name)).sum() < least:
            chosen.leave_out(members, f"the group {name!r} has fewer than {least} people")
    return narrowed(chosen)
