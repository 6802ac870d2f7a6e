"""Rényi heterogeneity on the log scale, for every order q (Nunes et al. 2020, Eqs 2, 3 and 9).

Each quantity is a power mean of order 1 - q, so one function holds the limits and the numerics.
"""

import numpy as np

from neuroharm.plugin import FloatArray

# Below this order, a log of a sum close to 1 would lose digits that the division then magnifies.
_SMALL_ORDER = 1e-3


def log_power_mean(logs: FloatArray, weights: FloatArray, order: float) -> FloatArray:
    """log (Σ w x^order)^(1/order) along the last axis, from finite log x. Weights sum to one."""
    if order == 0:
        return np.einsum("...j,...j->...", weights, logs)
    if abs(order) < _SMALL_ORDER:
        return np.log1p((weights * np.expm1(order * logs)).sum(axis=-1)) / order
    signed = np.where(weights > 0, np.sign(order) * logs, -np.inf)
    peak = signed.max(axis=-1)
    if np.isinf(order):
        return np.sign(order) * peak
    relative = np.exp(abs(order) * (signed - peak[..., None]))
    return np.sign(order) * peak + np.log((weights * relative).sum(axis=-1)) / order


def log_heterogeneity(p: FloatArray, q: float) -> FloatArray:
    """log Π_q of each distribution along the last axis (Eq. 2)."""
    if q == 2:
        return -np.log(np.einsum("...j,...j->...", p, p))
    # An empty state has no weight, so any finite log will do for it.
    return -log_power_mean(np.log(np.maximum(p, np.finfo(float).tiny)), p, q - 1)
