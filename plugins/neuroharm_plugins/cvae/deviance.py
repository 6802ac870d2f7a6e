"""From reconstructions to standardized deviance (Nunes et al. 2020, Eq. 1)."""

from typing import NamedTuple

import numpy as np
import torch

from neuroharm.plugin import FloatArray
from neuroharm_plugins.cvae.likelihoods import Likelihood
from neuroharm_plugins.cvae.networks import Vae
from neuroharm_plugins.cvae.training import Tensors

_IMPUTATIONS = 4
# The training residuals' shape counts for this many held-back scans in each region's variance.
_TRAINING_WORTH = 100
_OUTLIER = 5.0


class Deviations(NamedTuple):
    """Scans x regions, on the likelihood's linked scale."""

    residuals: FloatArray
    posterior_variance: FloatArray


@torch.no_grad()
def deviations(network: Vae, likelihood: Likelihood, scans: Tensors, samples: int, seed: int) -> Deviations:
    """Each scan's distance from the mean decoding of posterior samples, and the spread of those decodings."""
    parts = []
    for targets, covariates in scans.passes(network.level.device):
        mean, log_variance = _posterior(network, likelihood, targets, covariates)
        # Every scan gets the same noise, in opposite pairs, so its z depends on no other scan.
        noise = torch.randn((samples + 1) // 2, mean.shape[1], generator=torch.Generator().manual_seed(seed))
        total, linked_total, linked_squares = np.zeros((3, *targets.shape))
        for draw in torch.cat([noise, -noise]).to(mean.device):
            outputs = network.decode(mean + draw * torch.exp(log_variance / 2), covariates)
            decoded = likelihood.mean(outputs.double()).cpu().numpy()
            linked = likelihood.link(decoded)
            total, linked_total, linked_squares = (
                total + decoded,
                linked_total + linked,
                linked_squares + linked**2,
            )
        count = 2 * len(noise)
        centre = likelihood.link(total / count)
        spread = (linked_squares - 2 * centre * linked_total) / count + centre**2
        parts.append((likelihood.link(targets.double().cpu().numpy()) - centre, spread.clip(min=0)))
    residuals, spread = map(np.vstack, zip(*parts, strict=True))
    return Deviations(residuals, spread * likelihood.counts_posterior_spread)


def _posterior(
    network: Vae, likelihood: Likelihood, targets: torch.Tensor, covariates: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Missing cells are filled with their own reconstruction, so that they do not pull on the others."""
    missing = targets.isnan()
    guess = likelihood.mean(network.level)
    for _ in range(_IMPUTATIONS if missing.any() else 0):
        mean, _ = network.encode(likelihood.capped(torch.where(missing, guess, targets)), covariates)
        guess = likelihood.mean(network.decode(mean, covariates))
    return network.encode(likelihood.capped(torch.where(missing, guess, targets)), covariates)


def noise_variance(fitted: FloatArray, held_back: FloatArray) -> FloatArray:
    """Each region's residual variance for new scans.

    Residuals shrink on the scans that the network fitted, and the held-back scans are few. So the fitted
    ones give the shape over regions and the held-back ones the level, and more of the shape as they grow.
    """
    shape = np.nansum(fitted**2, axis=0) / np.maximum(np.isfinite(fitted).sum(axis=0), 1)
    # A pixel that never varied must not turn any change at all into an infinite deviance.
    shape = np.maximum(shape, 1e-4 * shape.mean() + np.finfo(np.float32).eps)
    expected = shape * max(_typical_size(held_back, shape) / _typical_size(fitted, shape), 1.0)
    squares = np.minimum(held_back**2, _OUTLIER**2 * expected)
    counts = np.isfinite(held_back).sum(axis=0)
    return (np.nansum(squares, axis=0) + _TRAINING_WORTH * expected) / (counts + _TRAINING_WORTH)


def _typical_size(residuals: FloatArray, shape: FloatArray) -> float:
    """A geometric mean over scans, so that one failed scan among the held-back cannot shrink everyone's z."""
    counts = np.isfinite(residuals).sum(axis=1)
    sizes = np.nansum(np.minimum(residuals**2 / shape, _OUTLIER**2), axis=1)[counts > 0] / counts[counts > 0]
    return float(np.exp(np.log(sizes + 1e-6).mean()))
