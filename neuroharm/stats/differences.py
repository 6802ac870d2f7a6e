"""The test of a group difference in each region."""

import numpy as np
import pandas as pd

from neuroharm.results import Methods
from neuroharm.stats.arrays import region_blocks
from neuroharm.stats.design import Design, site_slopes
from neuroharm.stats.inference import Estimate, last_slope, q_values
from neuroharm.stats.linear import LinearModel
from neuroharm.study import BoolArray, Study
from neuroharm.study.selection import scans_only

DIFFERENCE_METHODS = Methods(
    "Groups were compared in each region by a linear model with site, the covariates and, where age was one, "
    "its curve and the larger sites' own age slopes. It had one scan per person, and jackknife errors "
    "(HC3, clustered by family where there were relatives). The false discovery rate was controlled over "
    "regions (Benjamini and Hochberg 1995).",
    (
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful "
        "approach to multiple testing. Journal of the Royal Statistical Society B 57:289-300.",
    ),
)


def group_differences(study: Study, rows: BoolArray, is_member: BoolArray, *more: BoolArray) -> pd.DataFrame:
    """For each region, the members less the rest of ``rows``, which has one scan per person.

    The model has site, the covariates and the columns ``more``. It also has the curve of age and the sites'
    own age slopes: where the groups' ages differ, either would pass for a disease. The columns are
    ``difference``, ``ci_low``, ``ci_high``, ``sd`` (of the residuals), ``p_value`` and ``q_value``.
    """
    people = scans_only(study).take(rows)
    design, site = Design.curved(people), people.site.codes_in(people.site.present)
    groups = (column[rows] for column in (*more, is_member))
    matrix = np.column_stack([design.matrix(people), site_slopes(people), *groups])
    applies = design.coder.applies(study, matrix.shape[1])
    parts = [
        last_slope(
            LinearModel(study.values[rows, block], matrix, site, None, applies[:, block]),
            clusters=people.family,
        )
        for block in region_blocks(len(study.regions), len(people))
    ]
    estimate = Estimate(*np.hstack(parts))
    return pd.DataFrame(
        {
            "difference": estimate.value,
            "ci_low": estimate.value - estimate.margin,
            "ci_high": estimate.value + estimate.margin,
            "sd": estimate.sd,
            "p_value": estimate.p_value,
            "q_value": q_values(estimate.p_value),
        }
    )
