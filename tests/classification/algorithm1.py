"""Algorithm 1 of Zhang et al. (2016), line by line, with SciPy for the inner minimizations.

It shares no code with the product. x is scans x regions, y is -1 or +1 by data set, and r = U[1, y]' - x.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from neuroharm_plugins.group_sparse.problem import Problem, Sites


def algorithm_1(x, y, is_control, groups, k, lam, precise=False):
    """U, v and w. ``precise`` tightens SciPy's default tolerances, for comparing solutions."""
    options = {"ftol": 1e-15, "gtol": 1e-10} if precise else {}
    design = np.column_stack([np.ones(len(y)), y])
    a_c, x_c, a_d, x_d, y_d = (
        design[is_control],
        x[is_control],
        design[~is_control],
        x[~is_control],
        y[~is_control],
    )

    def descend(function, start):
        return minimize(function, start, jac=True, method="L-BFGS-B", options=options).x

    def loss(scores):
        return np.logaddexp(0, -y_d * scores).mean(), -y_d * expit(-y_d * scores) / len(y_d)

    def eq_6(flat):
        u = flat.reshape(-1, 2)
        value, slope = loss((a_d @ u.T - x_d) @ q + v)
        misfit = a_c @ u.T - x_c
        gradient = (1 - lam) * np.outer(q, slope @ a_d) + 2 * lam * misfit.T @ a_c / len(x_c)
        return (1 - lam) * value + lam * np.sum(misfit**2) / len(x_c), gradient.ravel()

    def eq_7(both):
        value, slope = loss(r @ both[1:] + both[0])
        gradient = (1 - lam) * np.r_[slope.sum(), slope @ r] + np.r_[0, 2 * rho * (both[1:] - w)]
        return (1 - lam) * value + rho * np.sum((w - both[1:]) ** 2), gradient

    rho, u, v, w, q = 0.1, np.zeros((x.shape[1], 2)), 1.0, np.zeros(x.shape[1]), np.zeros(x.shape[1])
    while True:
        while True:
            before = u, v, w, q
            u = descend(eq_6, u.ravel()).reshape(-1, 2)
            r = a_d @ u.T - x_d
            both = descend(eq_7, np.r_[v, q])
            v, q = both[0], both[1:]
            w = np.where(np.isin(groups, np.argsort(-np.bincount(groups, q**2))[:k]), q, 0)
            pairs = zip((u, v, w, q), before, strict=True)
            if max(np.abs(now - old).max() / max(np.abs(now).max(), 1) for now, old in pairs) < 1e-3:
                break
        rho *= np.sqrt(10)
        if np.abs(w - q).max() < 1e-3:
            return u, v, w


def as_problem(x, y, is_control, groups):
    """The same data for the product's solvers, whose residual is x - U[1, y]', so that w changes sign."""
    site = (y > 0).astype(np.intp)
    levels = np.array([x[is_control & (site == s)].mean(axis=0) for s in (0, 1)])
    sites = Sites(site[~is_control], levels, np.bincount(site[is_control]) / is_control.sum())
    return Problem((x - levels[site])[~is_control], y[~is_control] > 0, groups, sites)


def paper_arrays(study):
    """x, y, is_control and groups of a study of two sites, each region scaled within site."""
    x, y = (
        np.where(np.isnan(study.values), np.nanmean(study.values, axis=0), study.values),
        2.0 * (study.site.codes == study.site.codes[-1]) - 1,
    )
    spread = np.sqrt((x[y < 0].var(axis=0) + x[y > 0].var(axis=0)) / 2)
    return (x - x.mean(axis=0)) / spread, y, study.is_control, study.region_groups.codes
