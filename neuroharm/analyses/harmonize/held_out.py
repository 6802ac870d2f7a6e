"""Cross-validates a harmonizer on the controls.

Site is measured within each fold. Pooled over folds, the errors of the folds' offsets cancel, and any
harmonizer that matches means would seem perfect.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.harmonize.eligibility import learnt_from
from neuroharm.analyses.harmonize.site_signal import predicted_sites, site_variance, variance_sums
from neuroharm.plugin import BoolArray, Context, DesignError, FloatArray, Harmonizer, IntArray, Study
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.linear import Design
from neuroharm.plugin.stats import deal_folds, has_unknown_level, levels_of, scans_only

MOST_PREDICTORS = 300


class SiteSignal(NamedTuple):
    variance: FloatArray
    """Per region."""
    accuracy: float


class HeldOut(NamedTuple):
    scored: BoolArray
    """Which of the controls were held out in some fold."""
    harmonized: FloatArray
    """Those controls' values from the fold that did not see them."""
    before: SiteSignal
    after: SiteSignal
    n_folds: int
    fold: IntArray
    """The fold of each of those controls."""


class _Fold(NamedTuple):
    rows: BoolArray
    harmonized: FloatArray
    sums: FloatArray
    predicted: IntArray
    """Before and after, as is ``sums``."""


def cross_validate(
    study: Study, is_evidence: BoolArray, harmonizer: Harmonizer, most_folds: int, context: Context
) -> HeldOut:
    """``is_evidence`` marks the controls that give the evidence: one scan for each family and site."""
    light = scans_only(study).take(is_evidence)
    # Variance within a site needs two of its people in one fold.
    n_folds = int(np.clip(len(light) // (2 * len(light.site.present)), 2, most_folds))
    fold_of_family = np.full(study.family.max() + 1, -1)
    fold_of_family[study.family[is_evidence]] = deal_folds(
        light.family, light.site.codes, n_folds, context.rng("harmonization folds")
    )
    work = partial(_run_fold, study, is_evidence, fold_of_family[study.family], harmonizer)

    harmonized, scored = np.empty((len(light), len(study.regions))), np.zeros(len(light), dtype=bool)
    sums, predicted = np.zeros((2, 5, len(study.regions))), np.full((2, len(light)), -1)
    for fold in context.map(work, range(n_folds), "Checking harmonization"):
        if fold is not None:
            harmonized[fold.rows], predicted[:, fold.rows] = fold.harmonized, fold.predicted
            scored |= fold.rows
            sums += fold.sums
    if len(light.site[scored].present) < 2 or not sums[0, 3].any():
        raise DesignError("There are too few controls at each site to hold some out.")

    site = light.site.codes[scored]
    weights = 1 / np.bincount(site)[site]
    before, after = (
        SiteSignal(site_variance(total), float(np.average(guess[scored] == site, weights=weights)))
        for total, guess in zip(sums, predicted, strict=True)
    )
    dealt = fold_of_family[study.family[is_evidence]][scored]
    return HeldOut(scored, harmonized if scored.all() else harmonized[scored], before, after, n_folds, dealt)


def _run_fold(
    study: Study, is_evidence: BoolArray, fold_of_scan: IntArray, harmonizer: Harmonizer, fold: int
) -> _Fold | None:
    fitted = learnt_from(study, harmonizer) & (fold_of_scan != fold)
    training = is_evidence & fitted
    held_out = is_evidence & ~fitted & study.site.is_in(*study.site[training].present)
    held_out &= ~has_unknown_level(study, levels_of(study, fitted))
    if not held_out.any():
        return None
    model = clone(harmonizer).fit(study.take(fitted))

    seen, unseen = study.take(training), study.take(held_out)
    harmonized = model.harmonized(unseen)
    before = _measure(seen, unseen)
    seen = seen.with_values(model.harmonized(seen))
    after = _measure(seen, unseen.with_values(harmonized))
    sums, predicted = zip(before, after, strict=True)
    return _Fold(held_out[is_evidence], harmonized, np.array(sums), np.array(predicted))


def _measure(seen: Study, unseen: Study) -> tuple[FloatArray, IntArray]:
    design = Design.curved(seen)
    fit = design.fit(seen)
    deviations = fit.standardized(unseen.values, design.matrix(unseen))
    step = -(-len(seen.regions) // MOST_PREDICTORS)
    training = fit.standardized(seen.values, fit.design, slice(None, None, step))
    return (
        variance_sums(deviations, unseen.site.codes),
        predicted_sites(training, seen.site.codes, deviations[:, ::step]),
    )
