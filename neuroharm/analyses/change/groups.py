"""Decides whose rates can be estimated and tested, and records why the others' cannot."""

import numpy as np
import pandas as pd

from neuroharm.analyses.change.rates import Rates
from neuroharm.analyses.change.tables import by_first_group, groups_of, rate_tables
from neuroharm.analyses.change.timing import visits_followed, years_followed
from neuroharm.plugin import FEWEST_DESCRIBED, BoolArray, Caution, DesignError, Methods, Result, Study
from neuroharm.plugin.repeats import count_people, repeated, unordered
from neuroharm.plugin.report.wording import count
from neuroharm.plugin.stats import Selection

_FEWEST_ALONE = 10
_METHODS = Methods(
    "Rates of change came from a linear mixed model of each region's logarithm, with a random level and rate "
    "for each person who had repeat scans (REML). Level and rate depended on group, site and the covariates, "
    "and a change of scanner added a step. Robust standard errors were clustered by family and moderated "
    "across regions (Smyth 2004). The false discovery rate was controlled over the regions of each measure.",
    (
        "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential expression in "
        "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3:3.",
    ),
)
_NO_TIME = Caution(
    "Dates and ages give too few people's time between visits, so change is given per visit, and there is "
    "no rate per year. If the groups came back after different intervals, that alone can make them differ. "
    "Give each scan its own age or date."
)


def compare_rates(study: Study) -> tuple[Result, dict[str, str]]:
    """The rates, and for each group that was not tested, why not."""
    chosen, as_read, study = Selection(study, "Rates of change"), study, by_first_group(study)
    rows = repeated(study, chosen.keep & ~unordered(study, chosen.keep))
    years = years_followed(study, rows)
    known = repeated(study, ~np.isnan(years))
    timed = known & np.isin(study.person, study.person[years > 0])
    notes = []
    if moved := count_people(study, rows & (study.group.codes != as_read.group.codes)):
        who = count(moved, "person changes", "people change")
        notes.append(f"{who} group between visits. Their rates count in the group of their first scan.")
    if 2 * count_people(study, known) >= count_people(study, rows):
        chosen.leave_out(rows & ~timed, "by dates and ages, no time is known to have passed")
        times, per = np.where(timed, years, np.nan), "year"
    else:
        times, per = visits_followed(study, rows), "visit"
        notes.append(_NO_TIME)
    if np.isnan(times).all():
        return Result({}), {}
    rates, tests, alone, untested, with_quality = Rates(study, times, per), {}, {}, {}, []
    for group, members in groups_of(study).items():
        try:
            if not study.is_control[members].all():
                tests[group], is_adjusted = _tested(rates, members)
                with_quality += [group] * is_adjusted
        except DesignError as error:
            untested[group] = str(error)
        if group not in tests and count_people(study, rates.rows & members) >= _FEWEST_ALONE:
            alone[group] = rates.alone(members)
    notes += [
        Caution(
            f"Image quality, or its change, may differ between {group} and the controls. A difference in "
            "rate counts only if it also holds with the Euler number as a covariate."
        )
        for group in with_quality
    ]
    if not (tables := rate_tables(study, tests, alone, per)):
        return Result({}), untested
    return Result(tables, (_METHODS,), (*chosen.notes, *notes), tuple(chosen.exclusions)), untested


def _tested(rates: Rates, members: BoolArray) -> tuple[pd.DataFrame, bool]:
    study = rates.study
    for who, rows in (("its people", members), ("the controls", study.is_control)):
        if (people := count_people(study, rates.rows & rows)) < FEWEST_DESCRIBED:
            have = f"{people or 'none'} of {who} {'has' if people < 2 else 'have'}"
            raise DesignError(f"{have} repeat scans to use, and it takes {FEWEST_DESCRIBED}")
    frame, is_adjusted = rates.against_controls(members)
    if frame["p_value"].isna().all():
        raise DesignError("too few people remain once site and the covariates are allowed for")
    return frame, is_adjusted
