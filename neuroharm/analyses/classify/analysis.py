"""A whole classification."""

from contextlib import suppress

from neuroharm.analyses.classify import narrative, report
from neuroharm.analyses.classify.methods import chosen_method, from_demographics, from_site, other_methods
from neuroharm.analyses.classify.null import null_aucs
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.tables import DEMOGRAPHICS, Outcome, tables_of
from neuroharm.analyses.classify.threads import one_thread
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.plugin import (
    Analysis,
    Classifier,
    Context,
    DesignError,
    Harmonizer,
    Inputs,
    Result,
    Study,
    needs,
)
from neuroharm.plugin.analysis import check_pairing
from neuroharm.plugin.base import methods_of
from neuroharm.plugin.registry import create


class Classification(Options, Analysis):
    title, question, order = "Classification", "Can the groups be told apart?", 30
    tables = (
        "classification",
        "classification_null",
        "predictions",
        "pattern",
        "pattern_joint",
        "pattern_folds",
    )
    needs, asked_by = (needs.two_groups,), ("contrast",)
    builds_on = ("compare",)
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def why_not_by_default(self, study: Study) -> str | None:
        why = "Classification selects regions, so on voxel maps it runs only with --analysis classify."
        return why if study.grid else None

    def run(self, inputs: Inputs) -> Result:
        return classify(
            inputs.study,
            inputs.harmonizer,
            inputs.classifier,
            inputs.contrast,
            self,
            inputs.context,
            inputs.results.get("compare"),
        )


def classify(
    study: Study,
    harmonizer: Harmonizer,
    classifier: Classifier | None,
    contrast: tuple[str, str] | None,
    options: Options,
    context: Context,
    comparison: Result | None = None,
) -> Result:
    """Cross-validate ``harmonizer`` and ``classifier`` (or the default one), and test them.

    The regions' effect sizes come from ``comparison``, the result of ``compare``, which is run if need be.
    """
    check_pairing(harmonizer, classifier)
    plain = Validation.planned(study, contrast, options, context)
    validation, design = plain.given_quality() or plain, plain.design
    chosen, substitutions = chosen_method(validation, harmonizer, classifier)

    def outcome_of(method: Method) -> Outcome:
        own = plain if method.role in ("unadjusted", "paper") else validation
        with one_thread():
            outcome = Outcome(method.name, method.role, own.run(method, design.study.values))
        if method.role == "paper" or (method.role == "comparison" and not options.test_comparison):
            return outcome
        auc = own.split.auc(outcome.held_out.scores[None])[0]
        return outcome._replace(null=null_aucs(own, method, context, auc if options.stop_early else None))

    methods = [chosen, *other_methods(chosen, classifier, design.separate_sites)]
    if validation is not plain:
        methods.insert(1, chosen._replace(name=f"{chosen.name}, ignoring image quality", role="unadjusted"))
    outcomes = [outcome_of(method) for method in methods]
    if study.covariates:
        outcomes.append(Outcome(DEMOGRAPHICS, "baseline", from_demographics(plain)))
    outcomes.append(Outcome("site alone", "baseline", from_site(plain)))

    # A handful of people can be classified, but leave a regression nothing to judge an effect by.
    with suppress(DesignError):
        comparison = comparison or create("compare").run(Inputs(study, context, contrast=contrast))
    metadata = narrative.metadata(plain, options, context.resamples)
    return Result(
        tables_of(plain, outcomes, comparison, metadata),
        methods=(
            *methods_of(chosen.harmonizer, chosen.model),
            narrative.protocol(plain, options, context.resamples, chosen, outcomes),
        ),
        notes=(*design.notes, *substitutions, *narrative.notes(plain, options, chosen)),
        exclusions=design.exclusions,
        figures=validation.figures(chosen, outcomes[0].held_out),
    )
