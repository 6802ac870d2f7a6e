"""The VAE's encoder and decoder: dense for tables, convolutional for images. Both take rows of features."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from neuroharm.plugin import BoolArray

_SMALLEST_SIDE = 8
_FIRST_LOG_VARIANCE = -4.0
_LEAST_NOISE = math.log(1e-2)


class Vae(nn.Module):
    project: nn.Linear
    """The layer that gives the posterior's mean and log variance."""

    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.level = nn.Parameter(torch.zeros(n_features))
        self.raw_noise = nn.Parameter(torch.zeros(n_features))

    @property
    def log_noise(self) -> Tensor:
        """Each feature's log variance under a Gaussian likelihood. The floor keeps the likelihood finite."""
        return self.raw_noise.clamp(min=_LEAST_NOISE)

    def encode(self, features: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and log variance."""
        raise NotImplementedError

    def decode(self, latent: Tensor, covariates: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def initialize(self, generator: torch.Generator) -> None:
        """Weights that keep a signal's size, and a narrow posterior.

        From torch's smaller weights the decoder learns to ignore the latent code, and returns the mean image.
        """
        for module in self.modules():
            if isinstance(weight := getattr(module, "weight", None), Tensor):
                inputs = weight.numel() / len(module.bias)
                if getattr(module, "transposed", False):
                    inputs /= math.prod(module.stride)
                weight.normal_(std=inputs**-0.5, generator=generator)
                module.bias.zero_()
        self.project.bias.chunk(2)[1].fill_(_FIRST_LOG_VARIANCE)


class DenseVae(Vae):
    """A linear path beside a hidden layer, in both directions."""

    def __init__(self, n_features: int, n_covariates: int, latent: int, width: int) -> None:
        super().__init__(n_features)
        self.project = nn.Linear(n_features, 2 * latent)
        self.expand = nn.Linear(latent, n_features)
        self.encoder = _perceptron(n_features + n_covariates, width, 2 * latent)
        self.decoder = _perceptron(latent + n_covariates, width, n_features)

    def encode(self, features: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        return (self.project(features) + self.encoder(torch.cat([features, covariates], 1))).chunk(2, 1)

    def decode(self, latent: Tensor, covariates: Tensor) -> Tensor:
        return self.level + self.expand(latent) + self.decoder(torch.cat([latent, covariates], 1))

    @torch.no_grad()
    def start_from_pca(self, features: Tensor) -> None:
        """Probabilistic PCA is the best linear VAE (Tipping and Bishop 1999), so training only refines it.

        A few hundred people are too few for gradient descent to find it before it overfits.
        """
        n, m = features.shape
        _, singular, axes = torch.linalg.svd(features.double(), full_matrices=False)
        k = min(self.expand.in_features, len(singular) - 1)
        variance, axes = singular[:k] ** 2 / n, axes[:k]
        noise = ((singular[k:] ** 2).sum() / (n * (m - k))).clamp(min=math.exp(_LEAST_NOISE))
        variance = variance.clamp(min=noise)
        loadings = (variance - noise).sqrt()[:, None] * axes
        for layer in (self.project, self.expand, self.encoder[-1], self.decoder[-1]):
            layer.weight.zero_()
        self.expand.weight[:, :k] = loadings.T
        self.project.weight[:k] = loadings / variance[:, None]
        self.project.bias.zero_()
        self.project.bias.chunk(2)[1][:k] = (noise / variance).log()
        self.raw_noise.fill_(noise.log())


class ConvolutionalVae(Vae):
    """Convolutions of stride two halve the mask's bounding box until it is small, and then undo that."""

    def __init__(self, mask: BoolArray, n_covariates: int, latent: int, width: int) -> None:
        super().__init__(int(mask.sum()))
        places = np.argwhere(mask)
        places -= places.min(axis=0)
        # A single slice is a 2-D image.
        places = places[:, places.any(axis=0)] if places.any() else places
        sides = places.max(axis=0) + 1
        depth = max(2, math.ceil(math.log2(sides.max() / _SMALLEST_SIDE)))
        coarse = -(-sides // 2**depth)
        self.box = tuple((coarse * 2**depth).tolist())
        self.register_buffer(
            "cells", torch.tensor(np.ravel_multi_index(places.T, self.box)), persistent=False
        )

        down = getattr(nn, f"Conv{len(sides)}d")
        up = getattr(nn, f"ConvTranspose{len(sides)}d")
        channels = [1, *(width * 2 ** min(level, 2) for level in range(depth))]
        self.convolve, self.deconvolve = nn.Sequential(), nn.Sequential()
        for few, many in pairwise(channels):
            self.convolve.extend([down(few, many, 4, stride=2, padding=1), nn.ReLU()])
            self.deconvolve = (
                nn.Sequential(nn.ReLU(), up(many, few, 4, stride=2, padding=1)) + self.deconvolve
            )
        self.code_shape = (channels[-1], *coarse.tolist())
        self.project = nn.Linear(math.prod(self.code_shape) + n_covariates, 2 * latent)
        self.expand = nn.Linear(latent + n_covariates, math.prod(self.code_shape))

    def encode(self, features: Tensor, covariates: Tensor) -> tuple[Tensor, Tensor]:
        images = features.new_zeros(len(features), math.prod(self.box)).index_copy(1, self.cells, features)
        code = self.convolve(images.view(-1, 1, *self.box)).flatten(1)
        return self.project(torch.cat([code, covariates], 1)).chunk(2, 1)

    def decode(self, latent: Tensor, covariates: Tensor) -> Tensor:
        code = self.expand(torch.cat([latent, covariates], 1)).view(-1, *self.code_shape)
        return self.level + self.deconvolve(code).flatten(1).index_select(1, self.cells)


def _perceptron(inputs: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, outputs))
