"""Summaries of scans x regions arrays with gaps, in little memory."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from neuroharm.plugin.blocks import region_blocks
from neuroharm.study import BoolArray, FloatArray


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """NaN where the denominator is not positive."""
    return np.divide(numerator, np.where(np.greater(denominator, 0), denominator, np.nan))


def column_means(cells: FloatArray) -> FloatArray:
    return ratio(np.nansum(cells, axis=0), np.sum(~np.isnan(cells), axis=0))


def by_region(summarize: Callable[[FloatArray], ArrayLike], cells: FloatArray, rows: BoolArray) -> FloatArray:
    """``summarize`` turns the chosen rows of some regions into statistics x those regions."""
    blocks = region_blocks(cells.shape[1], int(rows.sum()))
    return np.hstack([np.asarray(summarize(cells[rows, block]), dtype=np.float64) for block in blocks])
