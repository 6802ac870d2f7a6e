"""One person's page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm._version import __version__
from neuroharm.outputs.pages import render
from neuroharm.outputs.participant.finding import finding
from neuroharm.outputs.participant.scans import THRESHOLD, UNSEEN_SITE, Scores, most_deviant
from neuroharm.plotting.brain import Brain
from neuroharm.plotting.centiles import draw_centiles
from neuroharm.plotting.interactive import Page
from neuroharm.plotting.montage import Scale, draw_rows
from neuroharm.plotting.regions import draw_bars
from neuroharm.plugin.report.blocks import ReportBlock, ReportFigure, ReportTable
from neuroharm.plugin.report.numbers import each, measured, number
from neuroharm.plugin.report.wording import BLANK, joined
from neuroharm.study.columns import VERSION

_LIMIT, _FEWEST_LISTED, _MOST_LISTED = 4.0, 6, 100
_FACTS = {"session_id": "session", VERSION: "FreeSurfer"}
# Readers look for these whatever else is found.
_ALWAYS_LISTED = ("Hippocampus", "Lateral-Ventricle")


def participant_page(who: Mapping[str, Any], scores: Scores, z: pd.Series, brain: Brain, norms: str) -> Page:
    """``norms`` is a sentence or two on the model and its reference sample."""
    facts = [
        f"{_FACTS.get(name, name)} {value if isinstance(value, str) else measured(value)}"
        for name, value in who.items()
        if name != "participant_id"
    ]
    about = ", ".join(facts)
    html = render(
        "participant.html",
        name=who["participant_id"],
        about=f"{about[:1].upper()}{about[1:]}.",
        finding=finding(scores, brain.labels, "voxel" if brain.grid else "region"),
        # The finding says this one already.
        cautions=[text for text in scores.cautions if text != UNSEEN_SITE or scores.doubts],
        blocks=_blocks(scores, z, brain) if z.notna().any() else [],
        footer=f"{norms} Scored by neuroharm {__version__}.",
    )
    return Page(html)


def _blocks(scores: Scores, z: pd.Series, brain: Brain) -> list[ReportBlock]:
    caption = "Blue is smaller than expected, and red larger."
    if brain.is_drawable:
        drawn = draw_rows(brain.rows(z), Scale.of(z, "z", signed=True, limit=_LIMIT))
        caption = " ".join([caption, "Grey has no score.", *brain.caveats, *not_drawn(brain)])
    else:
        drawn, caption = draw_bars(z, "z"), f"{caption} No atlas holds these regions."
    blocks: list[ReportBlock] = [ReportFigure.of("map_z", "Deviations from the norm", caption, drawn)]
    if scores.charts:
        caption = (
            "This person (the dot) on the median and the central 50% and 95% of controls like this person in "
            "all but age."
        )
        drawn = draw_centiles(scores.charts, one_person=True)
        blocks.append(ReportFigure.of("centiles", "The most deviant regions", caption, drawn))
    return [*blocks, _table(scores, brain)]


def not_drawn(brain: Brain) -> list[str]:
    """The sentence of a map's caption on the regions that it lacks, if there are any."""
    undrawn = set(brain.undrawn)
    parts = [region.label for region in brain.regions if region.name in undrawn and not region.is_total]
    return [f"Not drawn: {joined(parts, most=12)}."] if parts else []


def _table(scores: Scores, brain: Brain) -> ReportTable:
    extremes = 0 if brain.grid else int(np.sum(np.abs(scores.z) > THRESHOLD))
    always = [
        i for i, r in enumerate(brain.regions) if r.structure in _ALWAYS_LISTED and not np.isnan(scores.z[i])
    ]
    rows = most_deviant(scores.z, min(max(extremes, _FEWEST_LISTED), _MOST_LISTED))
    rows = list(dict.fromkeys([*rows, *always]))
    regions, values, z = [brain.regions[row] for row in rows], scores.values[rows], scores.z[rows]

    def with_units(numbers: np.ndarray) -> list[str]:
        return [f"{measured(x)} {region.unit}".strip() for x, region in zip(numbers, regions, strict=True)]

    columns = {"Voxel" if brain.grid else "Region": [r.label for r in regions], "Value": with_units(values)}
    caption = "Every region outside the central 95% is listed." * (0 < extremes <= _MOST_LISTED)
    caption += " The hippocampi and lateral ventricles are always shown." * bool(always)
    if scores.expected is not None:
        expected = scores.expected[rows]
        columns["Expected"] = with_units(expected)
        columns["Difference"] = [_percent_off(*pair) for pair in zip(values, expected, strict=True)]
        caption += " The expected value is the median for such a person."
    columns |= {"z": each(z), "Centile": each(100 * ndtr(z), _centile)}
    if scores.conditional is not None:
        columns["Conditional z"] = each(scores.conditional[rows])
        caption += " Conditional z allows for the rest of this brain."
    return ReportTable("The largest deviations", columns, caption.strip())


def _percent_off(value: float, expected: float) -> str:
    """Scores and residuals, which may be negative, have no percentages."""
    if not (value > 0 and expected > 0):
        return BLANK
    change = round(100 * (value / expected - 1))
    return f"{'+' * (change > 0)}{number(change, 0)}%"


def _centile(centile: float) -> str:
    return "<0.1" if centile < 0.1 else ">99.9" if centile > 99.9 else number(centile, 1)
