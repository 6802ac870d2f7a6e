"""The exact fit on a fixed set of groups.

Eliminating U from Eq. 4 and dividing by 1 - λ leaves

    mean θ(y (w'r + c_site)) + κ Σ_s m_s (c_s - c̄)² / |w|² + ridge |w|² / 2,    κ = λ / (1 - λ),

where r is the sequential residual, m_s is site s's share of the controls and c̄ the mean of c under m.
The sequential model (Eq. 3) is the case of one offset, for which the middle term vanishes.
"""

from typing import NamedTuple

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.group_sparse.kernels import (
    Single,
    add_scaled,
    cholesky,
    compiled,
    dot,
    entry_point,
    inner_products,
    logistic_loss,
    multiply,
    solve,
)


class Objective(NamedTuple):
    columns: FloatArray
    """Parameters x scans: an indicator per offset, then the regions, group by group."""
    single: Single
    """The same in single precision, for curvature, which steers the steps but not where they end."""
    y: FloatArray
    starts: IntArray
    """Each group's first row in ``columns``, and last the number of rows."""
    stiffness: FloatArray
    """κ m_s."""
    ridge: float
    tolerance: float
    """A fit ends with a step that promises to remove less than this share of the objective."""


@compiled
def penalty(
    stiffness: FloatArray, ridge: float, theta: FloatArray, gradient: FloatArray, hessian: FloatArray
) -> tuple[float, float]:
    """Add the penalties' derivatives. Returns their value, and their curvature in a weight that is zero."""
    m, d = len(stiffness), len(theta)
    norm, total, centre, strain = 1e-100, 0.0, 0.0, 0.0
    for i in range(m, d):
        norm += theta[i] ** 2
    if m > 1:
        for s in range(m):
            total += stiffness[s]
            centre += stiffness[s] * theta[s]
        for s in range(m):
            shift = theta[s] - centre / total
            pull = 2 * stiffness[s] * shift / norm
            strain += pull * shift / 2
            gradient[s] += pull
            hessian[s, s] += 2 * stiffness[s] / norm
            for t in range(s + 1):
                hessian[s, t] -= 2 * stiffness[s] * stiffness[t] / (total * norm)
            for i in range(m, d):
                hessian[i, s] -= 2 * pull * theta[i] / norm
        for i in range(m, d):
            for j in range(m, i + 1):
                hessian[i, j] += 8 * strain * theta[i] * theta[j] / norm**2
    shrinkage = ridge - 2 * strain / norm
    for i in range(m, d):
        gradient[i] += shrinkage * theta[i]
        hessian[i, i] += shrinkage
    return strain + ridge * norm / 2, shrinkage


@compiled
def data_loss(
    columns: FloatArray, y: FloatArray, active: IntArray, theta: FloatArray, work: FloatArray
) -> float:
    """The loss at ``theta``. The rows of ``work`` receive each scan's score, slope and curvature."""
    scores = work[0]
    for i in range(len(y)):
        scores[i] = 0.0
    for a in range(len(active)):
        add_scaled(scores, theta[a], columns[active[a]])
    return logistic_loss(scores, y, work[1], work[2])


@entry_point
def refit(objective: Objective, active: IntArray, theta: FloatArray, rival: float) -> float:
    """Damped Newton steps on ``theta``, in place. Gives up early where it cannot get below ``rival``."""
    columns, single, y, _, stiffness, ridge, tolerance = objective
    d, n = len(active), len(y)
    work, weighted = np.empty((3, n)), np.empty((d + 1, n), np.float32)
    gradient, step, hessian, factor = np.empty(d), np.empty(d), np.empty((d, d)), np.empty((d, d))
    best, length, decrement, is_near = np.inf, 1.0, np.inf, False
    for _ in range(200):
        value = data_loss(columns, y, active, theta, work)
        for a in range(d):
            gradient[a] = dot(work[1], columns[active[a]])
            for b in range(a + 1):
                hessian[a, b] = 0.0
        value += penalty(stiffness, ridge, theta, gradient, hessian)[0]
        if not value < best:
            length, is_near = length / 2, False
            add_scaled(theta, length, step)
            if length < 1e-9:
                break
            continue
        best, length = value, 1.0

        # After a short step the last curvature is good enough, for as long as it converges fast.
        if not is_near:
            root = weighted[d]
            for i in range(n):
                root[i] = np.sqrt(np.float32(work[2, i]))
            for a in range(d):
                multiply(weighted[a], root, single[active[a]])
            gram = inner_products(weighted[:d], weighted[:d])
            for a in range(d):
                for b in range(a + 1):
                    factor[a, b] = hessian[a, b] + gram[a, b]
            cholesky(factor)
        for a in range(d):
            step[a] = gradient[a]
        solve(factor, step)
        previous, decrement = decrement, dot(step, gradient)
        is_near = len(stiffness) == 1 and decrement < min(0.05 * value, 0.01 * previous)
        if value - 1.5 * decrement > rival:
            break
        add_scaled(theta, -1.0, step)
        if decrement < tolerance * value:
            return value - decrement / 2
    return best
