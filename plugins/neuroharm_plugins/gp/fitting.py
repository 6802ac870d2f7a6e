"""Fits mean, warp and spread in turn, a block of regions at a time. Blocks share only their priors."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from neuroharm.plugin import Block, FloatArray, IntArray
from neuroharm.plugin.stats import region_blocks, robust_sd
from neuroharm_plugins.gp.arrays import Array, columns_of, namespace, row_dots, to_numpy
from neuroharm_plugins.gp.basis import Basis
from neuroharm_plugins.gp.mixed import System
from neuroharm_plugins.gp.norms import LOG_SD_RANGE, Norms
from neuroharm_plugins.gp.posterior import Posterior
from neuroharm_plugins.gp.regression import Hyperprior, Regions, Regression
from neuroharm_plugins.gp.scans import SortedScans, measure_groups, trust
from neuroharm_plugins.gp.site_priors import SitePriors
from neuroharm_plugins.gp.tails import Tails
from neuroharm_plugins.gp.travellers import offset_corrections
from neuroharm_plugins.gp.warp import NO_SKEW, Warp, skew_derivatives, skew_of, skew_step, warp_of

# The mean's variances are in units of the region's noise variance, and the spread's are of log SD.
_MEAN_TERM, _MEAN_SITE = Hyperprior(0.3, 15.0), Hyperprior(0.25, 5.0)
_SPREAD_TERM, _SPREAD_SITE = Hyperprior(0.01, 30.0), Hyperprior(0.01, 30.0)
_FEWEST_FOR_A_MEDIAN = 5
_FARTHEST_SDS = 1e6
_MOST_LEVERAGE = 0.95
# In a large study, a sample brings the fit near enough for the last sweeps to finish it.
# From a sample this ample, one is enough.
_SAMPLE_SCANS, _SAMPLE_PER_SITE, _AMPLE_SCANS = 4000, 20, 4000
# Most sweeps go on settling the shared priors and the skew. Among voxels, a pilot fit finds the first and
# quantiles give a start for the second, so a voxel rests once a sweep has moved it this little.
_PILOT_REGIONS, _FEWEST_PILOTS, _SETTLED = 1000, 5, 0.15
_REGIONS_FOR_SITE_PRIORS, _GROSS_SDS = 100, 3.0
_MIDDLE_VALUES = 5


def fit_norms(
    scans: SortedScans,
    block: Block,
    ranges: dict[str, tuple[float, float]],
    sweeps: int,
    warp: bool,
    device: str,
) -> Norms:
    # Once glibc has freed a block this large it keeps smaller ones for reuse, which nearly halves the time.
    np.empty(30_000_000, dtype=np.uint8)
    basis = Basis.of(scans.study, block.covariates, ranges)
    pilot = None
    if (step := len(block.regions) // _PILOT_REGIONS) >= _FEWEST_PILOTS:
        pilot = _Fit(scans, block._replace(regions=block.regions[::step]), basis, device, guess_skew=warp)
        pilot.run(sweeps, warp=warp)
    fit = _Fit(scans, block, basis, device, guess_skew=warp and pilot is not None)
    if pilot:
        fit.mean.start_like(pilot.mean)
        fit.spread.start_like(pilot.spread)
    fit.run(sweeps, warp=warp, tolerance=_SETTLED if pilot else None)
    mean, spread = (part.posterior(scans, fit.people) for part in (fit.mean, fit.spread))
    # A median is one person's own value.
    kept_warp, shift = Warp(fit.centre, fit.scale, to_numpy(fit.skew)).centred_at(fit.middle)
    mean.coefficients[:, 0] -= shift
    tails = Tails.fit(fit.cells, fit.counts, fit.blocks)
    return Norms(block.regions, basis, kept_warp, mean, spread, tails, _site_priors(fit, block, mean, spread))


def _site_priors(fit: "_Fit", block: Block, mean: Posterior, spread: Posterior) -> SitePriors:
    """From a sample of the regions, where they are many."""
    rows = slice(None, None, -(-len(block.regions) // _REGIONS_FOR_SITE_PRIORS))
    residuals = to_numpy(fit.cells[rows].clip(-_GROSS_SDS, _GROSS_SDS) * (fit.counts[rows] > 0))
    offsets = (
        mean.offsets[rows, :-1] / np.exp(spread.coefficients[rows, :1].clip(*LOG_SD_RANGE)),
        spread.offsets[rows, :-1],
    )
    groups = measure_groups(fit.scans.study, block.regions[rows])
    return SitePriors.learnt(fit.features, fit.scans, residuals, offsets, groups)


class _Fit:
    cells: Array
    """Regions x scans of standardized values. The last sweep puts leave-one-out residuals in their place."""

    def __init__(
        self, scans: SortedScans, block: Block, basis: Basis, device: str, *, guess_skew: bool
    ) -> None:
        n_regions, n_scans = len(block.regions), len(scans.order)
        self.scans, self.blocks = scans, region_blocks(n_regions, n_scans)
        self.features = basis.for_mean(scans.study)
        self.mean = Regression(self.features, scans, n_regions, device, _MEAN_TERM, _MEAN_SITE)
        self.spread = Regression(
            basis.for_spread(scans.study), scans, n_regions, device, _SPREAD_TERM, _SPREAD_SITE
        )
        self.centre, self.middle, self.scale = np.empty((3, n_regions))
        self.people = np.empty((n_regions, scans.n_sites))
        self.skew = self.mean.array(np.full(n_regions, NO_SKEW))
        self.screened = self.mean.array(np.empty(n_regions))
        self.cells = self.mean.array(np.empty((n_regions, n_scans)))
        # Exact for whole numbers, and ample for a weight.
        self.counts = self.mean.array(np.empty((n_regions, n_scans), dtype=np.float32))
        for regions in self.blocks:
            self._start(regions, scans.cells(block.regions[regions]), guess_skew)

    def run(self, sweeps: int, *, warp: bool, tolerance: float | None = None) -> None:
        """A region that moves by less than ``tolerance`` waits for the last sweep."""
        sample, moved = self.sample(), np.full(len(self.cells), np.inf)
        full_sweeps = 1 if sample.cells.shape[1] >= _AMPLE_SCANS else 2
        for remaining in reversed(range(sweeps)):
            current = sample if remaining >= full_sweeps else self
            blocks: Sequence[Regions] = current.blocks
            if tolerance and remaining:
                moving = np.flatnonzero(moved > tolerance)
                blocks = [moving[block] for block in current.blocks if block.start < len(moving)]
            for regions in blocks:
                moved[regions] = to_numpy(current.sweep(regions, warp=warp, last=not remaining))
            if remaining:
                self.mean.pool()
                self.spread.pool()

    def sample(self) -> Self:
        """This fit on fewer scans, if it has many. The two share all that they learn."""
        if (step := len(self.scans.order) // _SAMPLE_SCANS) < 2:
            return self
        rows, sample = self.scans.sample(step, _SAMPLE_PER_SITE), copy.copy(self)
        sample.cells, sample.counts = (columns_of(cells, rows) for cells in (self.cells, self.counts))
        sample.mean, sample.spread = (
            self.mean.on_rows(rows, self.scans),
            self.spread.on_rows(rows, self.scans),
        )
        sample.blocks = region_blocks(len(self.cells), len(rows))
        return sample

    def _start(self, block: slice, values: FloatArray, guess_skew: bool) -> None:
        """From medians, so that neither a gross error nor a far-off site sets the first weights."""

        def firsts(cells: NDArray[Any]) -> NDArray[Any]:
            return cells if self.scans.first.all() else cells.compress(self.scans.first, axis=1)

        present, array = ~np.isnan(values), self.mean.array
        self.people[block] = self.scans.people(present)
        ordered, count = np.sort(firsts(values), axis=1), firsts(present).sum(axis=1, keepdims=True)
        self.centre[block], self.middle[block] = _middles(ordered, count)
        values -= self.centre[block, None]
        scale = np.nan_to_num(robust_sd(firsts(values), axis=1))
        # Where most values are equal, as at the edge of a map, the others are not errors.
        tied = scale == 0
        scale[tied] = np.sqrt(np.nanmean(values[tied] ** 2, axis=1))
        self.scale[block] = np.where(scale > 0, scale, np.abs(self.centre[block]) + (self.centre[block] == 0))
        if guess_skew:
            self.skew[block] = array(skew_of(ordered, count, self.centre[block], self.scale[block]))
        u = (values / self.scale[block, None]).clip(-_FARTHEST_SDS, _FARTHEST_SDS)
        offsets = self.scans.site_medians(u)
        offsets[self.people[block] < _FEWEST_FOR_A_MEDIAN] = 0.0
        within = robust_sd(firsts(u - columns_of(offsets, self.scans.sites)), axis=1)
        within[~(within > 0)] = 1.0
        self.cells[block] = array(np.where(present, u, 0.0))
        self.counts[block] = array((present * self.scans.shares).astype(np.float32))
        self.screened[block] = array(1.0 * ~tied)
        self.mean.offsets[block] = array(offsets)
        self.mean.variances[block, -1] += array(np.mean(offsets**2, axis=1) / within**2)
        self.spread.coefficients[block, 0] = array(np.log(within))

    def sweep(self, block: Regions, *, warp: bool, last: bool) -> Array:
        """Returns how far each region moved, in its skew and in the ups and downs of its log SD."""
        skew = self.skew[block] + 0
        u, counts, xp = self.cells[block], self.counts[block], namespace(self.cells)
        warped, slope = warp_of(u, self.skew[block, None])
        log_sd = self.spread.predict(block).clip(*LOG_SD_RANGE)
        precision = xp.exp(-2 * log_sd)
        residual = warped - self.mean.predict(block)
        trusted = trust(residual * residual * precision * self.screened[block, None])
        counts = counts * trusted

        system = self.mean.system(block, counts * precision, self._noise(block))
        solution = _solve(system, warped)
        if warp and not last:
            solution = self._move_skew(block, system, solution, warped, slope, counts)
        coefficients, offsets, residual = solution
        # A person's scans together have the leverage that one would have at full weight.
        unexplained = 1 - (system.variance() * precision * trusted).clip(0, _MOST_LEVERAGE)

        information = 2 * counts * unexplained
        target = _log_sd_target(log_sd, residual * residual * precision / unexplained, information)
        spread_system = self.spread.system(block, information)
        self.spread.keep(block, spread_system, *spread_system.solve(target))
        fitted = self.spread.predict(block)
        if last:
            offsets = offsets + offset_corrections(self.scans, residual, system.weights)
            variance = spread_system.variance()
            leverage = (2 * variance * trusted * unexplained).clip(0, _MOST_LEVERAGE)
            held_out = ((fitted - leverage * target) / (1 - leverage)).clip(*LOG_SD_RANGE)
            self.cells[block] = residual / xp.sqrt(unexplained) * xp.exp(-held_out - variance)
        self.mean.keep(block, system, coefficients, offsets, self._noise(block))
        change = fitted - log_sd
        unevenness = row_dots(change, change) / u.shape[1] - change.mean(axis=1) ** 2
        return xp.sqrt(unevenness.clip(min=0) + (self.skew[block] - skew) ** 2)

    def _move_skew(
        self,
        block: Regions,
        system: System,
        solution: list[Array],
        warped: Array,
        slope: Array,
        counts: Array,
    ) -> list[Array]:
        """The solution is linear in its targets, so it follows the step without a new system."""
        change, log_slope_change = skew_derivatives(self.cells[block], self.skew[block, None], warped, slope)
        moved, weighted = _solve(system, change), system.weights * solution[-1]
        squares = (
            row_dots(weighted, warped),
            row_dots(weighted, change),
            row_dots(system.weights * moved[-1], change),
        )
        step = skew_step(self.skew[block], squares, log_slope_change, counts)
        self.skew[block] += step
        return [part + step[:, None] * shift for part, shift in zip(solution, moved, strict=True)]

    def _noise(self, block: Regions) -> Array:
        return namespace(self.cells).exp(2 * self.spread.coefficients[block, :1].clip(*LOG_SD_RANGE))


def _middles(ordered: FloatArray, count: IntArray) -> tuple[FloatArray, FloatArray]:
    """Each sorted row's median, and the mean of its middle few values. They are 0 where it has none."""
    reach = np.minimum(np.arange(_MIDDLE_VALUES // 2 + 1), ((count - 3) // 2).clip(min=count > 2))
    low, high = (
        np.take_along_axis(ordered, place, 1) for place in ((count - 1) // 2 - reach, count // 2 + reach)
    )
    pairs = np.nan_to_num((low + high) / 2)
    return pairs[:, 0], pairs.mean(axis=1)


def _solve(system: System, targets: Array) -> list[Array]:
    """Coefficients, offsets and residuals."""
    effects = system.solve(targets)
    return [*effects, targets - system.design.predict(*effects)]


def _log_sd_target(log_sd: Array, ratio: Array, information: Array) -> Array:
    """Fisher scoring's working response, after an exact step for the level that all scans share."""
    level = ((row_dots(information, ratio) + 1e-3) / (information.sum(axis=1) + 1e-3))[:, None]
    return log_sd + (0.5 / level) * ratio + 0.5 * (namespace(level).log(level) - 1)
