"""Linear classifiers under a ridge, along a path of penalties, by Newton's method."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dposv
from scipy.special import expit

from neuroharm.plugin import FloatArray

Loss: TypeAlias = Callable[[FloatArray], tuple[FloatArray, FloatArray, FloatArray]]
"""From the scans' margins to their losses, with the first and second derivatives."""

_TOLERANCE = 1e-7
"""The last step is one that promises less than this share of the objective. It leaves about its square."""
_MOST_STEPS, _MOST_HALVINGS = 200, 40


def logistic(margins: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    wrong = expit(-margins)
    return np.logaddexp(0, -margins), -wrong, wrong * (1 - wrong)


def squared_hinge(margins: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    shortfall = np.maximum(1 - margins, 0)
    return shortfall**2, -2 * shortfall, 2 * np.sign(shortfall)


def ridge_path(
    loss: Loss, features: FloatArray, signs: FloatArray, costs: Iterable[FloatArray], intercept_ridge: float
) -> tuple[FloatArray, FloatArray]:
    """For each of ``costs``, the w and v that minimize Σ cost·loss(sign·(w·x + v)) + ‖w‖²/2.

    ``intercept_ridge``·v²/2 is added too. Each fit starts from the last, so put the smallest costs first.
    """
    basis = None
    if features.shape[1] > len(features):
        # The weights lie in the span of the scans, which is the smaller space.
        basis, triangle = np.linalg.qr(features.T)
        features = triangle.T
    rows = np.column_stack([features, np.ones(len(features))]) * signs[:, None]
    ridge = np.append(np.ones(features.shape[1]), intercept_ridge)
    points = [np.zeros(len(ridge))]
    for cost in costs:
        points.append(_minimum(loss, rows, cost, ridge, points[-1]))
    path = np.array(points[1:])
    return path[:, :-1] if basis is None else path[:, :-1] @ basis.T, path[:, -1]


def _minimum(
    loss: Loss, rows: FloatArray, cost: FloatArray, ridge: FloatArray, point: FloatArray
) -> FloatArray:
    def at(point: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        losses, slopes, curvatures = loss(rows @ point)
        return float(cost @ losses + ridge @ point**2 / 2), cost * slopes, cost * curvatures

    value, slopes, curvatures = at(point)
    for _ in range(_MOST_STEPS):
        gradient, weighted = slopes @ rows + ridge * point, rows * np.sqrt(curvatures)[:, None]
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
        point, (value, slopes, curvatures) = point - step, tried
    return point
