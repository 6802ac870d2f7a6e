"""Sums over scans x regions arrays that have missing cells, in little memory."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from neuroharm.study import BoolArray, FloatArray, IntArray

# Temporary arrays of about these sizes stay in the processor's cache.
_CELLS_OF_REGIONS, _CELLS_OF_ROWS = 50_000, 2**17
# With fewer regions than this, a product with the scans' features spends its time fetching them.
_FEWEST_REGIONS = 16
_FEWEST_TO_CALL_CONSTANT = 3


def region_blocks(n_regions: int, n_scans: int, cells: int = _CELLS_OF_REGIONS) -> list[slice]:
    """Slices of regions that keep temporary arrays small."""
    size = max(cells // max(n_scans, 50), _FEWEST_REGIONS)
    return [slice(start, start + size) for start in range(0, n_regions, size)]


def row_blocks(values: FloatArray) -> Iterator[slice]:
    """Slices of rows that keep temporary arrays small."""
    step = max(32, _CELLS_OF_ROWS // max(1, values.shape[1]))
    return (slice(start, start + step) for start in range(0, len(values), step))


def by_region(summarize: Callable[[FloatArray], ArrayLike], cells: FloatArray, rows: BoolArray) -> FloatArray:
    """``summarize`` turns the chosen rows of some regions into statistics x those regions."""
    blocks = region_blocks(cells.shape[1], int(rows.sum()))
    return np.hstack([np.asarray(summarize(cells[rows, block]), dtype=np.float64) for block in blocks])


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """The quotient, or NaN where the denominator is not positive."""
    return np.divide(numerator, np.where(np.greater(denominator, 0), denominator, np.nan))


def column_means(cells: FloatArray) -> FloatArray:
    if not np.isnan(totals := cells.sum(axis=0)).any():
        return ratio(totals, len(cells))
    return ratio(np.nansum(cells, axis=0), np.sum(~np.isnan(cells), axis=0))


def missing_patterns(values: FloatArray) -> Iterator[tuple[BoolArray, IntArray]]:
    """(observed rows, columns) for each set of columns that miss the same rows."""
    missing = np.isnan(values)
    columns_by_pattern: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(np.packbits(missing, axis=0).T):
        columns_by_pattern.setdefault(pattern.tobytes(), []).append(column)
    for columns in columns_by_pattern.values():
        yield ~missing[:, columns[0]], np.array(columns)


def site_sums(site: IntArray, n_sites: int, weights: FloatArray, values: FloatArray) -> FloatArray:
    """Sites x columns of weighted sums."""
    return csc_array((weights, site, np.arange(len(site) + 1)), shape=(n_sites, len(site))) @ values


def constant_cells(site: IntArray, n_sites: int, values: FloatArray) -> FloatArray:
    """Sites x regions: the value, where three or more scans of a site all have the same one, else NaN."""
    order, sizes = np.argsort(site, kind="stable"), np.bincount(site, minlength=n_sites)
    constants = np.full((n_sites, values.shape[1]), np.nan)
    large = np.flatnonzero(sizes >= _FEWEST_TO_CALL_CONSTANT)
    starts = (np.cumsum(sizes) - sizes)[large]
    # Three scans rule out nearly every cell, so few columns are ever read in full.
    glance = values[order[starts + np.arange(_FEWEST_TO_CALL_CONSTANT)[:, None]]]
    suspect = ~(np.fmax.reduce(glance) > np.fmin.reduce(glance))
    for index in np.flatnonzero(suspect.any(axis=1)):
        columns = np.flatnonzero(suspect[index])
        cells = values[np.ix_(site == large[index], columns)]
        highest = np.fmax.reduce(cells)
        enough = np.sum(~np.isnan(cells), axis=0) >= _FEWEST_TO_CALL_CONSTANT
        constants[large[index], columns] = np.where(
            enough & (highest == np.fmin.reduce(cells)), highest, np.nan
        )
    return constants
