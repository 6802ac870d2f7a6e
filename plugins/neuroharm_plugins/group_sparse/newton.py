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
    sum_by_site,
)


class Objective(NamedTuple):
    columns: FloatArray
    """Regions x scans, group by group and site by site. Parameters are the offsets, then the weights."""
    single: Single
    """The same in single precision, for curvature, which steers the steps but not where they end."""
    y: FloatArray
    bounds: IntArray
    """Each offset's first scan, and last the number of scans."""
    starts: IntArray
    """Each group's first parameter, and last the number of parameters."""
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
def data_loss(objective: Objective, active: IntArray, theta: FloatArray, work: FloatArray) -> float:
    """The loss at ``theta``. The rows of ``work`` receive each scan's score, slope and curvature, and 1."""
    scores, bounds, m = work[0], objective.bounds, len(objective.stiffness)
    for site in range(m):
        for i in range(np.uint64(bounds[site]), np.uint64(bounds[site + 1])):
            scores[i], work[3, i] = theta[site], 1.0
    for a in range(m, len(active)):
        add_scaled(scores, theta[a], objective.columns[active[a] - m])
    return logistic_loss(scores, objective.y, work[1], work[2])


@entry_point
def refit(objective: Objective, active: IntArray, theta: FloatArray, rival: float) -> float:
    """Damped Newton steps on ``theta``, in place. Gives up early where it cannot get below ``rival``."""
    columns, single, y, bounds, _, stiffness, ridge, tolerance = objective
    d, m, n = len(active), len(stiffness), len(y)
    work, weighted = np.empty((4, n)), np.empty((d - m + 1, n), np.float32)
    gradient, step, hessian, factor = np.empty(d), np.empty(d), np.empty((d, d)), np.empty((d, d))
    best, length, decrement, is_near = np.inf, 1.0, np.inf, False
    for _ in range(200):
        value = data_loss(objective, active, theta, work)
        sum_by_site(gradient, bounds, work[1], work[3])
        for a in range(m, d):
            gradient[a] = dot(work[1], columns[active[a] - m])
        for a in range(d):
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
            root = weighted[-1]
            for i in range(n):
                root[i] = np.sqrt(np.float32(work[2, i]))
            for a in range(m, d):
                multiply(weighted[a - m], root, single[active[a] - m])
                sum_by_site(factor[a], bounds, weighted[a - m], root)
            gram = inner_products(weighted[:-1], weighted[:-1])
            sum_by_site(step, bounds, root, root)
            for a in range(d):
                for b in range(a + 1):
                    own = (a == b) * step[a] if a < m else factor[a, b] if b < m else gram[a - m, b - m]
                    factor[a, b] = hessian[a, b] + own
            cholesky(factor)
        for a in range(d):
            step[a] = gradient[a]
        solve(factor, step)
        previous, decrement = decrement, dot(step, gradient)
        is_near = m == 1 and decrement < min(0.05 * value, 0.01 * previous)
        if value - 1.5 * decrement > rival:
            break
        add_scaled(theta, -1.0, step)
        if decrement < tolerance * value:
            return value - decrement / 2
    return best
