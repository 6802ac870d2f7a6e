"""The first screen's answer to "Was site removed?". Older results lack some statistics, and get one too."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.plugin.report.blocks import Finding
from neuroharm.plugin.report.numbers import percent

_LITTLE_VARIANCE, _LITTLE_SPREAD = 0.01, 0.15
_CLEAR = 3
"""Standard errors above chance at which sites can be told apart."""
_WITHIN = "site_variance_within_people"


def finding(
    evidence: pd.DataFrame, sites: pd.DataFrame | None, about: Mapping[str, Any], unit: str
) -> Finding:
    """``evidence`` is ``harmonization.tsv`` by statistic, and ``about`` its metadata."""
    if about.get("MayRemoveChange"):
        detail = (
            "Some sites' controls are later in their follow-up, and this harmonizer does not allow for it."
        )
        return Finding("Harmonization may have removed real change with site.", detail, "caution")
    if "site_variance" not in evidence.index or sites is None:
        return Finding(
            "Not checked.", "The measures were harmonized, but not tried on held-out controls.", "caution"
        )
    rows = {name: row for name, row in evidence.iterrows() if pd.notna(row.before) and pd.notna(row.after)}
    if "site_variance" not in rows:
        return Finding("Not checked.", "The held-out controls' measures do not vary.", "caution")
    variance, accuracy, spread = rows["site_variance"], rows["site_accuracy"], rows.get("site_spread")
    detail, people = _detail(rows, unit), about["HeldOutControls"]

    error = np.sqrt(accuracy.ideal * (1 - accuracy.ideal) * np.mean(1 / sites["n_controls"]) / len(sites))
    was_told = accuracy.before - accuracy.ideal > _CLEAR * error
    still_told = was_told and accuracy.after - accuracy.ideal > (accuracy.before - accuracy.ideal) / 2
    # One region's sampling error, which the median over correlated regions seldom exceeds.
    chance = np.sqrt(2 * about.get("Folds", 1) * (about["Sites"] - 1)) / people
    means_differ = variance.before >= _LITTLE_VARIANCE and (was_told or variance.before > chance)
    spreads_differ = spread is not None and spread.before > _LITTLE_SPREAD
    still_spread = spread is not None and spreads_differ and spread.after > spread.before / 2

    # Where the same people visit every site, their own differences dwarf the scanners'.
    if "between_site_cv" in rows and (not means_differ or about.get("Travellers", 0) > people / 2):
        if _WITHIN not in rows:
            closer = rows["between_site_cv"].after < 0.95 * rows["between_site_cv"].before
            verdict = f"Harmonization {'brought' if closer else 'did not bring'} each person's scans closer."
            return Finding(verdict, detail, "plain" if closer else "caution")
        if rows[_WITHIN].before >= _LITTLE_VARIANCE:
            variance, means_differ = rows[_WITHIN], True

    if means_differ and (removed := 1 - variance.after / variance.before) < 0.5:
        verdict = (
            "reduced the site effect by less than half" if removed > 0.1 else "did not reduce the site effect"
        )
        detail += " The fewer controls a site has, the less of its effect can be told from chance."
        return Finding(f"Harmonization {verdict}.", detail, "caution")
    if still_spread:
        return Finding("Sites still differ in spread.", detail, "caution")
    if still_told:
        return Finding("Sites now agree on average, but can still be told apart.", detail, "caution")
    if means_differ:
        return Finding("Harmonization removed most of the site effect.", detail, "found")
    if variance.after > variance.before + max(chance, _LITTLE_VARIANCE):
        return Finding("Harmonization added differences between sites.", detail, "caution")
    if spreads_differ:
        return Finding("Sites differed in spread, and harmonization removed most of that.", detail, "found")
    if was_told:
        return Finding("Sites could be told apart, and harmonization removed most of that.", detail, "found")
    if variance.before >= _LITTLE_VARIANCE:
        return Finding("Sites differed no more than chance allows with this many controls.", detail)
    if spread is None:
        return Finding("Sites' means were alike to begin with. Their spreads were not compared.", detail)
    return Finding(f"Site explained little of the median {unit}'s variance to begin with.", detail)


def _detail(rows: Mapping[Any, pd.Series], unit: str) -> str:
    def both(name: str, digits: int = 1) -> tuple[str, str]:
        return percent(max(rows[name].before, 0), digits), percent(max(rows[name].after, 0), digits)

    before, after = both("site_variance")
    detail = (
        f"In held-out controls, site explained {before} of the median {unit}'s variance before harmonization "
        f"and {after} after."
    )
    if _WITHIN in rows:
        before, after = both(_WITHIN, 0)
        detail += f" Within people scanned at several sites, it explained {before} before and {after} after."
    elif "between_site_cv" in rows:
        before, after = both("between_site_cv")
        detail += f" A person's scans at different sites varied by {before} before and {after} after."
    if "site_spread" in rows and rows["site_spread"].before > _LITTLE_SPREAD:
        before, after = both("site_spread", 0)
        left = f"up to {after}" if rows["site_spread"].after else "no more than chance"
        detail += f" Sites' spreads differed by up to {before} before and by {left} after."
    before, after = both("site_accuracy", 0)
    chance = percent(rows["site_accuracy"].ideal)
    return f"{detail} Site could be told with {before} accuracy before and {after} after (chance {chance})."
