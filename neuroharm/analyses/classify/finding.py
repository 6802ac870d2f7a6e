"""The classification's answer, for the report's first screen."""

import pandas as pd

from neuroharm.analyses.classify.tables import DEMOGRAPHICS
from neuroharm.plugin import Results
from neuroharm.plugin.report.blocks import Finding
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import interval, number, p_is
from neuroharm.plugin.report.wording import ALPHA, count, discoveries, joined

_CHANCE, _WEAK_BELOW = 0.5, 0.7


def deciding_rows(results: Results) -> pd.DataFrame:
    """The chosen method and, where the groups differ in image quality, the same without regard to that."""
    return results["classification"].query("role in ('chosen', 'unadjusted')")


def is_claimed(results: Results) -> bool:
    return bool((deciding_rows(results)["p_value"] <= ALPHA).all())


def finding(results: Results, brains: Brains) -> Finding:
    about, rows = results.tables["classification"].metadata, deciding_rows(results)
    (first, second), chosen = about["Groups"], rows.iloc[0]
    detail = f"Held-out AUC {_performance(chosen)}."
    if len(rows) > 1:
        detail = (
            f"Held-out AUC {_performance(chosen)} with image quality as a covariate, and "
            f"{_performance(rows.iloc[1])} without."
        )
    detail += _demographics(results)
    if "Covariates" not in about:
        detail += (
            " These results are from a version in which a difference in age or another covariate could raise "
            "the AUC, though not the test's significance. Run the study again before you report the AUC."
        )

    if pd.isna(chosen.p_value):
        detail += " Without resamples there is no interval and no p-value."
        return Finding(f"Whether {first} and {second} can be told apart was not tested.", detail, "caution")
    if 1 / (1 + about["Resamples"]) > ALPHA:
        detail += f" With {count(about['Resamples'], 'resample')}, p cannot reach {ALPHA}: use at least 19."
        return Finding(f"Too few resamples to tell whether {first} and {second} differ.", detail, "caution")
    detail += _regions(results, brains)
    if not is_claimed(results):
        verdict = f"No evidence that the classifier can tell {second} from {first}"
        if (rows["p_value"] > ALPHA).all():
            return Finding(f"{verdict}.", detail, "none")
        detail += " The groups differ in Euler number, so a finding must hold both ways."
        return Finding(f"{verdict} regardless of image quality.", detail, "caution")
    if (rows["ci_low"] <= _CHANCE).any():
        detail += " The test is one-sided, and the two-sided interval includes chance."
        return Finding(
            f"Borderline evidence that the measures separate {second} from {first}.", detail, "caution"
        )
    degree = "weakly " if chosen.auc < _WEAK_BELOW else ""
    return Finding(f"The measures {degree}separate {second} from {first}.", detail, "found")


def _performance(row: pd.Series) -> str:
    if pd.isna(row.p_value):
        return number(row.auc)
    return f"{number(row.auc)} (95% CI {interval(row.ci_low, row.ci_high)}; {p_is(row.p_value)})"


def _demographics(results: Results) -> str:
    """Says so where the covariates separate the groups better than the brain does."""
    aucs = results["classification"].set_index("method")["auc"]
    if not round(aucs.get(DEMOGRAPHICS, _CHANCE), 2) > round(max(aucs.iloc[0], _CHANCE), 2):
        return ""
    names = joined(results.tables["classification"].metadata.get("Covariates", ()))
    return (
        f" Demographics alone{names and f' ({names})'} do better, with an AUC of "
        f"{number(aucs[DEMOGRAPHICS])}: the groups differ more in those than in the adjusted measures."
    )


def _regions(results: Results, brains: Brains) -> str:
    pattern = results["pattern"]
    is_stable = pattern["selection_frequency"] > 0.5
    is_minor = pattern["region"].isin([region.name for region in results.regions if region.is_minor])
    named = pattern[is_stable & ~is_minor & (pattern["effect_q_value"] <= ALPHA)]
    if is_claimed(results) and len(named) and not is_stable.all():
        strongest = brains.in_words(named.sort_values("effect_size", key=abs, ascending=False)["region"])
        return (
            f" Most folds selected {joined(strongest, most=4)}, where the groups also differ (q ≤ {ALPHA})."
        )
    if "differences" in results.tables:
        return ""
    return f" Tested one by one, {discoveries(pattern['effect_q_value'], brains.unit)}."
