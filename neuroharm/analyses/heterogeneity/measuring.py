"""All that is measured on one table of z-scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from neuroharm.analyses.heterogeneity import tables
from neuroharm.analyses.heterogeneity.checks import Shift, Tests, checked, shifts_of
from neuroharm.analyses.heterogeneity.estimates import Estimate, bootstrap_estimate, equal_n_estimate
from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.analyses.heterogeneity.permutation import Comparison, checked_measurer
from neuroharm.analyses.heterogeneity.sampling import Families
from neuroharm.analyses.heterogeneity.scoring import Scored, group_rows, measurable, standardized
from neuroharm.plugin import Caution, Context, History, Metric, Table
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.metric import Measurer

_CURVE_POINTS = 12


class Measured(NamedTuple):
    """Each mapping is by group, the controls first."""

    sizes: Mapping[str, int]
    values: Mapping[str, tuple[int, Estimate]]
    curves: Mapping[str, Mapping[int, Estimate]]
    """Both with their sample sizes."""
    shifts: Mapping[str, Shift]
    tests: Mapping[str, Tests]
    details: Mapping[str, Table]
    history: History


def measured(
    scored: Scored, variants: Sequence[Metric], main: Sequence[Metric], options: Options, context: Context
) -> Measured:
    given = measurable(scored.z, options)
    z = (
        given.with_values(standardized(given.values, given.values[given.is_control]))
        if scored.restandardize
        else given
    )
    groups, is_paper = group_rows(z), options.recipe == "paper"
    sizes = {name: len(rows) for name, rows in groups.items()}
    reported = {name: options.n or (n if is_paper else min(sizes.values())) for name, n in sizes.items()}

    def estimates(
        purpose: str, measure: Measurer, at: Mapping[str, Sequence[int]], draws: int
    ) -> dict[str, dict[int, Estimate]]:
        estimate = bootstrap_estimate if is_paper else equal_n_estimate
        return {
            name: {
                n: estimate(
                    measure,
                    Families.of(rows, z.family),
                    n,
                    draws,
                    context.rng(f"heterogeneity {purpose} {name}", n),
                )
                for n in at[name]
            }
            for name, rows in groups.items()
        }

    curve_sizes = {name: _curve_sizes(n) for name, n in sizes.items()}
    curves = estimates("curve", checked_measurer(z.values, main), curve_sizes, options.draws // 4)
    measure = checked_measurer(z.values, variants)
    values = estimates("value", measure, {name: [n] for name, n in reported.items()}, options.draws)
    shifts, (controls, *patient_groups) = shifts_of(z, groups), groups
    tests, notes = {}, []
    for name in () if is_paper else patient_groups:
        pair = given if len(groups) == 2 else given.take(np.concatenate([groups[controls], groups[name]]))
        comparison = Comparison(
            pair, scored.restandardize, variants, name, context, measure if pair is z else None
        )
        if not comparison.shuffler.can_shuffle:
            why = "no control is like them in site, sex, other covariates and size of family"
            notes.append(
                Caution(f"The heterogeneity of {name} was not tested, and is not comparable: {why}.")
            )
            continue
        test, bias = comparison.test_and_bias(reported[name])
        if scored.is_corrected:
            with blamed_on(variants[0]):
                of_main = [[other.settings() for other in variants].index(own.settings()) for own in main]
            values[name] = {n: at.less(bias.at(n)) for n, at in values[name].items()}
            curves[name] = {n: at.less(bias.at(n)[of_main]) for n, at in curves[name].items()}
        if test:
            tests[name] = checked(comparison, test)
    details, history = tables.detail_tables(main, z, groups), z.history.extended((), notes)
    return Measured(
        sizes, {name: at.popitem() for name, at in values.items()}, curves, shifts, tests, details, history
    )


def _curve_sizes(n: int) -> list[int]:
    # Closer together at small sizes, where a curve bends most.
    spaced = np.linspace(np.sqrt(FEWEST_PEOPLE), np.sqrt(n), _CURVE_POINTS) ** 2
    half = tables.half_of(n)
    return sorted(
        {half, *(size for size in np.round(spaced).astype(int).tolist() if abs(size - half) > half / 10)}
    )
