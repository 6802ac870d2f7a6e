"""From a study, or from z-scores, to the heterogeneity of each group."""

from dataclasses import replace

import numpy as np

from neuroharm.analyses.heterogeneity import report, scoring, tables
from neuroharm.analyses.heterogeneity.measuring import Measured, measured
from neuroharm.analyses.heterogeneity.options import Options
from neuroharm.plugin import Caution, Context, DesignError, History, Methods, Metric, Result, Study, needs
from neuroharm.plugin.analysis import Analysis, Inputs
from neuroharm.plugin.base import figures_of, methods_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.estimator import clone
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.stats import Selection, levels_of, people_at_site

_PAPER_NOTE = Caution(
    "The paper's recipe has no test. Its bootstrap is biased low, its values grow with group size, and its "
    "controls helped to train the model, so a gap between its intervals is no evidence of a difference."
)
_REFITTED_NOTE = (
    "The saved model knows these controls' sites and may have seen them, so for heterogeneity it was fitted "
    "again to this study. If it saw none of them, use --set heterogeneity.new_controls=true."
)


class Heterogeneity(Options, Analysis):
    title, question, order = "Heterogeneity", "How varied are the deviations?", 50
    tables = tuple(
        f"heterogeneity{end}" for end in ("", "_tests", "_z", "_curves", "_people", "_regions", "_groups")
    )
    needs, part_of = (needs.controls,), "normative"
    retired_options = ("halves",)
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def run(self, inputs: Inputs) -> Result:
        return heterogeneity(inputs.study, inputs.normative_model, inputs.metric, self, inputs.context)


def heterogeneity(
    study: Study, model: NormativeModel, metric: Metric, options: Options, context: Context
) -> Result:
    """Score the study, then compare its groups. An unfitted ``model`` is cloned and fitted."""
    chosen = _one_scan_each(study)
    if hasattr(model, "sites_"):
        # A saved model is often given a table of patients alone, who must not become the norm.
        chosen.leave_out(study.is_assumed_control, "no group")
        if not chosen.keep.any():
            raise DesignError(
                "These scans have no groups. Say who the controls are with --group-column, or --all-controls."
            )
    if options.recipe != "paper" and _may_have_seen_controls(model, study, options):
        model, notes = clone(model), [_REFITTED_NOTE]
    else:
        notes = []
    if options.recipe == "paper":
        chosen.keep_sites(people_at_site(study, study.is_control & chosen.keep) > 0, "no controls")
    else:
        # Patients alone would set such a site's norm, which hides any pattern that they share.
        chosen.keep_sites(
            people_at_site(study, study.is_control & chosen.keep) > 1, "fewer than two controls"
        )
        chosen.keep_levels(levels_of(study, study.is_control & chosen.keep))
    scoring.check_controls(int(study.is_control[chosen.keep].sum()), options)
    study = scoring.narrowed(chosen).with_history(notes=notes)
    if options.recipe == "paper":
        return _result(scoring.paper_z(study, model, options, context), metric, options, context)
    return _result(scoring.comparable_z(study, model, options), metric, options, context)


def compare_zscores(
    z: Study, metric: Metric, options: Options | None = None, context: Context | None = None
) -> Result:
    """Compare the groups of a study whose values are z-scores from a model that saw none of these people."""
    options, context = options or Options(), context or Context()
    return _result(scoring.Scored(scoring.narrowed(_one_scan_each(z)), ""), metric, options, context)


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


def _result(scored: scoring.Scored, metric: Metric, options: Options, context: Context) -> Result:
    with blamed_on(metric):
        metric = metric if options.recipe == "paper" else metric.for_testing()
        variants, main_variants = metric.variants(), metric.main_variants()
    found = measured(scored, variants, main_variants, options, context)
    controls = next(iter(found.sizes))
    resamples = context.resamples if found.tests else 0
    metadata = {
        "Recipe": options.recipe,
        "Controls": controls,
        "GroupSizes": found.sizes,
        "Resamples": resamples,
        "Corrected": scored.is_corrected,
    }
    written = {
        "heterogeneity": tables.values_table(variants, found.values, found.tests, metadata),
        **({"heterogeneity_tests": tables.tests_table(variants, found.tests)} if found.tests else {}),
        "heterogeneity_z": tables.z_table(found.shifts),
        "heterogeneity_curves": tables.curves_table(main_variants, found.curves, options.plateau),
        **found.details,
    }
    if options.recipe == "paper":
        text = f"Values are the means of {options.draws} bootstrap samples, with 95% percentile intervals."
        notes = (*found.history.notes, _PAPER_NOTE)
    else:
        text, notes = _comparison_method(scored, found, resamples), found.history.notes
    methods = (*methods_of(metric), Methods(f"{scored.method} {text}".strip()))
    return Result(written, methods, notes, found.history.exclusions, figures_of(metric))


def _comparison_method(scored: scoring.Scored, found: Measured, resamples: int) -> str:
    n, _ = next(iter(found.values.values()))
    text = (
        f"Each group's value is its mean over samples of {n} people drawn without replacement, with a 95% "
        "interval from the jackknife or from the spread of those samples."
    )
    if scored.is_corrected and len(found.sizes) > 1:
        text += " Patients' values were corrected for the mean gap from controls that shuffled labels gave."
    if resamples:
        text += (
            f" Patients were tested against controls at equal sample size, two-sided, by {resamples} "
            "permutations among people of the same site and sex who were alike in the other covariates"
            f"{', with the regions standardized afresh on the controls of each' * scored.restandardize}."
        )
    if len(np.unique(scored.z.family)) < len(scored.z):
        text += " Relatives were sampled and permuted together."
    if any(tests.with_quality for tests in found.tests.values()):
        text += (
            " Where the groups differed in Euler number, the test was repeated with that as a further "
            "covariate, and the larger p-value was reported."
        )
    return text
