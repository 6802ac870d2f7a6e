"""Control scans as a fit wants them: sorted by site, each person counting once and gross values less."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from neuroharm.plugin import BoolArray, FloatArray, IntArray, Study
from neuroharm.plugin.linear import constant_cells, site_sums, visit_weights
from neuroharm.plugin.normative import person_weights
from neuroharm.plugin.stats import median
from neuroharm_plugins.gp.arrays import Array

_FULL_TRUST_SDS = 2.7

FEWEST_PEOPLE = 2
"""From one person, a site's effects would be that person's own deviations, so they are not kept."""


@dataclass(frozen=True, eq=False)
class SortedScans:
    study: Study
    order: IntArray
    sites: IntArray
    """Each sorted scan's position among the sites present."""
    person: IntArray
    shares: FloatArray
    """One over the person's number of scans."""
    visits: FloatArray
    """One over the person's number of scans at that site."""
    first: BoolArray
    """One scan per person, for the medians that a fit starts from."""

    @classmethod
    def of(cls, study: Study) -> Self:
        sites = study.site.codes_in(study.site.present)
        order = np.argsort(sites, kind="stable")
        per_scan: list[Any] = [
            sites,
            study.person,
            person_weights(study),
            visit_weights(study),
            study.is_first_scan,
        ]
        return cls(study, order, *(column[order] for column in per_scan))

    @property
    def n_sites(self) -> int:
        return int(self.sites[-1]) + 1

    @property
    def spans(self) -> list[slice]:
        """Each site's scans."""
        return [
            slice(*ends) for ends in pairwise(np.searchsorted(self.sites, range(self.n_sites + 1)).tolist())
        ]

    def sample(self, step: int, least: int) -> IntArray:
        """The scans of every ``step``-th person of each site, and of its first ``least``, by id."""
        visit = np.unique(self.sites * (self.person.max() + 1) + self.person, return_inverse=True)[1]
        rank = (
            visit - np.minimum.reduceat(visit, np.searchsorted(self.sites, range(self.n_sites)))[self.sites]
        )
        return np.flatnonzero((rank % step == 0) | (rank < least))

    def cells(self, regions: IntArray) -> FloatArray:
        """Regions x scans. Where a region is constant in one site and varies in others, it is missing."""
        values = self.study.values[np.ix_(self.order, regions)]
        constant = ~np.isnan(constant_cells(self.sites, self.n_sites, values))
        if constant.any():
            stuck = constant[self.sites]
            varied = np.sum(~stuck & ~np.isnan(values), axis=0) > FEWEST_PEOPLE
            values[stuck & varied] = np.nan
        return np.ascontiguousarray(values.T)

    def site_medians(self, cells: FloatArray) -> FloatArray:
        """Regions x sites, of regions x scans. They are 0 where no one's first scan has a value."""
        medians = np.zeros((len(cells), self.n_sites))
        for site, span in enumerate(self.spans):
            if (first := self.first[span]).any():
                medians[:, site] = median(cells[:, span].compress(first, axis=1), axis=1)
        return np.nan_to_num(medians)

    def people(self, present: BoolArray) -> FloatArray:
        """Regions x sites: how many people have one of these regions x scans."""
        return site_sums(self.sites, self.n_sites, self.visits, present.T.astype(np.float64)).T.round(6)


def measure_groups(study: Study, regions: IntArray, among: BoolArray | bool = True) -> list[IntArray]:
    """Positions in ``regions``, by measure. A site's or a person's effect is mostly common to one measure."""
    measures = np.array([study.regions[region].measure or "" for region in regions])
    groups = (np.flatnonzero((measures == measure) & among) for measure in np.unique(measures))
    return [group for group in groups if len(group)]


def trust(squared_z: Array) -> Array:
    """A value's weight. It falls as z⁻⁴, so a far value's pull on both mean and variance goes to zero."""
    ratio = _FULL_TRUST_SDS**2 / squared_z.clip(min=_FULL_TRUST_SDS**2)
    return ratio * ratio
