"""Takes site and covariates out of one fold's measures, in a way that leaves a classifier nothing of them.

Slopes that are fitted to the controls have errors that training and held-out patients share. Where patients
are older, a classifier learns age through those errors. Slopes that are fitted to all the training people,
without their groups, leave residuals that are unrelated to the errors.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from neuroharm.analyses.classify.design import StudyDesign
from neuroharm.analyses.classify.trends import Covariates, TrendFit
from neuroharm.plugin import BoolArray, FloatArray, IntArray
from neuroharm.plugin.linear import LinearModel, NormalEquations

_ROUNDING = 1e-10
"""A spread that is this share of a region's largest value is only rounding."""


@dataclass(frozen=True, eq=False)
class SiteCentring:
    """Subtracts each site's mean, and puts 0 in the cells that are not ``known``."""

    site: IntArray
    members: csr_array
    """Sites x scans: who counts in the mean."""
    counts: FloatArray
    """Sites x regions: the members' known cells."""

    @classmethod
    def of(cls, site: IntArray, known: BoolArray, is_member: BoolArray) -> Self:
        members = csr_array((is_member.astype(np.float64), (site, np.arange(len(site)))))
        return cls(site, members, members @ known)

    def known_in(self, values: FloatArray) -> BoolArray:
        return ~np.isnan(values) & (self.counts > 0)[self.site]

    def __call__(self, values: FloatArray, known: BoolArray) -> FloatArray:
        centred = np.where(known, values, 0.0)
        centred -= (self.members @ centred / np.maximum(self.counts, 1))[self.site]
        centred *= known
        return centred


@dataclass(frozen=True, eq=False)
class Adjustment:
    """One fold's regression, less the measures: what is the same in every resample is worked out once."""

    covariates: Covariates
    training: IntArray
    terms: FloatArray
    """Training people x (the covariates' lines, then being in one of the two groups)."""
    inverses: FloatArray
    """Regions x terms x terms: the inverse Gram matrices, which differ where cells are missing."""
    trend_fit: TrendFit
    centre_training: SiteCentring
    centre_everyone: SiteCentring
    disease_gain: FloatArray
    """Diseases x training people: gives each disease's difference from the controls, within sites."""
    disease_shares: FloatArray
    """Scans x diseases: the share of the training people at each scan's site."""
    least_sd: FloatArray

    @classmethod
    def of(cls, design: StudyDesign, covariates: Covariates, is_training: BoolArray) -> Self:
        study, training = design.study, np.flatnonzero(is_training)
        labels, sites = design.labels[training], study.site[training].present
        site = study.site.codes_in(sites)
        # Two diseases may share an effect, which is not age's just because all patients are older.
        terms = np.column_stack([covariates.lines[training], labels >= 0])
        model = LinearModel(study.values[training], terms, site[training])
        inverses = np.zeros((len(study.regions), terms.shape[1], terms.shape[1]))

        def keep_inverse(equations: NormalEquations) -> FloatArray:
            inverses[equations.regions] = model.inverse(equations.gram)
            return equations.moments

        model.solve(keep_inverse)

        # A held-out site's diagnoses are unknown, so it is centred on all its people.
        is_new = site < 0
        known = ~np.isnan(study.values) & (is_new[:, None] | (model.counts > 0)[site])
        has_disease = (labels[:, None] == [0, 1]) & ~study.is_control[training, None]
        diseases = LinearModel(np.empty((len(training), 0)), has_disease.astype(np.float64), site[training])
        return cls(
            covariates,
            training,
            terms,
            inverses,
            TrendFit.of(model, covariates.trends[training], covariates.kinds),
            SiteCentring.of(site[training], known[training], is_training[training]),
            SiteCentring.of(study.site.codes, known, is_training | is_new),
            diseases.inverse(diseases.gram) @ diseases.centred.T,
            np.where(is_new[:, None], 0.0, diseases.design_means[site]),
            _ROUNDING * np.abs(np.nan_to_num(model.values)).max(axis=0),
        )

    def __call__(self, values: FloatArray) -> FloatArray:
        """Scans x regions, in training SDs from what is expected of a control. A missing cell becomes 0."""
        known = self.centre_everyone.known_in(values)
        learnt = known[self.training]
        own = self.centre_training(values[self.training], learnt)
        slopes = np.einsum("rij,jr->ir", self.inverses, self.terms.T @ own)
        own -= self.centre_training(self.terms @ slopes, learnt)
        trends = self.trend_fit.slopes(own, self._scale(own) / np.sqrt(len(own)))
        slopes -= self.trend_fit.overlap @ trends

        expected = self.covariates.trends @ trends
        expected += self.covariates.lines @ slopes[:-1]
        features = self.centre_everyone(np.subtract(values, expected, out=expected), known)
        # A site's mean holds its share of each disease. Put back, it leaves every site's controls near zero.
        features += self.disease_shares @ (self.disease_gain @ features[self.training])
        features *= known
        own = features[self.training]
        features *= self._scale(own - own.mean(axis=0))
        return features

    def _scale(self, deviations: FloatArray) -> FloatArray:
        """One over each region's SD, or 0 where it is constant."""
        sd = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / len(deviations))
        return 1 / np.where(sd > self.least_sd, sd, np.inf)
