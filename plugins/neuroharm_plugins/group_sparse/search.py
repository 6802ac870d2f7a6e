"""The default solver: forward selection with swaps, along k = 1, 2, ...

One matrix product gives a quadratic model of the loss, from which the effect of every addition and every
swap follows in closed form. Only the moves that could win, given that model's error, are fitted exactly.
"""

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.group_sparse.kernels import (
    add_scaled,
    cholesky,
    compiled,
    copy,
    entry_point,
    inner_products,
    multiply,
    solve,
    sum_by_site,
)
from neuroharm_plugins.group_sparse.newton import Objective, data_loss, penalty, refit

_TRIES = 3
"""The most moves to fit exactly from one point."""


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
    objective: Objective,
    chosen: IntArray,
    point: FloatArray,
    gains: FloatArray,
    costs: FloatArray,
    gradient: FloatArray,
) -> None:
    """Forecast the cost of dropping ``chosen[a]``, and then the gain of adding each other group.

    Row ``len(chosen)`` is for dropping nothing.
    """
    _, single, y, bounds, starts, stiffness, ridge, _ = objective
    active = _rows_of(starts, chosen)
    d, m, n, p, k, n_groups = len(active), starts[0], len(y), starts[-1], len(chosen), len(starts) - 1
    theta, work = np.empty(d), np.empty((4, n))
    for a in range(d):
        theta[a] = point[active[a]]
    data_loss(objective, active, theta, work)
    weighted = np.empty((d - m + 2, n), np.float32)
    scan_curvature = weighted[-1]
    for i in range(n):
        weighted[-2, i], scan_curvature[i] = work[1, i], work[2, i]
    for a in range(m, d):
        multiply(weighted[a - m], scan_curvature, single[active[a] - m])
    products = inner_products(single, weighted[:-1])

    # The Hessian's active rows, and last the gradient.
    factor, inverse, cross, sums = np.empty((d, d)), np.empty((d, d)), np.empty((d + 1, p)), np.empty(m)
    for j in range(m, p):
        sum_by_site(sums, bounds, scan_curvature, single[j - m])
        for a in range(d + 1):
            cross[a, j] = sums[a] if a < m else products[j - m, a - m]
    sum_by_site(sums, bounds, work[2], work[3])
    sum_by_site(cross[d], bounds, work[1], work[3])
    for a in range(d):
        for site in range(m):
            cross[a, site] = (a == site) * sums[a] if a < m else cross[site, active[a]]
    for a in range(d):
        for b in range(d):
            factor[a, b], inverse[a, b] = cross[a, active[b]], a == b
    shrinkage = penalty(stiffness, ridge, theta, np.empty(d), factor)[1]
    cholesky(factor)
    for a in range(d):
        solve(factor, inverse[a])
    regression = np.dot(inverse, cross[:d])

    # blocks[t, j]: the curvature between rows j and j - t of one group, once the active rows are refitted.
    widest = 1
    for group in range(n_groups):
        widest = max(widest, starts[group + 1] - starts[group])
    blocks = np.empty((widest, p))
    for group in range(n_groups):
        for j in range(starts[group], starts[group + 1]):
            for t in range(j - starts[group] + 1):
                own = np.float32(0.0)
                for i in range(n):
                    own += scan_curvature[i] * single[j - m, i] * single[j - m - t, i]
                rest = own + (shrinkage if t == 0 else 0.0)
                for a in range(d):
                    rest -= cross[a, j] * regression[a, j - t]
                blocks[t, j] = rest

    copy(gradient, cross[d])
    slope, curvature, first = np.empty(p), np.empty((widest, p)), starts[0]
    for drop in range(k + 1):
        copy(slope, gradient)
        for t in range(widest):
            copy(curvature[t], blocks[t])
        last = first + (starts[chosen[drop] + 1] - starts[chosen[drop]] if drop < k else 0)
        costs[drop] = 0.0
        # Each weight of the dropped group is pinned to zero in turn. Only its own group's rows change.
        for a in range(first, last):
            precision = 1 / max(inverse[a, a], 1e-12)
            costs[drop] += theta[a] ** 2 * precision / 2
            add_scaled(slope, -theta[a] * precision, regression[a])
            for t in range(widest):
                for j in range(p - t):
                    curvature[t, j + t] += regression[a, j + t] * regression[a, j] * precision
            for b in range(a + 1, last):
                ratio = inverse[b, a] * precision
                theta[b] -= ratio * theta[a]
                add_scaled(regression[b], -ratio, regression[a])
                add_scaled(inverse[b, a + 1 : last], -ratio, inverse[a, a + 1 : last])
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


@compiled
def _most_hopeful(
    gains: FloatArray, costs: FloatArray, first: int, last: int, value: float
) -> tuple[float, int, int]:
    """Among drops ``first`` to ``last``: the most that a move might lower the objective, and which move."""
    hope, drop, group = -np.inf, 0, 0
    for a in range(first, last + 1):
        for g in range(gains.shape[1]):
            gain, cost = gains[a, g], costs[a]
            # The model's relative error grows with the share of the loss that a move changes.
            doubt = min(4 * max(gain, cost) / value, 0.5)
            if gain >= 0 and gain - cost + doubt * (gain + cost) > hope:
                hope, drop, group = gain - cost + doubt * (gain + cost), a, g
    return hope, drop, group


@entry_point
def search(
    objective: Objective, start: FloatArray, n_skipped: int, path: FloatArray, values: FloatArray
) -> None:
    """Put the best parameters found on k groups in row k - 1 of ``path``, where they beat ``values``.

    ``start`` has no weights. The search passes over the ``n_skipped`` best groups to begin.
    """
    starts, p = objective.starts, len(start)
    n_groups, is_joint = len(starts) - 1, starts[0] > 1
    chosen, gains, costs = (
        np.empty(len(path), np.intp),
        np.empty((len(path) + 1, n_groups)),
        np.empty(len(path) + 1),
    )
    base, point, theta, gradient = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    copy(point, start)
    k, value, is_stale, is_adding = 0, np.inf, True, True
    while k < len(path) or not is_adding:
        if is_stale:
            copy(base, point)
            _screen(objective, chosen[:k], base, gains, costs, gradient)
        if is_adding:
            k += 1
        # The joint objective has no quadratic model at w = 0, so there every group is fitted.
        is_blind = is_joint and k == 1
        skipped = n_skipped if k == 1 else 0
        base_value, is_stale, best_drop, best_group = min(value, np.log(2.0)), False, 0, 0
        for attempt in range(skipped + 1 if skipped else n_groups if is_blind else _TRIES):
            hope, drop, group = _most_hopeful(gains, costs, k - 1 if is_adding else 0, k - 1, base_value)
            is_forced = is_adding and attempt == skipped
            gains[drop, group] = -1.0
            if attempt < skipped:
                continue
            if hope == -np.inf or not (is_forced or is_blind or base_value - hope < value):
                break
            replaced, chosen[drop] = chosen[drop], group
            active = _rows_of(starts, chosen[:k])
            chosen[drop] = replaced
            for a, row in enumerate(active):
                theta[a] = base[row] if row < starts[0] or not is_blind else 1.0 - 2.0 * (gradient[row] > 0)
            tried = refit(objective, active, theta[: len(active)], np.inf if is_forced or is_blind else value)
            if is_forced or tried < value * (1 - 1e-6):
                is_stale, best_drop, best_group, value = True, drop, group, tried
                copy(point, start)
                for a, row in enumerate(active):
                    point[row] = theta[a]
                if not is_adding:
                    break
        if is_stale:
            chosen[best_drop] = best_group
        if value < values[k - 1] * (1 - 1e-6):
            values[k - 1] = value
            copy(path[k - 1], point)
        # Swaps follow every change until none helps. With one group, a swap is an addition already judged.
        is_adding = k == 1 or not is_stale
