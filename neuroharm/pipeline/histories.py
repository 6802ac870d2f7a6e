"""Follows each person who has several scans with a saved model, at participant level."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.outputs.participant.change import Charts, History, write_histories
from neuroharm.outputs.participant.naming import file_stems
from neuroharm.plotting.trajectories import Trajectory
from neuroharm.plugin.change_norms import Change
from neuroharm.plugin.normative import CENTILES, NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.repeats import in_time_order, repeated, steps_of, unordered
from neuroharm.plugin.report.wording import joined
from neuroharm.regions.geometry import UserAtlas
from neuroharm.study import AGE, FloatArray, Study

_FEATURED, _CURVE_POINTS = 6, 15
_LEAST_MARGIN = 0.4
"""How far the curves run beyond the visits, in years or visits."""


def follow_people(
    study: Study,
    model: NormativeModel,
    folder: Path,
    context: Context,
    *,
    report: bool,
    atlas: UserAtlas | None = None,
    qualify_by_dataset: bool = False,
) -> set[PurePosixPath]:
    """Write the files of each person who has several scans here, and return those people's folders."""
    if not (rows := ~study.is_first_scan).any():
        return set()
    model = model.for_regions_of(study)
    aligned, stems = model.aligned(study), file_stems(study, qualify_by_dataset)
    write_histories(
        aligned, _histories(aligned, model, stems, report), name_of(model), folder, context, atlas
    )
    return {PurePosixPath(stems[row].parts[0]) for row in np.flatnonzero(rows)}


def _histories(
    study: Study, model: NormativeModel, stems: Sequence[Path], with_charts: bool
) -> list[History]:
    rows, cautions = repeated(study, np.ones(len(study), dtype=bool)), []
    try:
        change = model.change(study)
    except DesignError as error:
        change, cautions = Change.empty(*study.values.shape), [str(error)]
        warnings.warn(f"There are no change scores. {error}", NeuroharmWarning, stacklevel=2)
    order = in_time_order(study, rows & ~unordered(study, rows))
    found = []
    with warnings.catch_warnings():
        # Scoring the scans one by one has given these warnings.
        warnings.simplefilter("ignore", NeuroharmWarning)
        z = model.z(study)
        for own in np.split(order, np.flatnonzero(np.diff(study.person[order])) + 1) if len(order) else ():
            scans, changed = study.take(own), change.take(own)
            overall = changed.take(np.array([-1]))
            if len(scored := np.flatnonzero(~np.isnan(z[own]).all(axis=1))) > 2 and not cautions:
                overall = model.change(scans.take(scored[[0, -1]])).take(np.array([-1]))
            visits, featured = _visits(scans), _featured(scans, z[own], np.vstack([changed.z, overall.z]))
            history = History(
                Path(stems[own[0]].parts[0]),
                scans.factor("participant_id").labels[0],
                visits,
                scans.values,
                z[own],
                changed,
                overall,
                featured,
                _charts(scans, model, z[own], changed, featured) if with_charts else None,
                cautions or list(_cautions(scans, model, visits, z[own], changed)),
            )
            found.append(history)
    return found


def _visits(scans: Study) -> pd.DataFrame:
    age, years = scans.columns.get(AGE), steps_of(scans, np.ones(len(scans), dtype=bool)).years
    names = {name: scans.factor(name).labels for name in ("session_id", "site")}
    return pd.DataFrame(
        {**names, "age": age if isinstance(age, np.ndarray) else np.nan, "years": [np.nan, *years]}
    )


def _featured(scans: Study, z: FloatArray, change: FloatArray) -> list[int]:
    """The regions that changed most. Without change scores, those whose z moved most."""
    size = np.fmax.reduce(np.abs(change))
    if np.isnan(size).all():
        size = np.where(np.sum(~np.isnan(z), axis=0) > 1, np.fmax.reduce(z) - np.fmin.reduce(z), np.nan)
    order = np.lexsort((-size, [region.is_minor for region in scans.regions]))
    return order[~np.isnan(size[order])][:_FEATURED].tolist()


def _charts(
    scans: Study, model: NormativeModel, z: FloatArray, change: Change, regions: Sequence[int]
) -> Charts:
    has_z = ~np.isnan(z).all(axis=1)
    ages = scans.numbers(AGE) if AGE in model.ranges_ else np.full(len(scans), np.nan)
    by_age = bool(has_z.any() and (np.diff(ages[has_z]) > 0).all() and not np.isnan(ages[has_z]).any())
    if not regions:
        return Charts([], "Visit", True)
    places, ages = (ages if by_age else np.arange(len(scans)) + 1.0)[has_z], ages[has_z]
    margin = max(0.15 * np.ptp(places), _LEAST_MARGIN)
    grid = np.linspace(places[0] - margin, places[-1] + margin, _CURVE_POINTS)
    curves = np.broadcast_to(
        ndtri(np.divide(CENTILES, 100))[:, None, None], (len(CENTILES), len(grid), z.shape[1])
    )
    points, is_in_z = np.stack([z, change.low, change.high])[:, has_z], True
    # Not every model can turn z back into values, and for voxels that would be slow.
    with suppress(DesignError):
        if not scans.grid:
            last = scans.take(np.flatnonzero(has_z)[-1:])
            curves = _values(last, model, grid if by_age else np.interp(grid, places, ages), curves)
            points, is_in_z = _values(last, model, ages, points), False
    trajectories = [
        Trajectory(
            scans.regions[region].label if is_in_z else scans.regions[region].label_with_unit,
            grid,
            curves[..., region].copy(),
            np.column_stack([places, *points[..., region]]),
        )
        for region in regions
    ]
    return Charts(trajectories, "Age" if by_age else "Visit", is_in_z)


def _values(scan: Study, model: NormativeModel, ages: FloatArray, z: FloatArray) -> FloatArray:
    """Lines x ages x regions of z, as the values that they would be in this scan at those ages."""
    copies = scan.take(np.zeros(z[..., 0].size, dtype=np.intp))
    if AGE in model.ranges_:
        copies = replace(copies, columns={**copies.columns, AGE: np.tile(ages, len(z))})
    return model.values_at(copies, z.reshape(len(copies), -1)).to_numpy().reshape(z.shape)


def _cautions(
    scans: Study, model: NormativeModel, visits: pd.DataFrame, z: FloatArray, change: Change
) -> Iterator[str]:
    if len(unscored := np.flatnonzero(np.isnan(z).all(axis=1))):
        yield f"There is no z for visit {joined(unscored + 1)}. Each scan's own page says why."
    if len(scans.site.present) > 1:
        yield (
            "The scanner changed between visits. The expected bands allow for that as far as the controls "
            "show it, and are wider where they do not."
        )
    if not set(scans.site.present) <= {site for norms in model.change_norms_ for site in norms.sites}:
        yield (
            "The model has seen no repeat scans of controls from this site, and takes its scans to be as "
            "noisy as other sites'."
        )
    if visits["years"][1:].isna().any():
        yield (
            "No date or age gives the time between some of these visits. It is taken to be short, or like "
            "the controls' unknown intervals. After a long interval, these scores would be too large."
        )
    if change.extrapolated.any():
        yield "An interval lies far outside those of the controls, so its expected band is extrapolated."
