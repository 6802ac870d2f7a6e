"""Exact Gaussian processes in GPyTorch, one per region, in batches."""

from typing import NamedTuple

import gpytorch
import numpy as np
import torch

from neuroharm.plugin import FloatArray

# Of the standardized values. It keeps the kernel matrix well conditioned.
_LEAST_NOISE = 1e-4
_KERNEL_CELLS_AT_ONCE = 4_000_000
_LEARNING_RATE = 0.1


class Hyperparameters(NamedTuple):
    """One of each per region."""

    mean: FloatArray
    lengthscale: FloatArray
    signal: FloatArray
    noise: FloatArray


class _Processes(gpytorch.models.ExactGP):
    """A constant mean, a scaled RBF kernel and Gaussian noise."""

    def __init__(self, inputs: torch.Tensor, targets: torch.Tensor, start: Hyperparameters) -> None:
        batch = targets.shape[:1]
        least = gpytorch.constraints.GreaterThan(_LEAST_NOISE)
        super().__init__(inputs, targets, gpytorch.likelihoods.GaussianLikelihood(None, least, batch))
        self.mean = gpytorch.means.ConstantMean(batch_shape=batch)
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(batch_shape=batch), batch_shape=batch
        )
        self.to(targets)
        mean, lengthscale, signal, noise = (targets.new_tensor(values) for values in start)
        self.mean.constant, self.kernel.outputscale = mean, signal
        self.kernel.base_kernel.lengthscale, self.likelihood.noise = (
            lengthscale[:, None, None],
            noise[:, None],
        )

    def forward(self, inputs: torch.Tensor) -> gpytorch.distributions.MultivariateNormal:
        return gpytorch.distributions.MultivariateNormal(self.mean(inputs), self.kernel(inputs))

    def hyperparameters(self) -> FloatArray:
        kernel = self.kernel
        parts = self.mean.constant, kernel.base_kernel.lengthscale, kernel.outputscale, self.likelihood.noise
        return torch.stack([part.detach().ravel() for part in parts]).cpu().numpy()


def _batches(n_regions: int, n_scans: int) -> list[slice]:
    size = max(1, _KERNEL_CELLS_AT_ONCE // n_scans**2)
    return [slice(start, start + size) for start in range(0, n_regions, size)]


def _exactly() -> gpytorch.settings.fast_computations:
    """Cholesky factors throughout: GPyTorch's default for larger matrices is iterative and random."""
    return gpytorch.settings.fast_computations(False, False, False)


def maximize_evidence(
    inputs: FloatArray, targets: FloatArray, steps: int, device: torch.device
) -> FloatArray:
    """Hyperparameters x regions, by Adam on the log evidence. ``targets`` has no gaps."""
    x, found = torch.tensor(inputs, device=device), []
    for batch in _batches(targets.shape[1], len(inputs)):
        y = x.new_tensor(targets[:, batch].T)
        model = _Processes(x, y, Hyperparameters(*np.outer([0.0, 2.0, 0.5, 0.5], np.ones(len(y)))))
        evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
        optimizer = torch.optim.Adam(model.parameters(), lr=_LEARNING_RATE)
        with _exactly():
            for _ in range(steps):
                optimizer.zero_grad()
                (-evidence(model(x), y).sum()).backward()
                optimizer.step()
        found.append(model.hyperparameters())
    return np.hstack(found)


def predict(
    inputs: FloatArray,
    targets: FloatArray,
    hyperparameters: FloatArray,
    new: FloatArray,
    device: torch.device,
) -> FloatArray:
    """The predictive mean and variance, noise included, each as new scans x regions."""
    x, moments = torch.tensor(inputs, device=device), np.empty((2, len(new), targets.shape[1]))
    rows_at_once = max(len(inputs), 200)
    for batch in _batches(targets.shape[1], rows_at_once):
        model = _Processes(
            x, x.new_tensor(targets[:, batch].T), Hyperparameters(*hyperparameters[:, batch])
        ).eval()
        # Without debug=False, scoring the training scans themselves draws a warning.
        with torch.no_grad(), _exactly(), gpytorch.settings.debug(False):
            for start in range(0, len(new), rows_at_once):
                rows = slice(start, start + rows_at_once)
                prediction = model.likelihood(model(x.new_tensor(new[rows])))
                moments[:, rows, batch] = (
                    torch.stack([prediction.mean.T, prediction.variance.T]).cpu().numpy()
                )
    return moments
