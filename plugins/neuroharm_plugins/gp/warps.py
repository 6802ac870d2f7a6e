"""Two rising maps of the real line, both straight far out, so that neither can fold an extreme away.

The *warp* acts on values, before the regression. The *tails* act on its standardized residuals.
"""

import numpy as np

from neuroharm_plugins.gp.arrays import Array, beside, namespace
from .tune import T


def bow(u: Array) -> tuple[Array, Array]:
    """The warp is u + skew * bow(u): sinh-arcsinh with a tail weight of one. Also gives the bow's slope."""
    root = namespace(u).sqrt(T.c**2 + u**2)
    return T.c - root, -u / root


def unwarp(warped: Array, skew: Array) -> Array:
    shifted, gap = warped - skew * T.c, 1 - skew**2
    return (shifted + skew * np.sqrt(shifted**2 + gap * T.c**2)) / gap


def best_skew(skew: Array, squares: tuple[Array, Array, Array], bow_slope: Array, weights: Array) -> Array:
    """Newton steps on the profile likelihood, -n/2 log(uu + 2 a ub + a² bb) + Σ log(1 + a bow')."""
    uu, ub, bb = squares
    count = weights.sum(axis=1)
    for _ in range(2):
        total = (uu + 2 * skew * ub + skew**2 * bb).clip(min=1e-12)
        ratio = bow_slope / (1 + skew[:, None] * bow_slope)
        weighted = weights * ratio
        lean = (ub + skew * bb) / total
        gradient = weighted.sum(axis=1) - count * lean - T.aprior * skew
        curvature = (weighted * ratio).sum(axis=1) + count * (bb / total - 2 * lean**2).clip(min=0) + T.aprior
        skew = (skew + (gradient / curvature).clip(-0.3, 0.3)).clip(-T.amax, T.amax)
    return skew


def _tail_basis(r: Array) -> tuple[list[Array], list[Array]]:
    """1, r and a smooth hinge in each tail, and their slopes."""
    xp = namespace(r)
    below, above = r + T.hinge, r - T.hinge
    low_root, high_root = xp.sqrt(1 + below**2), xp.sqrt(1 + above**2)
    one = xp.ones_like(r)
    return (
        [one, r, (low_root - below) / 2, -(high_root + above) / 2],
        [0 * one, one, (below / low_root - 1) / 2, -(above / high_root + 1) / 2],
    )


def apply_tails(r: Array, tails: Array) -> tuple[Array, Array]:
    """z and dz/dr. ``tails`` is regions x (shift, scale, low bend, high bend)."""
    shift, scale, low, high = tails.T[:, :, None]
    basis, slopes = _tail_basis(r)
    return (
        shift + scale * r + low * basis[2] + high * basis[3],
        scale + low * slopes[2] + high * slopes[3],
    )


def invert_tails(z: Array, tails: Array) -> Array:
    r = (z - tails[:, :1]) / tails[:, 1:2]
    for _ in range(30):
        reached, slope = apply_tails(r, tails)
        r = r - (reached - z) / slope
        if not (np.abs(reached - z) > 1e-9).any():
            break
    return r


def fit_tails(r: Array, weights: Array, start: Array) -> Array:
    """Newton steps on a concave likelihood, with a normal prior centred on the bends of ``start``."""
    xp = namespace(r)
    basis, slopes = (xp.stack(part, axis=1) for part in _tail_basis(r))
    gram = (basis * weights[:, None]) @ basis.mT
    prior = beside(r, np.diag([1.0, 1.0, T.tprior, T.tprior]))
    tails = start
    for _ in range(3):
        ratio = slopes / (tails[:, None] @ slopes)
        weighted = ratio * weights[:, None]
        gradient = weighted.sum(axis=2) - (gram @ tails[:, :, None])[:, :, 0] - (tails - start) @ prior
        step = xp.linalg.solve(gram + weighted @ ratio.mT + prior, gradient[:, :, None])[:, :, 0]
        tails = tails + step
        tails[:, 1] = tails[:, 1].clip(0.3, 3)
        tails[:, 2:] = tails[:, 1:2] * (tails[:, 2:] / tails[:, 1:2]).clip(-T.tmax, T.tmax)
    return tails
