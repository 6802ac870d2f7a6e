"""Scores with heavy tails, made standard normal."""

from typing import NamedTuple

import numpy as np

from neuroharm.study import FloatArray

_FREEDOMS = np.geomspace(3, 300, 25)[:, None]
_QUANTILES, _ROUNDS = 1000, 20


class Tails(NamedTuple):
    """z² = ν log(1 + (u / scale)² / ν), which is close to normal where u is a Student's t (Wallace 1959)."""

    scale: float
    freedom: float

    @classmethod
    def of(cls, scores: FloatArray) -> "Tails":
        """The ν of greatest likelihood, with the scale that gives z a variance of 1."""
        ordered = np.sort(scores[~np.isnan(scores)] ** 2)
        squares = ordered[((np.arange(_QUANTILES) + 0.5) / _QUANTILES * len(ordered)).astype(np.intp)] + 1e-12
        variance = np.ones(_FREEDOMS.shape)
        for _ in range(_ROUNDS):
            variance *= np.mean(_FREEDOMS * np.log1p(squares / variance / _FREEDOMS), axis=1, keepdims=True)
        z_squared = _FREEDOMS * np.log1p(squares / variance / _FREEDOMS)
        log_slope = np.log(squares / z_squared) / 2 - np.log(variance + squares / _FREEDOMS)
        best = np.argmax(np.mean(log_slope - z_squared / 2, axis=1))
        return cls(float(np.sqrt(variance[best, 0])), float(_FREEDOMS[best, 0]))

    def z(self, scores: FloatArray) -> FloatArray:
        return np.sign(scores) * np.sqrt(self.freedom * np.log1p((scores / self.scale) ** 2 / self.freedom))

    def score_at(self, z: float) -> float:
        """The score that gives this positive z."""
        return self.scale * float(np.sqrt(self.freedom * np.expm1(z * z / self.freedom)))
