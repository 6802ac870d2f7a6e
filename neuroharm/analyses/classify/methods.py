"""Which methods a classification runs."""

from typing import Any

from sklearn.base import clone

from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.errors import NeuroharmError
from neuroharm.plugin import defaults
from neuroharm.plugin.classifier import Classifier, JointHarmonizer
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.registry import create, name_of


def chosen_method(
    validation: Validation, harmonizer: Harmonizer, classifier: Classifier | None
) -> tuple[Method, tuple[str, ...]]:
    """The method asked for, and a note if it had to be changed."""
    notes: tuple[str, ...] = ()
    if isinstance(harmonizer, JointHarmonizer):
        if classifier is not None and classifier.get_params() != type(classifier)().get_params():
            notes = (
                f"Options of {name_of(classifier)} apply to the sequential rows: "
                f"{name_of(harmonizer)} has its own.",
            )
        return Method(name_of(harmonizer), "chosen", create(defaults.SITE_OFFSETS), clone(harmonizer)), notes
    if harmonizer.uses_diagnosis:
        leak = f"{name_of(harmonizer)} was set to read diagnoses, which would leak into a classifier"
        try:
            validation.preparations[0].features(harmonizer, validation.design.study.values)
            notes = (f"{leak}, so for classification it was fitted to training controls alone.",)
        except NeuroharmError:
            harmonizer = create(defaults.SITE_OFFSETS)
            notes = (f"{leak}, so classification used {defaults.SITE_OFFSETS} instead.",)
    model = create(defaults.CLASSIFIER) if classifier is None else clone(classifier)
    return Method(f"{name_of(harmonizer)} + {name_of(model)}", "chosen", harmonizer, model), notes


def other_methods(chosen: Method, classifier: Classifier | None, separate_sites: bool) -> list[Method]:
    """The sequential form beside a joint method, and for two diseases the joint form and the paper's rows."""
    offsets, default = create(defaults.SITE_OFFSETS), create(defaults.CLASSIFIER)
    methods = []
    joint: Any
    if isinstance(chosen.model, JointHarmonizer):
        joint, sequential = chosen.model, classifier or chosen.model.sequential_form() or default
        methods.append(
            Method(f"{name_of(offsets)} + {name_of(sequential)}", "comparison", offsets, sequential)
        )
    else:
        sequential = chosen.model if chosen.model.joint_form() else default
        joint = sequential.joint_form()
        methods += [Method(name_of(joint), "comparison", offsets, joint)] if separate_sites else []
    published = joint.published_forms(sequential) if separate_sites else {}
    return methods + [Method(name, "paper", offsets, model) for name, model in published.items()]
