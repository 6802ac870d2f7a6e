"""One person's page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm._version import __version__
from neuroharm.outputs.pages import render
from neuroharm.outputs.participant.scans import Scores, most_deviant
from neuroharm.plotting.brain import Brain
from neuroharm.plotting.centiles import draw_centiles
from neuroharm.plotting.interactive import Page
from neuroharm.plotting.montage import Scale, draw_rows
from neuroharm.plotting.regions import plot_regions
from neuroharm.plugin.report.blocks import Finding, ReportBlock, ReportFigure, ReportTable
from neuroharm.plugin.report.numbers import each, measured, number, percent
from neuroharm.plugin.report.wording import count, joined

_THRESHOLD, _LIMIT, _TOP_REGIONS = 1.96, 4.0, 6


def participant_page(who: Mapping[str, Any], scores: Scores, z: pd.Series, brain: Brain, model: str) -> Page:
    facts = [
        f"{name.removesuffix('_id')} {value if isinstance(value, str) else measured(value)}"
        for name, value in who.items()
        if name != "participant_id"
    ]
    about = ", ".join(facts)
    html = render(
        "participant.html",
        name=who["participant_id"],
        about=f"{about[:1].upper()}{about[1:]}.",
        finding=_finding(z.dropna(), "voxel" if brain.grid else "region"),
        cautions=scores.cautions,
        blocks=_blocks(scores, z, brain) if z.notna().any() else [],
        footer=f"Scored by neuroharm {__version__} with a saved {model} model. If the model was fitted to "
        "this person, these scores are too close to zero.",
    )
    return Page(html)


def _finding(z: pd.Series, unit: str) -> Finding:
    if z.empty:
        return Finding("This scan could not be scored.", "")
    low, high, largest = int((z < -_THRESHOLD).sum()), int((z > _THRESHOLD).sum()), z.abs().max()
    # Šidák's inequality: correlation between Gaussian scores can only lower this.
    chance = -np.expm1(len(z) * np.log1p(-min(2 * ndtr(-largest), 1 - 1e-12)))
    how_often = (
        "fewer than 1 in 1,000" if chance < 0.001 else f"up to {percent(chance, int(chance < 0.1))} of"
    )
    verdict = (
        f"{low + high:,} of {count(len(z), unit)} {'is' if low + high == 1 else 'are'} outside the "
        "normal range, "
        f"where chance alone would give {number(2 * ndtr(-_THRESHOLD) * len(z), 1)} on average."
    )
    detail = (
        f"That is {low:,} below the 2.5th centile and {high:,} above the 97.5th. Because {unit}s vary "
        "together, "
        f"healthy people often have many more or fewer. The largest |z| is {number(largest)}; if the "
        "norms hold, "
        f"{how_often} healthy people have one as large."
    )
    return Finding(verdict, detail)


def _blocks(scores: Scores, z: pd.Series, brain: Brain) -> list[ReportBlock]:
    caption = "Blue is smaller than expected, and red larger."
    if brain.is_drawable:
        drawn = draw_rows(brain.rows(z), Scale.of(z, "z", signed=True, limit=_LIMIT))
        caption = " ".join([caption, "Grey has no score.", *brain.caveats])
        caption += f" Not drawn: {joined(brain.undrawn, most=12)}." if brain.undrawn else ""
    else:
        drawn, caption = plot_regions(z, "z"), f"{caption} No atlas holds these regions."
    blocks: list[ReportBlock] = [ReportFigure.of("map_z", "Deviations from the norm", caption, drawn)]
    if scores.charts:
        caption = (
            "This person (the dot) on the median and the central 50% and 95% of controls with the "
            "same site and "
            "other covariates."
        )
        drawn = draw_centiles(scores.charts, one_person=True)
        blocks.append(ReportFigure.of("centiles", "The most deviant regions", caption, drawn))
    top = most_deviant(scores.z, _TOP_REGIONS)
    columns = {
        "Voxel" if brain.grid else "Region": z.index[top].tolist(),
        "Value": each(scores.values[top], measured),
        "z": each(scores.z[top]),
        "Centile": each(100 * ndtr(scores.z[top]), _centile),
    }
    return [*blocks, ReportTable("The largest deviations", columns)]


def _centile(centile: float) -> str:
    return "<0.1" if centile < 0.1 else ">99.9" if centile > 99.9 else number(centile, 1)
