"""Shuffles the labels of one patient group and the controls, among comparable people."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.analyses.heterogeneity.sampling import Families
from neuroharm.plugin import SEX, Factor, FloatArray, IntArray, Study
from neuroharm.plugin.arrays import BoolArray
from neuroharm.plugin.linear import CovariateCoder, least_squares, site_sums
from neuroharm.plugin.stats import scans_only, strata_of

_FAMILIES_PER_STRATUM = 6


@dataclass(frozen=True, eq=False)
class Shuffler:
    """Labels stay in their places, and people move between the places.

    People of one site, sex or age share the model's error there, which looks like a shared pattern, and so do
    relatives. So a family only changes places with one of the same size, sites and sexes, and with a similar
    propensity to be patients. Relatives of one site and sex also change places with each other.
    """

    families: Families
    stratum: IntArray
    """Of each family, in rising order."""
    sibship: IntArray
    """Of each place, in rising order: one number for the relatives of one site and sex."""
    is_patient: BoolArray
    """Of each place."""
    can_shuffle: bool
    """Whether any patient can change places with a control."""

    @classmethod
    def of(cls, study: Study) -> Self:
        people = scans_only(study)
        sex = people.columns[SEX] if SEX in people.covariates else np.zeros(len(people))
        sex_codes = sex.codes if isinstance(sex, Factor) else np.unique(sex, return_inverse=True)[1]
        cell = strata_of(people.site.codes, sex_codes)
        family = np.unique(people.family, return_inverse=True)[1]
        propensity = np.bincount(family, _propensity(people, cell)) / np.bincount(family)
        stratum = _banded(_make_up(family, cell), propensity)[family]
        order = np.lexsort((people.person, cell, family, stratum))
        stratum, family, cell = stratum[order], family[order], cell[order]
        is_patient = ~people.is_control[order]
        families, pool = Families.of(order, study.family), strata_of(stratum, cell)
        return cls(
            families,
            stratum[families.starts],
            np.cumsum(np.diff(family * (cell.max() + 1) + cell, prepend=-1) != 0),
            is_patient,
            bool(np.isin(pool[is_patient], pool[~is_patient]).any()),
        )

    def groups(self, rng: np.random.Generator | None) -> tuple[IntArray, IntArray]:
        """The rows of the controls and of the patients after a shuffle. Without ``rng``, the true ones."""
        rows = self.families.rows
        if rng:
            rows = self.families.members(np.argsort(self.stratum + rng.random(len(self.stratum))))
            if self.sibship[-1] < len(rows):
                rows = rows[np.argsort(self.sibship + rng.random(len(rows)))]
        return rows[~self.is_patient], rows[self.is_patient]


def _propensity(people: Study, cell: IntArray) -> FloatArray:
    """The weighted sum of covariates that best tells patients from controls of their site and sex."""
    names = [name for name in people.covariates if name != SEX]
    if not names or not people.has_covariates.any():
        return np.zeros(len(people))
    design = np.nan_to_num(CovariateCoder.of(people.take(people.has_covariates), names).matrix(people))
    centred = design - site_sums(cell, cell.max() + 1, 1 / np.bincount(cell)[cell], design)[cell]
    weights = least_squares(centred, np.where(people.is_control, 0.0, 1.0)[:, None])[:, 0]
    # Rounded, so that people with the same covariates have exactly the same propensity.
    return (design @ (weights / (np.abs(weights).max(initial=0) or 1.0))).round(9)


def _make_up(family: IntArray, cell: IntArray) -> IntArray:
    """For each family, one number for how many members it has in each cell."""
    order, sizes = np.lexsort((cell, family)), np.bincount(family)
    members = np.full((len(sizes), sizes.max()), -1)
    members[np.arange(sizes.max()) < sizes[:, None]] = cell[order]
    return strata_of(*members.T)


def _banded(kind: IntArray, score: FloatArray) -> IntArray:
    """Cuts each kind into strata of neighbours in ``score``. Equal scores are never parted."""
    key = strata_of(kind, np.unique(score, return_inverse=True)[1])
    sizes = np.bincount(kind)
    rank = np.searchsorted(np.sort(key), key) - (np.cumsum(sizes) - sizes)[kind]
    bands = np.maximum(1, np.round(sizes / _FAMILIES_PER_STRATUM)).astype(np.intp)
    return strata_of(kind, rank * bands[kind] // sizes[kind])
