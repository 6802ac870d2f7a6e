"""What one person's page says first."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm.outputs.participant.scans import THRESHOLD, Scores
from neuroharm.plugin.report.blocks import Finding
from neuroharm.plugin.report.numbers import number, p_is, percent
from neuroharm.plugin.report.wording import ALPHA, count, joined
from neuroharm.stats.whole_brain import KINDS

_RAREST = 0.001


def finding(scores: Scores, labels: Mapping[str, str], unit: str) -> Finding:
    """``labels`` has each region's name in words."""
    z = scores.z[~np.isnan(scores.z)]
    if not len(z):
        return Finding("This scan could not be scored.", "")
    low, high = int(np.sum(z < -THRESHOLD)), int(np.sum(z > THRESHOLD))
    counts = (
        f"Of {count(len(z), unit)}, {f'{low:,}' if low else 'none'} {'is' if low < 2 else 'are'} below the "
        f"2.5th centile and {f'{high:,}' if high else 'none'} above the 97.5th."
    )
    found = _whole_brain(scores, labels, counts, unit)
    if not scores.doubts:
        return found
    detail = (
        f"It has {joined(scores.doubts)}, which often means a failed segmentation. Look at the images before "
        f"you trust any score here. Taken at face value: {found.verdict} {counts}"
    )
    return Finding("This scan's quality is in doubt.", detail, "caution")


def _whole_brain(scores: Scores, labels: Mapping[str, str], counts: str, unit: str) -> Finding:
    if scores.is_unseen:
        detail = (
            f"{counts} The norms hold no controls from this scanner, which can move every {unit}, so "
            "there is no telling how many of these a healthy person would have. Adapting the norms to five "
            "or more of its controls would mend that."
        )
        return Finding("These scores include the scanner's effect.", detail, "caution")
    counts += f" Because {unit}s vary together, healthy people often have many such, or none."
    brain = scores.brain
    if brain is None or pd.isna(p_value := brain["p_value"]):
        return Finding("This scan has no whole-brain score.", counts)
    share = "fewer than 1 in 1,000" if p_value < _RAREST else f"{percent(p_value, int(p_value < 0.1))} of"
    how_often = f"{share} healthy people are as unusual ({p_is(p_value)})"
    if p_value > ALPHA:
        return Finding(
            f"No evidence that this brain as a whole is unusual: {how_often}.",
            f"That does not rule out a change in a {unit} of interest.{_far_region(scores, labels)} {counts}",
        )
    detail = (
        f"Above all, {KINDS[brain['kind']].replace('region', unit)}. Given the others, the oddest {unit} is "
        f"{labels[brain['oddest_region']]} (conditional z = {number(brain['oddest_z'], 1)}). {counts}"
    )
    return Finding(f"As a whole, this brain is unusual: {how_often}.", detail, "found")


def _far_region(scores: Scores, labels: Mapping[str, str]) -> str:
    """The whole-brain test can miss a z that passes even Bonferroni's bar, above all with few controls."""
    far = int(np.nanargmax(np.abs(scores.z)))
    if 2 * ndtr(-abs(scores.z[far])) * np.sum(~np.isnan(scores.z)) > ALPHA:
        return ""
    label = list(labels.values())[far]
    return f" {label}, taken alone, lies far from the norm (z = {number(scores.z[far], 1)})."
