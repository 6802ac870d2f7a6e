"""A whole classification."""

from neuroharm.analyses.classify import narrative, report
from neuroharm.analyses.classify.methods import chosen_method, from_demographics, from_site, other_methods
from neuroharm.analyses.classify.null import null_aucs, one_thread
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.tables import Outcome, tables_of
from neuroharm.analyses.classify.validation import Validation
from neuroharm.plugin import Analysis, Classifier, Context, Harmonizer, Inputs, Result, Study, needs
from neuroharm.plugin.analysis import check_pairing
from neuroharm.plugin.base import methods_of
from neuroharm.plugin.linear import DIFFERENCE_METHODS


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
    section, maps = staticmethod(report.section), staticmethod(report.maps)

    def why_not_by_default(self, study: Study) -> str | None:
        why = "Classification selects regions, so on voxel maps it runs only with --analysis classify."
        return why if study.grid else None

    def run(self, inputs: Inputs) -> Result:
        return classify(
            inputs.study, inputs.harmonizer, inputs.classifier, inputs.contrast, self, inputs.context
        )


def classify(
    study: Study,
    harmonizer: Harmonizer,
    classifier: Classifier | None,
    contrast: tuple[str, str] | None,
    options: Options,
    context: Context,
) -> Result:
    """Cross-validate ``harmonizer`` and ``classifier`` (or the default one), and test them."""
    check_pairing(harmonizer, classifier)
    validation = Validation.planned(study, contrast, options, context)
    design = validation.design
    chosen, substitutions = chosen_method(validation, harmonizer, classifier)

    outcomes = []
    for method in (chosen, *other_methods(chosen, classifier, design.separate_sites)):
        with one_thread():
            outcome = Outcome(method.name, method.role, validation.run(method, design.study.values))
        if method is chosen or (method.role == "comparison" and options.test_comparison):
            outcome = outcome._replace(null=null_aucs(validation, method, context))
        outcomes.append(outcome)
    if study.covariates:
        outcomes.append(Outcome("demographics alone", "baseline", from_demographics(validation)))
    outcomes.append(Outcome("site alone", "baseline", from_site(validation)))

    return Result(
        tables_of(validation, outcomes, narrative.metadata(validation, options, context.resamples)),
        methods=(
            *methods_of(chosen.harmonizer, chosen.model),
            narrative.protocol(validation, options, context.resamples, chosen),
            DIFFERENCE_METHODS,
        ),
        notes=(*design.notes, *substitutions, *narrative.notes(validation, options, chosen)),
        exclusions=design.exclusions,
        figures=validation.figures(chosen, outcomes[0].held_out),
    )
