"""What became of every file and column of the input."""

from collections import defaultdict
from collections.abc import Iterator
from os.path import splitext
from pathlib import PurePath

import pandas as pd

from neuroharm.errors import listing
from neuroharm.results import Table
from neuroharm.study import Account, Study

_MOST_ALIKE, _MOST_OTHER_COLUMNS = 12, 200
_COLUMNS = {
    "file": "The file or folder. * stands for what differs between like ones.",
    "column": "The column, or some of several; n/a where the row is about the file.",
    "count": "How many like files or columns the row stands for.",
    "role": "What it was taken for.",
    "used": "Whether the study holds it.",
    "reason": "Why it is not used, or a detail of how it is.",
}


def inputs_table(study: Study) -> Table:
    """It names files, which may hold ids, so the report does not show it."""
    alike: dict[tuple[object, ...], list[Account]] = defaultdict(list)
    for entry in study.history.accounts:
        # Files are alike if they lie equally deep and end alike.
        kind = (entry.file.count("/"), splitext(entry.file)[1]) if entry.column is None else entry.file  # noqa: PTH122
        alike[kind, entry.role, entry.is_used, entry.role != "renamed" and entry.reason].append(entry)
    frame = pd.DataFrame(
        [row for entries in alike.values() for row in _rows(entries)], columns=list(_COLUMNS)
    )
    frame = frame.sort_values(
        ["file", "column"], key=lambda x: x.notna() if x.name == "column" else x, kind="stable"
    )
    return Table(frame.reset_index(drop=True), "What became of each file and column of the input.", _COLUMNS)


def _rows(entries: list[Account]) -> Iterator[tuple[object, ...]]:
    first = entries[0]
    if len(entries) <= (
        _MOST_ALIKE if first.column is None or first.role == "region" else _MOST_OTHER_COLUMNS
    ):
        yield from ((x.file, x.column, 1, x.role, x.is_used, x.reason or None) for x in entries)
        return
    levels = zip(*(PurePath(file).parts for file in {entry.file for entry in entries}), strict=False)
    pattern = PurePath(*(parts[0] if len(set(parts)) == 1 else "*" for parts in levels))
    names = None if first.column is None else listing((entry.column for entry in entries), 3)
    yield (
        str(pattern) + PurePath(first.file).suffix * (pattern.name == "*"),
        names,
        len(entries),
        first.role,
        first.is_used,
        first.reason or None,
    )
