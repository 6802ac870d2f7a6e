"""Checks the ``device`` option of plugins that use torch."""

from importlib import import_module
from typing import Any

from neuroharm.errors import UsageError


def torch_device(name: str) -> Any:
    """The torch device of that name, once it has been seen to hold double-precision numbers."""
    # Only a plugin that already uses torch gets here: the host itself never loads it.
    torch = import_module("torch")
    try:
        torch.ones(1, dtype=torch.float64, device=name).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise UsageError(
            f"The device {name!r} cannot be used here ({reason}). Use --device cpu, or a device such as "
            "cuda that this installation of torch supports."
        ) from None
    return torch.device(name)
