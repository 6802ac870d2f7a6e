"""ComBat-GAM (Pomponio et al., 2020): a penalized age curve per region, its smoothness chosen by REML."""

from dataclasses import dataclass

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm.plugin.within_sites import NormalEquations, generalized_inverse

_PENALTIES = np.logspace(-7, 3, 61)
"""Per person. They run from no smoothing to a straight line."""


@dataclass(frozen=True)
class PenalizedSlopes:
    """Solves normal equations whose last ``n_bends`` terms carry a ridge penalty.

    One eigendecomposition turns the fit at every penalty into sums over ``n_bends`` numbers.
    """

    n_bends: int
    squares: FloatArray
    """Per region, about the site means."""
    freedom: FloatArray
    """Per region: people less sites."""

    def __call__(self, equations: NormalEquations) -> FloatArray:
        gram, moments = equations.gram, equations.moments
        plain, bent = slice(None, -self.n_bends), slice(-self.n_bends, None)
        inverse = generalized_inverse(gram[:, plain, plain])
        straight, overlap = inverse @ moments[:, plain], inverse @ gram[:, plain, bent]
        spectrum, axes = np.linalg.eigh(gram[:, bent, bent] - gram[:, bent, plain] @ overlap)
        spectrum = np.maximum(spectrum, 0)
        signal = (axes.mT @ (moments[:, bent] - gram[:, bent, plain] @ straight))[..., 0]

        squares = self.squares[equations.regions] - np.sum(straight * moments[:, plain], axis=(1, 2))
        freedom = np.maximum(self.freedom[equations.regions] - straight.shape[1], 0)
        penalties = _PENALTIES[:, None] * max(self.freedom.max(), 1)
        explained = (signal[:, None, :] ** 2 @ (1 / (spectrum[:, None, :] + penalties)).mT)[:, 0]
        complexity = np.log1p(spectrum[:, None, :] / penalties).sum(axis=2)
        deviance = freedom[:, None] * np.log(np.maximum(squares[:, None] - explained, 1e-300)) + complexity
        # With no more people than bends the curve could pass through them all.
        best = np.where(freedom > self.n_bends, deviance.argmin(axis=1), -1)

        bends = axes @ (signal / (spectrum + penalties[best]))[..., None]
        return np.concatenate([straight - overlap @ bends, bends], axis=1)
