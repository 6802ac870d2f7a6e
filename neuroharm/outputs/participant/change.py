"""The table and page of a person who has several scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from neuroharm._version import __version__
from neuroharm.execution import Context
from neuroharm.outputs.pages import render
from neuroharm.outputs.participant.page import not_drawn
from neuroharm.outputs.tsv import write_json, write_tsv
from neuroharm.plotting.brain import Brain, shared_brain
from neuroharm.plotting.interactive import Page
from neuroharm.plotting.montage import Scale, draw_rows
from neuroharm.plotting.trajectories import Trajectory, draw_trajectories
from neuroharm.plugin.change_norms import KINDS, Change
from neuroharm.plugin.report.blocks import Finding, ReportBlock, ReportFigure, ReportTable
from neuroharm.plugin.report.numbers import each, measured, number, p_is, probability
from neuroharm.plugin.report.wording import ALPHA, count, text
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.surfaces import find_annotations
from neuroharm.regions.region import Region
from neuroharm.study import FloatArray, Study, VoxelGrid

_LIMIT = 4.0
_COLUMNS = {
    "visit": "The scan's place in time among this person's, from 1.",
    "session_id": "Its session, where it has one.",
    "region": "The region, named as in the group's tables.",
    "value": "The measure, in the input's units.",
    "z": "Deviation from the model's norm, in standard deviations.",
    "expected_low": "Lower end of the z of 95% of controls who have this person's earlier scans.",
    "expected_high": "Upper end of the same.",
    "change_z": "The z given this person's earlier scans.",
    "conditional_change_z": "The same, given also the change in the other regions.",
}


class Charts(NamedTuple):
    trajectories: Sequence[Trajectory]
    axis: str
    """``Age`` or ``Visit``."""
    is_in_z: bool


@dataclass(frozen=True, eq=False)
class History:
    """All that one person's files need. Every array has a row for each visit, in time order."""

    folder: Path
    name: str
    visits: pd.DataFrame
    """``session_id``, ``site``, ``age`` and the ``years`` since the visit before."""
    values: FloatArray
    z: FloatArray
    change: Change
    overall: Change
    """One row: the last scan given the first alone. A steady loss is small at each visit, and shows here."""
    featured: Sequence[int]
    """The regions that changed most."""
    charts: Charts | None
    cautions: Sequence[str]


class _Job(NamedTuple):
    folder: Path
    regions: tuple[Region, ...]
    """Empty for voxels, whose names would be slow to send to workers."""
    grid: VoxelGrid | None
    model_name: str
    atlas: UserAtlas | None
    annotations: Path | None


def write_histories(
    study: Study,
    histories: Sequence[History],
    model_name: str,
    folder: Path,
    context: Context,
    atlas: UserAtlas | None,
) -> None:
    """``_desc-change_zscores.tsv`` for each person who has change scores, and a page for each with charts."""
    regions = () if study.grid else study.regions
    job = _Job(folder, regions, study.grid, model_name, atlas, find_annotations(study.history.sources))
    for _ in context.map(partial(_write, job), histories, "Writing each person's change"):
        pass


def _write(job: _Job, person: History) -> None:
    stem = job.folder / person.folder / f"{person.folder.name}_desc-change"
    stem.parent.mkdir(parents=True, exist_ok=True)
    if not job.grid and not np.isnan(person.change.z).all():
        _write_table(job, person, f"{stem}_zscores")
    if person.charts:
        brain = shared_brain(job.regions, job.atlas, job.annotations, job.grid)
        _page(person, person.charts, brain, job.model_name).save(f"{stem}_report.html")


def _write_table(job: _Job, person: History, stem: str) -> None:
    change, (n_visits, n_regions) = person.change, person.z.shape
    leading = (
        np.repeat(np.arange(n_visits) + 1, n_regions),
        np.repeat(person.visits["session_id"].to_numpy(), n_regions),
        [region.name for region in job.regions] * n_visits,
    )
    cells = person.values, person.z, change.low, change.high, change.z, change.conditional
    table = pd.DataFrame(dict(zip(_COLUMNS, (*leading, *map(np.ravel, cells)), strict=True)))
    visits = person.visits.assign(p_value=change.p_value, kind=change.kind).astype(object)
    sidecar = {
        "Description": "One person's scans, each against their earlier ones. For research use only.",
        "Visits": visits.where(visits.notna(), None).to_dict("records"),
        "FirstToLastP": None if np.isnan(p_value := person.overall.p_value[0]) else p_value,
        "Model": job.model_name,
        "Cautions": person.cautions,
    }
    write_tsv(table, Path(f"{stem}.tsv"))
    write_json(sidecar | {name: {"Description": x} for name, x in _COLUMNS.items()}, Path(f"{stem}.json"))


class _Verdict(NamedTuple):
    """The comparison in which a person's whole brain changed most."""

    p_value: float
    """Allowing for there being several."""
    when: str
    change: Change
    """Its one row."""


def _verdict(person: History) -> _Verdict | None:
    p_values = person.change.p_value
    if not (scored := int(np.sum(~np.isnan(p_values)))):
        return None
    visit = int(np.nanargmin(p_values))
    # Under the norms, a person's change scores are independent from one visit to the next.
    stepwise = _Verdict(
        1 - (1 - p_values[visit]) ** scored, f"by visit {visit + 1}", person.change.take(np.array([visit]))
    )
    if scored == 1 or np.isnan(person.overall.p_value[0]):
        return stepwise
    overall = _Verdict(person.overall.p_value[0], "from the first visit to the last", person.overall)
    least = min(overall, stepwise, key=lambda verdict: verdict.p_value)
    return least._replace(p_value=min(2 * least.p_value, 1.0))


def _page(person: History, charts: Charts, brain: Brain, model_name: str) -> Page:
    verdict, years = _verdict(person), person.visits["years"][1:].sum(skipna=False)
    blocks: list[ReportBlock] = [_trajectories(charts, verdict is not None)] if charts.trajectories else []
    if verdict:
        blocks += [*_map(verdict, brain), _regions_table(person, brain)]
    span = f" in {number(years, 1)} years" if years > 0 else ""
    html = render(
        "participant.html",
        name=person.name,
        about=f"Change across {count(len(person.z), 'scan')}{span}.",
        finding=_finding(verdict, len(person.z)),
        cautions=person.cautions,
        blocks=[*blocks, _visits_table(person)],
        footer=f"Scored by neuroharm {__version__} with a saved {model_name} model. A person who starts far "
        "from the norm is expected to move a little towards it, since part of any extreme value is noise.",
    )
    return Page(html)


def _finding(verdict: _Verdict | None, n_scans: int) -> Finding:
    if verdict is None:
        return Finding("This person's change could not be judged.", "")
    allowing = ", allowing for a test of each visit and one of the whole period" * (n_scans > 2)
    evidence = f"Over the whole brain, {p_is(verdict.p_value)}{allowing}"
    if verdict.p_value > ALPHA:
        detail = (
            f"{evidence}. That does not rule out change in a region of interest. By chance, one region in "
            "twenty falls outside its expected band."
        )
        return Finding("No evidence that the brain as a whole has changed unusually.", detail)
    detail = f"{evidence}: {KINDS[verdict.change.kind[0]]}."
    return Finding(f"The change {verdict.when} is unusual for a healthy person.", detail)


def _trajectories(charts: Charts, has_bands: bool) -> ReportFigure:
    caption = "This person's visits, on the median and the central 50% and 95% of controls"
    caption += (
        ", in z."
        if charts.is_in_z
        else ". Values are as they would be with the last visit's site and covariates."
    )
    if has_bands:
        caption += (
            " A grey bar is where 95% of controls with this person's earlier scans would be, and an orange "
            "dot lies outside it."
        )
    drawn = draw_trajectories(charts.trajectories, charts.axis)
    return ReportFigure.of("trajectories", "The regions that changed most", caption, drawn)


def _map(verdict: _Verdict, brain: Brain) -> list[ReportBlock]:
    if not brain.is_drawable:
        return []
    z = pd.Series(verdict.change.z[0], brain.names)
    drawn = draw_rows(brain.rows(z), Scale.of(z, "Change z", signed=True, limit=_LIMIT))
    caption = ["Blue is smaller than the earlier scans lead one to expect, and red larger.", *brain.caveats]
    caption += not_drawn(brain)
    return [ReportFigure.of("map_change", f"Change {verdict.when}", " ".join(caption), drawn)]


def _regions_table(person: History, brain: Brain) -> ReportTable:
    regions = np.array(person.featured)
    visits = np.nan_to_num(np.abs(person.change.z[:, regions]), nan=-1.0).argmax(axis=0)
    known = pd.DataFrame(np.where(np.isnan(person.z), np.nan, person.values)[:, regions]).ffill().to_numpy()
    columns = {
        "Voxel" if brain.grid else "Region": [brain.regions[region].label_with_unit for region in regions],
        "Visit": each(visits + 1, str),
        "Value before": each(known[visits - 1, np.arange(len(regions))], measured),
        "Value": each(person.values[visits, regions], measured),
        "Change z": each(person.change.z[visits, regions]),
        "Given the other regions": each(person.change.conditional[visits, regions]),
    }
    if len(person.z) > 2:
        columns["First to last visit"] = each(person.overall.z[0, regions])
    return ReportTable(
        "The largest changes", columns, "The last columns are change scores, in standard deviations."
    )


def _visits_table(person: History) -> ReportTable:
    visits = person.visits
    columns = {
        "Visit": each(np.arange(len(visits)) + 1, str),
        "Session": each(visits["session_id"], text),
        "Site": each(visits["site"], text),
        "Age": each(visits["age"], lambda age: number(age, 1)),
        "Years since the last": each(visits["years"]),
        "Whole-brain p": each(person.change.p_value, probability),
    }
    return ReportTable("The visits", columns, text_columns=3)
