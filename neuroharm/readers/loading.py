"""``load``: any input to a ``Study``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neuroharm.readers.options import ReadOptions
from neuroharm.study import Study

_SCAN_COLUMNS = ("participant_id", "session_id", "dataset", "site", "group", "age", "sex", "eTIV", "split")


def load(source: Any, *, add_input: Sequence[Any] = (), **options: Any) -> Study:
    """Read tidy tables."""
    return load_inputs([(one, ReadOptions.checked(options)) for one in (source, *add_input)])


def load_inputs(inputs: Sequence[tuple[str | Path | pd.DataFrame, ReadOptions]]) -> Study:
    frames = [s if isinstance(s, pd.DataFrame) else pd.read_csv(s, sep="\t") for s, _ in inputs]
    frame = pd.concat(frames, ignore_index=True)
    scans = frame[[name for name in frame if name in _SCAN_COLUMNS]]
    measures = frame.drop(columns=scans.columns)
    return Study.build(measures.to_numpy(float), list(measures), scans, covariates=inputs[0][1].covariates)
