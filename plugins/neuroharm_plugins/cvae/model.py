"""The ``cvae`` plugin."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
import torch
from pydantic import Field

from neuroharm.plugin import BoolArray, DesignError, Factor, FloatArray, IntArray, Methods, Study, count
from neuroharm.plugin.device import torch_device
from neuroharm.plugin.linear import CovariateCoder
from neuroharm.plugin.normative import NormativeModel
from neuroharm.plugin.site_privacy import at_exposed_site, with_lone_levels_merged
from neuroharm.plugin.stats import people_at_site, shuffled_ranks
from neuroharm_plugins.cvae.baseline import Baseline
from neuroharm_plugins.cvae.deviance import Deviations, deviations, noise_variance
from neuroharm_plugins.cvae.likelihoods import LIKELIHOODS, is_proportion
from neuroharm_plugins.cvae.networks import ConvolutionalVae, DenseVae, Vae
from neuroharm_plugins.cvae.skew import Unskew
from neuroharm_plugins.cvae.training import Schedule, Tensors, train
from neuroharm_plugins.references import NUNES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_PEOPLE, _FEWEST_AT_A_SITE = 10, 2
_IMAGE_LATENT, _IMAGE_WIDTH = 8, 16
_TABLE_LATENT, _TABLE_WIDTH = 32, 64
_PARTS: dict[str, type] = {"coder_": CovariateCoder, "baseline_": Baseline, "unskew_": Unskew}
_REFERENCES = (
    "Kingma DP, Welling M (2014). Auto-encoding variational Bayes. International Conference on Learning "
    "Representations.",
    NUNES,
)


@dataclass(eq=False, repr=False)
class ConditionalVae(NormativeModel):
    """A variational autoencoder of controls. A region's z is its distance from the scan's reconstruction."""

    latent: Annotated[
        int | None,
        Field(ge=1, description="Latent dimensions. Default: 8 for images, up to 32 for tables"),
    ] = None
    width: Annotated[
        int | None,
        Field(ge=1, description="Hidden units for tables (default 64), first channels for images (16)"),
    ] = None
    likelihood: Annotated[
        Literal["auto", "gaussian", "bernoulli"],
        Field(description="auto: bernoulli for images whose values lie from 0 to 1, otherwise gaussian"),
    ] = "auto"
    epochs: Annotated[int, Field(ge=1, description="Most passes over the controls")] = 200
    patience: Annotated[int, Field(ge=1, description="Stop after this many epochs without gain")] = 10
    held_back: Annotated[
        float, Field(gt=0, le=0.5, description="Share of controls that decide when to stop, and scale z")
    ] = 0.15
    batch_size: Annotated[int, Field(ge=1, description="Scans per step")] = 64
    learning_rate: Annotated[float, Field(gt=0, description="Adam's step size")] = 1e-3
    samples: Annotated[int, Field(ge=2, description="Posterior samples per reconstruction")] = 16
    seed: Annotated[int, Field(ge=0, description="Seed of the weights, the batches and the samples")] = 0
    device: Annotated[str, Field(description="The torch device, such as cpu or cuda")] = "cpu"

    def learn(self, study: Study) -> None:
        device = torch_device(self.device)
        study = study.take(np.lexsort((study.visit, study.person)))
        back = self._held_back(study)
        # Controls who are in the centre but in no saved offset could be read from the gap.
        shared = (people_at_site(study, ~back) >= _FEWEST_AT_A_SITE) & ~at_exposed_site(
            study, study.is_control
        )
        fitted, held_back = study.take(~back & shared), study.take(back)
        self.likelihood_: str = self.likelihood
        if self.likelihood == "auto":
            self.likelihood_ = "bernoulli" if study.grid and is_proportion(study.values) else "gaussian"
        # The network sees a table's regions by name, so that their order in the input changes nothing.
        self.order_: IntArray = (
            np.arange(len(study.regions)) if study.grid else np.argsort(study.region_names)
        )
        self.latent_ = self.latent or (_IMAGE_LATENT if study.grid else _table_latent(*fitted.values.shape))
        self.coder_ = CovariateCoder.of(with_lone_levels_merged(fitted))
        self.baseline_ = Baseline.fit(*self._linked(fitted), [study.region_names[i] for i in self.order_])
        self.learn_sites(study.take(~back))
        likelihood = LIKELIHOODS[self.likelihood_]
        self.unskew_ = Unskew.fit(self._residuals(fitted)) if likelihood.standardized else None

        scans = self._scans(fitted)
        network = self._new_network()
        network.initialize(torch.Generator().manual_seed(self.seed))
        network.level.data = likelihood.output_for(scans.targets.nanmean(0).nan_to_num())
        if isinstance(network, DenseVae) and likelihood.standardized:
            network.start_from_pca(likelihood.capped(scans.targets.nan_to_num()))
        schedule = Schedule(self.epochs, self.patience, self.batch_size, self.learning_rate)
        self.losses_ = train(
            network.to(device), likelihood, scans, self._scans(held_back), schedule, self.seed
        )
        self.weights_ = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}

        new = self._deviations(held_back).residuals / np.sqrt(self.baseline_.inflation(held_back.site))
        self.noise_ = noise_variance(self._deviations(fitted).residuals, new)

    def learn_sites(self, study: Study) -> None:
        # The offset of a site with one person would give that person's measures away in a saved model.
        people = study.site[study.first_scans(per_site=True)].counts
        names = [
            name for name, count in zip(study.site.levels, people, strict=True) if count >= _FEWEST_AT_A_SITE
        ]
        self.baseline_ = self.baseline_.with_sites(*self._linked(study), names)
        self.sites_ = self.baseline_.sites

    def adapt(self, data: Study | pd.DataFrame) -> Self:
        """A new model that also knows each new site with at least two controls in ``data``."""
        adapted = super().adapt(data)
        adapted.sites_ = adapted.baseline_.sites
        return adapted

    def drop_sites(self, keep: BoolArray) -> None:
        self.sites_, old = tuple(compress(self.sites_, keep)), self.baseline_
        self.baseline_ = replace(old, sites=self.sites_, offsets=old.offsets[keep], counts=old.counts[keep])

    def standardize(self, study: Study) -> FloatArray:
        residuals, posterior_variance = self._deviations(study)
        z = residuals / np.sqrt(posterior_variance + self.noise_ * self.baseline_.inflation(study.site))
        return z[:, np.argsort(self.order_)]

    def _held_back(self, study: Study) -> BoolArray:
        """Families at even steps through the shuffled sites. Each site keeps two to learn it from."""
        site, rank, sizes = shuffled_ranks(study.family, study.site.codes, np.random.default_rng(self.seed))
        place = site * sizes.max() + rank
        spare = np.unique(place[rank >= _FEWEST_AT_A_SITE])
        if sizes.sum() < _FEWEST_PEOPLE or len(spare) < 2:
            raise DesignError(
                f"cvae needs at least {_FEWEST_PEOPLE} unrelated controls, and a site with four or more, "
                f"but has {sizes.sum()} at {count(int(np.sum(sizes > 0)), 'site')}. Use --normative-model gp."
            )
        n = int(np.clip(round(self.held_back * sizes.sum()), 2, len(spare)))
        return np.isin(place, spare[np.arange(n) * len(spare) // n])

    def _linked(self, study: Study) -> tuple[FloatArray, FloatArray, Factor]:
        values = LIKELIHOODS[self.likelihood_].link(study.values[:, self.order_])
        return values, self.coder_.matrix(study), study.site

    def _residuals(self, study: Study) -> FloatArray:
        """The measures without their linear covariate effects and site offsets."""
        values, covariates, site = self._linked(study)
        values = values - self.baseline_.effects(covariates, site)
        standardized = LIKELIHOODS[self.likelihood_].standardized
        return (values - self.baseline_.centre) / self.baseline_.scale if standardized else values

    def _scans(self, study: Study) -> Tensors:
        """What the network sees."""
        targets = LIKELIHOODS[self.likelihood_].inverse_link(self._residuals(study))
        parts = self.unskew_(targets) if self.unskew_ else targets, self.coder_.matrix(study)
        return Tensors(*(torch.from_numpy(part).float() for part in parts))

    def _new_network(self) -> Vae:
        grid, n_covariates = self.schema_.grid, len(self.coder_.mean)
        # Making layers draws from torch's global generator, which belongs to the caller.
        with torch.random.fork_rng(devices=[]):
            if grid:
                return ConvolutionalVae(grid.mask, n_covariates, self.latent_, self.width or _IMAGE_WIDTH)
            return DenseVae(len(self.order_), n_covariates, self.latent_, self.width or _TABLE_WIDTH)

    def _deviations(self, study: Study) -> Deviations:
        network = self._new_network()
        network.load_state_dict({name: torch.tensor(array) for name, array in self.weights_.items()})
        network.to(torch_device(self.device))
        return deviations(network, LIKELIHOODS[self.likelihood_], self._scans(study), self.samples, self.seed)

    def get_state(self) -> dict[str, Any]:
        parts = {name: vars(part) for name in _PARTS if (part := getattr(self, name))}
        return {**super().get_state(), **parts}

    def set_state(self, state: Mapping[str, Any]) -> None:
        parts = {name: kind(**state[name]) for name, kind in _PARTS.items() if state[name]}
        super().set_state({**state, **parts})

    def figures(self) -> Mapping[str, "Figure"]:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(5, 3), layout="constrained")
        axes = figure.subplots()
        axes.plot(np.arange(1, len(self.losses_) + 1), self.losses_, label=["Fitted controls", "Held back"])
        axes.set(xlabel="Epoch", ylabel="Negative ELBO per scan")
        axes.legend(frameon=False)
        return {"Training of the autoencoder. The epoch with the lowest held-back loss was kept.": figure}

    def methods(self) -> Methods:
        kind = "a variational autoencoder (Kingma and Welling, 2014; Nunes et al., 2020)"
        if hasattr(self, "latent_"):
            layers = "convolutional" if self.schema_.grid else "dense"
            outputs = LIKELIHOODS[self.likelihood_].description
            kind += f" with {layers} layers, {self.latent_} latent dimensions and {outputs} outputs"
        text = (
            f"Normal variation was modelled by {kind}, conditioned on the covariates and site. "
            f"{self.held_back:.0%} of the training controls were held back, to stop training and to scale "
            "the reconstruction errors into z-scores."
        )
        return Methods(text, _REFERENCES)


def _table_latent(n_scans: int, n_regions: int) -> int:
    """Enough for what pairs of regions share, too few to copy one, and no more than the scans support."""
    return max(1, min(_TABLE_LATENT, n_regions // 3, n_scans // 16))
