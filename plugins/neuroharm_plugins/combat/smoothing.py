"""ComBat-GAM (Pomponio et al., 2020): a penalized age curve per region, its smoothness chosen by REML."""

from copy import copy

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm.plugin.linear import LinearModel, NormalEquations

_PENALTIES = np.logspace(-7, 3, 61)
"""Per person. They run from no smoothing to a straight line."""


def smooth_slopes(model: LinearModel, n_bends: int, n_people: int) -> FloatArray:
    """The model's slopes with a ridge penalty on its last ``n_bends`` columns.

    One eigendecomposition turns the fit at every penalty into sums over ``n_bends`` numbers.
    """
    flat = copy(model)
    flat.slopes = np.zeros(model.applies.shape)
    total_squares = flat.squares.sum(axis=0)
    # Someone scanned at several sites is still one point on the age curve.
    people = model.freedom * n_people / model.sizes.sum()

    def solve(equations: NormalEquations) -> FloatArray:
        gram, moments = equations.gram, equations.moments
        plain, bent = slice(None, -n_bends), slice(-n_bends, None)
        inverse = model.inverse(gram[:, plain, plain])
        straight, overlap = inverse @ moments[:, plain], inverse @ gram[:, plain, bent]
        spectrum, axes = np.linalg.eigh(gram[:, bent, bent] - gram[:, bent, plain] @ overlap)
        spectrum = np.maximum(spectrum, 0)
        signal = (axes.mT @ (moments[:, bent] - gram[:, bent, plain] @ straight))[..., 0]

        squares = total_squares[equations.regions] - np.sum(straight * moments[:, plain], axis=(1, 2))
        freedom = np.maximum(people[equations.regions] - straight.shape[1], 0)
        penalties = _PENALTIES[:, None] * max(people.max(), 1)
        explained = (signal[:, None, :] ** 2 @ (1 / (spectrum[:, None, :] + penalties)).mT)[:, 0]
        complexity = np.log1p(spectrum[:, None, :] / penalties).sum(axis=2)
        deviance = freedom[:, None] * np.log(np.maximum(squares[:, None] - explained, 1e-300)) + complexity
        # With no more people than bends the curve could pass through them all.
        best = np.where(freedom > n_bends, deviance.argmin(axis=1), -1)

        bends = axes @ (signal / (spectrum + penalties[best]))[..., None]
        return np.concatenate([straight - overlap @ bends, bends], axis=1)

    return model.solve(solve)
