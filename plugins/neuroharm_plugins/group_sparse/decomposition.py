"""Algorithm 1 of Zhang et al. (2016): penalty decomposition, with Newton's method for each block."""

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.group_sparse.kernels import add_scaled, compiled, dot, entry_point, logistic_loss

_FIRST_RHO, _SIGMA, _EPSILON = 0.1, np.sqrt(10.0), 1e-3
# The paper saw at most 5 and 500. These only keep a problem without a minimum from running for ever.
_MOST_ROUNDS, _MOST_SWEEPS = 40, 20_000


@compiled
def _site_shifts(
    base: FloatArray, y: FloatArray, site: IntArray, stiffness: FloatArray, shifts: FloatArray
) -> None:
    """Line 5. U moves only along q, by one score shift per site: minimize l + Σ stiffness·shift²."""
    n, n_sites = len(y), len(shifts)
    scores, slope, curvature = np.empty(n), np.empty(n), np.empty(n)
    first, second, step = np.empty(n_sites), np.empty(n_sites), np.empty(n_sites)
    best, length = np.inf, 1.0
    for _ in range(100):
        for i in range(n):
            scores[i] = base[i] + shifts[site[i]]
        value = logistic_loss(scores, y, slope, curvature)
        for s in range(n_sites):
            value += stiffness[s] * shifts[s] ** 2
            first[s], second[s] = 2 * stiffness[s] * shifts[s], 2 * stiffness[s]
        if value > best:
            length /= 2
            add_scaled(shifts, length, step)
            continue
        best, length = value, 1.0
        for i in range(n):
            first[site[i]] += slope[i]
            second[site[i]] += curvature[i]
        for s in range(n_sites):
            step[s] = first[s] / second[s]
        add_scaled(shifts, -1.0, step)
        if dot(step, first) < 1e-9:
            break


@compiled
def _multiply(rows: FloatArray, vector: FloatArray, out: FloatArray) -> None:
    for i in range(len(out)):
        total = 0.0
        for j in range(len(vector)):
            total += rows[i, j] * vector[j]
        out[i] = total


@compiled
def _add_rows(out: FloatArray, factors: FloatArray, rows: FloatArray) -> None:
    for i in range(len(factors)):
        factor = factors[i]
        for j in range(len(out)):
            out[j] += factor * rows[i, j]


@compiled
def _proximal_fit(rows: FloatArray, y: FloatArray, anchor: FloatArray, pull: float, q: FloatArray) -> None:
    """Line 6: minimize l + pull·|anchor - q|² by Newton-CG. The last entry of ``q`` is v, which is free."""
    n, d = rows.shape
    scores, slope, curvature = np.empty(n), np.empty(n), np.empty(n)
    gradient, step, residual, direction, product = (
        np.empty(d),
        np.empty(d),
        np.empty(d),
        np.empty(d),
        np.empty(d),
    )
    best, length = np.inf, 1.0
    for _ in range(100):
        _multiply(rows, q, scores)
        value = logistic_loss(scores, y, slope, curvature)
        for j in range(d - 1):
            value += pull * (q[j] - anchor[j]) ** 2
            gradient[j] = 2 * pull * (q[j] - anchor[j])
        if value > best:
            length /= 2
            add_scaled(q, length, step)
            continue
        best, length, gradient[d - 1] = value, 1.0, 0.0
        _add_rows(gradient, slope, rows)
        # Scaled by the Hessian's diagonal in v, and by its penalty part in q.
        ratio = 1e-12
        for i in range(n):
            ratio += curvature[i] / (2 * pull)
        for j in range(d):
            step[j], residual[j], direction[j] = 0.0, gradient[j], 0.0
        previous, goal = np.inf, 0.0
        for iteration in range(2 * d):
            size = dot(residual, residual) + residual[d - 1] ** 2 * (1 / ratio - 1)
            if iteration == 0:
                goal = 1e-6 * size
            if size <= goal:
                break
            for j in range(d):
                direction[j] = residual[j] / (ratio if j == d - 1 else 1.0) + size / previous * direction[j]
                product[j] = 2 * pull * direction[j]
            product[d - 1], previous = 0.0, size
            _multiply(rows, direction, scores)
            for i in range(n):
                scores[i] *= curvature[i]
            _add_rows(product, scores, rows)
            reach = size / dot(direction, product)
            add_scaled(step, reach, direction)
            add_scaled(residual, -reach, product)
        add_scaled(q, -1.0, step)
        if dot(step, gradient) < 1e-6:
            break


@compiled
def _keep_largest(q: FloatArray, starts: IntArray, k: int, w: FloatArray) -> None:
    """Line 7."""
    norms = np.empty(len(starts) - 1)
    for group in range(len(norms)):
        norms[group] = 0.0
        for j in range(starts[group], starts[group + 1]):
            norms[group] += q[j] ** 2
            w[j] = 0.0
    for _ in range(k):
        largest = 0
        for group in range(len(norms)):
            if norms[group] > norms[largest]:
                largest = group
        norms[largest] = -1.0
        for j in range(starts[largest], starts[largest + 1]):
            w[j] = q[j]


@compiled
def _settled(now: FloatArray, before: FloatArray) -> bool:
    """One term of line 8. Afterwards ``before`` holds ``now``."""
    change, size = 0.0, 1.0
    for j in range(len(now)):
        change, size = max(change, abs(now[j] - before[j])), max(size, abs(now[j]))
        before[j] = now[j]
    return change < _EPSILON * size


@entry_point
def decompose(
    residuals: FloatArray,
    y: FloatArray,
    site: IntArray,
    levels: FloatArray,
    share: FloatArray,
    starts: IntArray,
    k: int,
    lam: float,
) -> tuple[FloatArray, float, FloatArray]:
    """w, v, and what U adds to each site's scores. ``lam`` = 0 holds U at Û: the sequential model.

    ``levels`` is Û, a row per site, ``residuals`` is x - Û, and ``share`` each site's share of the controls.
    """
    (n, p), n_sites = residuals.shape, len(share)
    rows, base = np.ones((n, p + 1)), np.empty(n)
    w, q, along = np.zeros(p), np.zeros(p + 1), np.zeros(p)
    shifts, stiffness = np.zeros(n_sites), np.empty(n_sites)
    u, old_u = np.zeros((n_sites + 1) * p), np.zeros((n_sites + 1) * p)
    old_w, old_q = np.zeros(p), np.zeros(p + 1)
    q[p] = old_q[p] = 1.0
    rho = _FIRST_RHO
    for _ in range(_MOST_ROUNDS):
        for _ in range(_MOST_SWEEPS):
            norm = dot(q[:p], q[:p])
            if lam > 0 and norm > 0:
                _multiply(residuals, q[:p], base)
                for i in range(n):
                    base[i] += q[p]
                for s in range(n_sites):
                    stiffness[s] = lam / (1 - lam) * share[s] / norm
                _site_shifts(base, y, site, stiffness, shifts)
                for j in range(p):
                    along[j] = q[j] / norm
            for i in range(n):
                shift = shifts[site[i]]
                for j in range(p):
                    rows[i, j] = residuals[i, j] + shift * along[j]
            _proximal_fit(rows, y, w, rho / (1 - lam), q)
            _keep_largest(q, starts, k, w)

            # The paper's U holds the mean of the sites' levels, and each site's departure from it.
            for j in range(p):
                mean = 0.0
                for s in range(n_sites):
                    mean += (levels[s, j] - shifts[s] * along[j]) / n_sites
                u[n_sites * p + j] = mean
                for s in range(n_sites):
                    u[s * p + j] = levels[s, j] - shifts[s] * along[j] - mean
            if (
                _settled(u, old_u)
                & _settled(q[p:], old_q[p:])
                & _settled(w, old_w)
                & _settled(q[:p], old_q[:p])
            ):
                break
        rho *= _SIGMA
        gap = 0.0
        for j in range(p):
            gap = max(gap, abs(w[j] - q[j]))
        if gap < _EPSILON:
            break
    for s in range(n_sites):
        shifts[s] *= dot(w, along)
    return w, float(q[p]), shifts
