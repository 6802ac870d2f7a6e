"""The default solver: forward selection with swaps, along k = 1, 2, ...

One matrix product gives a quadratic model of the loss, from which the effect of every addition and every
swap follows in closed form. Only the moves that could win, given that model's error, are fitted exactly.
"""

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.group_sparse.kernels import cholesky, compiled, solve
from neuroharm_plugins.group_sparse.newton import Objective, data_loss, penalty, refit


@compiled
def _rows_of(starts: IntArray, chosen: IntArray) -> IntArray:
    """The offsets, then the chosen groups' regions."""
    d = starts[0]
    for group in chosen:
        d += starts[group + 1] - starts[group]
    active = np.empty(d, np.intp)
    d = starts[0]
    for row in range(d):
        active[row] = row
    for group in chosen:
        for row in range(starts[group], starts[group + 1]):
            active[d] = row
            d += 1
    return active


@compiled
def _screen(
    objective: Objective, chosen: IntArray, point: FloatArray, widest: int
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Forecasts for dropping chosen[a] (last row: nothing) and adding a group: gains, costs, and the gradient."""
    columns, single, y, starts, stiffness, ridge = objective
    active = _rows_of(starts, chosen)
    d, (p, n), k, n_groups = len(active), single.shape, len(chosen), len(starts) - 1
    theta, work = np.empty(d), np.empty((3, n))
    for a in range(d):
        theta[a] = point[active[a]]
    data_loss(columns, y, active, theta, work)
    weighted = np.empty((d + 2, n), np.float32)
    for i in range(n):
        weighted[d, i], weighted[d + 1, i] = work[1, i], work[2, i]
    for a in range(d):
        for i in range(n):
            weighted[a, i] = weighted[d + 1, i] * single[active[a], i]
    products = np.dot(weighted[: d + 1], single.T)

    factor, inverse, cross = np.empty((d, d)), np.empty((d, d)), np.empty((d + 1, p))
    for a in range(d + 1):
        for j in range(p):
            cross[a, j] = products[a, j]
    for a in range(d):
        for b in range(d):
            factor[a, b], inverse[a, b] = cross[a, active[b]], a == b
    shrinkage = penalty(stiffness, ridge, theta, np.empty(d), factor)[1]
    cholesky(factor)
    for a in range(d):
        solve(factor, inverse[a])
    regression = np.dot(inverse, cross[:d])

    # blocks[t, j]: the curvature between rows j and j - t of one group, once the active rows are refitted.
    blocks = np.empty((widest, p))
    for group in range(n_groups):
        for j in range(starts[group], starts[group + 1]):
            for t in range(j - starts[group] + 1):
                own = np.float32(0.0)
                for i in range(n):
                    own += weighted[d + 1, i] * single[j, i] * single[j - t, i]
                rest = own + (shrinkage if t == 0 else 0.0)
                for a in range(d):
                    rest -= cross[a, j] * regression[a, j - t]
                blocks[t, j] = rest

    gains, costs = np.empty((k + 1, n_groups)), np.empty(k + 1)
    slope, curvature, first = np.empty(p), np.empty((widest, p)), starts[0]
    for drop in range(k + 1):
        for j in range(p):
            slope[j] = cross[d, j]
        for t in range(widest):
            for j in range(p):
                curvature[t, j] = blocks[t, j]
        last = first + (starts[chosen[drop] + 1] - starts[chosen[drop]] if drop < k else 0)
        costs[drop] = 0.0
        # Each weight of the dropped group is pinned to zero in turn. Only its own group's rows change.
        for a in range(first, last):
            precision = 1 / max(inverse[a, a], 1e-12)
            costs[drop] += theta[a] ** 2 * precision / 2
            for j in range(p):
                slope[j] -= regression[a, j] * theta[a] * precision
            for t in range(widest):
                for j in range(p - t):
                    curvature[t, j + t] += regression[a, j + t] * regression[a, j] * precision
            for b in range(a + 1, last):
                ratio = inverse[b, a] * precision
                theta[b] -= ratio * theta[a]
                for j in range(p):
                    regression[b, j] -= ratio * regression[a, j]
                for c in range(a + 1, last):
                    inverse[b, c] -= ratio * inverse[a, c]
        first = last
        # Gaussian elimination within each group sums slope' curvature⁻¹ slope.
        for group in range(n_groups):
            gain, stop = 0.0, starts[group + 1]
            for j in range(starts[group], stop):
                precision = 1 / max(curvature[0, j], ridge)
                gain += slope[j] ** 2 * precision / 2
                for i in range(j + 1, stop):
                    ratio = curvature[i - j, i] * precision
                    slope[i] -= ratio * slope[j]
                    for h in range(j + 1, i + 1):
                        curvature[i - h, i] -= ratio * curvature[h - j, h]
            gains[drop, group] = gain
        for group in chosen:
            gains[drop, group] = -1.0
    return gains, costs, cross[d]


@compiled
def _try(objective: Objective, chosen: IntArray, point: FloatArray, rival: float) -> tuple[float, FloatArray]:
    """Fit ``chosen``, starting from ``point``."""
    active = _rows_of(objective.starts, chosen)
    theta, fitted = np.empty(len(active)), np.empty(len(point))
    for a in range(len(active)):
        theta[a] = point[active[a]]
    value = refit(objective, active, theta, rival)
    for row in range(len(point)):
        fitted[row] = 0.0
    for a in range(len(active)):
        fitted[active[a]] = theta[a]
    return value, fitted


@compiled
def search(objective: Objective, start: FloatArray, path: FloatArray, widest: int, tries: int) -> None:
    """Fill row k - 1 of ``path`` with the best parameters found on k groups. ``start`` has no weights."""
    starts = objective.starts
    n_groups, is_joint = len(starts) - 1, starts[0] > 1
    chosen, point, value = np.empty(len(path), np.intp), start, np.inf
    gains, costs, gradient = _screen(objective, chosen[:0], point, widest)
    for k in range(1, len(path) + 1):
        adding, base, base_value = True, point, min(value, np.log(2.0))
        # The joint objective has no quadratic model at w = 0, so there every group is fitted.
        blind = is_joint and k == 1
        while True:
            improved, best_drop, best_group = False, k - 1, 0
            for attempt in range(n_groups if blind else tries):
                hope, drop, group = -np.inf, 0, 0
                for a in range(k - 1 if adding else 0, k):
                    for g in range(n_groups):
                        # The model's relative error grows with the share of the loss that a move changes.
                        gain, cost = gains[a, g], costs[a]
                        doubt = min(DOUBT * max(gain, cost) / base_value, CAP)
                        if gain >= 0 and gain * (1 + doubt) - cost * (1 - doubt) > hope:
                            hope, drop, group = gain * (1 + doubt) - cost * (1 - doubt), a, g
                forced = adding and attempt == 0
                if hope == -np.inf or not (forced or blind or base_value - hope < value):
                    break
                gains[drop, group] = -1.0
                if blind:
                    base = np.empty(len(start))
                    for row in range(len(start)):
                        inside = starts[group] <= row < starts[group + 1]
                        base[row] = -np.sign(gradient[row] + 1e-30) if inside else start[row]
                replaced, chosen[drop] = chosen[drop], group
                tried, fitted = _try(objective, chosen[:k], base, np.inf if forced or blind else value)
                chosen[drop] = replaced
                if forced or tried < value * (1 - 1e-6):
                    improved, best_drop, best_group, value, point = True, drop, group, tried, fitted
                    if not adding:
                        break
            if not improved:
                break
            chosen[best_drop] = best_group
            gains, costs, gradient = _screen(objective, chosen[:k], point, widest)
            adding, base, base_value = False, point, value
            if blind:
                break
        for row in range(len(point)):
            path[k - 1, row] = point[row]


DOUBT = 4.0
CAP = 0.5
