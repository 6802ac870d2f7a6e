"""Are a group's brains, taken as wholes, more unusual than the controls'?"""

import pandas as pd

from neuroharm.plugin import FEWEST_DESCRIBED
from neuroharm.plugin.report.blocks import Finding, ReportTable
from neuroharm.plugin.report.numbers import each, intervals, number, p_is, percent, probability, whole
from neuroharm.plugin.report.wording import ALPHA, joined, text


def finding(groups: pd.DataFrame) -> Finding | None:
    """``None`` if no group that is large enough to show was tested."""
    shown = groups[groups["n"] >= FEWEST_DESCRIBED]
    if (tested := shown.dropna(subset="q_value")).empty:
        return None
    shares = joined(
        (f"{percent(g.share_abnormal)} of {g.group}" for g in shown.itertuples()), 4, "more groups"
    )
    top = tested.loc[tested["p_value"].idxmin()]
    significance = p_is(top.p_value) if groups["q_value"].count() == 1 else p_is(top.q_value, "q")
    detail = (
        f"A whole-brain p of 0.05 or less occurs in {shares}. With site and covariates in the model, the "
        f"score of {top.group} differs by {number(top.difference)} SD (95% CI {number(top.ci_low)} to "
        f"{number(top.ci_high)}; {significance})."
    )
    found = tested[tested["q_value"] <= ALPHA]
    if found.empty:
        verdict = (
            f"No evidence that brains are more unusual in {joined(tested['group'], 3)} than in controls."
        )
        return Finding(verdict, detail, "none")
    sides = {"more": found[found["difference"] > 0], "less": found[found["difference"] < 0]}
    where = ", and ".join(f"{side} unusual in {joined(g['group'], 3)}" for side, g in sides.items() if len(g))
    return Finding(f"Brains are {where} than in controls.", detail, "found")


def table(groups: pd.DataFrame) -> ReportTable:
    shown = groups.drop(columns=["group", "is_control", "n"]).where(groups["n"] >= FEWEST_DESCRIBED, axis=0)
    columns = {
        "Group": each(groups["group"], text),
        "People": each(groups["n"], whole),
        "With p ≤ 0.05": each(shown["share_abnormal"], percent),
        "Difference (SD)": each(shown["difference"]),
        "95% CI": intervals(shown["ci_low"], shown["ci_high"]),
        "q": each(shown["q_value"], probability),
    }
    caption = (
        "Each person has one p-value for the whole brain, which is 0.05 or less in about 5% of healthy "
        "people, or fewer where controls are few. The difference from the controls is in its normal score, "
        "with site and covariates in the model. The file group/abnormality.tsv has every scan."
    )
    return ReportTable("Unusual brains, by group", columns, caption)
