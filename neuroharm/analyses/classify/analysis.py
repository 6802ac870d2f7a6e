"""A whole classification."""

from neuroharm.analyses.classify import baselines, narrative
from neuroharm.analyses.classify.design import design_of
from neuroharm.analyses.classify.methods import check_pairing, chosen_method, other_methods
from neuroharm.analyses.classify.null import null_aucs, one_thread
from neuroharm.analyses.classify.options import Options
from neuroharm.analyses.classify.splits import nested_split
from neuroharm.analyses.classify.tables import Outcome, tables_of
from neuroharm.analyses.classify.validation import Validation
from neuroharm.execution import Context
from neuroharm.plugin.base import methods_of
from neuroharm.plugin.classifier import Classifier
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.results import Result
from neuroharm.study import Study


def classify(
    study: Study,
    harmonizer: Harmonizer,
    classifier: Classifier | None,
    contrast: tuple[str, str] | None,
    options: Options,
    context: Context,
) -> Result:
    """Cross-validate ``harmonizer`` and ``classifier`` (by default ``group-sparse``), and test them."""
    check_pairing(harmonizer, classifier)
    design = design_of(study, contrast)
    validation = Validation.of(design, nested_split(design, options, context))
    chosen, substitutions = chosen_method(validation, harmonizer, classifier)

    outcomes = []
    for method in (chosen, *other_methods(chosen, classifier, design.separate_sites)):
        with one_thread():
            outcome = Outcome(method.name, method.role, validation.run(method, design.study.values))
        if method is chosen or (method.role == "comparison" and options.test_comparison):
            outcome = outcome._replace(null=null_aucs(validation, method, context))
        outcomes.append(outcome)
    if study.covariates:
        outcomes.append(Outcome("demographics alone", "baseline", baselines.from_demographics(validation)))
    outcomes.append(Outcome("site alone", "baseline", baselines.from_site(validation)))

    return Result(
        tables_of(validation, outcomes, narrative.metadata(validation, options, context.resamples)),
        methods=(
            *methods_of(chosen.harmonizer, chosen.model),
            narrative.protocol(validation, options, context.resamples, chosen),
        ),
        notes=(*design.notes, *substitutions, *narrative.notes(validation, options, chosen)),
        exclusions=design.exclusions,
        figures=validation.figures(chosen, outcomes[0].held_out),
    )
