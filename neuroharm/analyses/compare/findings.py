"""The comparison's answers for the report's first screen. Every count is of rows with ``q_value`` ≤ 0.05."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd

from neuroharm.plugin.report.blocks import Finding
from neuroharm.plugin.report.numbers import interval, number, whole
from neuroharm.plugin.report.wording import ALPHA, count, joined

# With fewer sites, so high an I² often comes by chance.
_HIGH_I2, _FEWEST_SITES = 50, 5


def found_in(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["q_value"] <= ALPHA]


def share_found(rows: pd.DataFrame, unit: str) -> str:
    return f"{whole(len(found_in(rows)))} of {count(rows['q_value'].count(), unit)}"


def _named(row: Any) -> str:
    """A region within a sentence. One without a readable name keeps its own spelling."""
    return (
        row.label
        if row.label.split(" (at ")[0] == row.region
        else f"the {row.label[0].lower()}{row.label[1:]}"
    )


def _tone(rows: pd.DataFrame) -> Literal["found", "caution"]:
    """Findings call for caution if most of them go with the flagged scans."""
    unflagged = found_in(rows).get("q_unflagged", pd.Series([0.0]))
    return "caution" if (unflagged > ALPHA).mean() > 0.5 else "found"


def checks(rows: pd.DataFrame, about: Mapping[str, Any], unit: str) -> str:
    """What becomes of the findings beside image quality, and without the flagged scans."""
    passes, sentences = rows["q_value"] <= ALPHA, []
    if "q_with_quality" in rows and (lost := ((rows["q_without_quality"] <= ALPHA) & ~passes).sum()):
        sentences.append(
            f"Image quality could explain {count(lost, f'further {unit}')}, which "
            f"{'is' if lost == 1 else 'are'} not claimed."
        )
    elif "q_with_quality" in rows and rows["q_with_quality"].notna().any() and passes.any():
        sentences.append("This holds with image quality as a covariate.")
    if "q_unflagged" in rows and rows["q_unflagged"].notna().any():
        also = rows["q_unflagged"] <= ALPHA
        kept, gained = (passes & also).sum(), (~passes & also).sum()
        parts = [
            f"{whole(kept)} of the {whole(passes.sum())} still {'passes' if kept == 1 else 'pass'}"
        ] * bool(passes.any())
        parts += [f"{count(gained, f'other {unit}')} {'passes' if gained == 1 else 'pass'}"] * bool(gained)
        if parts:
            sentences.append(
                f"Without the study's {count(about['Flagged'], 'flagged scan')}, {joined(parts)}."
            )
    elif "q_unflagged" in rows and passes.any():
        sentences.append("Too few people remain without the flagged scans to check this.")
    return " ".join(sentences)


def difference_finding(rows: pd.DataFrame, about: Mapping[str, Any], unit: str) -> Finding:
    """``rows`` are one pair's, the clearest first, with each region's ``label`` and ``can_lead``."""
    reference, group = about["Pairs"][rows["group"].iloc[0]]
    if rows["q_value"].isna().all():
        why = "The group cannot be told from site and the covariates, or too few sites have both groups."
        return Finding(f"The difference between {group} and {reference} was not tested.", why, "caution")
    found, checked = found_in(rows), checks(rows, about, unit)
    if found.empty:
        detail = (
            f"None of {count(rows['q_value'].count(), unit)} passes a false discovery rate of 5%. A typical "
            f"interval is d ± {number((rows['ci_high'] - rows['d']).median())}, so smaller effects may be "
            "missed."
        )
        return Finding(
            f"No evidence that {group} differs from {reference}.", f"{detail} {checked}".strip(), "none"
        )
    verdict = f"In {share_found(rows, unit)}, {group} differs from {reference}."
    if not found["can_lead"].any():
        detail = (
            f"These are structures that FreeSurfer measures unreliably: {joined(found['label'], most=4)}."
        )
        return Finding(verdict, f"{detail} {checked}".strip(), "caution")
    top = found.iloc[0]
    size = f"{number(abs(top['percent_difference']), 1)}% " if pd.notna(top.get("percent_difference")) else ""
    disagreement = (
        f" Sites disagree on it (I² = {whole(top.i2)}%)."
        if top.i2 >= _HIGH_I2 and top.n_sites >= _FEWEST_SITES
        else ""
    )
    detail = (
        f"That is at a false discovery rate of 5%. The clearest is {_named(top)}, "
        f"{size}{'higher' if top.d > 0 else 'lower'} in {group} (d = {number(top.d)}, 95% CI "
        f"{interval(top.ci_low, top.ci_high)}).{disagreement} {checked}"
    )
    return Finding(verdict, detail.strip(), _tone(rows))


def relation_finding(rows: pd.DataFrame, about: Mapping[str, Any], unit: str, size: str) -> Finding:
    """One variable's associations (``size`` is ``r``) or interactions (``d``), in each sample or pair."""
    variable, samples = (
        rows["variable"].iloc[0],
        dict(list(rows.dropna(subset="q_value").groupby("sample", sort=False))),
    )
    what = (
        f"{variable} is associated with any {unit}"
        if size == "r"
        else f"a difference between groups changes with {variable}"
    )
    if not samples:
        return Finding(
            f"Whether {what} was not tested.", "Site and the covariates leave nothing to test.", "caution"
        )
    found = found_in(rows)
    if found.empty:
        detail = f"No {unit} passes a false discovery rate of 5% in {joined(samples, most=4)}."
        return Finding(f"No evidence that {what}.", detail, "none")
    counts = joined(
        (f"{share_found(own, unit)} in {name}" for name, own in samples.items() if len(found_in(own))), 3
    )
    top = found.sort_values(["can_lead", "p_value"], ascending=[False, True]).iloc[0]
    digits = 2 if abs(top[size]) >= 0.05 else 1 - math.floor(math.log10(abs(top[size])))
    ends = interval(top.ci_low, top.ci_high, lambda end: number(end, digits))
    detail = (
        f"At a false discovery rate of 5%, that holds for {counts}. The clearest is {_named(top)} in "
        f"{top['sample']} ({'partial r' if size == 'r' else f'change in d {top.unit}'} = "
        f"{number(top[size], digits)}, 95% CI {ends}). {checks(samples[top['sample']], about, unit)}"
    )
    sample = found["sample"].iloc[0]
    share = share_found(samples[sample], unit)
    verdict = f"{variable} is associated with {share}" + f" in {sample}" * (sample != "everyone")
    verdict = verdict if size == "r" else f"The difference in {sample} changes with {variable} in {share}"
    return Finding(
        f"{verdict}.", detail.strip(), _tone(samples[top["sample"]]) if top.can_lead else "caution"
    )
