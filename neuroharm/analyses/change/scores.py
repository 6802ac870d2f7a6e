"""Scores each later scan, by norms for change that are learnt here or came with a saved model."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from neuroharm.analyses.change.tables import score_tables
from neuroharm.plugin import Caution, Context, DesignError, IntArray, Methods, Result, Study, listing
from neuroharm.plugin.analysis import Inputs
from neuroharm.plugin.change import change_by_site
from neuroharm.plugin.change_norms import Change, ChangeNorms, ScoredScans, why_not_learnable
from neuroharm.plugin.repeats import repeated, steps_of, unordered
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import deal_folds, strata_of

_FOLDS = 10
_METHOD = (
    "A person's z in each region was modelled as a Gaussian process in time, with a stable part, drift, "
    "measurement noise and a part that belongs to the scanner. Each later scan's change score is its z given "
    "all the person's earlier scans, with tails calibrated on held-out controls."
)


def score_change(study: Study, inputs: Inputs) -> Result:
    """Its ``model`` is the run's normative model with the norms that were learnt here, if any were."""
    normative = inputs.results["normative"]
    z = normative.tables["zscores"].frame[list(study.region_names)].to_numpy(dtype=np.float64)
    scans = ScoredScans(study, z, normative.tables["deviation_summary"].frame["unseen_site"].to_numpy())
    saved, model = inputs.normative_model.change_norms_, None
    new_sites = set(study.site[scans.repeats].present).difference(*(norms.sites for norms in saved))
    why_not = why_not_learnable(study, scans.controls)
    if saved and (why_not or not new_sites):
        change, source = change_by_site(saved, scans), "The norms for change came with the saved model."
        notes = [_borrowed(new_sites)] if new_sites else []
    elif why_not:
        raise DesignError(why_not)
    else:
        norms, change = ChangeNorms.learn(scans), _cross_validated(scans, inputs.context)
        source = (
            f"It was learnt from {count(norms.people, 'control')} with repeat scans, by {_FOLDS}-fold "
            "cross-validation that kept families together."
        )
        model = normative.model and normative.model.with_change_norms(norms)
        notes = [_borrowed(others)] if (others := new_sites.difference(norms.sites)) else []
    if np.isnan(change.z).all():
        raise DesignError("No one has a z at two visits.")
    known_order = ~unordered(study, np.ones(len(study), dtype=bool))
    unscored = ~study.is_first_scan & known_order & np.isnan(change.z).all(axis=1)
    reason = "it, or each of the person's earlier scans, has no z"
    if unscored.any():
        notes.append(f"No change score for {count(unscored.sum(), 'later scan')}: {reason}.")
    tables = score_tables(scans, change, f"{_METHOD} {source}")
    if saved and model is None and inputs.normative_model.was_fitted_to(study):
        tables.pop("change_calibration", None)
        notes.append(
            Caution("The saved model learnt from these very controls, so their change scores are too small.")
        )
    return Result(
        tables,
        (Methods(f"{_METHOD} {source}"),),
        (*notes, *_scan_notes(scans, change)),
        study.exclusions_of(unscored, f"No change score: {reason}"),
        model=model,
    )


def _cross_validated(scans: ScoredScans, context: Context) -> Change:
    """Patients are dealt to the folds too, so that all are scored alike."""
    study, change = scans.study, Change.empty(*scans.z.shape)
    learners = repeated(study, scans.controls & scans.repeats)
    strata = strata_of((~learners).astype(np.intp), study.site.codes, study.group.codes)
    fold = deal_folds(study.family, strata, _FOLDS, context.rng("change folds"))
    parts = context.map(partial(_score_fold, scans, fold), range(_FOLDS), "Cross-validating change")
    for index, part in enumerate(parts):
        change.put(fold == index, part)
    return change


def _score_fold(scans: ScoredScans, fold: IntArray, index: int) -> Change:
    return ChangeNorms.learn(scans.take(scans.controls & (fold != index))).score(scans.take(fold == index))


def _borrowed(sites: set[str]) -> str:
    return Caution(
        f"No controls with repeat scans were learnt from at site {listing(sorted(sites))}. Its change scores "
        "take its scans to be as noisy as other sites'."
    )


def _scan_notes(scans: ScoredScans, change: Change) -> Iterator[str]:
    later, earlier, years = steps_of(scans.study, scans.repeats)
    if (moved := scans.study.site.codes[later] != scans.study.site.codes[earlier]).any():
        estimated = " Where enough controls moved, the scanner's offset was also estimated and taken off."
        yield (
            f"For {count(moved.sum(), 'later scan')}, the scanner changed since the scan before, and the "
            f"scores allow for a wider range.{estimated if scans.controls[later[moved]].any() else ''}"
        )
    if untimed := np.isnan(years).sum():
        yield (
            f"For {count(untimed, 'later scan')}, no date or age differs from that of the scan before. Those "
            "scores allow for the change that controls show over such a step."
        )
    if change.extrapolated.any():
        yield Caution(
            f"For {count(change.extrapolated.sum(), 'later scan')}, the time since the scan before lies far "
            "outside the controls' intervals, so the scores are extrapolated."
        )
