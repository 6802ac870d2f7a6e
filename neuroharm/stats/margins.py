"""Linear classifiers under a ridge: the w and v that minimize Σ cost·loss(sign·(w·x + v)) + ‖w‖²/2.

``intercept_ridge``·v²/2 is added too. A point is w with v after it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from neuroharm.study import FloatArray

_TOLERANCE = 1e-7
"""The last step is one that promises less than this share of the objective."""
_MOST_STEPS, _MOST_HALVINGS = 200, 40
_MOST_DESCENTS = 100
"""A fit that conjugate gradients have not finished by then is left to Newton's method."""


@dataclass(frozen=True)
class Loss:
    values: Callable[[FloatArray], FloatArray]
    """From the scans' margins."""
    derivatives: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    """The first and the second."""
    intercept_ridge: float


def _logistic_derivatives(margins: FloatArray) -> tuple[FloatArray, FloatArray]:
    slopes = np.tanh(margins / 2)
    slopes -= 1
    slopes /= 2
    return slopes, slopes * (-1 - slopes)


def _hinge_derivatives(margins: FloatArray) -> tuple[FloatArray, FloatArray]:
    is_short = (margins < 1) * margins.dtype.type(2)
    return is_short * (margins - 1), is_short


LOGISTIC = Loss(lambda margins: np.logaddexp(0, -margins), _logistic_derivatives, 0.0)
SQUARED_HINGE = Loss(lambda margins: np.maximum(1 - margins, 0) ** 2, _hinge_derivatives, 1.0)
"""As in scikit-learn's ``LinearSVC``, the intercept is penalized like a weight."""


def ridge_path(
    loss: Loss, features: FloatArray, signs: FloatArray, costs: Iterable[FloatArray]
) -> FloatArray:
    """A point for each of ``costs``, by Newton's method. Each starts from the last: put small costs first."""
    basis = None
    if features.shape[1] > len(features):
        # The weights lie in the span of the scans, which is the smaller space.
        basis, triangle = np.linalg.qr(features.T)
        features = triangle.T
    rows = np.column_stack([features, np.ones(len(features))]) * signs[:, None]
    points = [np.zeros(rows.shape[1])]
    for cost in costs:
        points.append(_newton(loss, rows, cost, points[-1]))
    path = np.array(points[1:])
    return path if basis is None else np.column_stack([path[:, :-1] @ basis.T, path[:, -1]])


def _newton(loss: Loss, rows: FloatArray, cost: FloatArray, point: FloatArray) -> FloatArray:
    from scipy.linalg.lapack import dposv

    ridge = np.append(np.ones(len(point) - 1), loss.intercept_ridge)

    def at(point: FloatArray) -> tuple[float, FloatArray]:
        margins = rows @ point
        return float(cost @ loss.values(margins) + ridge @ point**2 / 2), margins

    value, margins = at(point)
    for _ in range(_MOST_STEPS):
        slopes, curvatures = loss.derivatives(margins)
        gradient, weighted = (
            (cost * slopes) @ rows + ridge * point,
            rows * np.sqrt(cost * curvatures)[:, None],
        )
        hessian = weighted.T @ weighted
        hessian.flat[:: len(ridge) + 1] += ridge
        _, step, is_singular = dposv(hessian, gradient)
        if is_singular:
            step = np.linalg.lstsq(hessian, gradient)[0]
        if gradient @ step <= _TOLERANCE * value:
            return point - step
        for _ in range(_MOST_HALVINGS):
            tried = at(point - step)
            if tried[0] <= value - 1e-4 * gradient @ step:
                break
            step /= 2
        point, (value, margins) = point - step, tried
    return point


def descend(
    loss: Loss,
    features: FloatArray,
    signs: FloatArray,
    costs: FloatArray,
    start: FloatArray,
    precondition: Callable[[FloatArray], FloatArray],
) -> FloatArray:
    """Many fits at once by conjugate gradients, in which a step is two matrix products for each table.

    ``features`` is tables x scans x regions, ``costs`` (1 or tables) x fits x scans, and ``start`` and the
    result tables x fits x point. ``precondition`` multiplies gradients by roughly the inverse Hessians. It
    and ``start`` decide how soon the minimum is reached, but not where it is.
    """
    kind = features.dtype
    points, signs, costs = start.astype(kind), signs.astype(kind), costs.astype(kind)
    ridge = np.append(np.ones(features.shape[2]), loss.intercept_ridge).astype(kind)
    # In double precision, go on to where Newton's last step leads: about the square.
    tolerance = _TOLERANCE if kind == np.float32 else _TOLERANCE**2

    def margins_of(points: FloatArray) -> FloatArray:
        margins = points[..., :-1] @ features.mT
        margins += points[..., -1:]
        margins *= signs
        return margins

    margins, signed_costs = margins_of(points), costs * signs
    slopes, curvatures = loss.derivatives(margins)
    direction, last_gradient = np.zeros_like(points), np.zeros_like(points)
    last_size, is_moving = np.full(points.shape[:2], np.inf, kind), np.ones(points.shape[:2], dtype=bool)
    for _ in range(_MOST_DESCENTS):
        pulls = slopes * signed_costs
        gradient = (
            np.concatenate([pulls @ features, pulls.sum(axis=2, keepdims=True)], axis=2) + ridge * points
        )
        scaled = precondition(gradient).astype(kind, copy=False)
        # Polak and Ribière's rule, which starts afresh where it would not lead downhill.
        carried = np.maximum(np.vecdot(scaled, gradient - last_gradient) / last_size, 0)
        last_gradient, last_size = gradient, np.maximum(np.vecdot(scaled, gradient), 1e-30)
        carried *= carried * np.vecdot(direction, gradient) < last_size / 2
        direction = carried[..., None] * direction - scaled

        change, fall = margins_of(direction), -np.vecdot(direction, gradient)
        weighted, stiffness = change * costs, np.vecdot(ridge * direction, direction)
        length = is_moving * fall / np.maximum(np.vecdot(weighted * change, curvatures) + stiffness, 1e-30)
        # The objective is of the order of this, which takes no logarithm.
        is_moving &= length * fall > tolerance * (np.vecdot(ridge * points, points) - pulls @ signs)
        if not is_moving.any():
            return points + length[..., None] * direction
        drift = np.vecdot(ridge * direction, points)
        for _ in range(_MOST_HALVINGS):
            tried = length[..., None] * change
            tried += margins
            slopes, curvatures = loss.derivatives(tried)
            rise = np.vecdot(weighted, slopes) + drift + length * stiffness
            if not (is_too_far := is_moving & (rise > fall / 4)).any():
                break
            length[is_too_far] *= fall[is_too_far] / (fall + rise)[is_too_far]
        margins = tried
        points += length[..., None] * direction

    costs = np.broadcast_to(costs, margins.shape)
    for table, fit in np.argwhere(is_moving):
        own = costs[table, fit] > 0
        rows = features[table, own].astype(np.float64)
        points[table, fit] = ridge_path(loss, rows, signs[own], [costs[table, fit, own]])[0]
    return points
