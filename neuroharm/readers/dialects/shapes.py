"""Long and transposed tables, as one row per scan."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, listing
from neuroharm.readers import limits
from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import measure_named_in
from neuroharm.readers.files.text import agreed, combinations, relabelled
from neuroharm.readers.headers import HEADINGS, roles_among
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import MEASURES, SIDES, describe, key_of
from neuroharm.study import Factor, IntArray


def widened(table: RawTable, options: ReadOptions) -> list[RawTable]:
    """A long table gives one table for each measure and atlas in it."""
    if other := other_measure(table):
        raise DataError(f"{table.label} holds {other!r}, not volumes. Run asegstats2table --meas volume.")
    name, keys = table.find(HEADINGS.region), (re.sub("mm[23]?$", "", key) for key in table.keys)
    values = {column: key for column, key in enumerate(keys) if key in MEASURES or key in HEADINGS.value}
    if name is not None and values and len(table) and not any(describe(x).atlas for x in table.names):
        return list(_pivoted(table, name, values, options)) or [table]
    return [table.transposed() if _is_transposed(table) else table]


def other_measure(table: RawTable) -> str | None:
    """What a table from ``asegstats2table`` holds in place of volumes, such as mean intensity."""
    corner = re.fullmatch(r"(?i)measure:(\w+)", table.names[0]) if table.names else None
    return corner[1] if corner and not measure_named_in(corner[1]) else None


def _is_transposed(table: RawTable) -> bool:
    if len(table.names) < 2 or table.find(HEADINGS.look_up) is not None:
        return False
    found = headings_of(replace(table, names=tuple(filter(None, table.text(0).labels[:20])), atlas=""))
    known = sum(heading.role == "region" for heading in found)
    if HEADINGS.corner.fullmatch(table.names[0]) or table.keys[0] in HEADINGS.region:
        return known > 0 or 2 * sum(bool(heading.region.hemisphere) for heading in found) > len(found)
    return 2 * known > len(found) and not any(heading.role == "region" for heading in headings_of(table))


def _pivoted(table: RawTable, name: int, values: dict[int, str], options: ReadOptions) -> Iterator[RawTable]:
    side, measure, atlas = map(table.find, (HEADINGS.side, HEADINGS.measure, HEADINGS.atlas))
    usual = map(table.find, (HEADINGS.id, HEADINGS.session, HEADINGS.run, HEADINGS.dataset))
    named = map(table.named, (options.id_column, options.session_column))
    scan = combinations(*map(table.text, (*named, *usual)))
    regions, first = _region_names(table, name, side, scan), np.unique(scan, return_index=True)[1]
    limits.check_shape(table.label, len(first), len(regions.levels))
    carried = []
    for column in sorted(set(range(len(table.names))) - {name, side, measure, atlas, *values}):
        rows, odd = agreed(scan, table.text(column))
        if len(odd) and roles_among([table.keys[column]]):
            raise _conflict(table, column, table.names[column], rows[scan[odd[0]]], odd[0])
        carried += [] if len(odd) else [(table.names[column], table.cells(column)[rows])]
    faults = {int(scan[row]): fault for row, fault in table.faults.items()}
    by_scan = replace(table, lines=[table.lines[row] for row in first], faults=faults)

    part = combinations(table.text(measure), table.text(atlas))
    for rows in (np.flatnonzero(part == code) for code in np.unique(part)):
        said, source = (table.text(column).labels[rows[0]] or "" for column in (measure, atlas))
        if said and not measure_named_in(said) and len(rows) < len(table):
            continue  # Curvature and the like, beside the measures.
        for column, key in values.items():
            own, wide = MEASURES.get(key), _spread(table, column, rows, scan, regions)
            kept = carried + [x for x in wide.items() if not own or describe(x[0]).measure in (None, own)]
            names, columns = tuple(name for name, _ in kept), [cells for _, cells in kept]
            own = own or measure_named_in(said) or table.measure
            yield replace(by_scan, names=names, columns=columns, atlas=source or table.atlas, measure=own)


def _region_names(table: RawTable, name: int, side: int | None, scan: IntArray) -> Factor:
    names = table.text(name)
    if side is not None:
        sides = relabelled(table.text(side), lambda x: SIDES.get(key_of(x))).labels
    elif table.keys[name] == "labelname" and "parcellation-" in table.atlas:
        # Clinica lists a parcellation's left side and then its right, under the same names.
        rows = pd.Series(scan).groupby([scan, names.codes])
        sides = np.where(rows.transform("size") == 2, np.where(rows.cumcount(), "right", "left"), "")
    else:
        return names
    pairs = zip(sides, names.labels, strict=True)
    return Factor.of(f"{s[0]}h_{x}" if s and x and not describe(x).hemisphere else x for s, x in pairs)


def _spread(table: RawTable, column: int, rows: IntArray, scan: IntArray, regions: Factor) -> dict:
    numbers, _ = table.numbers(column)
    rows = rows[(regions.codes[rows] >= 0) & ~np.isnan(numbers[rows])]
    source = np.full((len(regions.levels), scan.max() + 1), -1)
    source[regions.codes[rows], scan[rows]] = rows
    for row in rows[numbers[source[regions.codes[rows], scan[rows]]] != numbers[rows]]:
        raise _conflict(table, column, regions.labels[row], source[regions.codes[row], scan[row]], row)
    wide = np.where(source < 0, np.nan, numbers[source])
    return {regions.levels[code]: wide[code] for code in pd.unique(regions.codes[rows])}


def _conflict(table: RawTable, column: int, what: str, first: int, second: int) -> DataError:
    return DataError(
        f"{table.place(second)} and row {table.lines[first]}: one scan has two values for {what} "
        f"({listing(table.text(column).labels[[second, first]])}). Remove one, or tell the scans apart "
        "with --id-column and --session-column."
    )
