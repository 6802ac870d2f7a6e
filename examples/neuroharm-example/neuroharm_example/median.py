import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neuroharm.plugin import BoolArray, FloatArray, Harmonizer, Methods, Study
from neuroharm.plugin.linear import CovariateCoder, indicators, least_squares
from neuroharm.plugin.site_privacy import keep_site_rows


class Median(Harmonizer):
    def learn(self, study: Study) -> None:
        covariates = CovariateCoder.of(study).matrix(study)
        design = np.hstack([covariates, indicators(study.site, self.sites_)])
        slopes = least_squares(design, study.values)[: covariates.shape[1]]
        adjusted = pd.DataFrame(study.values - covariates @ slopes)
        medians = adjusted.groupby(self.site_rows(study)).median()
        # Offsets that sum to zero over all sites would give away a small one, which the file leaves out.
        is_large = ~np.isin(self.sites_, self.small_sites_)
        centre = (medians[is_large] if is_large.any() else medians).mean()
        # A site gets no offset in a region that all its controls lack.
        self.offsets_ = (medians - centre).fillna(0.0).to_numpy()
        self.spread_ = adjusted.std().to_numpy()

    def drop_sites(self, keep: BoolArray) -> None:
        keep_site_rows(self, keep, "offsets_")

    def harmonize(self, study: Study) -> FloatArray:
        return study.values - self.offsets_[self.site_rows(study)]

    def methods(self) -> Methods:
        return Methods("Each site's median among controls, adjusted for the covariates, was subtracted.")

    def figures(self) -> dict[str, Figure]:
        figure = Figure(figsize=(6, 3))
        axes = figure.subplots()
        axes.boxplot((self.offsets_ / self.spread_).T, tick_labels=self.sites_)
        axes.set_ylabel("Offset (SD of controls)")
        return {"Median offsets of each site, over regions": figure}
