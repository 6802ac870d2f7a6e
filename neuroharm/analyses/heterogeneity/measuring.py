"""All that is measured on one table of z-scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.heterogeneity import tables
from neuroharm.analyses.heterogeneity.estimates import Estimate, bootstrap_estimate, equal_n_estimate
from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.analyses.heterogeneity.permutation import shuffled_differences
from neuroharm.analyses.heterogeneity.scoring import Scored, group_rows, measurable
from neuroharm.plugin import Context, FloatArray, History, IntArray, Metric, Study, Table
from neuroharm.plugin.blame import blamed_on, checked_finite
from neuroharm.plugin.metric import Measurer

_CURVE_POINTS = 12


class Measured(NamedTuple):
    sizes: Mapping[str, int]
    """Of each group, the controls first."""
    values: Mapping[str, Mapping[int, Estimate]]
    curves: Mapping[str, Mapping[int, Estimate]]
    """Both by group and sample size."""
    differences: Mapping[str, FloatArray]
    """For each patient group that could be tested, labellings x variants."""
    details: Mapping[str, Table]
    history: History
    method: str


def measured(scored: Scored, metric: Metric, options: Options, context: Context) -> Measured:
    z = measurable(scored.z, options)
    groups = group_rows(z)
    (_, controls), *patient_groups = groups.items()
    sizes = {name: len(rows) for name, rows in groups.items()}
    common_n = options.n or (None if options.recipe == "paper" else min(sizes.values()))
    with blamed_on(metric):
        variants, main_variants = metric.variants(), metric.main_variants()
    estimate = bootstrap_estimate if options.recipe == "paper" else equal_n_estimate

    def estimates(purpose: str, name: str, at: Sequence[int], draws: int) -> dict[int, Estimate]:
        stream = f"heterogeneity {purpose} {name}"
        return {n: estimate(measure, groups[name], n, draws, context.rng(stream, n)) for n in at}

    measure = _checked_measurer(metric, z, variants)
    values = {name: estimates("value", name, [common_n or n], options.draws) for name, n in sizes.items()}
    differences = {
        name: shuffled
        for name, patients in (patient_groups if options.recipe != "paper" and context.resamples else ())
        if (shuffled := shuffled_differences(measure, z, controls, patients, context, name)) is not None
    }
    measure = _checked_measurer(metric, z, main_variants)
    curves = {
        name: estimates("curve", name, _curve_sizes(n), options.draws // 4) for name, n in sizes.items()
    }
    details = tables.detail_tables(main_variants, z, groups)
    return Measured(sizes, values, curves, differences, details, z.history, scored.method)


def _checked_measurer(metric: Metric, z: Study, variants: Sequence[Metric]) -> Measurer:
    """A NaN must be an error here: it never exceeds the observed value, and would give the smallest p."""
    with blamed_on(metric):
        measure = metric.measurer(z.values, variants)

    def checked(subsets: IntArray) -> FloatArray:
        with blamed_on(metric):
            return checked_finite(metric, measure(subsets), (len(subsets), len(variants)))

    return checked


def _curve_sizes(n: int) -> list[int]:
    # Closer together at small sizes, where a curve bends most.
    spaced = np.linspace(np.sqrt(FEWEST_PEOPLE), np.sqrt(n), _CURVE_POINTS) ** 2
    half = tables.half_of(n)
    return sorted(
        {half, *(size for size in np.round(spaced).astype(int).tolist() if abs(size - half) > half / 10)}
    )
