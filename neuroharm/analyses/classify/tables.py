"""The tables of a classification."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.null import verdict
from neuroharm.analyses.classify.statistics import StratifiedAuc, balanced_accuracy, fisher_p
from neuroharm.analyses.classify.validation import HeldOut, Role, Validation
from neuroharm.plugin import FloatArray, Result, Table

DEMOGRAPHICS = "demographics alone"

_METHOD = {
    "method": "The harmonizer and classifier, one of the four methods of Zhang et al. (2016), or a baseline"
}
_FOLD = {"fold": "The cross-validation fold, from 1"}
_CLASSIFICATION = {
    **_METHOD,
    "role": (
        "chosen: the verdict; unadjusted: the same without the Euler number as a covariate, where the groups "
        "differ in it, and then a finding needs both; comparison: the chosen row's protocol; paper: that of "
        "Zhang et al.; or baseline"
    ),
    "auc": (
        "Held-out AUC that no constant added to a site's scores can change: see Statistic. Chance is 0.5. "
        "Only the paper's rows and the baselines can gain from a difference in Covariates"
    ),
    "ci_low": "Lower end of the 95% interval of auc, whose width is from the null reruns",
    "ci_high": "Upper end of that interval",
    "p_value": "One-sided, from rerunning the whole cross-validation on sign-flipped residuals",
    "null_mean_auc": "Mean auc of those reruns",
    "naive_auc": "Held-out AUC over pairs from one fold and any sites, which site differences can inflate",
    "disease_accuracy": "Mean of the two groups' held-out accuracies, which site differences can inflate",
    "control_accuracy": "The same for assigning controls to their site's disease; 0.5 is ideal",
    "accuracy_difference": "disease_accuracy less control_accuracy",
    "control_auc": "AUC for telling the two diseases' controls apart, as the mean over folds; 0.5 is ideal",
    "disease_fisher_p": "Fisher's exact test behind disease_accuracy; not a valid test of a disease effect",
    "control_fisher_p": "Fisher's exact test behind control_accuracy",
}
_PREDICTIONS = {
    **_FOLD,
    "score": "The chosen method's held-out score: above zero for the second of Groups",
    "predicted": "The group that the score's sign points to",
    "referenced_score": "score less the mean score of the held-out controls of the same site and fold",
}
_WEIGHT = "weight on the standardized region, positive towards the second of Groups; not an effect size"
_PATTERN = {
    "region": "The region",
    "weight": f"Mean over folds of the {_WEIGHT}",
    "selection_frequency": "The share of folds that gave the region a weight",
    "effect_size": "Second of Groups less first, in residual SDs: d of differences.tsv, as are the next four",
    "effect_ci_low": "Lower end of its 95% interval, not corrected for selection",
    "effect_ci_high": "Upper end of that interval",
    "effect_p_value": "Two-sided test of effect_size",
    "effect_q_value": "effect_p_value adjusted for the false discovery rate over the regions of this measure",
    "larger_in": "The group in which the region is larger, by effect_size",
}
_PATTERN_FOLDS = {
    **_METHOD,
    **_FOLD,
    "setting": "The settings chosen in that fold",
    "region": "A selected region",
    "weight": f"The {_WEIGHT}",
}
_NULL = {**_METHOD, "resample": "The rerun, from 1", "auc": "Its site-proof AUC"}


class Outcome(NamedTuple):
    name: str
    role: Role
    held_out: HeldOut
    null: FloatArray = np.empty(0)


def tables_of(
    validation: Validation,
    outcomes: Sequence[Outcome],
    comparison: Result | None,
    metadata: Mapping[str, object],
) -> dict[str, Table]:
    design, chosen = validation.design, outcomes[0]
    effects = _effects(design, comparison)
    joint = [outcome for outcome in outcomes if outcome.role == "paper"][-1:]
    tables = {}

    def add(
        name: str, frame: pd.DataFrame, description: str, columns: Mapping[str, str], **more: object
    ) -> None:
        described = {column: text for column, text in columns.items() if column in frame}
        tables[name] = Table(frame, description, described, {"Groups": list(design.names), **more})

    rows = pd.DataFrame([_summary(validation, own) for own in outcomes], columns=list(_CLASSIFICATION))
    add("classification", rows, "Held-out performance, the chosen method first.", _CLASSIFICATION, **metadata)
    scores = _predictions(validation, chosen.held_out)
    add("predictions", scores, "Held-out scores.", _PREDICTIONS, Method=chosen.name)
    for name, own in zip(("pattern", "pattern_joint"), (chosen, *joint), strict=False):
        pattern = _pattern(design, own.held_out, effects)
        add(
            name, pattern, "The regions that separate the groups, strongest first.", _PATTERN, Method=own.name
        )
    add("pattern_folds", _selections(design, [chosen, *joint]), "What each fold selected.", _PATTERN_FOLDS)
    reruns = [(outcome.name, index, auc) for outcome in outcomes for index, auc in enumerate(outcome.null, 1)]
    if reruns:
        add("classification_null", pd.DataFrame(reruns, columns=list(_NULL)), "The null distribution.", _NULL)
    return tables


def _summary(validation: Validation, outcome: Outcome) -> dict[str, object]:
    design, split, scores = validation.design, validation.split, outcome.held_out.scores[None]
    auc, accuracy = float(split.auc(scores)[0]), balanced_accuracy(scores, design.labels)[0]
    row = {
        "method": outcome.name,
        "role": outcome.role,
        "auc": auc,
        **verdict(auc, outcome.null),
        "naive_auc": StratifiedAuc(design.labels, split.stratum)(scores)[0],
        "disease_accuracy": accuracy,
        "disease_fisher_p": fisher_p(scores[0], design.labels),
    }
    if design.separate_sites:
        labels = design.control_labels()
        control_accuracy = balanced_accuracy(scores, labels)[0]
        row |= {
            "control_accuracy": control_accuracy,
            "accuracy_difference": accuracy - control_accuracy,
            "control_auc": StratifiedAuc(labels, split.stratum, equal_strata=True)(scores)[0],
            "control_fisher_p": fisher_p(scores[0], labels),
        }
    return row


def _predictions(validation: Validation, held_out: HeldOut) -> pd.DataFrame:
    design, scores = validation.design, held_out.scores
    frame = design.study.scan_table().assign(
        fold=validation.split.fold + 1, score=scores, predicted=np.where(scores > 0, *design.names[::-1])
    )
    if design.separate_sites:
        frame["referenced_score"] = validation.split.auc.referenced(scores[None])[0]
    return frame.iloc[np.argsort(design.input_rows)].reset_index(drop=True)


def _effects(design: StudyDesign, comparison: Result | None) -> pd.DataFrame:
    """The comparison's figures for this pair of groups, one row per region."""
    columns = ["d", "ci_low", "ci_high", "p_value", "q_value"]
    rows = pd.DataFrame(columns=columns, dtype=float)
    if comparison:
        table = comparison.tables["differences"]
        pair = next(name for name, groups in table.metadata["Pairs"].items() if tuple(groups) == design.names)
        rows = table.frame[table.frame["group"] == pair].set_index("region")[columns]
    rows = rows.reindex(design.study.region_names).reset_index(drop=True)
    effects = rows.rename(columns={"d": "size"})
    larger_in = np.sign(rows["d"]).map({-1: design.names[0], 1: design.names[1]})
    return effects.add_prefix("effect_").assign(larger_in=larger_in)


def _pattern(design: StudyDesign, held_out: HeldOut, effects: pd.DataFrame) -> pd.DataFrame:
    weights = [fold.weights for fold in held_out.folds if fold.weights is not None]
    frame = pd.DataFrame({"region": design.study.region_names})
    frame["weight"] = np.mean(weights, axis=0) if weights else np.nan
    frame["selection_frequency"] = np.not_equal(weights, 0).mean(axis=0) if weights else np.nan
    order = ["selection_frequency", "weight", "effect_size"]
    return frame.join(effects).sort_values(order, key=np.abs, ascending=False, ignore_index=True)


def _selections(design: StudyDesign, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    rows = [
        (outcome.name, number, ", ".join(f"{k}={v}" for k, v in setting.items()) or None, region, weight)
        for outcome in outcomes
        for number, (setting, weights) in enumerate(outcome.held_out.folds, 1)
        if weights is not None
        for region, weight in zip(design.study.region_names, weights, strict=True)
        if weight
    ]
    return pd.DataFrame(rows, columns=list(_PATTERN_FOLDS))
