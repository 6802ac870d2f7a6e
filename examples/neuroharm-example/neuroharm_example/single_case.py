import numpy as np
from scipy import stats

from neuroharm.plugin import DesignError, FloatArray, Methods, NormativeModel, Study
from neuroharm.plugin.linear import CovariateCoder, indicators, least_squares


class SingleCase(NormativeModel):
    def learn(self, study: Study) -> None:
        # The effect of a site of under five controls would give them away, so it counts as unseen.
        study = study.take(~study.site.is_in(*self.small_sites_))
        if not len(study):
            raise DesignError("single-case needs a site with five controls.")
        self.sites_ = study.site.present
        self.coder_ = CovariateCoder.of(study).to_state()
        design = self.design(study)
        self.freedom_ = np.isfinite(study.values).sum(axis=0) - np.linalg.matrix_rank(design)
        if self.freedom_.min() < 2:
            raise DesignError("single-case needs more controls than sites and covariates.")
        self.slopes_ = least_squares(design, study.values)
        self.variance_ = np.nansum((study.values - design @ self.slopes_) ** 2, axis=0) / self.freedom_
        self.inverse_gram_ = np.linalg.pinv(design.T @ design)

    def standardize(self, study: Study) -> FloatArray:
        design = self.design(study)
        leverage = np.sum(design @ self.inverse_gram_ * design, axis=1, keepdims=True)
        t = (study.values - design @ self.slopes_) / np.sqrt(self.variance_ * (1 + leverage))
        return np.sign(t) * stats.norm.isf(stats.t.sf(np.abs(t), self.freedom_).clip(min=1e-300))

    def design(self, study: Study) -> FloatArray:
        # With an intercept beside the sites, a site that was never seen gets about their average.
        covariates = CovariateCoder(**self.coder_).matrix(study)
        return np.column_stack([np.ones(len(study)), indicators(study.site, self.sites_), covariates])

    def methods(self) -> Methods:
        return Methods("Each scan's regression residual was referred to Student's t and converted to z.")
