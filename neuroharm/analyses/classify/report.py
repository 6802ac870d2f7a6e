"""Do the groups differ once site is accounted for, and where?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from neuroharm.analyses.classify.figures import draw_classification, draw_selections
from neuroharm.analyses.classify.finding import finding, is_claimed
from neuroharm.plugin import Results
from neuroharm.plugin.report.blocks import RegionMap, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import each, intervals, number, percent, probability
from neuroharm.plugin.report.wording import count, discoveries, text

_TOP_REGIONS, _MOST_SELECTED = 12, 24


def section(results: Results, brains: Brains) -> Section:
    methods, about = results["classification"], results.tables["classification"].metadata
    pattern, (first, second), works = results["pattern"], about["Groups"], is_claimed(results)
    blocks: list[ReportBlock] = [
        replace(_performance(results), folded=works and bool(brains.of_kind("weight"))),
        _methods_table(methods[methods["role"] != "paper"], about),
    ]
    if len(paper := methods[methods["role"] == "paper"]):
        blocks.append(_paper_table(paper))
    # The comparison's section draws the effects. Results that were stored without one have them only here.
    for entry in () if "differences" in results.tables else brains.of_kind("effect"):
        caption = (
            "The difference in residual SDs, with site and covariates in the model: red is larger in "
            f"{second}, blue in {first}. Not thresholded: "
            f"{discoveries(pattern['effect_q_value'], brains.unit)}."
        )
        blocks.append(brains.figure(entry, f"Regional differences, {second} against {first}", caption))
    for entry in brains.of_kind("weight"):
        caption = "Mean over folds of each standardized region's weight. Weights are not effect sizes."
        if not works:
            caption += (
                " A classifier selects regions even from noise, and this one has not been shown to work."
            )
        blocks.append(replace(brains.figure(entry, "The classifier's pattern", caption), folded=not works))
    blocks.append(_pattern_table(pattern, first, second, brains))

    caption = "Weights learnt on each fold's training set."
    details = _selections(results, second, brains)
    details += brains.compared(brains.of_kind("weightFold"), "The pattern in each fold", caption, "Fold ")
    for entry in brains.of_kind("jointWeight"):
        caption = "Mean weights of the joint method of Zhang et al. (2016), under that paper's protocol."
        details.append(brains.figure(entry, "JointGroup's pattern", caption))
    blocks += [replace(block, folded=True) for block in details if isinstance(block, ReportFigure)]
    return Section(blocks, [finding(results, brains)])


def _performance(results: Results) -> ReportFigure:
    methods, null = results["classification"], pd.Series(dtype=float)
    caption = "Site-proof AUC of each method; the dashed line is chance."
    if "classification_null" in results.tables:
        reruns = results["classification_null"]
        null = reruns.loc[reruns["method"] == methods["method"].iloc[0], "auc"]
        caption = (
            f"Left: the chosen method's test, from {count(len(null), 'rerun')} of the whole cross-validation "
            f"on data with no group difference. Right: {caption[0].lower()}{caption[1:]} "
            "Lines are 95% intervals."
        )
    return ReportFigure.of(
        "classification", "Held-out classification", caption, draw_classification(methods, null)
    )


def _methods_table(rows: pd.DataFrame, about: Mapping[str, Any]) -> ReportTable:
    columns = {
        "Method": each(rows["method"], text),
        "Role": each(rows["role"], text),
        "AUC": each(rows["auc"]),
        "95% CI": intervals(rows["ci_low"], rows["ci_high"]),
        "p": each(rows["p_value"], probability),
        "Naive AUC": each(rows["naive_auc"]),
        "Accuracy": each(rows["disease_accuracy"], percent),
    }
    caption = (
        f"The site-proof AUC is {about['Statistic'].rstrip('.')}. Naive AUC and balanced accuracy "
        "compare people across sites, so site differences can inflate them."
    )
    if (rows["role"] == "unadjusted").any():
        caption += (
            " The groups differ in image quality, so the Euler number is a covariate of the chosen method. "
            "The unadjusted row is the same method without it, and a finding must hold in both."
        )
    return ReportTable("Held-out performance", columns, caption, text_columns=2)


def _paper_table(rows: pd.DataFrame) -> ReportTable:
    def accuracy(of: str) -> list[str]:
        pairs = zip(rows[f"{of}_accuracy"], rows[f"{of}_fisher_p"], strict=True)
        return [f"{percent(share, 1)} ({probability(p)})" for share, p in pairs]

    columns = {
        "Method": each(rows["method"], text),
        "Disease accuracy (p)": accuracy("disease"),
        "Control accuracy (p)": accuracy("control"),
        "Difference": each(rows["accuracy_difference"], lambda share: percent(share, 1)),
        "Control AUC": each(rows["control_auc"]),
        "Site-proof AUC": each(rows["auc"]),
    }
    caption = (
        "Control accuracy and AUC are for telling the two diseases' controls apart, and should be at chance. "
        "The p-values are Fisher's, as in the paper, and are not a valid test of a disease effect. The "
        "paper's groups were matched, and under its protocol a difference in age or another covariate can "
        "raise every column. The verdict rests on the table above."
    )
    return ReportTable("The four methods of Zhang et al. (2016)", columns, caption, folded=True)


def _pattern_table(pattern: pd.DataFrame, first: str, second: str, brains: Brains) -> ReportTable:
    rows = pattern.head(_TOP_REGIONS)
    columns = {
        "Region": brains.labels(rows["region"]),
        "Larger in": each(rows["larger_in"], text),
        "Effect (SD)": each(rows["effect_size"]),
        "95% CI": intervals(rows["effect_ci_low"], rows["effect_ci_high"]),
        "q": each(rows["effect_q_value"], probability),
    }
    if rows["weight"].notna().any():
        columns |= {
            "Selected": each(rows["selection_frequency"], percent),
            "Weight": each(rows["weight"], lambda weight: number(weight, 3)),
        }
    caption = (
        f"Effects are {second} minus {first}; their intervals are not corrected for selection, and q is the "
        "false discovery rate. The file group/pattern.tsv has every region."
    )
    return ReportTable("The leading regions", columns, caption, text_columns=2, folded=True)


def _selections(results: Results, second: str, brains: Brains) -> list[ReportBlock]:
    panels, cut = [], False
    n_folds = results.tables["classification"].metadata["Folds"]
    for method, rows in results["pattern_folds"].groupby("method", sort=False):
        weights = rows.pivot_table("weight", "region", "fold").reindex(columns=range(1, n_folds + 1))
        rank = pd.DataFrame({"times": weights.count(axis=1), "size": weights.abs().mean(axis=1)})
        shown = weights.loc[rank.nlargest(_MOST_SELECTED, ["times", "size"]).index]
        panels.append((method, shown.set_axis(brains.labels(shown.index))))
        cut |= len(weights) > _MOST_SELECTED
    if not panels:
        return []
    caption = "A full row is a stable choice; an empty cell was not selected."
    caption += f" Only the {_MOST_SELECTED} most often selected are shown." * cut
    drawn = draw_selections(panels, f"Weight relative to the largest (positive points to {second})")
    return [ReportFigure.of("selections", "What each fold selected", caption, drawn)]


def maps(results: Results) -> Iterator[RegionMap]:
    first, second = results.tables["classification"].metadata["Groups"]
    pattern, weight = results["pattern"].set_index("region"), f"Weight (positive points to {second})"
    leads = "differences" not in results.tables
    yield RegionMap("effect", "", f"{second} minus {first} (SD)", pattern["effect_size"], leads=leads)
    yield RegionMap("weight", "", weight, pattern["weight"])
    yield RegionMap("selection", "", "Selection frequency", pattern["selection_frequency"], signed=False)
    if "pattern_joint" in results.tables:
        yield RegionMap("jointWeight", "", weight, results["pattern_joint"].set_index("region")["weight"])
    folds = results["pattern_folds"]
    for fold, rows in folds[folds["method"] == results["classification"]["method"].iloc[0]].groupby("fold"):
        values = rows.groupby("region")["weight"].mean().reindex(pattern.index, fill_value=0.0)
        yield RegionMap("weightFold", str(fold), weight, values)
