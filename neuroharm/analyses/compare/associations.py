"""Each region against a clinical column, and whether a group difference changes with a covariate."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from neuroharm.analyses.compare.contrasts import Pair
from neuroharm.analyses.compare.differences import in_sds, standardized
from neuroharm.analyses.compare.testing import Tester, measured_in
from neuroharm.plugin import BoolArray, DesignError, Factor, FloatArray, Study, UsageError, listing
from neuroharm.plugin.linear import Estimate, indicators, regional_models
from neuroharm.plugin.stats import column_named

EVERYONE = "all"
FEWEST_PEOPLE = 10
_MOST_POINTS = 600


def partial_r(estimate: Estimate) -> FloatArray:
    t = estimate.value / estimate.pooled_se
    return t / np.sqrt(t**2 + estimate.residual_freedom)


def associations(
    study: Study, asked: str, tester: Tester, can_lead: BoolArray, rng: np.random.Generator
) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Over everyone and then within each group: the regions' rows, and the points of the clearest one."""
    name, values = column_named(study, asked, "--associate")
    if isinstance(values, Factor):
        text = [level for level in values.present if pd.isna(pd.to_numeric(level, errors="coerce"))]
        raise UsageError(
            f"--associate needs numbers, and {name} has the categories {listing(text or values.present)}. "
            f"Give --recode {name} OLD=NEW, where NEW is a number or n/a."
        )
    study = replace(study, covariates=tuple(other for other in study.covariates if other != name))
    known = ~np.isnan(values)
    rows = study.first_scans(known)
    if rows.sum() < FEWEST_PEOPLE or not np.ptp(values[rows]):
        raise DesignError(
            f"--associate needs {FEWEST_PEOPLE} people who vary in {name}, and {rows.sum()} have it."
        )
    scaled = (values - values[rows].mean()) / values[rows].std()
    groups = study.group[rows].present
    # A score that only the patients have says nothing of everyone.
    is_shared = len(groups) > 1 or len(study.group.present) <= 1
    samples = [(EVERYONE, rows, list(indicators(study.group, groups[1:]).T))] * is_shared
    for group in study.group.present if len(study.group.present) > 1 else ():
        label = f"group {group}" if group in (EVERYONE, "everyone") else group
        samples.append((label, study.first_scans(known & study.group.is_in(group)), []))
    for group, rows, terms in samples:
        if rows.sum() < FEWEST_PEOPLE:
            continue
        estimate, tests = tester.test(study, rows, [*terms, scaled], "r", partial_r)
        r = partial_r(estimate)
        # Fisher's z, as much wider as the robust error of the slope is than the plain one.
        se = estimate.se / estimate.pooled_se / np.sqrt(np.maximum(estimate.residual_freedom - 1, 1))
        low, high = np.tanh(
            np.arctanh(r.clip(-0.999999, 0.999999)) + np.outer([-1, 1], stdtrit(estimate.freedom, 0.975) * se)
        )
        who = {"variable": name, "group": group}
        frame = pd.DataFrame({**who, "region": study.region_names, "n": measured_in(study, rows), "r": r})
        p = np.where(can_lead, estimate.p_value, np.nan)
        points = pd.DataFrame()
        if not np.isnan(p).all():
            one = study.keep_regions(np.arange(len(p)) == np.nanargmin(p))
            points = _points(one, rows, scaled, terms, tester.curved, rng).assign(**who)
        yield frame.assign(ci_low=low, ci_high=high).join(tests), points


def _points(
    region: Study,
    rows: BoolArray,
    values: FloatArray,
    terms: list[FloatArray],
    curved: bool,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """An added-variable plot: both as residuals in SDs, so that no point shows anyone's own value."""
    rows = rows & ~np.isnan(region.values[:, 0])
    both = replace(
        region, values=np.column_stack([values, region.values]), regions=region.regions * 2, grid=None
    )
    (model,) = regional_models(both, rows, *terms, curved=curved)
    shown = rng.permutation(model.residuals()[np.argsort(region.person[rows])] / model.sd)[:_MOST_POINTS]
    return pd.DataFrame({"region": region.region_names[0], "x": shown[:, 0], "y": shown[:, 1]}).dropna()


def interaction(study: Study, pair: Pair, asked: str, tester: Tester) -> pd.DataFrame:
    """How much the pair's difference, in SDs, changes per unit of a covariate or between its two levels."""
    name, column = column_named(study, asked, "--interactions")
    if name not in study.covariates:
        raise UsageError(
            f"--interactions takes covariates ({listing(study.covariates) or 'none'}), not {name}."
        )
    if isinstance(column, Factor):
        if len(levels := column.present) != 2:
            raise UsageError(
                f"--interactions needs two levels of {name}, not {listing(levels)}. See --recode."
            )
        values, scale, unit = 1.0 * column.is_in(levels[1]), 1.0, f"{levels[1]} against {levels[0]}"
    else:
        values, scale = (column - column.mean()) / column.std(), column.std()
        unit = "per year" if name == "age" else "per unit"
    # A thickness takes no head size as a covariate, and a product without it would stand in for it.
    lacking = [values] * any(name not in block.covariates for block in study.blocks)
    terms = [*lacking, *pair.terms, *(term * values for term in pair.terms)]
    estimate, tests = tester.test(study, pair.rows, terms, "d", lambda own: in_sds(own) / scale)
    d, _, low, high = np.array(standardized(estimate)) / scale
    who = {"variable": name, "unit": unit, "group": pair.name, "region": study.region_names}
    n = measured_in(study, pair.members | pair.reference)
    return pd.DataFrame({**who, "n": n, "d": d, "ci_low": low, "ci_high": high}).join(tests)
