"""A group's value at a given sample size, with its 95% interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from neuroharm.analyses.heterogeneity.sampling import Families
from neuroharm.plugin import FloatArray
from neuroharm.plugin.metric import Measurer

_JACKKNIFE_PARTS, _JACKKNIFE_REPEATS = 20, 4
_COINCIDENCES = 8


class Estimate(NamedTuple):
    """One entry per variant of the metric."""

    value: FloatArray
    low: FloatArray
    high: FloatArray

    def less(self, bias: FloatArray) -> "Estimate":
        return Estimate(self.value - bias, self.low - bias, self.high - bias)


def equal_n_estimate(
    measure: Measurer, group: Families, n: int, draws: int, rng: np.random.Generator
) -> Estimate:
    """The mean over subsamples of ``n``: a U-statistic, unbiased for the value of ``n`` new people.

    Its variance is at most n/N times that of one sample's value (Hoeffding 1948).
    """
    fraction = n / len(group.rows)
    values = measure(group.subsamples(n, draws, rng) if fraction < 1 else group.rows[None])
    between_draws = values.var(axis=0, ddof=1) if fraction < 1 else 0.0
    if fraction <= 0.5:
        one_sample = between_draws / (1 - fraction)
    else:
        # Subsamples this large overlap too much to show how new samples would vary.
        one_sample = _jackknife_variance(measure, group, n, rng)
    variance = fraction * (one_sample + _coincidence_variance(measure, group, n, rng)) + between_draws / draws
    half_width = stdtrit(max(min(len(group.sizes), draws) - 1, 1), 0.975) * np.sqrt(variance)
    value = values.mean(axis=0)
    return Estimate(value, value - half_width, value + half_width)


def bootstrap_estimate(
    measure: Measurer, group: Families, n: int, draws: int, rng: np.random.Generator
) -> Estimate:
    """The mean and percentile interval of samples with replacement, as in Nunes et al. (2020)."""
    values = measure(group.bootstrap(n, draws, rng))
    return Estimate(values.mean(axis=0), *np.quantile(values, [0.025, 0.975], axis=0))


def _jackknife_variance(measure: Measurer, group: Families, n: int, rng: np.random.Generator) -> FloatArray:
    """The delete-d jackknife. Every part has exactly d people, as the value depends on how many remain."""
    d = max(1, n // _JACKKNIFE_PARTS, min(round(group.sizes.mean()), n // 2))
    parts = min(_JACKKNIFE_PARTS, n // d) if d > 1 else n
    kept = np.array([np.delete(np.arange(n), np.s_[part * d : (part + 1) * d]) for part in range(parts)])
    samples = group.subsamples(n, _JACKKNIFE_REPEATS, rng)
    values = measure(samples[:, kept].reshape(-1, n - d)).reshape(_JACKKNIFE_REPEATS, parts, -1)
    return values.var(axis=1, ddof=1).mean(axis=0) * (n - d) ** 2 / (d * n)


def _coincidence_variance(measure: Measurer, group: Families, n: int, rng: np.random.Generator) -> FloatArray:
    """The squared effect of one more pair of identical people.

    In a small group no two people may happen to be alike, and resampling alone would claim certainty.
    """
    samples = group.subsamples(n, _COINCIDENCES, rng)
    twinned = samples.copy()
    twinned[:, 0] = twinned[:, -1]
    plain, with_twins = np.split(measure(np.vstack([samples, twinned])), 2)
    return ((with_twins - plain) ** 2).mean(axis=0)
