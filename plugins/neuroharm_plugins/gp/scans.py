"""Control scans as a fit wants them: sorted by site, with each person counting once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray, IntArray, Study
from neuroharm.plugin.within_sites import constant_cells, site_sums, visit_weights

FEWEST_PEOPLE = 2
"""From one person, a site's effects would be that person's own deviations, so they are not kept."""


@dataclass(frozen=True, eq=False)
class Scans:
    study: Study
    order: IntArray
    sites: IntArray
    """Each sorted scan's position among the sites present."""
    person: IntArray
    shares: FloatArray
    """One over the person's number of scans."""
    visits: FloatArray
    """One over the person's number of scans at that site."""

    @classmethod
    def of(cls, study: Study) -> Self:
        sites = study.site.codes_in(study.site.present)
        order = np.argsort(sites, kind="stable")
        person = study.person[order]
        return cls(
            study, order, sites[order], person, 1 / np.bincount(person)[person], visit_weights(study)[order]
        )

    @property
    def n_sites(self) -> int:
        return int(self.sites[-1]) + 1

    def cells(self, regions: IntArray) -> FloatArray:
        """Regions x scans. Where a region is constant in one site and varies in others, it is missing."""
        values = self.study.values[np.ix_(self.order, regions)]
        constant = ~np.isnan(constant_cells(self.sites, self.n_sites, values))
        if constant.any():
            stuck = constant[self.sites]
            varied = np.sum(~stuck & ~np.isnan(values), axis=0) > FEWEST_PEOPLE
            values[stuck & varied] = np.nan
        return np.ascontiguousarray(values.T)

    def people(self, present: np.ndarray) -> FloatArray:
        """Regions x sites: how many people have one of these regions x scans."""
        return site_sums(self.sites, self.n_sites, self.visits, present.T.astype(np.float64)).T.round(6)
