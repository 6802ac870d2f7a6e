"""From a study, or from z-scores, to the heterogeneity of each group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import mode

import numpy as np
from sklearn.base import clone

from neuroharm.analyses.heterogeneity import report, scoring, tables
from neuroharm.analyses.heterogeneity.averaging import mean_details, mean_estimates
from neuroharm.analyses.heterogeneity.measuring import Measured, measured
from neuroharm.analyses.heterogeneity.options import Options
from neuroharm.analyses.heterogeneity.permutation import comparison
from neuroharm.analyses.heterogeneity.scoring import check_controls
from neuroharm.plugin import Context, DesignError, History, Methods, Metric, Result, Study, needs
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.base import figures_of, methods_of
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.stats import Selection

_PAPER_NOTE = (
    "The paper's recipe has no test. Its bootstrap is biased low, its values grow with group size, and its "
    "controls helped to train the model, so a gap between its intervals is no evidence of a difference."
)
_REFITTED_NOTE = (
    "The saved model knows these controls' sites and may have seen them, so for heterogeneity it was fitted "
    "again to half of them. If it saw none of them, use --set heterogeneity.new_controls=true."
)


class Heterogeneity(Options, Analysis):
    title, question, order = "Heterogeneity", "In how many ways?", 50
    tables = tuple(
        f"heterogeneity{end}" for end in ("", "_tests", "_curves", "_people", "_regions", "_groups")
    )
    needs, part_of = (needs.controls,), "normative"
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def run(self, inputs: Inputs) -> Result:
        return heterogeneity(inputs.study, inputs.normative_model, inputs.metric, self, inputs.context)


def heterogeneity(
    study: Study, model: NormativeModel, metric: Metric, options: Options, context: Context
) -> Result:
    """Score the study, then compare its groups. An unfitted ``model`` is cloned and fitted."""
    if options.recipe != "paper" and _may_have_seen_controls(model, study, options):
        model, notes = clone(model), [_REFITTED_NOTE]
    else:
        notes = []
    chosen = _one_scan_each(study)
    # Without controls a site's offset is unknown, and would pass for a pattern that its patients share.
    known = *study.site[study.is_control & chosen.keep].present, *getattr(model, "sites_", ())
    chosen.keep_sites(study.site.is_in(*known), "no controls")
    study = scoring.narrowed(chosen).with_history(notes=notes)
    if options.recipe == "paper":
        check_controls(int(study.is_control.sum()), options)
        halves = [measured(scoring.paper_z(study, model, options, context), metric, options, context)]
    else:
        halves = _halves(study, model, metric, options, context)
    return _result(halves, metric, options, context)


def compare_zscores(
    z: Study, metric: Metric, options: Options | None = None, context: Context | None = None
) -> Result:
    """Compare the groups of a study whose values are z-scores from a model that saw none of these people."""
    options, context = options or Options(), context or Context()
    scored = scoring.Scored(scoring.narrowed(_one_scan_each(z)), "")
    return _result([measured(scored, metric, options, context)], metric, options, context)


def _may_have_seen_controls(model: NormativeModel, study: Study, options: Options) -> bool:
    """A model file names nobody, and even a partial overlap would give false positives."""
    if not hasattr(model, "sites_"):
        return False
    at_known_site = study.site[study.is_control].is_in(*model.sites_).any()
    return bool(at_known_site and not options.new_controls) or model.was_fitted_to(study)


def _one_scan_each(study: Study) -> Selection:
    # From here on, the history holds only what this analysis leaves out.
    chosen = Selection(replace(study, history=History()), scoring.TITLE)
    chosen.keep_first_scans()
    return chosen


def _halves(
    study: Study, model: NormativeModel, metric: Metric, options: Options, context: Context
) -> list[Measured]:
    training = scoring.training_half(study, model, context)
    check_controls(int((study.is_control & ~training).sum()), options)
    count = options.halves if training.any() else 1
    seeds = [int(context.rng("heterogeneity halves", index).integers(2**32)) for index in range(count)]
    work = partial(_half, study, model, metric, options, context.resamples)
    outcomes = list(context.map(work, seeds, "Measuring heterogeneity"))
    if isinstance(outcomes[0], DesignError) and all(isinstance(other, DesignError) for other in outcomes):
        raise outcomes[0]
    # A half that lacks a rare covariate level compares fewer people, and values depend on their number.
    halves = [outcome for outcome in outcomes if isinstance(outcome, Measured)]
    usual = mode(tuple(half.sizes.items()) for half in halves)
    return [half for half in halves if tuple(half.sizes.items()) == usual]


def _half(
    study: Study, model: NormativeModel, metric: Metric, options: Options, resamples: int, seed: int
) -> Measured | DesignError:
    context = Context(seed, resamples)
    try:
        scored = scoring.unseen_z(study, scoring.training_half(study, model, context), model)
        return measured(scored, metric, options, context)
    except DesignError as error:
        return error


def _result(halves: Sequence[Measured], metric: Metric, options: Options, context: Context) -> Result:
    first = halves[0]
    (control_name, n_controls), *patient_groups = first.sizes.items()
    comparisons, notes = {}, [*first.history.notes]
    if options.recipe == "paper":
        notes.append(_PAPER_NOTE)
    elif context.resamples:
        for name, n_patients in patient_groups:
            if differences := [half.differences[name] for half in halves if name in half.differences]:
                comparisons[name] = comparison(min(n_controls, n_patients), np.array(differences))
            else:
                notes.append(
                    f"The heterogeneity of {name} was not tested: no control shares their site, sex and age."
                )

    variants, main_variants = metric.variants(), metric.main_variants()
    values = {name: at.popitem() for name, at in mean_estimates([half.values for half in halves]).items()}
    curves = mean_estimates([half.curves for half in halves])
    resamples = context.resamples if comparisons else 0
    metadata = {
        "Recipe": options.recipe,
        "Controls": control_name,
        "GroupSizes": first.sizes,
        "Halves": len(halves),
        "Resamples": resamples,
    }
    written = {
        "heterogeneity": tables.values_table(variants, values, comparisons, metadata),
        **({"heterogeneity_tests": tables.comparisons_table(variants, comparisons)} if comparisons else {}),
        "heterogeneity_curves": tables.curves_table(main_variants, curves, options.plateau),
        **mean_details([half.details for half in halves]),
    }
    text = f"{first.method} {_comparison_method(options, values[control_name][0], resamples, len(halves))}"
    methods = (*methods_of(metric), Methods(text.strip()))
    return Result(written, methods, tuple(notes), first.history.exclusions, figures_of(metric))


def _comparison_method(options: Options, n: int, resamples: int, halves: int) -> str:
    if options.recipe == "paper":
        return f"Values are the means of {options.draws} bootstrap samples, with 95% percentile intervals."
    text = (
        f"Each group's value is its mean over samples of {n} people drawn without replacement, with a 95% "
        "interval from the jackknife or from the spread of those samples."
    )
    test = (
        f" Patients were tested against controls at equal sample size, two-sided, by {resamples} "
        "permutations among people of the same site and, where these were covariates, the same sex and "
        "similar age."
    )
    averaged = f" Results were averaged over {halves} random halves, allowing for the variance between them."
    return text + (test if resamples else "") + (averaged if halves > 1 else "")
