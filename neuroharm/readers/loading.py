"""``load``: any input to a ``Study``."""

from pathlib import Path
from typing import Any

import pandas as pd

from neuroharm.study import Study

_SCAN_COLUMNS = ("participant_id", "session_id", "dataset", "site", "group", "age", "sex", "eTIV", "split")


def load(source: str | Path | pd.DataFrame, **options: Any) -> Study:
    """Read a tidy table."""
    frame = source if isinstance(source, pd.DataFrame) else pd.read_csv(source, sep="\t")
    scans = frame[[name for name in frame if name in _SCAN_COLUMNS]]
    measures = frame.drop(columns=scans.columns)
    return Study.build(measures.to_numpy(float), list(measures), scans, **options)
