"""The ``gp-exact`` plugin."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from neuroharm.plugin import DesignError, Methods, NormativeModel, Study
from neuroharm.plugin.arrays import BoolArray, FloatArray, IntArray
from neuroharm.plugin.device import torch_device
from neuroharm.plugin.linear import CovariateCoder, indicators, missing_patterns
from neuroharm.plugin.normative import require_values
from neuroharm_plugins.references import NUNES

_MOST_SCANS = 2000
# Time grows about as regions x scans². This much is some ten minutes a fit on one core.
_MOST_KERNEL_CELLS = 100_000_000


class _Problem(NamedTuple):
    """Regions that share their inputs and their observed training scans."""

    regions: IntArray
    rows: BoolArray
    columns: BoolArray


@dataclass(eq=False, repr=False)
class ExactGaussianProcess(NormativeModel):
    """An exact GP per region, with an RBF kernel over the standardized covariates and site indicators."""

    steps: Annotated[int, Field(ge=1, description="Adam steps on the log evidence")] = 50
    device: Annotated[str, Field(description="The torch device, such as cpu or cuda")] = "cpu"

    holds_participant_data = True

    def learn(self, study: Study) -> None:
        study = _independent(study)
        _require_feasible(study)
        # Only now, so that a refusal does not wait for torch.
        from neuroharm_plugins.gp_exact.evidence import maximize_evidence

        device = torch_device(self.device)
        self.coder_ = CovariateCoder.of(study).to_state()
        self.fitted_sites_ = self.sites_
        self.inputs_, self.targets_ = self._inputs(study), self._targets(study)
        self.new_sites_: dict[str, tuple[FloatArray, FloatArray]] = {}
        self.hyperparameters_ = np.empty((4, len(study.regions)))
        for regions, rows, columns in self._problems(study, self.targets_):
            inputs, targets = self.inputs_[np.ix_(rows, columns)], self.targets_[np.ix_(rows, regions)]
            self.hyperparameters_[:, regions] = maximize_evidence(inputs, targets, self.steps, device)

    def learn_sites(self, study: Study) -> None:
        """A new site's scans are conditioned on its controls too, under the same hyperparameters."""
        for site in study.site.present:
            controls = _independent(study.take(study.site.is_in(site)))
            _require_few_scans(len(self.inputs_) + len(controls))
            self.new_sites_[site] = self._inputs(controls), self._targets(controls)

    def standardize(self, study: Study) -> FloatArray:
        mean, sd = self._predict(study)
        return (study.values - mean) / sd

    def unstandardize(self, study: Study, z: FloatArray) -> FloatArray:
        mean, sd = self._predict(study)
        return mean + sd * z

    def slope(self, study: Study) -> FloatArray:
        return 1 / self._predict(study)[1]

    def _predict(self, study: Study) -> tuple[FloatArray, FloatArray]:
        """The mean, and the denominator of Eq. 1 in Nunes et al. (2020)."""
        from neuroharm_plugins.gp_exact.evidence import predict

        new, moments = self._inputs(study), np.empty((2, *study.values.shape))
        device, added = torch_device(self.device), study.site.codes_in(list(self.new_sites_))
        for code in np.unique(added):
            inputs, targets, scans = self.inputs_, self.targets_, np.flatnonzero(added == code)
            if code >= 0:
                more = list(self.new_sites_.values())[code]
                inputs, targets = np.vstack([inputs, more[0]]), np.vstack([targets, more[1]])
            for regions, rows, columns in self._problems(study, targets):
                moments[:, scans[:, None], regions] = predict(
                    inputs[np.ix_(rows, columns)],
                    targets[np.ix_(rows, regions)],
                    self.hyperparameters_[:, regions],
                    new[np.ix_(scans, columns)],
                    device,
                )
        mean, sd = self.moments_
        return mean + sd * moments[0], sd * np.sqrt(moments[1])

    def _inputs(self, study: Study) -> FloatArray:
        """The last column marks any other site, so that all sites are equally far apart."""
        sites = indicators(study.site, self.fitted_sites_)
        return np.column_stack([CovariateCoder(**self.coder_).matrix(study), sites, 1 - sites.sum(axis=1)])

    def _targets(self, study: Study) -> FloatArray:
        return (study.values - self.moments_[0]) / self.moments_[1]

    def _problems(self, study: Study, targets: FloatArray) -> Iterator[_Problem]:
        applies = CovariateCoder(**self.coder_).applies(study, self.inputs_.shape[1])
        for block in study.blocks:
            for rows, regions in missing_patterns(targets[:, block.regions]):
                yield _Problem(block.regions[regions], rows, applies[:, block.regions[0]])

    def methods(self) -> Methods:
        return Methods(
            "As in Nunes et al. (2020), each region was modelled by an exact Gaussian process "
            "(GPyTorch; Gardner et al. 2018), here with an RBF kernel over the covariates and site, and "
            f"hyperparameters from {self.steps} Adam steps on the log evidence.",
            (
                NUNES,
                "Gardner JR, Pleiss G, Bindel D, Weinberger KQ, Wilson AG (2018). GPyTorch: blackbox "
                "matrix-matrix Gaussian process inference with GPU acceleration. NeurIPS 31.",
            ),
        )


def _independent(study: Study) -> Study:
    """The noise is independent, so a person's later scans at a site would pass for more people."""
    return study.take(study.first_scans(per_site=True))


def _require_few_scans(n_scans: int) -> None:
    if n_scans > _MOST_SCANS:
        raise DesignError(
            f"gp-exact takes at most {_MOST_SCANS:,} control scans, and these are {n_scans:,}. "
            "Use gp, whose time is linear in scans."
        )


def _require_feasible(study: Study) -> None:
    _require_few_scans(len(study))
    if len(study.regions) * max(len(study), 100) ** 2 > _MOST_KERNEL_CELLS:
        raise DesignError(
            f"gp-exact would need hours for {len(study):,} control scans x {len(study.regions):,} regions. "
            "Use gp, which fits all regions at once."
        )
    require_values(study)
