"""The best subset by trying every one, with a Newton solver that shares no code with the product."""

from itertools import combinations

import numpy as np
from scipy.special import expit

from neuroharm_plugins.group_sparse.problem import Problem


def objective(x, labels, weights, intercept):
    """Mean logistic loss with the default ridge. Leading axes are stacks of problems."""
    scores = np.einsum("...np,...p->...n", x, weights) + np.asarray(intercept)[..., None]
    return np.logaddexp(0, -(2 * labels - 1) * scores).mean(-1) + (weights**2).sum(-1) / (2 * len(labels))


def optimum(x, labels, groups, k):
    subsets = [np.flatnonzero(np.isin(groups, chosen)) for chosen in combinations(np.unique(groups), k)]
    designs = np.zeros((len(subsets), len(x), 1 + max(map(len, subsets))))
    designs[..., 0] = 1
    for design, columns in zip(designs, subsets, strict=True):
        design[:, 1 : 1 + len(columns)] = x[:, columns]
    ridge, theta = np.diag([0.0] + [1.0] * (designs.shape[2] - 1)), np.zeros(designs.shape[::2])
    for _ in range(12):
        p = expit(np.einsum("snp,sp->sn", designs, theta))
        gradient = np.einsum("snp,sn->sp", designs, p - labels) + theta @ ridge
        hessian = designs.mT * (p * (1 - p))[:, None] @ designs + ridge
        theta -= np.linalg.solve(hessian, gradient[..., None])[..., 0]
    return objective(designs[..., 1:], labels, theta[:, 1:], theta[:, 0]).min()


def finds_optimum(pool, rng, n, n_groups, k):
    """On ``n`` random people and ``n_groups`` random groups, three of them shifted by 0, 0.5 or 1.5 SD."""
    pairs = pool.region_groups.codes
    columns = np.isin(pairs, rng.choice(pairs.max() + 1, n_groups, replace=False))
    x, groups = pool.values[rng.choice(len(pool), n, replace=False)][:, columns], pairs[columns]
    labels, x = (
        np.arange(n) < rng.uniform(0.3, 0.5) * n,
        np.nan_to_num((x - np.nanmean(x, 0)) / np.nanstd(x, 0)),
    )
    x[np.ix_(labels, np.isin(groups, rng.choice(groups, 3)))] += rng.choice([0, 0.5, 1.5])
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    (weights,), (intercept,), _ = Problem(x, labels, groups).solve("swap", [k])
    assert len(set(groups[weights != 0])) <= k
    return objective(x, labels, weights, intercept) <= optimum(x, labels, groups, k) * (1 + 1e-4)
