"""The test of a group difference in each region."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuroharm.regions.region import Region
from neuroharm.results import Methods
from neuroharm.stats.arrays import region_blocks
from neuroharm.stats.design import Design, site_slopes
from neuroharm.stats.inference import Estimate, last_slope, q_values
from neuroharm.stats.linear import LinearModel
from neuroharm.stats.quality import with_quality
from neuroharm.study import AGE, HEAD_SIZE, BoolArray, IntArray, Study
from neuroharm.study.selection import scans_only

# Each block works out its own hat matrices, so blocks are large.
_CELLS_AT_ONCE, _FEWEST_REGIONS = 2**21, 256
_BENJAMINI = (
    "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach "
    "to multiple testing. Journal of the Royal Statistical Society B 57:289-300."
)


def difference_methods(curved: bool = True) -> Methods:
    """The sentences that describe :func:`group_differences`."""
    trends = (
        ", with a curve in age and the larger sites' own slopes in age and head size, where those were "
        "covariates" * curved
    )
    return Methods(
        f"Each region was tested in a linear model with site and the covariates{trends}. It had one scan per "
        "person, and jackknife errors (HC3, clustered by family where there were relatives). The false "
        "discovery rate was controlled over the regions of each measure (Benjamini and Hochberg 1995).",
        (_BENJAMINI,),
    )


DIFFERENCE_METHODS = difference_methods()


def measure_families(regions: Sequence[Region]) -> IntArray:
    """A number for each region's measure. The false discovery rate is controlled within each."""
    return np.unique([region.measure or "" for region in regions], return_inverse=True)[1]


def regional_models(
    study: Study, rows: BoolArray, *columns: NDArray[Any], curved: bool = True
) -> Iterator[LinearModel]:
    """``region ~ site + covariates + columns`` on ``rows``, for one block of regions after another.

    If ``curved``, the model also has the curve of age, and the sites' own slopes in age and head size: where
    those go with the last column, any of them would pass for its effect.
    """
    people = scans_only(study).take(rows)
    design, site = (Design.curved if curved else Design.of)(people), people.site.codes_in(people.site.present)
    trends = [site_slopes(people, name) for name in (HEAD_SIZE, AGE)] if curved else []
    shared = design.matrix(people)
    matrix = np.column_stack([shared, *trends, *(column[rows] for column in columns)])
    applies = design.coder.applies(study, matrix.shape[1])
    if trends and trends[0].size:
        applies[shared.shape[1] :][: trends[0].shape[1]] = applies[design.coder.owners.index(HEAD_SIZE)]
    for block in region_blocks(
        len(study.regions), len(people), max(_CELLS_AT_ONCE, _FEWEST_REGIONS * len(people))
    ):
        yield LinearModel(study.values[rows, block], matrix, site, applies=applies[:, block])


def regional_slopes(study: Study, rows: BoolArray, *columns: NDArray[Any], curved: bool = True) -> Estimate:
    """The last column's slope in :func:`regional_models`. ``rows`` has one scan per person."""
    models = regional_models(study, rows, *columns, curved=curved)
    return Estimate(*np.hstack([last_slope(model, clusters=study.family[rows]) for model in models]))


def group_differences(
    study: Study, rows: BoolArray, is_member: BoolArray, *more: BoolArray, curved: bool = True
) -> pd.DataFrame:
    """For each region, the members less the rest of ``rows``, beside the columns ``more``.

    The columns are ``difference``, ``ci_low``, ``ci_high``, ``sd`` (of the residuals), ``p_value`` and
    ``q_value``. Where the groups differ in image quality, q is the larger of those with and without it.
    """
    estimate, families = (
        regional_slopes(study, rows, *more, is_member, curved=curved),
        measure_families(study.regions),
    )
    q = q_values(estimate.p_value, families)
    if adjusted := with_quality(study, rows, is_member, *more):
        q = np.maximum(
            q, q_values(regional_slopes(adjusted, rows, *more, is_member, curved=curved).p_value, families)
        )
    low, high = estimate.value - estimate.margin, estimate.value + estimate.margin
    columns = {"difference": estimate.value, "ci_low": low, "ci_high": high, "sd": estimate.sd}
    return pd.DataFrame({**columns, "p_value": estimate.p_value, "q_value": q})
