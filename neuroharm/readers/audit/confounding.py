"""Whether each patient group differs from the controls in something besides diagnosis."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from neuroharm.errors import Caution, listing
from neuroharm.results import Table
from neuroharm.study import AGE, SEX, BoolArray, Column, Factor, FloatArray, IntArray, Study
from neuroharm.study.columns import EULER, VERSION, is_missing

FEWEST_DESCRIBED = 5
"""The report shows no statistic of a smaller group, which could describe one person."""
_SMD, _CRAMER = "standardized difference", "Cramer's V"
_NOTABLE = {_SMD: 0.5, _CRAMER: 0.2}
_COLUMNS = {
    "variable": "What the group is compared with the controls on, with one scan per person.",
    "statistic": "The difference of means in pooled SDs, or Cramer's V for categories.",
    "value": "The statistic's value.",
    "p_value": "From Welch's t test or the chi-squared test, uncorrected.",
    "confounded": f"Whether p < 0.05 and the size reaches {_NOTABLE[_SMD]} SD or V = {_NOTABLE[_CRAMER]}.",
}


def confounding(people: Study) -> tuple[Table, list[str]]:
    """``people`` has one scan per person."""
    frame = pd.DataFrame(_comparisons(people), columns=["group", *_COLUMNS])
    notes: list[str] = []
    for group, rows in frame[frame["confounded"].astype(bool)].groupby("group"):
        sizes = listing(f"{row.variable} ({row.statistic} {row.value:.2f})" for row in rows.itertuples())
        notes.append(Caution(f"Group {group} is confounded: it differs from the controls in {sizes}."))
    return Table(frame, "Each group against the controls.", _COLUMNS), notes


def _comparisons(people: Study) -> Iterator[tuple[str, str, str, float, float, bool]]:
    names = dict.fromkeys(("site", AGE, SEX, *people.covariates, EULER, VERSION))
    for group in people.group[~people.is_control].present:
        is_patient = people.group.is_in(group) & ~people.is_control
        for name in (name for name in names if name in people.columns):
            rows = (is_patient | people.is_control) & ~is_missing(people.columns[name])
            if compared := _compare(people.columns[name][rows], is_patient[rows]):
                statistic, value, p = compared
                yield group, name, statistic, value, p, bool(p < 0.05 and abs(value) >= _NOTABLE[statistic])


def _compare(column: Column, is_patient: BoolArray) -> tuple[str, float, float] | None:
    if min(is_patient.sum(), (~is_patient).sum()) < FEWEST_DESCRIBED:
        return None
    if isinstance(column, Factor):
        return _association(column.codes, is_patient)
    return _difference(column[is_patient], column[~is_patient])


def _association(codes: IntArray, is_patient: BoolArray) -> tuple[str, float, float] | None:
    levels, codes = np.unique(codes, return_inverse=True)
    if len(levels) < 2:
        return None
    counts = np.bincount(2 * codes + is_patient, minlength=2 * len(levels)).reshape(-1, 2)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    return _CRAMER, np.sqrt(chi_squared / len(codes)), chdtrc(len(levels) - 1, chi_squared)


def _difference(patients: FloatArray, controls: FloatArray) -> tuple[str, float, float] | None:
    variances = np.array([patients.var(ddof=1), controls.var(ddof=1)])
    if not variances.any():
        return None
    sizes, gap = np.array([len(patients), len(controls)]), patients.mean() - controls.mean()
    errors = variances / sizes
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    return _SMD, gap / np.sqrt(variances.mean()), 2 * stdtr(freedom, -abs(gap) / np.sqrt(errors.sum()))
