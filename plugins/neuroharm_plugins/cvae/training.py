"""Maximizes the evidence lower bound (Kingma and Welling 2014), and stops early on held-back scans."""

import copy
import math
import multiprocessing
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from torch import Tensor

from neuroharm.plugin import DataError, FloatArray
from neuroharm_plugins.cvae.likelihoods import Likelihood
from neuroharm_plugins.cvae.networks import Vae

_CELLS_PER_PASS = 500_000
_GRADIENT_LIMIT = 100.0


class Tensors(NamedTuple):
    """Kept on the CPU: only batches go to the device."""

    targets: Tensor
    """NaN is missing."""
    covariates: Tensor

    def batches(self, size: int, device: torch.device, order: Tensor | None = None) -> Iterator["Tensors"]:
        for rows in (torch.arange(len(self.targets)) if order is None else order).split(size):
            yield Tensors(self.targets[rows].to(device), self.covariates[rows].to(device))

    def passes(self, device: torch.device) -> Iterator["Tensors"]:
        """Batches as large as memory comfortably allows, for work without gradients."""
        return self.batches(max(1, _CELLS_PER_PASS // self.targets.shape[1]), device)


class Schedule(NamedTuple):
    epochs: int
    patience: int
    batch_size: int
    learning_rate: float


def train(
    network: Vae, likelihood: Likelihood, fitted: Tensors, held_back: Tensors, schedule: Schedule, seed: int
) -> FloatArray:
    """Leave ``network`` at its best epoch. Returns epochs x (training, held-back) loss per scan."""
    device = network.level.device
    generator = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.Adam(network.parameters(), schedule.learning_rate, foreach=True)

    @torch.no_grad()
    def held_back_loss() -> float:
        # The same noise at every epoch, so that epochs differ by their weights alone.
        same_noise = torch.Generator().manual_seed(seed)
        total = sum(
            _loss(network, likelihood, batch, same_noise).item() for batch in held_back.passes(device)
        )
        return total / len(held_back.targets)

    best_loss, best_epoch, best_weights = math.inf, 0, network.state_dict()
    losses = []
    for epoch in _with_progress(range(schedule.epochs)):
        total = 0.0
        order = torch.randperm(len(fitted.targets), generator=generator)
        for batch in fitted.batches(schedule.batch_size, device, order):
            optimizer.zero_grad()
            loss = _loss(network, likelihood, batch, generator)
            (loss / len(batch.targets)).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), _GRADIENT_LIMIT, foreach=True)
            optimizer.step()
            total += loss.item()
        if not math.isfinite(total):
            raise DataError(f"cvae diverged at epoch {epoch + 1}. Lower cvae.learning_rate.")
        losses.append((total / len(order), held_back_loss()))
        if losses[-1][1] < best_loss:
            best_loss, best_epoch, best_weights = losses[-1][1], epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= schedule.patience:
            break
    network.load_state_dict(best_weights)
    return np.array(losses)


def _loss(network: Vae, likelihood: Likelihood, batch: Tensors, generator: torch.Generator) -> Tensor:
    """The negative evidence lower bound of the measured cells, summed over scans."""
    missing = batch.targets.isnan()
    targets = likelihood.capped(torch.where(missing, likelihood.mean(network.level.detach()), batch.targets))
    mean, log_variance = network.encode(targets, batch.covariates)
    noise = torch.randn(mean.shape, generator=generator).to(mean.device)
    outputs = network.decode(mean + noise * torch.exp(log_variance / 2), batch.covariates)
    divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum() / 2
    return likelihood.loss(outputs, targets, network.log_noise).masked_fill(missing, 0).sum() + divergence


def _with_progress(epochs: range) -> Iterable[int]:
    """A bar on a terminal, unless a run already shows one for its folds."""
    console = Console(stderr=True)
    inside_run = multiprocessing.parent_process() is not None or hasattr(sys.stderr, "rich_proxied_file")
    if inside_run or not console.is_terminal:
        return epochs
    return track(epochs, "Training cvae", console=console, transient=True)
