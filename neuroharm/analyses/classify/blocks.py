"""A sparse design matrix that multiplies many tables at the speed of a dense one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from neuroharm.plugin import FloatArray, IntArray

_FEWEST_ROWS, _MOST_BLOCKS = 48, 160


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """Runs of rows, each kept densely on the columns that it uses. With rows sorted by site, those are few.

    The other factor of a product may have any further axes.
    """

    shape: tuple[int, int]
    blocks: tuple[tuple[slice, IntArray, FloatArray], ...]

    @classmethod
    def of(cls, matrix: csr_array) -> Self:
        n, blocks = matrix.shape[0], []
        size = max(_FEWEST_ROWS, n // _MOST_BLOCKS)
        row_of = np.repeat(np.arange(n), np.diff(matrix.indptr))
        for start in range(0, n, size):
            stop = min(start + size, n)
            entries = slice(matrix.indptr[start], matrix.indptr[stop])
            columns, places = np.unique(matrix.indices[entries], return_inverse=True)
            block = np.zeros((stop - start, len(columns)))
            block[row_of[entries] - start, places] = matrix.data[entries]
            blocks.append((slice(start, stop), columns, block))
        return cls(matrix.shape, tuple(blocks))

    def moments(self, values: FloatArray, squares: FloatArray | None = None) -> FloatArray:
        """The transposed matrix times ``values``. Their sums of squares are added to ``squares``."""
        flat = values.reshape(len(values), np.prod(values.shape[1:]))
        sums = np.zeros((self.shape[1], flat.shape[1]), values.dtype)
        for rows, columns, block in self.blocks:
            sums[columns] += block.T.astype(values.dtype) @ flat[rows]
            if squares is not None:
                squares += np.einsum("i...,i...->...", values[rows], values[rows])
        return sums.reshape(-1, *values.shape[1:]).astype(np.float64)

    def subtract_from(
        self, values: FloatArray, coefficients: FloatArray, scale: FloatArray | None = None
    ) -> None:
        """Take the matrix times ``coefficients`` off ``values`` in place, and scale them while cached."""
        flat = coefficients.reshape(len(coefficients), -1).astype(values.dtype)
        for rows, columns, block in self.blocks:
            own = values[rows]
            own -= (block.astype(values.dtype) @ flat[columns]).reshape(own.shape)
            if scale is not None:
                own *= scale
