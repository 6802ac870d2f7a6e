"""BIDS TSV and JSON files, in which users' text stays text."""

import io
import json
import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

MISSING = "n/a"
# What a spreadsheet would run as a formula. A signed number is harmless.
_FORMULA = r"(?![+-]?\d*\.?\d+$)(?='*[=+\-@\t\r])"
_UNGUARDED, _GUARDED = re.compile(f"^{_FORMULA}"), re.compile(f"^'{_FORMULA}")


def text_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that hold text, which must never be read back as numbers."""
    kinds = {name: pd.api.types.infer_dtype(frame[name]) for name in frame.select_dtypes(exclude="number")}
    return [name for name, kind in kinds.items() if kind in ("string", "categorical", "mixed", "empty")]


def write_tsv(frame: pd.DataFrame, path: Path) -> None:
    """Numbers keep every digit. Text that looks like a formula gets a leading apostrophe."""
    path.parent.mkdir(parents=True, exist_ok=True)
    guarded = _substitute(frame, text_columns(frame), _UNGUARDED, "'")
    # Polars formats numbers ten times as fast as pandas. Its own errors would not say that a disk is full.
    table = pl.DataFrame([_for_polars(str(name), column) for name, column in guarded.items()])
    table.write_csv(text := io.BytesIO(), separator="\t", null_value=MISSING)
    path.write_bytes(text.getbuffer())


def _for_polars(name: str, column: pd.Series) -> pl.Series:
    if column.dtype.kind == "f":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    return pl.Series(name, column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String)


def read_tsv(path: Path, text: Collection[str] = ()) -> pd.DataFrame:
    """The inverse of :func:`write_tsv`, given which columns are text."""
    types = {_UNGUARDED.sub("'", name): str for name in text}
    frame = pd.read_csv(path, sep="\t", dtype=types, na_values=[MISSING], keep_default_na=False)
    return _substitute(frame, types, _GUARDED, "")


def _substitute(
    frame: pd.DataFrame, text: Collection[str], pattern: re.Pattern[str], by: str
) -> pd.DataFrame:
    def changed(cell: object) -> object:
        return pattern.sub(by, cell) if isinstance(cell, str) else cell

    frame = frame.copy(deep=False)
    for name in text:
        if any(pattern.match(cell) for cell in set(frame[name].tolist()) if isinstance(cell, str)):
            frame[name] = frame[name].map(changed)
    return frame.rename(columns=changed)


def write_json(data: Mapping[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(_plain(data), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _plain(value: Any) -> Any:
    """Without NumPy types, and with null for the NaN that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
