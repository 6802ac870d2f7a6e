"""The ``gp`` plugin."""

from dataclasses import dataclass

import numpy as np

from neuroharm.plugin import Harmonizer, NormativeModel
from neuroharm_plugins.gp.basis import Basis
from neuroharm_plugins.gp.fitting import fit
from neuroharm_plugins.gp.norms import Norms


@dataclass(eq=False, repr=False)
class GaussianProcess(NormativeModel, Harmonizer):
    device: str = "cpu"

    def learn(self, study):
        study = study.take(np.argsort(study.site.codes, kind="stable"))
        sites = study.site.codes_in(self.sites_)
        shares = 1 / np.bincount(study.person)[study.person]
        self.norms_ = []
        for block in study.blocks:
            basis = Basis.of(study, block.covariates, self.ranges_)
            self.norms_.append(Norms(block.regions, basis, *fit(study.values.T[block.regions], basis.for_mean(study), basis.for_spread(study), sites, len(self.sites_), shares, slice(None), self.device)))

    def learn_sites(self, study):
        study = study.take(np.argsort(study.site.codes, kind="stable"))
        shares = 1 / np.bincount(study.person)[study.person]
        self.norms_ = [n.with_sites(study, study.site.codes_in(study.site.present), len(study.site.present), shares) for n in self.norms_]

    def _convert(self, what, study, cells):
        out = np.empty(cells.shape)
        for norms in self.norms_:
            norms.convert(what, study, study.site.codes_in(self.sites_) % (len(self.sites_) + 1), cells, out)
        return out

    def standardize(self, study):
        return self._convert("z", study, study.values)

    def unstandardize(self, study, z):
        return self._convert("values", study, z)

    def slope(self, study):
        return self._convert("slope", study, study.values)

    def harmonize(self, study):
        return self._convert("harmonized", study, study.values)

    def get_state(self):
        return {**super().get_state(), "norms_": [n.to_state() for n in self.norms_]}

    def set_state(self, state):
        super().set_state({**state, "norms_": [Norms.from_state(n) for n in state["norms_"]]})
