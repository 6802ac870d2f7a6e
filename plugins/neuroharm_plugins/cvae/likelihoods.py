"""What the decoder's outputs mean, and the scale on which a value is compared with its reconstruction."""

import numpy as np
import torch
from torch.nn import functional

from neuroharm.plugin import DataError, FloatArray

# The network sees no value beyond this many SDs, so one failed segmentation cannot distort other regions.
_CAP = 4.0


class Gaussian:
    """The network sees standardized values, and outputs their means."""

    description = "Gaussian"
    standardized = True
    counts_posterior_spread = False

    def link(self, values: FloatArray) -> FloatArray:
        return values

    def inverse_link(self, linked: FloatArray) -> FloatArray:
        return linked

    def capped(self, targets: torch.Tensor) -> torch.Tensor:
        return targets.clamp(-_CAP, _CAP)

    def mean(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs

    def output_for(self, mean: torch.Tensor) -> torch.Tensor:
        return mean

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor, log_noise: torch.Tensor) -> torch.Tensor:
        return (log_noise + (targets - outputs) ** 2 * torch.exp(-log_noise)) / 2


class Bernoulli:
    """The network sees values from 0 to 1, and outputs logits.

    The Fisher-Hotelling-Rao distance 2 arccos(√(pq) + √((1-p)(1-q))) is |θ(p) - θ(q)| with
    θ(p) = 2 arcsin √p. So on the scale of θ, the paper's deviance is an ordinary standardized difference.
    """

    description = "Bernoulli"
    standardized = False
    counts_posterior_spread = True

    def link(self, values: FloatArray) -> FloatArray:
        if not is_proportion(values):
            raise DataError(
                f"A Bernoulli cvae needs values from 0 to 1, and these run from {np.nanmin(values):g} to "
                f"{np.nanmax(values):g}. Rescale them, or fit with --set cvae.likelihood=gaussian."
            )
        return 2 * np.arcsin(np.sqrt(values.clip(0, 1)))

    def inverse_link(self, linked: FloatArray) -> FloatArray:
        return np.sin(linked.clip(0, np.pi) / 2) ** 2

    def capped(self, targets: torch.Tensor) -> torch.Tensor:
        return targets

    def mean(self, outputs: torch.Tensor) -> torch.Tensor:
        return torch.sigmoid(outputs)

    def output_for(self, mean: torch.Tensor) -> torch.Tensor:
        return torch.logit(mean, eps=1e-3)

    def loss(self, outputs: torch.Tensor, targets: torch.Tensor, log_noise: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")


Likelihood = Gaussian | Bernoulli
LIKELIHOODS: dict[str, Likelihood] = {"gaussian": Gaussian(), "bernoulli": Bernoulli()}


def is_proportion(values: FloatArray) -> bool:
    """From 0 to 1, but for the rounding of an image's storage."""
    return not ((values < -1e-4) | (values > 1 + 1e-4)).any()
