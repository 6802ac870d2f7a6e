"""Scores each scan with a saved model, at participant level."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.outputs.participant.scans import Scored, Scores, most_deviant
from neuroharm.plotting.centiles import Chart, Curves
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.registry import name_of
from neuroharm.plugin.report.wording import count
from neuroharm.study import AGE, Study

_CHARTS = 3


def scored(study: Study, model: NormativeModel, with_charts: bool) -> Scored:
    aligned = model.aligned(study)
    return Scored(name_of(model), aligned, list(_scores(aligned, model, with_charts)))


def _scores(study: Study, model: NormativeModel, with_charts: bool) -> Iterator[Scores]:
    z, flags, beyond = model.z(study), model.flags(study), model.beyond_limits(study)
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
        if not complete:
            cautions = [f"The model needs the site and {', '.join(study.covariates)}, and one is missing."]
        yield Scores(study.values[row], z[row], cautions, charts)


def _charts(scan: Study, model: NormativeModel, regions: Sequence[int]) -> list[Chart]:
    curves = model.centile_curves(scan)
    ages = curves.index.unique(AGE).to_numpy()
    centiles = curves.to_numpy().reshape(-1, len(ages), len(scan.regions))
    age = scan.numbers(AGE)[0]
    lines = (Curves("", ages, centiles[..., r].copy(), np.array([[age, scan.values[0, r]]])) for r in regions)
    return [Chart(scan.regions[region].name, [line]) for region, line in zip(regions, lines, strict=True)]


def _caution(flag: str, model: NormativeModel) -> str:
    if flag == "unseen_site":
        return (
            "The model has seen no controls from this site, so these scores may partly reflect the scanner. "
            "Adapt the model to the site's controls at group level to sharpen them."
        )
    name = flag.removesuffix("_out_of_range")
    low, high = model.ranges_[name]
    form = ",.0f" if high - low > 100 else ".3g"
    return (
        f"This person's {name} is outside the model's range (about {low:{form}} to {high:{form}}), so the "
        "scores are extrapolated."
    )
