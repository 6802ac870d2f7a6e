"""Which methods a classification runs."""

from sklearn.base import clone

from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.errors import NeuroharmError, UsageError
from neuroharm.plugin.classifier import Classifier, JointHarmonizer
from neuroharm.plugin.harmonizer import Harmonizer
from neuroharm.plugin.registry import create, name_of

JOINT_GROUP = "JointGroup"


def check_pairing(harmonizer: Harmonizer, classifier: Classifier | None) -> None:
    if (
        isinstance(harmonizer, JointHarmonizer)
        and classifier is not None
        and name_of(classifier) not in harmonizer.pairs_with
    ):
        raise UsageError(
            f"The harmonizer {name_of(harmonizer)} brings its own classifier, so it cannot be paired with "
            f"{name_of(classifier)}. Drop --classifier, or choose another --harmonizer, such as sequential."
        )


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
        return Method(name_of(harmonizer), "chosen", create("sequential"), clone(harmonizer)), notes
    if harmonizer.uses_diagnosis:
        leak = f"{name_of(harmonizer)} was set to read diagnoses, which would leak into a classifier"
        try:
            validation.preparations[0].features(harmonizer, validation.design.study.values)
            notes = (f"{leak}, so for classification it was fitted to training controls alone.",)
        except NeuroharmError:
            harmonizer, notes = create("sequential"), (f"{leak}, so classification used sequential instead.",)
    model = create("group-sparse") if classifier is None else clone(classifier)
    return Method(f"{name_of(harmonizer)} + {name_of(model)}", "chosen", harmonizer, model), notes


def other_methods(chosen: Method, classifier: Classifier | None, separate_sites: bool) -> list[Method]:
    """Sequential beside a joint method, and for two diseases joint and the paper's Table 1."""
    sequential = create("sequential")
    given = {name_of(model): model for model in (classifier, chosen.model) if model is not None}
    # Whichever of the two was configured lends its solver to the other.
    configured = given.get("joint") or given.get("group-sparse")
    shared = {name: getattr(configured, name) for name in ("k", "solver", "ridge")} if configured else {}
    sparse, joint = (given.get(name) or create(name, **shared) for name in ("group-sparse", "joint"))

    methods = []
    if isinstance(chosen.model, JointHarmonizer):
        methods.append(Method("sequential + group-sparse", "comparison", sequential, sparse))
    elif separate_sites:
        methods.append(Method("joint", "comparison", sequential, joint))
    if separate_sites:
        table_1 = {
            "SeqNoGroup": clone(sparse).set_params(k=None),
            "SeqGroup": sparse,
            "JointNoGroup": clone(joint).set_params(k=None),
            JOINT_GROUP: joint,
        }
        methods += [Method(name, "paper", sequential, model) for name, model in table_1.items()]
    return methods
