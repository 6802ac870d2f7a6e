"""Did harmonization remove site, and keep the rest?"""

import pandas as pd

from neuroharm.analyses.harmonize.figures import draw_harmonization
from neuroharm.analyses.harmonize.verdict import finding
from neuroharm.plugin import FEWEST_DESCRIBED, Results
from neuroharm.plugin.report.blocks import Paragraph, ReportBlock, ReportFigure, ReportTable, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import percent, whole
from neuroharm.plugin.report.wording import count

_MOST_SITES = 40


def section(results: Results, brains: Brains) -> Section:
    table = results.tables["harmonization"]
    evidence = table.frame.set_index("statistic")
    blocks: list[ReportBlock] = []
    sites = results["harmonization_sites"] if "harmonization_sites" in results.tables else None
    if sites is not None:
        blocks.append(_figure(results["harmonization_regions"], sites))
    judges = table.metadata.get("HeldOutControls", 0)
    if judges < FEWEST_DESCRIBED:
        evidence = evidence[evidence.index == "impossible_values"]
    columns = {"Statistic": evidence["description"].tolist()}
    for name in ("before", "after", "ideal"):
        columns[name.capitalize()] = [
            whole(value) if statistic == "impossible_values" else percent(value, 1)
            for statistic, value in evidence[name].items()
        ]
    caption = (
        f"Judged on {count(judges, 'control')}, each held out from the fit." if len(evidence) > 1 else ""
    )
    blocks.append(ReportTable(f"Harmonization by {table.metadata['Harmonizer']}", columns, caption))
    return Section(blocks, [finding(evidence, sites, table.metadata, brains.unit)])


def _figure(regions: pd.DataFrame, sites: pd.DataFrame) -> ReportBlock:
    covariate = next(
        (c.removesuffix("_effect_before") for c in regions if c.endswith("_effect_before")), None
    )
    large = sites[sites["n_controls"] >= FEWEST_DESCRIBED]
    withheld = (
        f"No offset is drawn for {count(len(sites) - len(large), 'site')} with fewer than {FEWEST_DESCRIBED} "
        "controls."
    )
    if large.empty:
        return Paragraph(withheld)
    shown = large.loc[large["offset"].abs().nlargest(_MOST_SITES).index].sort_values("offset")
    which = (
        "each site's"
        if len(shown) == len(large)
        else f"for the {len(shown)} most distant of {len(large)} sites, the"
    )
    caption = f"Site offsets: {which} distance from the controls' mean, with its 95% interval."
    if len(large) < len(sites):
        caption += f" {withheld}"
    if "site_variance_before" in regions:
        caption += " Variance due to site is what it explains beyond covariates and chance."
    if covariate:
        caption += f" Points on the dashed diagonal are regions whose effect of {covariate} was kept whole."
    drawn = draw_harmonization(regions, shown, covariate)
    return ReportFigure.of("harmonization", "Site effects before and after harmonization", caption, drawn)
