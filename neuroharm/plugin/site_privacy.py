"""Keeps any one person's values out of a harmonizer's regression, and so out of its model file."""

from typing import Any

import numpy as np

from neuroharm.plugin.reference import age_span
from neuroharm.stats.arrays import ratio
from neuroharm.stats.design import Design
from neuroharm.stats.linear import LinearModel
from neuroharm.stats.splines import SplineCoder
from neuroharm.study import AGE, FloatArray, Study

_AGE_STEPS = 32


def with_round_knots(design: Design, study: Study) -> Design:
    """``design`` with its age curve's knots at round ages, and the outer two beyond everyone's."""
    ages = study.numbers(AGE) if design.spline else np.zeros(1)
    if design.spline is None or not np.ptp(ages):
        return Design(design.coder)
    step = 2 ** np.floor(np.log2(np.ptp(ages) / _AGE_STEPS))
    numbers = np.concatenate([np.round(ages / step) * step, age_span(ages) or ()])
    return Design(design.coder, SplineCoder.of(numbers, len(design.spline.knots)))


def shared_centre(fit: LinearModel) -> FloatArray:
    """``fit.centre`` without lone controls, whose offsets would follow from all summing to zero."""
    lone = (fit.counts > 0) & (fit.counts <= 1)
    if not lone.any():
        return fit.centre
    counts = np.where(lone, 0, fit.counts)
    centre = ratio(np.nansum(counts * fit.levels, axis=0), counts.sum(axis=0))
    return np.where(np.isnan(centre), fit.centre, centre)


def without_lone_levels(
    design: Design, study: Study, centre: FloatArray, slopes: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """A centre and slopes that predict the same, but give a level that one person has the commonest's effect.

    Such a level's own effect is that person's deviation.
    """
    coder = design.coder
    for name, levels in coder.levels.items():
        if levels is None:
            continue
        people = np.bincount(study.factor(name).codes_in(levels)[study.is_first_scan], minlength=len(levels))
        if len(levels) > 1 and (people == 1).any():
            terms = np.flatnonzero([owner == name for owner in coder.owners])
            was = np.vstack([np.zeros(len(centre)), slopes[terms] / coder.scale[terms, None]])
            now = np.where(people[:, None] == 1, was[people.argmax()], was)
            shares = np.append(1 - coder.mean[terms].sum(), coder.mean[terms])
            centre, slopes = centre + shares @ (now - was), slopes.copy()
            slopes[terms] = (now[1:] - now[0]) * coder.scale[terms, None]
    return centre, slopes


def without_lone_cells(state: dict[str, Any], **blanks: float) -> dict[str, Any]:
    """A model's state with ``blanks`` wherever one control alone informed a cell of these sites x regions."""
    counts = state["counts_"]
    lone = (counts > 0) & (counts <= 1)
    centre = np.where(lone.any(axis=0) & (counts.sum(axis=0) <= 1), np.nan, state["centre_"])
    cells = {name: np.where(lone, blank, state[name]) for name, blank in (blanks | {"known_": False}).items()}
    return state | cells | {"centre_": centre}
