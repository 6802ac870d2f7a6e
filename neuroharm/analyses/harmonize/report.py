"""Did harmonization remove site, and keep the rest?"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from neuroharm.analyses.harmonize.figures import draw_harmonization
from neuroharm.plugin import Results
from neuroharm.plugin.report.blocks import Finding, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import percent, whole
from neuroharm.plugin.report.wording import count

_MOST_SITES = 40
_LITTLE = 0.01


def section(results: Results, brains: Brains) -> Section:
    table = results.tables["harmonization"]
    evidence = table.frame.set_index("statistic")
    blocks: list[ReportBlock] = []
    if "harmonization_sites" in results.tables:
        blocks.append(_figure(results["harmonization_regions"], results["harmonization_sites"]))
    columns = {"Statistic": evidence["description"].tolist()}
    for name in ("before", "after", "ideal"):
        columns[name.capitalize()] = [
            whole(value) if statistic == "impossible_values" else percent(value, 1)
            for statistic, value in evidence[name].items()
        ]
    judges = table.metadata.get("HeldOutControls")
    caption = f"Judged on {count(judges, 'control')}, each held out from the fit." if judges else ""
    blocks.append(ReportTable(f"Harmonization by {table.metadata['Harmonizer']}", columns, caption))
    return Section(blocks, [_finding(evidence, table.metadata, brains.unit)])


def _finding(evidence: pd.DataFrame, about: Mapping[str, Any], unit: str) -> Finding:
    if "site_variance" not in evidence.index:
        return Finding(
            "Not checked.", "The measures were harmonized, but not tried on held-out controls.", "caution"
        )
    variance, accuracy = evidence.loc["site_variance"], evidence.loc["site_accuracy"]
    detail = (
        f"In held-out controls, site explained {percent(max(variance.before, 0), 1)} of the median {unit}'s "
        f"variance before harmonization and {percent(max(variance.after, 0), 1)} after."
    )
    if pd.notna(accuracy.after):
        detail += (
            f" Site could be told with {percent(accuracy.before)} accuracy before and "
            f"{percent(accuracy.after)} after (chance {percent(accuracy.ideal)})."
        )
    if variance.before < _LITTLE:
        return Finding(f"Site explained little of the median {unit}'s variance to begin with.", detail)
    removed = 1 - variance.after / variance.before
    still_told = accuracy.after - accuracy.ideal > 0.5 * (accuracy.before - accuracy.ideal) > 0
    if removed < 0.5:
        floor = percent(about["Sites"] / about["HeldOutControls"])
        detail += (
            f" With this many controls a site, error in the offsets alone leaves about {floor} of the "
            "variance."
        )
        verdict = (
            "reduced the site effect by less than half" if removed > 0.1 else "did not reduce the site effect"
        )
        return Finding(f"Harmonization {verdict}.", detail, "caution")
    if still_told:
        return Finding("Sites now agree on average, but can still be told apart.", detail, "caution")
    return Finding("Harmonization removed most of the site effect.", detail, "found")


def _figure(regions: pd.DataFrame, sites: pd.DataFrame) -> ReportFigure:
    covariate = next(
        (c.removesuffix("_effect_before") for c in regions if c.endswith("_effect_before")), None
    )
    shown = sites.loc[sites["offset"].abs().nlargest(_MOST_SITES).index].sort_values("offset")
    which = (
        "each site's"
        if len(shown) == len(sites)
        else f"for the {len(shown)} most distant of {len(sites)} sites, the"
    )
    caption = f"Site offsets: {which} distance from the controls' mean, with its 95% interval."
    if "site_variance_before" in regions:
        caption += " Variance due to site is what it explains beyond covariates and chance."
    if covariate:
        caption += f" Points on the dashed diagonal are regions whose effect of {covariate} was kept whole."
    drawn = draw_harmonization(regions, shown, covariate)
    return ReportFigure.of("harmonization", "Site effects before and after harmonization", caption, drawn)
