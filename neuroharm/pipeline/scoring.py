"""Scores each scan with a saved model, at participant level."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from neuroharm.errors import DesignError, NeuroharmWarning, listing
from neuroharm.outputs.participant.scans import UNSEEN_SITE, Scored, Scores, most_deviant
from neuroharm.plotting.centiles import Chart, Curves
from neuroharm.plugin.abnormality import abnormality_frame
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.report.wording import count
from neuroharm.readers.audit.quality import FLAGS, flagged_scans
from neuroharm.study import AGE, BoolArray, FloatArray, Study

Doubts = Mapping[str, BoolArray]

_CHARTS, _CHART_AGES = 3, 25
_AMPLE_CONTROLS = 100
_WITHOUT_HEAD_SIZE = (
    "Volumes and areas do not allow for head size: eTIV is missing or implausible in this scan, or in many "
    "of the site's controls."
)


def scored(study: Study, model: NormativeModel, with_charts: bool, doubted: Doubts | None = None) -> Scored:
    """``doubted`` has the scans under each of the audit's flags, if it saw more than ``study``."""
    model = model.for_regions_of(study)
    aligned = model.aligned(study)
    used = [name for name in model.schema_.optional if name in aligned.columns]
    described = replace(aligned, covariates=(*aligned.covariates, *used))
    return Scored(
        name_of(model),
        described,
        list(_scores(aligned, model, with_charts, doubted or flagged_scans(aligned))),
        _reference(model),
    )


def _reference(model: NormativeModel) -> str:
    sample = model.reference_sample_
    norms = f"the {sample.name} norms" if sample.name else f"a saved {name_of(model)} model"
    norms += f", adapted to {listing(model.sites_)}" if sample.name and model.sites_ else ""
    few = " With so few controls, a whole-brain p-value errs on the high side."
    return (
        f"The reference is {norms}: {sample.description}. If this person was among them, these scores are "
        f"too close to zero.{few if 0 < (sample.people or 0) < _AMPLE_CONTROLS else ''}"
    )


def _whole_brains(study: Study, z: FloatArray, model: NormativeModel) -> tuple[Sequence[Any], Sequence[Any]]:
    """Each scan's conditional z, and its row of abnormality."""
    try:
        brains = model.brain_norms.scores(study.site, z, model.without_head_size(study))
    except DesignError as error:
        warnings.warn(str(error), NeuroharmWarning, stacklevel=2)
        return [None] * len(z), [None] * len(z)
    frame = abnormality_frame(brains, z, study.region_names, ~study.site.is_in(*model.sites_))
    return list(brains.conditional), frame.to_dict("records")


def _medians(study: Study, model: NormativeModel) -> Sequence[FloatArray | None]:
    with warnings.catch_warnings(), suppress(DesignError):
        # Scoring these scans has given the warnings already.
        warnings.simplefilter("ignore", NeuroharmWarning)
        return list(model.values_at(study, 0.0).to_numpy())
    return [None] * len(study)


def _scores(study: Study, model: NormativeModel, with_charts: bool, doubted: Doubts) -> Iterator[Scores]:
    z, flags, beyond = model.z(study), model.flags(study), model.beyond_limits(study)
    conditional, brains = _whole_brains(study, z, model)
    medians = _medians(study, model) if with_charts else [None] * len(study)
    unsized = model.without_head_size(study)
    for name, rows in beyond.items():
        flags[f"{name}_out_of_range"] &= ~rows
    for name in flags.columns[flags.any()]:
        message = (
            f"The results of {count(flags[name].sum(), 'scan')} carry a caution: {_caution(name, model)}"
        )
        warnings.warn(message, NeuroharmWarning, stacklevel=2)
    can_chart = with_charts and not study.grid
    for row, (complete, raised) in enumerate(
        zip(study.has_covariates, flags.to_dict("records"), strict=True)
    ):
        charts: list[Chart] = []
        reasons = [f"No z: {model.why_no_z(name)}." for name, rows in beyond.items() if rows[row]]
        if can_chart and complete and not reasons:
            try:
                charts = _charts(study.take(slice(row, row + 1)), model, most_deviant(z[row], _CHARTS))
            except DesignError:
                can_chart = False
        cautions = reasons + [_caution(name, model) for name, is_raised in raised.items() if is_raised]
        cautions += [_WITHOUT_HEAD_SIZE] if unsized[row] else []
        if not complete:
            cautions = [f"The model needs the site and {', '.join(study.covariates)}, and one is missing."]
        doubts = [FLAGS[flag] for flag, rows in doubted.items() if rows[row]]
        yield Scores(
            study.values[row],
            z[row],
            cautions,
            charts,
            medians[row],
            conditional[row],
            brains[row],
            raised["unseen_site"],
            doubts,
        )


def _charts(scan: Study, model: NormativeModel, regions: Sequence[int]) -> list[Chart]:
    near = _ages_near(scan, model) if model.reference_sample_.name else None
    # Scoring this scan has given the warnings already.
    with warnings.catch_warnings(action="ignore", category=NeuroharmWarning):
        curves = model.centile_curves(scan, ages=near)
    ages = curves.index.unique(AGE).to_numpy()
    centiles = curves.to_numpy().reshape(-1, len(ages), len(scan.regions))
    age = scan.numbers(AGE)[0]
    lines = (Curves("", ages, centiles[..., r].copy(), np.array([[age, scan.values[0, r]]])) for r in regions)
    return [
        Chart(scan.regions[region].label_with_unit, [line])
        for region, line in zip(regions, lines, strict=True)
    ]


def _ages_near(scan: Study, model: NormativeModel) -> FloatArray | None:
    """A chart of a whole lifetime would draw this person's head size and scanner at ages they never had."""
    if AGE not in model.ranges_:
        return None
    age, (low, high) = scan.numbers(AGE)[0], model.ranges_[AGE]
    return np.linspace(min(max(age / 2, low), age), max(min(age * 2, high), age), _CHART_AGES)


def _caution(flag: str, model: NormativeModel) -> str:
    if flag == "unseen_site":
        return UNSEEN_SITE
    name = flag.removesuffix("_out_of_range")
    low, high = model.ranges_[name]
    form = ",.0f" if high - low > 100 else ".3g"
    return (
        f"This person's {name} is outside the model's range (about {low:{form}} to {high:{form}}), so the "
        "scores are extrapolated."
    )
