from pathlib import Path

import pandas as pd

from neuroharm.plugin import Reader


class Stata(Reader):
    def accepts(self, path: Path) -> bool:
        return path.suffix.lower() == ".dta"

    def read(self, path: Path) -> pd.DataFrame:
        return pd.read_stata(path)
