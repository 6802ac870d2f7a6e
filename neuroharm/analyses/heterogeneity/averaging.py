"""Means over random halves of the controls. One half alone would leave much of the result to the seed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.analyses.heterogeneity.estimates import Estimate
from neuroharm.plugin import FloatArray, Table

# Few halves estimate their own share of the variance poorly, and too large a share would give false findings.
_MOST_DUE_TO_THE_HALF = 0.5
_HALF_WIDTH_IN_SDS = 1.96


def remaining_sd(standardized: FloatArray) -> FloatArray:
    """The SD of the mean of halves x variants, given in SDs of one half's result.

    Halves are drawn independently, so the variance between them averages away and the rest stays.
    """
    halves = len(standardized)
    between = standardized.var(axis=0, ddof=1) if halves > 1 else np.zeros(standardized.shape[1:])
    return np.sqrt(1 - np.minimum(between, _MOST_DUE_TO_THE_HALF) * (1 - 1 / halves))


def mean_estimates(
    halves: Sequence[Mapping[str, Mapping[int, Estimate]]],
) -> dict[str, dict[int, Estimate]]:
    return {
        group: {n: _mean_estimate([half[group][n] for half in halves]) for n in by_size}
        for group, by_size in halves[0].items()
    }


def _mean_estimate(halves: Sequence[Estimate]) -> Estimate:
    value, low, high = np.mean(halves, axis=0)
    sd = np.where(high > low, (high - low) / 2 / _HALF_WIDTH_IN_SDS, np.inf)
    narrowing = remaining_sd(np.array([half.value for half in halves]) / sd)
    return Estimate(value, value - narrowing * (value - low), value + narrowing * (high - value))


def mean_details(halves: Sequence[Mapping[str, Table]]) -> dict[str, Table]:
    """A control's row is the mean over the halves in which they were compared."""
    means = {}
    for name, table in halves[0].items():
        frame = pd.concat([half[name].frame for half in halves])
        labels = [column for column in frame if column not in table.metadata["Details"]]
        mean = frame.groupby(labels, sort=False, dropna=False).mean().reset_index()
        part = mean.groupby([*table.metadata["Settings"], "group"], sort=False, dropna=False).ngroup()
        ordered = mean.iloc[np.argsort(part, kind="stable")].reset_index(drop=True)
        means[name] = replace(table, frame=ordered[frame.columns])
    return means
