"""The time axis of the rates: years where they are known, and visits where they are not."""

import numpy as np
import pandas as pd

from neuroharm.plugin import AGE, BoolArray, Factor, FloatArray, Study
from neuroharm.plugin.repeats import Steps, steps_of


def years_followed(study: Study, rows: BoolArray) -> FloatArray:
    """Each chosen scan's years since the person's first, or NaN from their first unknown interval on."""
    steps = steps_of(study, rows)
    return _summed(study, rows, steps, unrounded_years(study, steps))


def visits_followed(study: Study, rows: BoolArray) -> FloatArray:
    """Each chosen scan's number of visits since the person's first."""
    steps = steps_of(study, rows)
    return _summed(
        study, rows, steps, (study.visit[steps.later] - study.visit[steps.earlier]).astype(np.float64)
    )


def _summed(study: Study, rows: BoolArray, steps: Steps, lengths: FloatArray) -> FloatArray:
    times = np.where(rows, 0.0, np.nan)
    times[steps.later] = pd.Series(lengths).groupby(study.person[steps.later]).cumsum(skipna=False)
    return times


def unrounded_years(study: Study, steps: Steps) -> FloatArray:
    """With ages in whole years, half a year reads as 0 or as 1. Taken at its word, it would halve a rate.

    Those two readings are right on average, so both get their mean over that group and visit.
    """
    ages = study.columns.get(AGE)
    if ages is None or isinstance(ages, Factor):
        return steps.years
    before, after = ages[steps.earlier], ages[steps.later]
    read, site = np.nan_to_num(steps.years), study.site.codes[steps.later]
    is_short = (before % 1 == 0) & (after - before == read) & np.isin(read, (0, 1)) & (steps.years != 0)
    # Where no one's age ever changes, it is the age at the first visit, and says nothing of time.
    is_clock = np.isin(site, site[after > before])
    cells = [codes[steps.later] for codes in (study.factor("dataset").codes, study.group.codes, study.visit)]
    means = pd.Series(read).where(is_short & is_clock).groupby(cells).transform("mean").to_numpy()
    # An age with decimals that stays the same is a repeat on the same day, or nearly.
    return np.where(is_clock & (is_short | (after == before)), np.where(is_short, means, read), steps.years)
