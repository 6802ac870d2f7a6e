"""Image quality as a confounder. Worse scans give thinner cortex and smaller volumes, as a disease would."""

from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.stats.inference import last_slope
from neuroharm.stats.linear import LinearModel
from neuroharm.study import BoolArray, FloatArray, Study
from neuroharm.study.columns import EULER

# A needless check costs little power, and a missed one gives false findings, so the bar is low.
_LARGEST_P = 0.2


def with_quality(
    study: Study, rows: BoolArray, variable: BoolArray | FloatArray, *more: BoolArray
) -> Study | None:
    """``study`` with the Euler number as one more covariate, if among ``rows`` that goes with ``variable``.

    ``variable`` is usually membership of a group. The test is within sites and beside the columns ``more``.
    A missing Euler number takes its site's median. ``None`` means that there is nothing to adjust for.
    """
    euler = study.columns.get(EULER)
    if not isinstance(euler, np.ndarray) or EULER in study.covariates or np.isnan(euler[rows]).mean() > 0.5:
        return None
    known = pd.Series(euler)
    # Euler numbers have a long tail. Their ranks show a shift, and the numbers themselves a few bad scans.
    both = np.column_stack([euler[rows], known[rows].rank()])
    design = np.column_stack([column[rows] for column in (*more, variable)]).astype(np.float64)
    model = LinearModel(both, design, np.unique(study.site.codes[rows], return_inverse=True)[1])
    p_values = last_slope(model, robust=False).p_value
    # An exact fit has no p. Then ``variable`` is the Euler number itself, or the holes that it came from.
    if np.isnan(p_values[0]) or not (p_values <= _LARGEST_P).any():
        return None
    filled = known.fillna(known.groupby(study.site.codes).transform("median")).fillna(known.median())
    return replace(study.with_columns(**{EULER: filled.to_numpy()}), covariates=(*study.covariates, EULER))
