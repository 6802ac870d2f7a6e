"""One training set, and its solutions under either solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm_plugins.group_sparse.options import Solver

EXACT = 1e-10


class Solutions(NamedTuple):
    """One row per k. A scan's score is ``weights @ residual + intercepts + shifts[site]``."""

    weights: FloatArray
    intercepts: FloatArray
    shifts: FloatArray


class Sites(NamedTuple):
    """What the joint model needs to know of the sites."""

    of_scan: IntArray
    levels: FloatArray
    """Û: sites x regions."""
    share: FloatArray
    """Each site's share of the controls."""


@dataclass(frozen=True, eq=False)
class Problem:
    residuals: FloatArray
    labels: BoolArray
    groups: IntArray
    sites: Sites | None = None
    """``None`` for the sequential model."""
    tolerance: float = 1e-4
    """Of the swap solver. The default suits cross-validation; a model that is kept asks for ``EXACT``."""

    def solve(
        self, solver: Solver, ks: Sequence[int | None], lam: float = 0.0, ridge: float = 1.0
    ) -> Solutions:
        """The solution for each k, where ``None`` leaves the number of groups free."""
        order, sizes = np.argsort(self.groups, kind="stable"), np.bincount(self.groups)
        starts = np.concatenate([[0], np.cumsum(sizes[sizes > 0])])
        limits = np.array([min(k or len(starts), len(starts) - 1) for k in ks])
        if solver == "swap":
            solutions = self._searched(starts, limits, lam, ridge)
        else:
            solutions = self._decomposed(order, starts, limits, lam)
        return solutions._replace(weights=solutions.weights[:, np.argsort(order)])

    def _decomposed(self, order: IntArray, starts: IntArray, limits: IntArray, lam: float) -> Solutions:
        from neuroharm_plugins.group_sparse.decomposition import decompose

        n, p = self.residuals.shape
        site, levels, share = self.sites or (np.zeros(n, dtype=np.intp), np.zeros((1, p)), np.ones(1))
        residuals, levels = (
            np.array(array[:, order], np.float64, order="C") for array in (self.residuals, levels)
        )
        y, site = np.where(self.labels, 1.0, -1.0), np.array(site)
        fits = [decompose(residuals, y, site, levels, share, starts, k, float(lam)) for k in limits.tolist()]
        return Solutions(*map(np.array, zip(*fits, strict=True)))

    @cached_property
    def _by_site(self) -> tuple[IntArray, IntArray, FloatArray, NDArray[np.float32], FloatArray]:
        """The sites with scans, and the parts of an ``Objective`` that no λ changes."""
        n, p = self.residuals.shape
        site = self.sites.of_scan if self.sites else np.zeros(n, dtype=np.intp)
        scans, order, sizes = (
            np.argsort(site, kind="stable"),
            np.argsort(self.groups, kind="stable"),
            np.bincount(site),
        )
        present, columns = np.flatnonzero(sizes), np.empty((p, n))
        # Transposing a block at a time keeps it in the processor's cache.
        for rows in (slice(first, first + 512) for first in range(0, n, 512)):
            columns[:, rows] = self.residuals[scans[rows]].T[order]
        bounds, y = np.append(0, np.cumsum(sizes[present])), 2.0 * self.labels[scans] - 1
        return present, bounds, columns, columns.astype(np.float32), y

    def _searched(self, starts: IntArray, limits: IntArray, lam: float, ridge: float) -> Solutions:
        # numba takes long to load, and a large study may never come here.
        from neuroharm_plugins.group_sparse.newton import Objective, refit
        from neuroharm_plugins.group_sparse.search import search

        (n, p), (present, bounds, columns, single, y) = self.residuals.shape, self._by_site
        m, share = len(present), self.sites.share[present] if self.sites else np.ones(1)
        stiffness = lam / (1 - lam) * share
        objective = Objective(columns, single, y, bounds, starts + m, stiffness, ridge / n, self.tolerance)

        start = np.zeros(m + p)
        start[:m] = np.log((self.labels.sum() + 1e-9) / ((~self.labels).sum() + 1e-9))
        n_groups = len(starts) - 1
        is_free = limits == n_groups
        fits = np.empty((len(limits), m + p))
        if not is_free.all():
            path = np.full((limits[~is_free].max(), m + p), np.nan)
            values = np.full(len(path), np.inf)
            for n_skipped in range(_starts_for(n, n_groups)):
                search(objective, start, n_skipped, path, values)
            fits[~is_free] = path[limits[~is_free] - 1]
        if is_free.any():
            if m > 1:
                # The joint objective is singular at w = 0: start along the difference of the class means.
                difference = columns @ y + 1e-12
                start[m:] = difference / np.linalg.norm(difference)
            refit(objective, np.arange(m + p), start, np.inf)
            fits[is_free] = start

        weights, offsets = fits[:, m:], fits[:, :m]
        intercepts = offsets @ share / share.sum()
        shifts = np.zeros((len(limits), len(self.sites.share) if self.sites else 1))
        shifts[:, present] = offsets - intercepts[:, None]
        return Solutions(weights, intercepts, shifts)


def _starts_for(n_scans: int, n_groups: int) -> int:
    """Further starts escape most local optima. They are affordable where groups and scans are few."""
    return min(max((64 if n_scans <= 256 else 36) // n_groups, 1), 4, n_groups)
