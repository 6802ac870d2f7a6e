"""Caps gross values, since one mistyped number would set its region's scale and hide any effect there."""

import numpy as np
import pandas as pd

from neuroharm.stats.robust import robust_sd
from neuroharm.study import Study

MOST_SDS = 10


def capped(study: Study) -> tuple[Study, int]:
    """With every value within ``MOST_SDS`` robust SDs of its site's median, and how many cells that moved.

    No diagnosis is read.
    """
    centre = pd.DataFrame(study.values).groupby(study.site.codes).transform("median").to_numpy()
    distance = np.abs(study.values - centre)
    reach = MOST_SDS * robust_sd(distance)
    # Where most values are tied, there is no scale to judge the others by.
    is_gross = (distance > reach) & (reach > 0)
    values = np.where(is_gross, centre + np.copysign(reach, study.values - centre), study.values)
    return study.with_values(values), int(is_gross.sum())
