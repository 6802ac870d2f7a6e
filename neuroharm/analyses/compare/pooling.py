"""Random-effects meta-analysis of every region at once. Sites run down the rows; NaN is an absent site."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from neuroharm.plugin import FloatArray, IntArray
from neuroharm.plugin.linear import q_values
from neuroharm.plugin.stats import ratio, region_blocks

_TOLERANCE, _MOST_STEPS = 1e-9, 500


class RandomEffects(NamedTuple):
    mean: FloatArray
    se: FloatArray
    tau2: FloatArray
    """The variance of the sites' true effects."""
    i2: FloatArray
    """That variance as a percentage of a typical site's whole (Higgins and Thompson 2002)."""


def random_effects(
    effects: FloatArray, variances: FloatArray, start: FloatArray | float = 0.0
) -> RandomEffects:
    """Weights are 1 / (v + τ²), with τ² by restricted maximum likelihood."""
    absent = np.isnan(effects + variances)
    effects, variances = np.where(absent, 0.0, effects), np.where(absent, np.inf, variances)
    n_sites = np.sum(~absent, axis=0)
    tau2 = _reml(effects, variances, np.where(n_sites > 1, start, 0.0), np.flatnonzero(n_sites > 1))
    weights, fixed = 1 / (variances + tau2), 1 / variances
    typical = ratio((n_sites - 1) * fixed.sum(axis=0), fixed.sum(axis=0) ** 2 - np.sum(fixed**2, axis=0))
    mean, total = ratio(np.sum(weights * effects, axis=0), weights.sum(axis=0)), weights.sum(axis=0)
    tau2 = np.where(n_sites > 1, tau2, np.nan)
    return RandomEffects(mean, np.sqrt(ratio(1, total)), tau2, 100 * tau2 / (tau2 + typical))


def _reml(effects: FloatArray, variances: FloatArray, tau2: FloatArray, moving: IntArray) -> FloatArray:
    """Fisher scoring (Viechtbauer 2005). A region whose steps swing to and fro takes shorter ones."""
    pace, last = np.ones(len(tau2)), np.zeros(len(tau2))
    for _ in range(_MOST_STEPS):
        if not len(moving):
            break
        weights, own = 1 / (variances[:, moving] + tau2[moving]), effects[:, moving]
        squared = weights * weights
        first, second, third = weights.sum(axis=0), squared.sum(axis=0), np.sum(squared * weights, axis=0)
        deviations = own - np.sum(weights * own, axis=0) / first
        score = np.sum(squared * deviations**2, axis=0) - first + second / first
        step = score / (second - 2 * third / first + (second / first) ** 2)
        pace[moving] /= 1 + (step * last[moving] < -0.25 * last[moving] ** 2)
        last[moving], change = step, np.maximum(pace[moving] * step, -tau2[moving])
        tau2[moving] += change
        moving = moving[np.abs(change) > _TOLERANCE]
    return tau2


def meta_columns(d: FloatArray, se: FloatArray, families: IntArray) -> pd.DataFrame:
    """The columns of ``differences.tsv`` that come from the sites' effects."""
    pooled, n_sites = random_effects(d, se**2), np.sum(~np.isnan(d), axis=0)
    p, margin = 2 * ndtr(-np.abs(pooled.mean / pooled.se)), ndtri(0.975) * pooled.se
    low, high = np.full((2, d.shape[1]), np.nan)
    for block in region_blocks(d.shape[1], len(d) ** 2) if len(d) > 1 else ():
        low[block], high[block] = _leave_one_out(d[:, block], se[:, block] ** 2, pooled.tau2[block])
    return pd.DataFrame(
        {
            "n_sites": n_sites,
            "meta_d": pooled.mean,
            "meta_se": pooled.se,
            "meta_ci_low": pooled.mean - margin,
            "meta_ci_high": pooled.mean + margin,
            "meta_p_value": p,
            "meta_q_value": q_values(p, families),
            "tau2": pooled.tau2,
            "i2": pooled.i2,
            "leave_one_out_low": low,
            "leave_one_out_high": high,
        }
    )


def _leave_one_out(d: FloatArray, variances: FloatArray, tau2: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The lowest and highest pooled effect when each site in turn is left out."""
    n_sites = len(d)
    without = np.where(np.eye(n_sites, dtype=bool)[:, :, None], np.nan, d[:, None]).reshape(n_sites, -1)
    means = random_effects(without, np.tile(variances, n_sites), np.tile(np.nan_to_num(tau2), n_sites)).mean
    means = np.where(np.isnan(d), np.nan, means.reshape(d.shape))
    return np.fmin.reduce(means), np.fmax.reduce(means)
