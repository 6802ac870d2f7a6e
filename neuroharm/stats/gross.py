"""Cells that no anatomy explains, such as one in another unit or with a slipped decimal point."""

import numpy as np

from neuroharm.stats.arrays import column_means, region_blocks
from neuroharm.stats.robust import robust_sd, robust_z
from neuroharm.study import BoolArray, FloatArray

# In robust SDs. Healthy ventricles reach about 15 on their own scale, and 5 as logarithms.
_FAR, _FAR_IN_LOGS = 20, 8
_FEWEST_SCANS = 10
_FEWEST_OF_A_SCAN, _SHARE_OF_A_SCAN = 3, 0.1


def gross_cells(values: FloatArray) -> BoolArray:
    """The cells that lie very far from their column's median, as they are or as logarithms."""
    gross = np.zeros(values.shape, dtype=bool)
    if len(values) < _FEWEST_SCANS:
        return gross
    # Medians are slow, and needless where no cell stands out by the plain SD, which it inflates itself.
    standing_out = min(len(values) / 10, 25)
    for block in region_blocks(values.shape[1], len(values)):
        with np.errstate(over="ignore"):
            squares = (values[:, block] - column_means(values[:, block])) ** 2
            has_suspect = np.fmax.reduce(squares) >= standing_out * column_means(squares)
        columns = block.start + np.flatnonzero(has_suspect)
        columns = columns[_may_be_far(values[:, columns])]
        cells = values[:, columns]
        logs = np.log(np.where((cells <= 0).any(axis=0), np.nan, cells))
        gross[:, columns] = (np.abs(robust_z(cells)) > _FAR) | (np.abs(robust_z(logs)) > _FAR_IN_LOGS)
    # A scan with many such cells is wrong as a whole, also where its values fall short of the limit.
    failed = gross.sum(axis=1) >= max(_FEWEST_OF_A_SCAN, _SHARE_OF_A_SCAN * values.shape[1])
    gross[failed] = ~np.isnan(values[failed])
    return gross


def _may_be_far(cells: FloatArray) -> BoolArray:
    """One sort rules out most columns: the median deviation is no less than the nearer quartile's."""
    ordered, last = np.sort(cells, axis=0), np.sum(~np.isnan(cells), axis=0) - 1
    quarter = (last + 1) // 4
    places = np.array([0 * last, quarter, last // 2, (last + 1) // 2, last - quarter, last])
    marks, far = np.take_along_axis(ordered, places, 0), np.zeros(cells.shape[1], dtype=bool)
    for own, limit in ((marks, _FAR), (np.log(np.where(marks[0] > 0, marks, np.nan)), _FAR_IN_LOGS)):
        distances = np.abs(own - own[2:4].mean(axis=0))
        far |= distances.max(axis=0) > limit * robust_sd(distances[[1, 4]].min(axis=0, keepdims=True))
    return far
