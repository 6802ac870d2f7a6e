"""Calls abess in the peers' environment."""

import tempfile
from pathlib import Path

import harness
import numpy as np


def abess(task, x, y, groups):
    """The columns of ``x`` must be sorted by group."""
    assert (np.diff(groups) >= 0).all()
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder) / "problem.npz", x=x, y=y, groups=groups)
        return harness.run_peer("models", "abess_path.py", task, path)
