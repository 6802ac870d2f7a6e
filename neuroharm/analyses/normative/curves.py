"""Centile curves for the report, and the controls to compare with them."""

import numpy as np
import pandas as pd

from neuroharm.plugin import AGE, SEX, Context, DesignError, Study, Table
from neuroharm.plugin.arrays import BoolArray, Column, Factor, FloatArray
from neuroharm.plugin.normative import CENTILES, NormativeModel
from neuroharm.plugin.reference import age_span

_MOST_POINTS, _SCATTERED_REGIONS = 1000, 6
_AGES = 25
_COLUMNS = {SEX: "The sex that the curve is for.", AGE: "Age."}


def curve_tables(
    model: NormativeModel,
    study: Study,
    z: FloatArray,
    explained: FloatArray,
    scored: BoolArray,
    context: Context,
) -> dict[str, Table]:
    """``study``, ``z`` and ``explained`` have the model's regions."""
    if study.grid or AGE not in model.ranges_ or not scored.any():
        return {}
    controls = scored & study.is_control
    rows = np.flatnonzero(controls if controls.any() else scored)
    typical, fixed = _made_typical(study.take(rows), model)
    sex = typical.columns[SEX] if SEX in typical.covariates else None
    sex = sex if isinstance(sex, Factor) else None
    try:
        tables = {"centiles": _curves_table(model, typical, sex, fixed)}
    except DesignError:
        return {}
    if controls.any():
        first = np.flatnonzero(typical.is_first_scan)
        by_person = first[np.argsort(typical.person[first])]
        shown = context.rng("centile points").permutation(by_person)[:_MOST_POINTS]
        values = model.values_at(typical.take(shown), z[rows[shown]])
        best = np.argsort(-np.nan_to_num(explained, nan=-np.inf), kind="stable")[:_SCATTERED_REGIONS]
        who = {**({SEX: sex[shown].labels} if sex else {}), AGE: typical.numbers(AGE)[shown]}
        points = pd.concat(
            [pd.DataFrame({"region": name, **who, "value": values[name]}) for name in values.columns[best]]
        )
        tables["centile_points"] = Table(
            points.dropna().reset_index(drop=True),
            "Controls' first scans as they would be at the site and covariates of the centile curves.",
            {**{name: _COLUMNS[name] for name in who}, "value": "The value there that has the control's z."},
        )
    return tables


def _made_typical(study: Study, model: NormativeModel) -> tuple[Study, dict[str, object]]:
    """The scans moved to their largest known site, with every covariate but age and sex made typical."""
    known = study.site[study.site.is_in(*model.sites_)]
    site = _commonest(known) if len(known) else (*model.sites_, *study.site.present)[0]
    columns: dict[str, Column] = {"site": Factor.constant(site, len(study))}
    fixed: dict[str, str | float] = {}
    for name in study.covariates:
        column = study.columns[name]
        if isinstance(column, Factor):
            if name != SEX:
                fixed[name] = level = _commonest(column)
                columns[name] = Factor.constant(level, len(study))
        elif name != AGE:
            fixed[name] = middle = float(f"{np.clip(np.median(column), *model.ranges_[name]):.3g}")
            columns[name] = np.full(len(study), middle)
    # Where the model can do without them, the curves are for people of any head size and an unstated version.
    columns |= {name: np.full(len(study), np.nan) for name in model.schema_.optional}
    return study.with_columns(**columns), {"Site": site, "Covariates": fixed}


def _commonest(factor: Factor) -> str:
    return factor.levels[factor.counts.argmax()]


def _ages(model: NormativeModel, study: Study) -> FloatArray | None:
    """Published norms span a lifetime, of which only this study's part is of interest."""
    if not model.reference_sample_.name:
        return None
    low, high = model.ranges_[AGE]
    first, last = age_span(study.numbers(AGE).clip(low, high)) or (low, high)
    return np.linspace(max(first, low), min(last, high), _AGES)


def _curves_table(
    model: NormativeModel, typical: Study, sex: Factor | None, fixed: dict[str, object]
) -> Table:
    names = {centile: f"p{centile:g}" for centile in CENTILES}
    frames = []
    for row in np.unique(sex.codes, return_index=True)[1] if sex else [0]:
        curves = model.centile_curves(typical.take(np.array([row])), ages=_ages(model, typical)).rename_axis(
            columns="region"
        )
        frame = curves.stack().unstack("centile").rename(columns=names).rename_axis(columns=None)
        frame = frame.reset_index()[["region", AGE, *names.values()]]
        if sex:
            frame.insert(1, SEX, sex.labels[row])
        frames.append(frame)
    curves = pd.concat(frames)
    position = {name: index for index, name in enumerate(typical.region_names)}
    curves = curves.sort_values(
        "region", key=lambda region: region.map(position), kind="stable", ignore_index=True
    )
    columns = {
        **{name: text for name, text in _COLUMNS.items() if name in curves},
        **{name: f"The value below which {centile:g}% of controls lie." for centile, name in names.items()},
    }
    return Table(
        curves, "Centile curves at one site, with the other covariates held typical.", columns, fixed
    )
