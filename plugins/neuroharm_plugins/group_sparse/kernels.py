"""Small compiled pieces that both solvers share."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from neuroharm.plugin import FloatArray, IntArray

Single = NDArray[np.float32]

# Sums may be reordered, which lets them use vector instructions; NaN and infinity keep their meaning.
_FLAGS = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}
compiled = njit(no_cpython_wrapper=True, **_FLAGS)
"""For what only compiled code calls. Without a wrapper, it compiles sooner."""


def entry_point(function: Callable[..., Any]) -> Any:
    """For what Python calls. Its cache holds all that it calls in turn."""
    try:
        return njit(cache=True, **_FLAGS)(function)
    except RuntimeError:
        # There is nowhere to keep a cache: the install is read-only, and there is no home.
        return njit(**_FLAGS)(function)


@compiled
def logistic_loss(scores: FloatArray, y: FloatArray, slope: FloatArray, curvature: FloatArray) -> float:
    """The mean of θ(y·score) (Eq. 2). Fills in its first and second derivative in each score."""
    n = len(y)
    total = 0.0
    # One logarithm serves a whole block: each factor is at most 2, so their product cannot overflow.
    for start in range(0, n, 512):
        stop = min(start + 512, n)
        block, signs, first, second = (
            scores[start:stop],
            y[start:stop],
            slope[start:stop],
            curvature[start:stop],
        )
        product = 1.0
        for i in range(stop - start):
            margin = signs[i] * block[i]
            # exp(-|margin|) as a series and six squarings: unlike a call to exp, this is vectorized.
            x = -min(abs(margin), 36.0) / 64
            odds = 1.0
            for term in range(12, 0, -1):
                odds = 1.0 + odds * x * (1.0 / term)
            for _ in range(6):
                odds *= odds
            likelier = 1.0 / (1.0 + odds)
            first[i] = -signs[i] * likelier * (odds if margin > 0 else 1.0) / n
            second[i] = odds * likelier * likelier / n
            product *= 1.0 + odds
            total += max(-margin, 0.0)
        total += np.log(product)
    return total / n


@compiled
def dot(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def add_scaled(target: FloatArray, factor: float, source: FloatArray) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]


@compiled
def copy(target: FloatArray, source: FloatArray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def multiply(out: Single, a: Single, b: Single) -> None:
    for i in range(len(out)):
        out[i] = a[i] * b[i]


@compiled
def sum_by_site(out: FloatArray, bounds: IntArray, a: NDArray[Any], b: NDArray[Any]) -> None:
    """The sum of a·b over each site's scans."""
    for site in range(len(bounds) - 1):
        total = 0.0
        # Unsigned, an index needs no test for wrapping round, and the loop is vectorized.
        for i in range(np.uint64(bounds[site]), np.uint64(bounds[site + 1])):
            total += a[i] * b[i]
        out[site] = total


@compiled
def inner_products(a: Single, b: Single) -> Single:
    """Of each row of ``a`` with each row of ``b``."""
    return np.dot(a, b.T)


@compiled
def cholesky(matrix: FloatArray) -> None:
    """Overwrite the lower triangle with its factor, turning round any curvature that is not positive."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            if i == j:
                matrix[i, i] = np.sqrt(max(abs(rest), 1e-6 * abs(matrix[i, i]), 1e-12))
            else:
                matrix[i, j] = rest / matrix[j, j]


@compiled
def solve(factor: FloatArray, vector: FloatArray) -> None:
    """Overwrite ``vector`` with (LL')⁻¹ vector."""
    d = len(vector)
    for i in range(d):
        rest = vector[i]
        for k in range(i):
            rest -= factor[i, k] * vector[k]
        vector[i] = rest / factor[i, i]
    for i in range(d - 1, -1, -1):
        solved = vector[i] / factor[i, i]
        vector[i] = solved
        for k in range(i):
            vector[k] -= factor[i, k] * solved
