"""The reader kind."""

from abc import ABC, abstractmethod
from pathlib import Path

import pandas as pd

from neuroharm.plugin.base import Plugin


class Reader(Plugin, ABC):
    """Reads a format that neuroharm does not know. Installed readers are asked before the built-in ones."""

    @abstractmethod
    def accepts(self, path: Path) -> bool:
        """Whether ``path`` is in this reader's format. Keep it quick: it is asked of every input."""

    @abstractmethod
    def read(self, path: Path) -> pd.DataFrame:
        """One row per scan, with an id column and a column per region. It is then read like any table."""
