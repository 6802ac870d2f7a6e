"""``load``: any input to a ``Study``, by the installed reader plugins or else the built-in formats."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from neuroharm.errors import DataError, NeuroharmWarning, UsageError
from neuroharm.keywords import in_keywords
from neuroharm.plugin.registry import create, installed
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.layouts.inputs import Source
from neuroharm.readers.loading import read_study
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Study


@in_keywords
def load(source: Source, *, add_input: Source | Sequence[Source] = (), **options: Any) -> Study:
    """Read a BIDS data set or ``BIDSLayout``, a folder of subjects or tables, one table or a DataFrame.

    ``options`` are the command's reading options (see ``ReadOptions``), and ``add_input`` holds more data
    sets. Rows keep their order. ``study.history`` says what was left out or assumed.
    """
    if isinstance(options.get("participants"), pd.DataFrame):
        raise UsageError("participants is a file's path. Save the DataFrame, or merge it with the measures.")
    first = ReadOptions.checked(options)
    added = (
        [add_input]
        if hasattr(add_input, "root") or isinstance(add_input, str | os.PathLike | pd.DataFrame)
        else add_input or ()
    )
    return load_inputs([(source, first), *((other, first.for_added_input()) for other in added)])


def load_inputs(inputs: Sequence[tuple[Source, ReadOptions]]) -> Study:
    """Read each input with its own options, as one study."""
    return read_study(inputs, _read_by_plugin)


def _read_by_plugin(path: Path) -> RawTable | None:
    for name in installed().names("reader"):
        try:
            reader = create(name)
            if reader.accepts(path):
                frame = reader.read(path)
                if not isinstance(frame, pd.DataFrame):
                    raise TypeError(f"read() returned {type(frame).__name__}, not a DataFrame")
                return RawTable.of_frame(frame, f"{path} (read by {name})")
        except DataError:
            raise
        except (Exception, SystemExit) as error:
            message = (
                f"Reader plugin {name!r} failed on {path} and was passed over: {type(error).__name__}: "
                f"{error}"
            )
            warnings.warn(message, NeuroharmWarning, stacklevel=2)
    return None
