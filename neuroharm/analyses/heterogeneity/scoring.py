"""Who is compared, and on which z-scores. These travel as the values of a study."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.plugin import Context, DesignError, Exclusion, Factor, Study, UsageError
from neuroharm.plugin.arrays import FloatArray, IntArray
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import Design
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.stats import (
    Selection,
    by_region,
    column_means,
    deal_folds,
    has_unknown_level,
    shuffled_ranks,
    strata_of,
)

TITLE = "Heterogeneity"
_FEWEST_TO_LEARN_A_SITE = 2
# A larger study's model learns from a part of it, which is still enough for curves of age.
_MOST_CELLS_TO_LEARN, _FEWEST_LEARNERS, _FEWEST_TO_TRY = 2_500_000, 200, 50
_GROSS_Z = 5.0
"""A value beyond this counts as this in a region's mean and SD, so that it cannot mute the region."""


class Scored(NamedTuple):
    z: Study
    method: str
    """How the z-scores were made, as a sentence for the methods paragraph."""
    is_corrected: bool = False
    """Whether patients' values are to be corrected for the gap that shuffled labels give."""
    restandardize: bool = False
    """Whether the z are yet to be standardized on the controls, and again for each shuffle."""


def narrowed(chosen: Selection) -> Study:
    """The scans that remain, with a history that lists the others."""
    return chosen.study.with_history(chosen.exclusions, chosen.notes)


def comparable_z(study: Study, model: NormativeModel, options: Options) -> Scored:
    """z on which shuffling the labels is an exact test."""
    z, method, has_trends = _blind_z(study, model)
    if has_trends:
        z, method = detrended(z), f"{method}, and what remained of site and the covariates was regressed out"
    method += "."
    if z.values.size <= options.most_cells:
        method += " Each region was then standardized on the controls."
        return Scored(z, method, is_corrected=True, restandardize=True)
    # Standardizing afresh for each shuffle would be slow, so the norm is set by controls who stay out of it.
    is_norm = ~np.isin(z.family, z.family[~z.is_control])
    is_norm[is_norm] = _ranks(z.family[is_norm], z.site.codes[is_norm]) % 2 == 1
    method += (
        f" Each region was then standardized on {is_norm.sum():,} of the controls, and patients were "
        "compared with the others."
    )
    compared, norm = z.take(~is_norm), z.values[is_norm]
    del z
    compared = compared.with_values(standardized(compared.values, norm))
    return Scored(compared, method, is_corrected=True)


def _blind_z(study: Study, model: NormativeModel) -> tuple[Study, str, bool]:
    """z from a model that is told nobody's group, how they were made, and whether it left anyone out."""
    source, learners = "fitted elsewhere", 0
    if not hasattr(model, "sites_"):
        model, learners = _fitted(_as_controls(study), model)
        source = f"fitted to {'everyone' if learners == len(study) else f'{learners:,} of the people'}"
    study = _within_reach(study, model)
    if not learners and not study.site.is_in(*model.sites_).all():
        model, source = model.adapt(_as_controls(study)), f"{source} and adapted to each new site's people"
    chosen = Selection(study, TITLE)
    chosen.keep_sites(study.site.is_in(*model.sites_), "too few people to be learnt")
    z = model.aligned(narrowed(chosen))
    z = replace(z, values=model.z(z), covariates=study.covariates, size_covariate=study.size_covariate)
    if not (is_scored := np.isfinite(z.values).sum(axis=0) > 0).all():
        z = z.keep_regions(is_scored)
    method = f"The z-scores came from a model {source}, without regard to diagnosis"
    return z, method, learners != len(study)


def _as_controls(study: Study) -> Study:
    return study.blinded().with_groups(["control"] * len(study))


def _within_reach(study: Study, model: NormativeModel) -> Study:
    chosen = Selection(study, TITLE)
    chosen.keep_levels(model.schema_.levels)
    chosen = Selection(narrowed(chosen), TITLE)
    for name, rows in model.beyond_limits(chosen.whole).items():
        chosen.leave_out(rows, model.why_no_z(name))
    return narrowed(chosen)


def _fitted(blind: Study, model: NormativeModel) -> tuple[NormativeModel, int]:
    """The model, and how many it learnt from: everyone, unless that would be slow or it refuses so many."""
    step = max(1, min(blind.values.size // _MOST_CELLS_TO_LEARN, len(blind) // _FEWEST_LEARNERS))
    factors = (c.codes for name in blind.covariates if isinstance(c := blind.columns[name], Factor))
    rank = _ranks(blind.family, strata_of(blind.site.codes, *factors))
    while True:
        learners = blind if step == 1 else blind.take((rank % step == 0) | (rank < _FEWEST_TO_LEARN_A_SITE))
        try:
            return clone(model).fit(learners), len(learners)
        except DesignError:
            step *= 2
            if len(blind) // step < _FEWEST_TO_TRY:
                raise


def _ranks(family: IntArray, strata: IntArray) -> IntArray:
    # Not the run's seed: a choice that is made only once would leave the result to it.
    return shuffled_ranks(family, strata, Context().rng("heterogeneity choice"))[1]


def detrended(z: Study) -> Study:
    """z without their trends by site and covariates, over everyone. Each region keeps its mean."""
    values = Design.curved(z).fit(z).residuals()
    values += by_region(column_means, z.values, np.ones(len(z), dtype=bool))
    # The fit passes over a region that is constant in a site.
    np.copyto(values, z.values, where=np.isnan(values))
    return z.with_values(values)


def standardized(z: FloatArray, controls: FloatArray) -> FloatArray:
    """``z`` in the controls' SDs from their mean. ``controls`` is overwritten.

    One more control, who is standard normal, keeps this defined where a region is constant or nearly empty.
    """
    missing = np.isnan(controls)
    controls[missing] = 0.0
    controls.clip(-_GROSS_Z, _GROSS_Z, out=controls)
    people = len(controls) + 1 - (missing.sum(axis=0) if missing.any() else 0)
    mean = controls.sum(axis=0) / people
    variance = (np.einsum("ij,ij->j", controls, controls) + 1) / people - mean**2
    centred = z - mean
    centred /= np.sqrt(variance)
    return centred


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
        # Unlike model.z, the paper extrapolates to any age.
        scores[0, known] = model.cells(model.standardize, study.take(known))
        scores[1, known] = _expected(model, study.take(known)) if predict else np.nan
    return scores


def _expected(model: NormativeModel, study: Study) -> FloatArray:
    try:
        return model.cells(lambda scans: model.unstandardize(scans, np.zeros(scans.values.shape)), study)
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
    """Each group's rows, the controls first, by family, in an order that does not depend on the input's."""
    order = np.lexsort((z.person, z.family))
    groups = {" + ".join(z.group[z.is_control].present) or "control": order[z.is_control[order]]}
    for name in z.group[~z.is_control].present:
        groups[name] = order[z.group.is_in(name)[order]]
    return groups


def check_controls(n_controls: int, options: Options) -> None:
    least = options.n or FEWEST_PEOPLE
    if n_controls < least:
        raise DesignError(
            f"Heterogeneity needs at least {least} controls to compare, and there are {n_controls}. "
            f"Add controls{', or lower heterogeneity.n' if options.n else ''}."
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
