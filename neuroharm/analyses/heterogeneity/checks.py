"""What else could give a difference in heterogeneity: worse scans, or z that are shifted in every region."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.heterogeneity.permutation import Comparison, Test
from neuroharm.analyses.heterogeneity.scoring import detrended
from neuroharm.plugin import FloatArray, IntArray, Study
from neuroharm.plugin.linear import group_differences, with_quality
from neuroharm.plugin.stats import by_region, column_means, median, ratio, row_blocks, scans_only


class Shift(NamedTuple):
    n: int
    mean_z: float
    sd_z: float
    p_value: float = np.nan


class Tests(NamedTuple):
    """Those of one patient group."""

    n: int
    plain: Test
    with_quality: Test | None

    @property
    def verdict(self) -> Test:
        return self.plain.confirmed_by(self.with_quality) if self.with_quality else self.plain


def shifts_of(z: Study, groups: dict[str, IntArray]) -> dict[str, Shift]:
    """Each group's mean and spread of z. The controls come first."""
    means = np.concatenate([column_means(z.values[rows].T) for rows in row_blocks(z.values)])
    people = replace(scans_only(z), values=means[:, None], size_covariate=None)
    shifts = {}
    for name, rows in groups.items():
        is_member = np.isin(np.arange(len(z)), rows)
        sd = median(by_region(_sd, z.values, is_member))
        shifts[name] = shift = Shift(len(rows), means[rows].mean(), float(sd))
        if not z.is_control[rows[0]] and (pair := (is_member | z.is_control) & z.has_covariates).any():
            # A model blind to diagnosis takes part of a shift for site or age. Regression restores it.
            test = group_differences(people, pair, is_member).iloc[0]
            if not np.isnan(test["difference"]):
                mean = means[z.is_control].mean() + test["difference"]
                shifts[name] = shift._replace(mean_z=mean, p_value=test["p_value"])
    return shifts


def _sd(cells: FloatArray) -> FloatArray:
    squares = np.nansum((cells - column_means(cells)) ** 2, axis=0)
    return np.sqrt(ratio(squares, np.sum(~np.isnan(cells), axis=0) - 1))


def checked(comparison: Comparison, test: Test) -> Tests:
    """``test``, and where the groups differ in image quality, its repeat with that as a covariate."""
    z = comparison.z
    adjusted = with_quality(z, z.has_covariates, ~z.is_control)
    if adjusted is None:
        return Tests(comparison.n, test, None)
    return Tests(comparison.n, test, replace(comparison, z=detrended(adjusted), measure=None).test())
