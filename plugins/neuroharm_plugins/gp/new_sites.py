"""Estimates the offsets of new sites from a few controls, with everything else held fixed."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import FloatArray
from neuroharm.plugin.stats import region_blocks
from neuroharm_plugins.gp.mixed import SortedDesign
from neuroharm_plugins.gp.norms import LOG_SD_RANGE, Norms
from neuroharm_plugins.gp.posterior import Posterior
from neuroharm_plugins.gp.scans import SortedScans, trust

_ROUNDS = 6
# A new site's effects have Student-t priors, since it may differ more than the training sites did.
_PRIOR_FREEDOM = 4.0


def with_new_sites(norms: Norms, scans: SortedScans) -> Norms:
    designs = norms.designs(scans.study, scans.order, scans.sites, scans.n_sites)
    blocks = region_blocks(len(norms.regions), len(scans.order))
    shape = (len(norms.regions), scans.n_sites)
    mean, spread = _Effects(norms.mean.between, shape), _Effects(norms.spread.between, shape)
    people = np.empty(shape)
    deviations = np.empty((len(norms.regions), len(scans.order)))
    for block in blocks:
        warped = norms.warp.apply(scans.cells(norms.regions[block]), block)[0]
        deviations[block] = warped - norms.mean.coefficients[block] @ designs[0].matrix.T
        people[block] = scans.people(~np.isnan(warped))
        mean.offsets[block] = scans.site_medians(deviations[block])

    for _ in range(_ROUNDS):
        mean.widen_priors(people > 0)
        spread.widen_priors(people > 0)
        for block in blocks:
            log_sd = designs[1].predict(norms.spread.coefficients[block], spread.offsets[block])
            _update(block, mean, spread, deviations[block], log_sd, designs[0], scans.shares)
    return replace(
        norms,
        mean=mean.added_to(norms.mean, designs[0].site_means(scans.visits), people),
        spread=spread.added_to(norms.spread, designs[1].site_means(scans.visits), people),
    )


class _Effects:
    """Regions x new sites."""

    def __init__(self, between: FloatArray, shape: tuple[int, int]) -> None:
        self.between, self.offsets = between, np.zeros(shape)
        self.variances, self.priors = between + np.zeros((2, *shape))

    def widen_priors(self, measured: np.ndarray) -> None:
        """An EM step for how unusual each site is over all regions, and then in each."""
        size = (self.offsets**2 + self.variances) / self.between
        typical = np.sum(size * measured, axis=0) / measured.sum(axis=0).clip(min=1)
        self.priors = self.between * (_PRIOR_FREEDOM * typical.clip(min=1) + size) / (_PRIOR_FREEDOM + 1)

    def added_to(self, posterior: Posterior, site_means: FloatArray, people: FloatArray) -> Posterior:
        return posterior.with_sites(self.offsets, self.variances, self.priors, site_means, people)

    def solve(self, block: slice, design: SortedDesign, weights: FloatArray, targets: FloatArray) -> None:
        self.variances[block] = 1 / (design.site_totals(weights) + 1 / self.priors[block])
        self.offsets[block] = design.site_totals(weights * targets) * self.variances[block]


def _update(
    block: slice,
    mean: _Effects,
    spread: _Effects,
    deviations: FloatArray,
    log_sd: FloatArray,
    design: SortedDesign,
    shares: FloatArray,
) -> None:
    sites, present = design.sites, ~np.isnan(deviations)
    deviations = np.where(present, deviations, 0.0)
    precision = np.exp(-2 * log_sd.clip(*LOG_SD_RANGE))
    trusted = trust((deviations - mean.offsets[block][:, sites]) ** 2 * precision)
    counts = present * shares * trusted
    mean.solve(block, design, counts * precision, deviations)
    unexplained = (1 - mean.variances[block][:, sites] * precision * trusted).clip(min=0.05)
    ratio = (deviations - mean.offsets[block][:, sites]) ** 2 * precision / unexplained
    spread.solve(block, design, 2 * counts * unexplained, spread.offsets[block][:, sites] + (ratio - 1) / 2)
