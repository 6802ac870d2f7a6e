"""Every resample, inner fold and penalty of a fold, fitted together."""

from collections.abc import Callable

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray
from neuroharm.plugin.linear import Loss, descend
from neuroharm.plugin.stack import Stack, StackFit


def fit_stack(
    stack: Stack, loss: Loss, Cs: FloatArray, shares: Callable[[BoolArray, BoolArray], FloatArray]
) -> StackFit:
    """``shares`` gives the scans' costs where C is 1, from their labels and who is learnt from."""
    features, labels, rows = stack.features, stack.labels, stack.inner_rows
    n_tables, n, p = features.shape
    # Resamples differ in their rows' signs, which a Gram matrix does not see: one serves them all.
    covariance = features[0].T @ features[0] / n
    spectrum, axes = np.linalg.eigh(covariance)

    def fit(features: FloatArray, labels: BoolArray, costs: FloatArray, start: FloatArray) -> FloatArray:
        curvature = (costs.sum(axis=2, keepdims=True) * loss.derivatives(np.zeros(1))[1]).astype(axes.dtype)
        gains = 1 / (curvature * np.maximum(spectrum, 0) + 1)

        def precondition(slope: FloatArray) -> FloatArray:
            weights = (slope[..., :-1] @ axes * gains) @ axes.T
            return np.concatenate([weights, slope[..., -1:] / (curvature + loss.intercept_ridge)], axis=2)

        return descend(loss, features, 2.0 * labels - 1, costs, start, precondition)

    choices, start = np.zeros(n_tables, dtype=np.intp), np.zeros((n_tables, 1, p + 1))
    if len(rows):
        costs = (shares(labels[rows], stack.inner_training)[:, None] * Cs[:, None]).reshape(1, -1, len(rows))
        own = features.swapaxes(0, 1)[rows].swapaxes(0, 1)
        points = fit(own, labels[rows], costs, start.repeat(costs.shape[1], axis=1))
        points = points.reshape(n_tables, -1, len(Cs), p + 1)
        choices = stack.choose(points)
    costs = Cs[choices, None, None] * shares(labels, np.ones_like(labels))
    return StackFit(choices, fit(features, labels, costs, start)[:, 0])
