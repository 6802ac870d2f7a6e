"""Fits mean, spread and warp in turn, a block of regions at a time. Blocks share only their priors."""

from dataclasses import dataclass

import numpy as np

from neuroharm.plugin import FloatArray, IntArray
from neuroharm_plugins.gp.arrays import Array, beside, namespace, on_device, to_numpy
from neuroharm_plugins.gp.basis import Features
from neuroharm_plugins.gp.mixed import Design, Posterior, System
from neuroharm_plugins.gp.warps import best_skew, bow, fit_tails
from .tune import T

_BLOCK_CELLS = 60_000


def region_blocks(n_regions, n_scans):
    size = max(_BLOCK_CELLS // n_scans, 25)
    return [slice(start, start + size) for start in range(0, n_regions, size)]


def median(cells):
    ordered = np.sort(cells, axis=1)
    count = (~np.isnan(cells)).sum(axis=1)
    rows = np.arange(len(cells))
    return np.nan_to_num((ordered[rows, (count - 1) // 2] + ordered[rows, count // 2 - (count == 0)]) / 2)


def trust(residual, cut):
    return (cut**2 / (residual**2 + 1e-12)).clip(max=1) ** 2


class Regression:
    def __init__(self, features, sites, n_sites, n_regions, device, defaults, strengths):
        self.design = Design(on_device(features.matrix, device), sites, n_sites)
        terms = np.append(features.terms, features.terms[-1] + 1)
        self.membership = beside(self.design.matrix, np.eye(terms[-1] + 1)[terms])
        new = lambda *shape: beside(self.design.matrix, np.zeros(shape))
        p = features.matrix.shape[1]
        self.coefficients, self.offsets = new(n_regions, p), new(n_regions, n_sites)
        self.covariance, self.offset_variances = new(n_regions, p * (p + 1) // 2), new(n_regions, n_sites)
        self.squares, self.freedom = new(n_regions, terms[-1] + 1), new(n_regions, terms[-1] + 1)
        self.default = new(terms[-1] + 1) + defaults[0]
        self.default[-1] = defaults[1]
        self.strength = new(terms[-1] + 1) + strengths[0]
        self.strength[-1] = strengths[1]
        self.variances = new(n_regions, 1) + self.default
        self.variances[:, 0] = 1e4
        self.between = new(n_regions)

    def system(self, block, weights, unit=1.0):
        return System(self.design, weights, unit * self.variances[block] @ self.membership.T)

    def predict(self, block):
        return self.design.predict(self.coefficients[block], self.offsets[block])

    def keep(self, block, system, coefficients, offsets, unit=1.0):
        self.coefficients[block], self.offsets[block] = coefficients, offsets
        self.covariance[block], self.offset_variances[block] = system.covariance, system.offset_variances
        self.between[block] = system.priors[:, -1]
        squares, freedom = system.evidence(coefficients, offsets)
        self.squares[block], self.freedom[block] = squares / unit @ self.membership, freedom @ self.membership

    def pool(self):
        xp = namespace(self.squares)
        share = self.strength / (self.freedom + self.strength)
        typical = ((share * self.squares).sum(axis=0) + self.default) / ((share * self.freedom).sum(axis=0) + 1)
        self.variances = (self.squares + self.strength * typical) / (self.freedom + self.strength)
        self.variances[:, 0] = 1e4

    def posterior(self, kept):
        offsets, variances = to_numpy(self.offsets)[:, kept], to_numpy(self.offset_variances)[:, kept]
        means = to_numpy(self.design.site_means())[kept]
        return Posterior(to_numpy(self.coefficients), to_numpy(self.covariance),
            np.column_stack([offsets, np.zeros(len(offsets))]), np.column_stack([variances, to_numpy(self.between)]),
            np.vstack([means, np.zeros(means.shape[1])]))


def fit(values, mean_features, spread_features, sites, n_sites, shares, kept, device):
    n_regions, n = values.shape
    blocks = region_blocks(n_regions, n)
    mean = Regression(mean_features, sites, n_sites, n_regions, device, (0.3, 0.25), (T.nu, T.nusite))
    spread = Regression(spread_features, sites, n_sites, n_regions, device, (0.01, 0.01), (T.nus, T.nussite))
    centre, scale = np.empty((2, n_regions))
    for block in blocks:
        centre[block] = median(values[block])
        deviation = np.abs(values[block] - centre[block, None])
        s = 1.4826 * median(deviation)
        s = np.where(s > 0, s, np.sqrt(np.nansum(deviation**2, axis=1) / n))
        scale[block] = np.where(s > 0, s, 1)
    values -= centre[:, None]
    values /= scale[:, None]
    seen = on_device(~np.isnan(values), device)
    u_all = on_device(np.nan_to_num(values, copy=False), device)
    xp = namespace(u_all)
    shares = beside(u_all, shares)
    skew = beside(u_all, np.zeros(n_regions))
    tails = beside(u_all, np.tile([0.0, 1.0, 0.0, 0.0], (n_regions, 1)))
    for sweep in range(T.sweeps):
        last = sweep == T.sweeps - 1
        for block in blocks:
            u, present = u_all[block], seen[block]
            bowed, bow_slope = bow(u)
            log_sd = spread.predict(block).clip(-7, 3)
            precision = xp.exp(-2 * log_sd)
            residual = (u + skew[block, None] * bowed - mean.predict(block)) * xp.sqrt(precision)
            trusted = present * trust(residual, T.cut)
            counts = trusted * shares
            unit = xp.exp(2 * spread.coefficients[block, :1].clip(-7, 3))
            system = mean.system(block, counts * precision, unit)
            plain, bent = system.solve(u), system.solve(bowed)
            plain_left, bent_left = u - mean.design.predict(*plain), bowed - mean.design.predict(*bent)
            wu = system.weights * u
            squares = (wu * plain_left).sum(axis=1), (wu * bent_left).sum(axis=1), (system.weights * bowed * bent_left).sum(axis=1)
            if sweep:
                skew[block] = best_skew(skew[block], squares, bow_slope, counts)
            a = skew[block, None]
            mean.keep(block, system, plain[0] + a * bent[0], plain[1] + a * bent[1], unit)
            left = plain_left + a * bent_left
            free = 1 - (system.variance() * precision * trusted).clip(0, 0.95)
            ratio = left**2 * precision / free
            information = 2 * counts * free
            level = ((information * ratio).sum(axis=1) + 1e-3) / (information.sum(axis=1) + 1e-3)
            score = (ratio / level[:, None] - 1) / 2
            target = log_sd + xp.log(level)[:, None] / 2 + score
            system = spread.system(block, information)
            spread.keep(block, system, *system.solve(target))
            if last:
                variance = system.variance()
                leverage = (variance * 2 * trusted * free).clip(0, 0.9)
                held_out = (spread.predict(block) - leverage * target) / (1 - leverage)
                r = left / xp.sqrt(free) * xp.exp(-held_out.clip(-7, 3) - T.sv * variance)
                weights = present * shares * (T.drop + 1 - abs(r)).clip(0, 1)
                tails[block] = fit_tails(r.clip(-10, 10), weights, tails[block])
        if not last:
            mean.pool()
            spread.pool()
    return centre, scale, to_numpy(skew), to_numpy(tails), mean.posterior(kept), spread.posterior(kept)
