"""All that one person's files need, so that a worker need not load the model or its libraries."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.plotting.centiles import Chart, Curves
from neuroharm.plugin.normative import NormativeModel
from neuroharm.study import AGE, FloatArray, Study

_CHARTS = 3


@dataclass(frozen=True, eq=False)
class Scores:
    values: FloatArray
    """In the order of the model's regions, like ``z``."""
    z: FloatArray
    cautions: Sequence[str]
    charts: Sequence[Chart]


@dataclass(frozen=True, eq=False)
class Scan:
    stem: Path
    who: Mapping[str, Any]
    """Its id, session, data set, site and covariates, where known."""
    values: FloatArray
    scores: Scores | None


def most_deviant(z: FloatArray, count: int) -> list[int]:
    order = np.argsort(-np.abs(z), kind="stable")[:count]
    return order[~np.isnan(z[order])].tolist()


def identities(study: Study) -> Iterator[dict[str, Any]]:
    table = study.scan_table(covariates=True).drop(columns="group")
    for record in table.assign(session_id=study.factor("session_id").labels).to_dict("records"):
        yield {name: value for name, value in record.items() if pd.notna(value)}


def scored(study: Study, model: NormativeModel, with_charts: bool) -> Iterator[Scores]:
    """``study`` is aligned to the model."""
    z, flags = model.z(study), model.flags(study)
    for name in flags.columns[flags.any()]:
        message = f"The results of {flags[name].sum()} scan(s) carry a caution: {_caution(name, model)}"
        warnings.warn(message, NeuroharmWarning, stacklevel=2)
    can_chart = with_charts and not study.grid
    for row, (complete, raised) in enumerate(
        zip(study.has_covariates, flags.to_dict("records"), strict=True)
    ):
        charts: list[Chart] = []
        if can_chart and complete:
            try:
                charts = _charts(study.take(slice(row, row + 1)), model, most_deviant(z[row], _CHARTS))
            except DesignError:
                can_chart = False
        cautions = [_caution(name, model) for name, is_raised in raised.items() if is_raised]
        if not complete:
            cautions = [f"The model needs the site and {', '.join(study.covariates)}, and one is missing."]
        yield Scores(study.values[row], z[row], cautions, charts)


def _charts(scan: Study, model: NormativeModel, regions: Sequence[int]) -> list[Chart]:
    curves = model.centile_curves(scan)
    ages = curves.index.unique(AGE).to_numpy()
    centiles = curves.to_numpy().reshape(-1, len(ages), len(scan.regions))
    return [
        Chart(
            scan.regions[region].name,
            [
                Curves(
                    "",
                    ages,
                    centiles[..., region].copy(),
                    np.array([[scan.numbers(AGE)[0], scan.values[0, region]]]),
                )
            ],
        )
        for region in regions
    ]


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
