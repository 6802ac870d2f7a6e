"""Keeps the values of one person, and of a site of under five, out of a model and its file."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from neuroharm.plugin.reference import age_span
from neuroharm.stats.arrays import ratio
from neuroharm.stats.design import Design
from neuroharm.stats.linear import LinearModel
from neuroharm.stats.splines import SplineCoder
from neuroharm.study import AGE, BoolArray, Factor, FloatArray, IntArray, Study
from neuroharm.study.privacy import FEWEST_DESCRIBED
from neuroharm.study.selection import levels_of

if TYPE_CHECKING:
    from neuroharm.plugin.model import StudyModel

_AGE_STEPS = 32


def is_exposed(people: FloatArray | IntArray) -> BoolArray:
    """Of sites x anything: the small sites, where even together they are too few to hide in a mean.

    Offsets sum to zero about a common mean, so the other sites' would give theirs away.
    """
    is_small = (people > 0) & (people < FEWEST_DESCRIBED)
    are_few = np.sum(people * is_small, axis=0) < FEWEST_DESCRIBED
    return is_small & are_few & np.any(people >= FEWEST_DESCRIBED, axis=0)


def at_exposed_site(study: Study, counted: BoolArray) -> BoolArray:
    """:func:`is_exposed` for each scan, by the people who have one of the ``counted`` scans."""
    return is_exposed(study.site[study.first_scans(counted, per_site=True)].counts)[study.site.codes]


def people_by_level(study: Study, name: str, levels: Sequence[str]) -> IntArray:
    """How many people have each of a covariate's ``levels``, in any of their scans."""
    has_level = np.zeros((len(study), len(levels) + 1), dtype=bool)
    has_level[study.person, study.factor(name).codes_in(levels)] = True
    return has_level[:, :-1].sum(axis=0)


def rare_levels(study: Study) -> tuple[str, ...]:
    """Such as ``sex O``: the covariates' levels whose effect is the mean of two to four people."""
    return tuple(
        f"{name} {level}"
        for name, levels in levels_of(study).items()
        if levels and len(levels) > 1
        for level, people in zip(levels, people_by_level(study, name, levels), strict=True)
        if 1 < people < FEWEST_DESCRIBED
    )


def keep_site_rows(model: "StudyModel", keep: BoolArray, *arrays: str) -> None:
    """``drop_sites`` for a model whose attributes of these names have a row for each of its ``sites_``."""
    vars(model).update({name: getattr(model, name)[keep] for name in arrays})
    model.sites_ = tuple(compress(model.sites_, keep))


def with_round_knots(design: Design, study: Study) -> Design:
    """``design`` with its age curve's knots at round ages, and the outer two beyond everyone's."""
    ages = study.numbers(AGE) if design.spline else np.zeros(1)
    if design.spline is None or not np.ptp(ages):
        return Design(design.coder)
    step = 2 ** np.floor(np.log2(np.ptp(ages) / _AGE_STEPS))
    numbers = np.concatenate([np.round(ages / step) * step, age_span(ages) or ()])
    return Design(design.coder, SplineCoder.of(numbers, len(design.spline.knots)))


def shared_centre(fit: LinearModel, *, with_small_sites: bool = False) -> FloatArray:
    """``fit.centre`` without lone controls and, by default, without the sites that it would expose."""
    left_out = ((fit.counts > 0) & (fit.counts <= 1)) | (is_exposed(fit.counts) & (not with_small_sites))
    if not left_out.any():
        return fit.centre
    counts = np.where(left_out, 0, fit.counts)
    centre = ratio(np.nansum(counts * fit.levels, axis=0), counts.sum(axis=0))
    return np.where(np.isnan(centre), fit.centre, centre)


def with_lone_levels_merged(study: Study) -> Study:
    """``study`` with the commonest level of a covariate in place of each level that one person has.

    Choose a model's terms from it, so that none is that person's own.
    """
    merged = {}
    for name in study.covariates:
        if isinstance(factor := study.columns[name], Factor):
            people = people_by_level(study, name, factor.levels)
            if (people == 1).any():
                is_lone = np.append(people == 1, False)[factor.codes]
                merged[name] = Factor(np.where(is_lone, people.argmax(), factor.codes), factor.levels)
    return replace(study, columns={**study.columns, **merged}) if merged else study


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
        people = people_by_level(study, name, levels)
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
