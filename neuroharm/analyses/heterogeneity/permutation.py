"""The test of one patient group against the controls: labels are shuffled among comparable people."""

from typing import NamedTuple

import numpy as np

from neuroharm.analyses.heterogeneity.averaging import remaining_sd
from neuroharm.analyses.heterogeneity.estimates import subsamples
from neuroharm.plugin import AGE, SEX, Context, Factor, FloatArray, IntArray, Study
from neuroharm.plugin.metric import Measurer
from neuroharm.plugin.stats import strata_of

_STRATUM_SIZE = 6
_DRAWS = 6


class Comparison(NamedTuple):
    """One entry per variant of the metric, but for ``n``."""

    n: int
    difference: FloatArray
    null_mean: FloatArray
    null_sd: FloatArray
    p_value: FloatArray
    p_adjusted: FloatArray


def comparable_strata(people: Study) -> IntArray:
    """Sets of about six people of one site and sex, and next to each other in age.

    People of one site, sex or age share the model's error there, which looks like a shared pattern.
    """
    sex, age = (people.columns.get(name) if name in people.covariates else None for name in (SEX, AGE))
    cell = strata_of(people.site.codes, *([_codes(sex)] if sex is not None else []))
    if age is None or isinstance(age, Factor):
        return cell if age is None else strata_of(cell, age.codes)
    # People of the same age get the same rank, so that the order of rows cannot part them.
    age_codes = _codes(age)
    key = cell * (age_codes.max() + 1) + age_codes
    ordered, sizes = np.sort(key), np.bincount(cell)
    rank = np.searchsorted(ordered, key) - (np.cumsum(sizes) - sizes)[cell]
    bands = np.maximum(1, np.round(sizes / _STRATUM_SIZE)).astype(np.intp)
    return strata_of(cell, rank * bands[cell] // sizes[cell])


def shuffled_differences(
    measure: Measurer, z: Study, controls: IntArray, patients: IntArray, context: Context, name: str
) -> FloatArray | None:
    """Labellings x variants, the true one first; ``None`` where no patient has a control to swap with."""
    rows = np.concatenate([controls, patients])
    strata = comparable_strata(z.take(rows))
    if not np.isin(strata[len(controls) :], strata[: len(controls)]).any():
        return None
    return _differences(measure, rows, len(controls), strata, context, name)


def comparison(n: int, differences: FloatArray) -> Comparison:
    """From halves x labellings x variants of :func:`shuffled_differences`."""
    # Centred and scaled over all labellings, the true one included, so that they stay exchangeable.
    # A spread at the level of rounding means that every labelling gave the same.
    spread = differences.std(axis=1, keepdims=True)
    spread[spread <= 1e-10 * np.abs(differences).max(axis=1, keepdims=True).clip(min=1)] = np.inf
    standardized = (differences - differences.mean(axis=1, keepdims=True)) / spread
    narrowing = remaining_sd(standardized[:, 0])
    observed = np.abs(standardized[:, 0].mean(axis=0)) / narrowing - 1e-9
    null = np.abs(standardized[:, 1:])

    def p_value(rivals: FloatArray) -> FloatArray:
        halves, resamples, _ = rivals.shape
        pooled = (1 + (rivals >= observed).sum(axis=(0, 1))) / (1 + halves * resamples)
        return np.maximum(pooled, 1 / (1 + resamples))

    return Comparison(
        n=n,
        difference=differences[:, 0].mean(axis=0),
        null_mean=differences[:, 1:].mean(axis=(0, 1)),
        null_sd=differences[:, 1:].std(axis=1).mean(axis=0) * narrowing,
        p_value=p_value(null),
        p_adjusted=p_value(null.max(axis=2, keepdims=True)),
    )


def _differences(
    measure: Measurer,
    rows: IntArray,
    n_controls: int,
    strata: IntArray,
    context: Context,
    name: str,
) -> FloatArray:
    """Patients minus controls at equal N, for each labelling. Labelling 0 is the true one."""
    n = min(n_controls, len(rows) - n_controls)
    slots = np.argsort(strata, kind="stable")
    differences = []
    labellings = np.arange(context.resamples + 1)
    for batch in np.array_split(labellings, -(-len(labellings) * len(rows) // 200_000)):
        samples = []
        for labelling in batch:
            rng = context.rng(f"heterogeneity test {name}", labelling)
            dealt = rows.copy()
            if labelling:
                dealt[slots] = rows[np.argsort(strata + rng.random(len(rows)))]
            groups = np.split(dealt, [n_controls])
            samples.append(
                [group[None] if len(group) == n else subsamples(group, n, _DRAWS, rng) for group in groups]
            )
        if samples:
            control_values, patient_values = (
                measure(np.vstack(side)).reshape(len(batch), len(side[0]), -1).mean(axis=1)
                for side in zip(*samples, strict=True)
            )
            differences.append(patient_values - control_values)
    return np.vstack(differences)


def _codes(column: Factor | FloatArray) -> IntArray:
    return column.codes if isinstance(column, Factor) else np.unique(column, return_inverse=True)[1]
