"""From a study, or from z-scores, to the heterogeneity of each group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn.base import clone

from neuroharm.analyses.heterogeneity import scoring, tables
from neuroharm.analyses.heterogeneity.estimates import Estimate, bootstrap_estimate, equal_n_estimate
from neuroharm.analyses.heterogeneity.groups import check_controls, group_rows, measurable
from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.analyses.heterogeneity.permutation import compare
from neuroharm.execution import Context
from neuroharm.plugin.base import Methods
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.metric import Measurer, Metric
from neuroharm.plugin.normative import NormativeModel
from neuroharm.results import Result, figures_of, methods_of
from neuroharm.study import FloatArray, History, IntArray, Study

_CURVE_POINTS = 12
_PAPER_NOTE = (
    "The paper's recipe has no test. Its bootstrap is biased low, its values grow with group size, and its "
    "controls helped to train the model, so a gap between its intervals is no evidence of a difference."
)
_REFITTED_NOTE = (
    "The saved model knows these controls' sites and may have seen them, so for heterogeneity it was fitted "
    "again to half of them. If it saw none of them, use --set heterogeneity.new_controls=true."
)


def heterogeneity(
    study: Study, model: NormativeModel, metric: Metric, options: Options, context: Context
) -> Result:
    """Score the study, then compare its groups. An unfitted ``model`` is cloned and fitted."""
    if options.recipe != "paper" and _may_have_seen_controls(model, study, options):
        model, notes = clone(model), [_REFITTED_NOTE]
    else:
        notes = []
    study = scoring.with_known_sites(_one_scan_each(study), model).with_history(notes=notes)
    if options.recipe == "paper":
        check_controls(int(study.is_control.sum()), options)
        z, method = scoring.paper_z(study, model, options, context)
    else:
        training = scoring.training_half(study, model, context)
        check_controls(int((study.is_control & ~training).sum()), options)
        z, method = scoring.unseen_z(study, training, model)
    return _result(z, metric, options, context, method)


def compare_zscores(
    z: Study, metric: Metric, options: Options | None = None, context: Context | None = None
) -> Result:
    """Compare the groups of a study whose values are z-scores from a model that saw none of these people."""
    return _result(_one_scan_each(z), metric, options or Options(), context or Context(), "")


def _may_have_seen_controls(model: NormativeModel, study: Study, options: Options) -> bool:
    """A model file names nobody, and even a partial overlap would give false positives."""
    if not scoring.is_fitted(model):
        return False
    at_known_site = study.site[study.is_control].is_in(*model.sites_).any()
    return bool(at_known_site and not options.new_controls) or model.was_fitted_to(study)


def _one_scan_each(study: Study) -> Study:
    # From here on, the history holds only what this analysis leaves out.
    study = replace(study, history=History())
    return scoring.without(study, ~study.is_first_scan, "only each person's first scan counts")


def _result(z: Study, metric: Metric, options: Options, context: Context, scoring_method: str) -> Result:
    z = measurable(z, options)
    groups = group_rows(z)
    (control_name, controls), *patient_groups = groups.items()
    common_n = options.n or (None if options.recipe == "paper" else min(map(len, groups.values())))
    with blamed_on(metric):
        variants, main_variants = metric.variants(), metric.main_variants()

    measure = _CheckedMeasurer.of(metric, z, variants)
    sizes = {name: [common_n or len(rows)] for name, rows in groups.items()}
    found = _estimates(measure, groups, sizes, options, context, "value")
    estimates = {name: by_size.popitem() for name, by_size in found.items()}
    comparisons, notes = {}, [*z.history.notes]
    if options.recipe == "paper":
        notes.append(_PAPER_NOTE)
    elif context.resamples:
        for name, patients in patient_groups:
            if comparison := compare(measure, z, controls, patients, context, name):
                comparisons[name] = comparison
            else:
                notes.append(
                    f"The heterogeneity of {name} was not tested: no control shares their site, sex and age."
                )

    measure = _CheckedMeasurer.of(metric, z, main_variants)
    sizes = {name: _curve_sizes(len(rows)) for name, rows in groups.items()}
    curves = _estimates(measure, groups, sizes, replace(options, draws=options.draws // 4), context, "curve")

    metadata = {
        "Recipe": options.recipe,
        "Controls": control_name,
        "GroupSizes": {name: len(rows) for name, rows in groups.items()},
        "Resamples": context.resamples if comparisons else 0,
    }
    written = {
        "heterogeneity": tables.values_table(variants, estimates, comparisons, metadata),
        **({"heterogeneity_tests": tables.comparisons_table(variants, comparisons)} if comparisons else {}),
        "heterogeneity_curves": tables.curves_table(main_variants, curves, options.plateau),
        **tables.detail_tables(main_variants, z, groups),
    }
    text = f"{scoring_method} {_comparison_method(options, common_n, metadata['Resamples'])}".strip()
    methods = (*methods_of(metric), Methods(text))
    return Result(written, methods, tuple(notes), z.history.exclusions, figures_of(metric))


@dataclass(frozen=True)
class _CheckedMeasurer:
    """A NaN must be an error here: it never exceeds the observed value, and would give the smallest p."""

    metric: Metric
    measure: Measurer
    n_variants: int

    @classmethod
    def of(cls, metric: Metric, z: Study, variants: Sequence[Metric]) -> "_CheckedMeasurer":
        with blamed_on(metric):
            return cls(metric, metric.measurer(z.values, variants), len(variants))

    def __call__(self, subsets: IntArray) -> FloatArray:
        with blamed_on(self.metric):
            return checked_finite(self.metric, self.measure(subsets), (len(subsets), self.n_variants))


def _curve_sizes(n: int) -> list[int]:
    # Closer together at small sizes, where a curve bends most.
    spaced = np.linspace(np.sqrt(FEWEST_PEOPLE), np.sqrt(n), _CURVE_POINTS) ** 2
    half = tables.half_of(n)
    return sorted(
        {half, *(size for size in np.round(spaced).astype(int).tolist() if abs(size - half) > half / 10)}
    )


def _estimates(
    measure: Measurer,
    groups: Mapping[str, IntArray],
    sizes: Mapping[str, Sequence[int]],
    options: Options,
    context: Context,
    purpose: str,
) -> dict[str, dict[int, Estimate]]:
    tasks = [(f"heterogeneity {purpose} {name}", rows, sizes[name]) for name, rows in groups.items()]
    outcomes = context.map(
        partial(_estimate_group, measure, options, context), tasks, "Measuring heterogeneity"
    )
    return dict(zip(groups, outcomes, strict=True))


def _estimate_group(
    measure: Measurer, options: Options, context: Context, task: tuple[str, IntArray, Sequence[int]]
) -> dict[int, Estimate]:
    purpose, rows, sizes = task
    estimate = bootstrap_estimate if options.recipe == "paper" else equal_n_estimate
    return {n: estimate(measure, rows, n, options.draws, context.rng(purpose, n)) for n in sizes}


def _comparison_method(options: Options, n: int | None, resamples: object) -> str:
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
    return text + (test if resamples else "")
