"""The fit is written once, in the operations that NumPy and torch share."""

import sys
from typing import Any, TypeAlias

import numpy as np

from neuroharm.plugin.device import torch_device

Array: TypeAlias = Any
"""A NumPy array or a torch tensor."""


def namespace(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def on_device(array: np.ndarray, device: str) -> Array:
    """``cpu`` stays with NumPy, which spares every process the seconds that torch takes to import."""
    if device == "cpu":
        return array
    import torch

    return torch.tensor(array, device=torch_device(device))


def on_device_of(other: Array, array: np.ndarray) -> Array:
    """``array`` on the device of ``other``."""
    return namespace(other).asarray(array, device=other.device)


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def row_dots(left: Array, right: Array) -> Array:
    return (left[:, None] @ right[:, :, None])[:, 0, 0]


def columns_of(array: Array, columns: np.ndarray) -> Array:
    """In C order, which NumPy's ``array[:, columns]`` is not."""
    if isinstance(array, np.ndarray):
        return array.take(columns, axis=1)
    return array[:, on_device_of(array, columns)]
