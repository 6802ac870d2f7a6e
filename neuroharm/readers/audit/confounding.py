"""Whether each patient group differs from the controls in something besides diagnosis."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtr

from neuroharm.errors import Caution, listing
from neuroharm.results import Table
from neuroharm.study import AGE, SEX, Column, Factor, Study
from neuroharm.study.columns import EULER, VERSION, is_missing
from neuroharm.study.privacy import FEWEST_DESCRIBED

_SMD, _CRAMER = "standardized difference", "Cramer's V"
_NOTABLE = {_SMD: 0.5, _CRAMER: 0.2}
_COLUMNS = {
    "variable": "What the group is compared with the controls on, with one scan per person.",
    "statistic": "The difference of means in pooled SDs, or Cramer's V for categories.",
    "value": "The statistic's value.",
    "p_value": "From Welch's t test or the chi-squared test, uncorrected.",
    "confounded": f"Whether p < 0.05 and the size reaches {_NOTABLE[_SMD]} SD or V = {_NOTABLE[_CRAMER]}.",
}


def confounding(people: Study, notes: list[str]) -> Table:
    """``people`` has one scan per person. Warnings are added to ``notes``."""
    names, rows = dict.fromkeys(("site", AGE, SEX, *people.covariates, EULER, VERSION)), []
    for group in people.group[~people.is_control].present:
        sides, sizes = (people.group.is_in(group) & ~people.is_control, people.is_control), []
        for name, column in ((name, people.columns[name]) for name in names if name in people.columns):
            both = [column[side & ~is_missing(column)] for side in sides]
            if min(map(len, both)) >= FEWEST_DESCRIBED and (compared := _compare(*both)):
                statistic, value, p = compared
                rows.append((group, name, *compared, bool(p < 0.05 and abs(value) >= _NOTABLE[statistic])))
                sizes += [f"{name} ({statistic} {value:.2f})"] if rows[-1][-1] else []
        warning = Caution(f"Group {group} is confounded: it differs from the controls in {listing(sizes)}.")
        notes += [warning] if sizes else []
    frame = pd.DataFrame(rows, columns=["group", *_COLUMNS])
    return Table(frame, "Each group against the controls.", _COLUMNS)


def _compare(patients: Column, controls: Column) -> tuple[str, float, float] | None:
    """The statistic, its value and its p value. scipy.stats has these tests, but is slow to import."""
    sizes = np.array([len(patients), len(controls)])
    if isinstance(patients, Factor) or isinstance(controls, Factor):
        counts = pd.crosstab(np.concatenate([patients, controls]), np.repeat([0, 1], sizes)).to_numpy()
        expected = np.outer(counts.sum(axis=1), sizes) / sizes.sum()
        chi2, freedom = ((counts - expected) ** 2 / expected).sum(), len(counts) - 1
        return (_CRAMER, np.sqrt(chi2 / sizes.sum()), chdtrc(freedom, chi2)) if freedom else None
    gap, variances = patients.mean() - controls.mean(), np.array([patients.var(ddof=1), controls.var(ddof=1)])
    if not (errors := variances / sizes).any():
        return None
    freedom = errors.sum() ** 2 / (errors**2 / (sizes - 1)).sum()
    return _SMD, gap / np.sqrt(variances.mean()), 2 * stdtr(freedom, -abs(gap) / np.sqrt(errors.sum()))
