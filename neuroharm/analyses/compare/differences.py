"""One pair of groups in every region, from one model of all sites."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neuroharm.analyses.compare.contrasts import Pair
from neuroharm.analyses.compare.testing import Tester, measured_in
from neuroharm.plugin import FloatArray, Study
from neuroharm.plugin.linear import Estimate
from neuroharm.plugin.stats import by_region, column_means, ratio


def in_sds(estimate: Estimate) -> FloatArray:
    return estimate.value / estimate.sd


def standardized(estimate: Estimate) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """The slope in residual SDs, its error and its 95% interval. The SD's own error counts too."""
    d = in_sds(estimate)
    se = np.sqrt((estimate.se / estimate.sd) ** 2 + d**2 / (2 * estimate.residual_freedom))
    margin = stdtrit(estimate.freedom, 0.975) * se
    return d, se, d - margin, d + margin


def differences(study: Study, pair: Pair, tester: Tester) -> pd.DataFrame:
    estimate, tests = tester.test(study, pair.rows, pair.terms, "d", in_sds)
    n, n_reference = measured_in(study, pair.members), measured_in(study, pair.reference)
    mean, lowest = by_region(
        lambda y: [column_means(y), np.fmin.reduce(y)], study.values, pair.members | pair.reference
    )
    # Both means are those of the two groups' people together, had they all been in one group.
    reference_mean = mean - estimate.value * ratio(n, n + n_reference)
    columns = {
        "n": n,
        "n_controls": n_reference,
        "mean": reference_mean + estimate.value,
        "mean_controls": reference_mean,
        "difference": estimate.value,
        "percent_difference": np.where(lowest >= 0, 100 * ratio(estimate.value, reference_mean), np.nan),
        **dict(zip(("d", "se", "ci_low", "ci_high"), standardized(estimate), strict=True)),
    }
    return pd.DataFrame(columns).join(tests)
