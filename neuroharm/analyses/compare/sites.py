"""One pair of groups at each site alone, by the convention of the ENIGMA consortium."""

from typing import NamedTuple

import numpy as np

from neuroharm.analyses.compare.contrasts import Pair
from neuroharm.plugin import FloatArray, Study
from neuroharm.plugin.linear import CovariateCoder, LinearModel, last_slope
from neuroharm.plugin.stats import ratio

FEWEST_PER_GROUP = 3
# Below this, t has so heavy a tail that d's usual error means little.
_LEAST_FREEDOM = 4


class SiteEffects(NamedTuple):
    """Sites x regions, with NaN for d and its error where a site has too few people."""

    sites: tuple[str, ...]
    n: FloatArray
    n_controls: FloatArray
    d: FloatArray
    se: FloatArray


def site_effects(study: Study, pair: Pair) -> tuple[SiteEffects, FloatArray]:
    """The sites' effects, and each region's ratio of the group's SD to the reference's within sites."""
    compared = pair.members | pair.reference
    fewest = np.minimum(study.site[pair.members].counts, study.site[pair.reference].counts)
    codes = np.flatnonzero(fewest >= FEWEST_PER_GROUP)
    cells = np.full((6, len(codes), len(study.regions)), np.nan)
    people, is_member = study.take(compared), pair.members[compared]
    coder = CovariateCoder.of(people)
    design = np.column_stack([coder.matrix(people), is_member])
    applies = coder.applies(study, design.shape[1])
    for index, code in enumerate(codes):
        rows = np.flatnonzero(people.site.codes == code)
        model = LinearModel(people.values[rows], design[rows], np.zeros_like(rows), applies=applies)
        cells[:, index] = _one_site(model, people.family[rows])
    n, n_controls, d, se, variance, reference_variance = cells
    # A Mantel-Haenszel ratio: the sites' own spreads cancel, however the groups are spread over them.
    weights = np.where(np.isnan(d), 0, ratio(n * n_controls, n + n_controls))
    spread = np.sqrt(ratio(*(np.nansum(weights * own, axis=0) for own in (variance, reference_variance))))
    return SiteEffects(tuple(study.site.levels[code] for code in codes), n, n_controls, d, se), spread


def _one_site(model: LinearModel, family: np.ndarray) -> list[FloatArray]:
    """d from the group's t, and its error (Nakagawa and Cuthill 2007), then both groups' variances."""
    estimate = last_slope(model, robust=False)
    sides, residuals = np.stack([model.design[:, -1], 1 - model.design[:, -1]]), model.residuals()
    (n, n_controls) = counts = sides @ ~np.isnan(residuals)
    total, pairs = n + n_controls, np.maximum(n * n_controls, 1)
    is_enough = (counts.min(axis=0) >= FEWEST_PER_GROUP) & (estimate.residual_freedom >= _LEAST_FREEDOM)
    d = np.where(
        is_enough,
        estimate.value / estimate.pooled_se * total / np.sqrt(pairs * estimate.residual_freedom),
        np.nan,
    )
    se = np.sqrt(total / pairs + ratio(d**2, 2 * (total - 2)))
    if len(np.unique(family)) < len(family):
        # Relatives are fewer independent people. The error grows as the jackknife's does over families.
        se *= last_slope(model, clusters=family).se / last_slope(model).se
    return [n, n_controls, d, se, *ratio(sides @ np.nan_to_num(residuals) ** 2, counts - 1)]
