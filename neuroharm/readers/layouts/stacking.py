"""Files that each hold one scan, as the rows of a table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from neuroharm.readers.files.table import RawTable
from neuroharm.readers.ids import parse_name, person_key
from neuroharm.readers.options import ReadOptions

Block = tuple[Sequence[str], Mapping[int, Sequence[float]]]
"""Headings, and by row the values of the files that have just those. They are converted together."""


def selected(scans: Iterable[str], options: ReadOptions) -> list[str]:
    """Those that ``--participant-label`` keeps. The others' files need not be opened."""
    labels = set(map(person_key, options.participant_label))
    return [scan for scan in scans if not labels or person_key(parse_name(scan)[0]) in labels]


def cut_short(layouts: Mapping[tuple, Collection[int]]) -> list[int]:
    """The rows whose list of regions stops early. A file can end at a line, and look whole."""
    usual = max(layouts, key=lambda layout: (len(layouts[layout]), len(layout)), default=())
    return [row for own in layouts if own != usual and own == usual[: len(own)] for row in layouts[own]]


def table_of(label: str, scans: Sequence[str], blocks: Iterable[Block], faults: dict[int, str]) -> RawTable:
    columns: dict[str, np.ndarray] = defaultdict(lambda: np.full(len(scans), np.nan))
    for names, by_row in (block for block in blocks if not block[1].keys() <= faults.keys()):
        rows = np.array(list(by_row))
        for name, column in zip(names, np.array(list(by_row.values())).T, strict=True):
            if name and name != "participant_id":
                columns[name][rows] = column
    cells = [np.array(scans, dtype=object), *columns.values()]
    return RawTable(label, ("participant_id", *columns), cells, range(1, len(scans) + 1), faults=faults)
