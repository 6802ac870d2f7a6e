"""The swap solver for many people and a weak difference, as in nearly every resample of a large study.

There the logistic loss is close to its quadratic model at w = 0, which a Gram matrix gives for every set of
groups. That model chooses the groups and k, and the weights of those groups are then fitted exactly.
"""

from collections.abc import Sequence

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import LOGISTIC, descend
from neuroharm.plugin.stack import Stack, StackFit
from neuroharm_plugins.group_sparse.problem import Problem
from neuroharm_plugins.group_sparse.tableau import Quadratics

_MOST_EXPLAINED_IN_TUNING, _MOST_EXPLAINED = 0.6, 0.4
"""The quadratic model is trusted up to these shares of the labels' variance, and less for unequal groups."""
_PEOPLE_PER_WEIGHT = 6
"""With fewer, chance alone often explains that much."""
_FEWEST_TO_SHARE = 10_000
"""Resamples differ in signs, which reach a Gram matrix only through the adjustment. From this many
people up, that hardly moves a correlation, and one resample's matrix chooses groups for the stack."""
_WIDEST_GROUP, _MOST_REGIONS = 4, 1000
"""Beyond these the exact search is faster."""


def suits(stack: Stack, most: int) -> bool:
    sizes = np.bincount(stack.groups)
    sets = _training_sets(stack)
    first, second = ((sets & (stack.labels == label)).sum(axis=1) for label in (False, True))
    # Two equal groups of this many people in all would tell as much.
    fewest = np.min(4 * first * second / (first + second))
    n_weights = min(most * sizes.max(), len(stack.groups))
    return bool(
        sizes.max() <= _WIDEST_GROUP
        and len(stack.groups) <= min(_MOST_REGIONS, 2 * len(stack.labels))
        and fewest >= _PEOPLE_PER_WEIGHT * n_weights
    )


def fit_stack(stack: Stack, ks: Sequence[int], ridge: float) -> StackFit:
    features, labels, members = stack.features, stack.labels, _members(stack.groups)
    (n_tables, _, p), sets = features.shape, _training_sets(stack)
    sizes, shares = sets.sum(axis=1), (sets & labels).sum(axis=1) / sets.sum(axis=1)
    variances = shares * (1 - shares)

    contrasts = np.concatenate([sets / sizes[:, None], sets * (labels - shares[:, None])])
    sums = np.tensordot(contrasts.astype(features.dtype), features.swapaxes(0, 1), 1)
    means, slope = np.split(sums.swapaxes(0, 1), 2, axis=1)
    grams = _grams(stack, variances).reshape(-1, p, p)
    centres = (means * np.sqrt(sizes * variances).astype(means.dtype)[:, None]).reshape(-1, p)
    limits = np.minimum(ks, members.shape[1])
    quadratics = Quadratics(grams, centres, slope.reshape(-1, p), _steady(ridge, stack), members)
    (regions, weights), shape = quadratics.path(limits.max()), (n_tables, len(sets), len(ks), -1)
    regions, weights = regions[:, limits - 1].reshape(shape), weights[:, limits - 1].reshape(shape)

    # A spare place, -1, stands where the intercept then goes.
    points = np.zeros((*regions.shape[:-1], p + 1), features.dtype)
    np.put_along_axis(points, regions, weights, axis=3)
    explained = (points[..., :-1] @ slope[..., None])[..., 0] / sizes[:, None]
    # So scaled, least squares gives the linear discriminant, which estimates the same log odds.
    points /= 1 - np.minimum(explained, _MOST_EXPLAINED_IN_TUNING)[..., None]
    points[..., -1] = np.log(shares / (1 - shares))[:, None] - (points[..., :-1] @ means[..., None])[..., 0]

    strength = explained / (4 * variances[:, None])
    for table, fold in np.argwhere(strength[:, :-1].max(axis=2) > _MOST_EXPLAINED_IN_TUNING):
        points[table, fold] = _searched(stack, table, sets[fold], ks, ridge)
    choices, each = stack.choose(points[:, :-1]), np.arange(n_tables)
    fitted = _refitted(stack, regions[each, -1, choices], points[each, -1, choices], ridge)
    for table in np.flatnonzero(strength[each, -1, choices] > _MOST_EXPLAINED).tolist():
        fitted[table] = _searched(stack, table, sets[-1], [ks[choices[table]]], ridge)[0]
    return StackFit(choices, fitted)


def _steady(ridge: float, stack: Stack) -> float:
    """A ridge that single precision does not lose beside the Gram matrix, should two regions be alike."""
    return max(ridge, 1e-4 * len(stack.labels) * float(stack.labels.var()))


def _training_sets(stack: Stack) -> BoolArray:
    """Sets x scans: who is learnt from in each inner fold, and last everyone."""
    sets = np.zeros((len(stack.inner_training) + 1, len(stack.labels)), dtype=bool)
    sets[:-1, stack.inner_rows], sets[-1] = stack.inner_training, True
    return sets


def _members(groups: IntArray) -> IntArray:
    order = np.argsort(groups, kind="stable")
    _, starts, group, sizes = np.unique(groups[order], True, True, True)
    members = np.full((sizes.max(), len(sizes)), -1)
    members[np.arange(len(order)) - starts[group], group] = order
    return members


def _grams(stack: Stack, factors: FloatArray) -> FloatArray:
    """Tables x training sets x regions²: each set's Gram matrix times its factor, summed from the folds'."""
    features, n_folds = stack.features, len(stack.inner_training)
    (n_tables, n, p), is_whole = features.shape, len(stack.inner_rows) == features.shape[1]
    parts = np.empty((n_tables, n_folds + (not is_whole), p, p), features.dtype)
    for fold, is_learnt in enumerate(stack.inner_training):
        own = features.swapaxes(0, 1)[stack.inner_rows[~is_learnt]].swapaxes(0, 1)
        np.matmul(own.mT, own, out=parts[:, fold])
    mixing = 1 - np.eye(n_folds + 1, parts.shape[1])
    if not is_whole:
        own = features[:1] if n >= _FEWEST_TO_SHARE else features
        parts[:, -1], mixing[:, -1], mixing[-1] = own.mT @ own, 0.0, np.arange(n_folds + 1) == n_folds
    return (mixing * factors[:, None]).astype(parts.dtype) @ parts.reshape(n_tables, -1, p * p)


def _refitted(stack: Stack, regions: IntArray, points: FloatArray, ridge: float) -> FloatArray:
    """Each table's logistic regression on its ``regions``, begun at its point."""
    regions, each = regions[:, (regions >= 0).any(axis=0)], np.arange(len(points))[:, None]
    is_real, share = regions >= 0, stack.labels.mean()
    columns = np.ones((len(points), regions.shape[1] + 1, len(stack.labels)), points.dtype)
    np.multiply(stack.features[each, :, regions], is_real[..., None], out=columns[:, :-1])
    hessian = share * (1 - share) * (columns @ columns.mT) + _steady(ridge, stack) * np.eye(columns.shape[1])
    inverse = np.linalg.inv(hessian / ridge).astype(points.dtype)
    start = np.column_stack([points[each, regions] * is_real, points[:, -1]])[:, None]
    signs, costs = 2.0 * stack.labels - 1, np.full((1, 1, len(stack.labels)), 1 / ridge)
    fitted = descend(LOGISTIC, columns[:, :-1].mT, signs, costs, start, lambda slope: slope @ inverse)[:, 0]
    points[each, regions], points[:, -1] = fitted[:, :-1], fitted[:, -1]
    return points


def _searched(stack: Stack, table: int, rows: BoolArray, ks: Sequence[int], ridge: float) -> FloatArray:
    solved = Problem(stack.features[table, rows], stack.labels[rows], stack.groups).solve(
        "swap", ks, ridge=ridge
    )
    return np.column_stack([solved.weights, solved.intercepts])
