"""What a fit's values in the blank cells add to its products with the design matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from neuroharm.analyses.classify.blocks import BlockMatrix
from neuroharm.plugin import BoolArray, FloatArray

_MOST_SCATTERED = 0.05
"""Up to this share of blanks, it is faster to visit each than to fill whole rows."""


@dataclass(frozen=True, eq=False)
class GapMatrix:
    """The design matrix's rows for the people who lack a cell."""

    matrix: csr_array | BlockMatrix

    @classmethod
    def of(cls, rows: csr_array, unknown: BoolArray) -> Self:
        return cls(rows if unknown.sum() < _MOST_SCATTERED * unknown.size else BlockMatrix.of(rows))

    def products(self, unknown: BoolArray, kind: np.dtype) -> Callable[[FloatArray], FloatArray]:
        """Multiplies columns x tables x regions by each region's Gram matrix of its ``unknown`` rows."""
        matrix, n_regions = self.matrix, unknown.shape[1]
        if isinstance(matrix, BlockMatrix):

            def by_row(fit: FloatArray) -> FloatArray:
                filled = np.zeros((len(unknown), *fit.shape[1:]), kind)
                matrix.subtract_from(filled, -fit)
                filled *= unknown[:, None]
                return matrix.moments(filled)

            return by_row

        # A row for each blank, and a set of columns for each region. Kept, this would outgrow the measures.
        regions, rows = np.divmod(np.flatnonzero(unknown.T), len(unknown))
        own, width = matrix[rows], matrix.shape[1]
        columns = own.indices + np.repeat(regions * width, np.diff(own.indptr))
        cells = csr_array((own.data, columns, own.indptr), shape=(len(rows), n_regions * width))

        def by_cell(fit: FloatArray) -> FloatArray:
            filled = cells @ fit.transpose(2, 0, 1).reshape(n_regions * width, -1)
            return (cells.T @ filled).reshape(n_regions, width, -1).transpose(1, 2, 0)

        return by_cell
