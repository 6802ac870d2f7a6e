"""Long and transposed tables, as one row per scan."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.errors import DataError
from neuroharm.readers import headers, limits
from neuroharm.readers.dialects.headings import headings_of
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import measure_named_in
from neuroharm.readers.files.text import label_key, relabelled
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import MEASURES, SIDES, describe, key_of
from neuroharm.regions.region import Measure
from neuroharm.study import Factor, IntArray

_NAME_KEYS = (
    "labelname", "structname", "region", "regionname", "roi", "roiname", "structure", "parcel", "name",
    "brainregion", "variable", "feature", "label",
)  # fmt: skip
_VALUE_KEYS = ("labelvalue", "value")
_SIDE_KEYS = ("hemisphere", "hemi", "side")
_MEASURE_KEYS = ("measure", "metric")
_ATLAS_KEYS = ("atlas", "parcellation")


def widened(table: RawTable, options: ReadOptions) -> list[RawTable]:
    """A long table gives one table for each measure and atlas in it."""
    if other := other_measure(table):
        raise DataError(
            f"{table.label} holds {other!r}, not volumes. Run asegstats2table with --meas volume."
        )
    name = table.find(_NAME_KEYS)
    keys = enumerate(re.sub(r"mm[23]?$", "", key) for key in table.keys)
    values = {column: MEASURES.get(key) for column, key in keys if key in MEASURES or key in _VALUE_KEYS}
    if name is not None and values and len(table) and not any(describe(x).atlas for x in table.names):
        return list(_pivoted(table, name, values, options)) or [table]
    return [table.transposed() if _is_transposed(table) else table]


def other_measure(table: RawTable) -> str | None:
    """What a table from ``asegstats2table`` holds in place of volumes, such as mean intensity."""
    corner = re.fullmatch(r"(?i)measure:(\w+)", table.names[0]) if table.names else None
    return corner[1] if corner and not measure_named_in(corner[1]) else None


def layout_of(table: RawTable) -> tuple[str, ...]:
    """The regions that one scan's file lists, whether or not it has their values."""
    name = table.find(_NAME_KEYS)
    return table.names if name is None else tuple(table.columns[name].tolist())


def _is_transposed(table: RawTable) -> bool:
    is_lookup = table.find(("color", "colour", "abbreviation", "index", "mapping")) is not None
    if len(table.names) < 2 or table.columns[0].dtype.kind in "fiu" or is_lookup:
        return False
    found = headings_of(replace(table, names=tuple(filter(None, table.text(0).labels[:20])), atlas=""))
    known = sum(heading.role == "region" for heading in found)
    if headers.is_stats_corner(table.names[0]) or table.keys[0] in _NAME_KEYS:
        return known > 0 or 2 * sum(bool(heading.region.hemisphere) for heading in found) > len(found)
    return 2 * known > len(found) and not any(heading.role == "region" for heading in headings_of(table))


def _pivoted(
    table: RawTable, name: int, values: dict[int, Measure | None], options: ReadOptions
) -> Iterator[RawTable]:
    side, measure, atlas = (table.find(keys) for keys in (_SIDE_KEYS, _MEASURE_KEYS, _ATLAS_KEYS))
    given = [table.named(column) for column in (options.id_column, options.session_column) if column]
    keys = (headers.ID_KEYS, headers.SESSION_KEYS, headers.RUN_KEYS, headers.DATASET_KEYS)
    scan = _combined(table, [*given, *map(table.find, keys)])
    regions = _region_names(table, name, side, scan)
    first = np.unique(scan, return_index=True)[1]
    limits.check_shape(table.label, len(first), len(regions.levels))
    carried = _per_scan_columns(table, scan, first, {name, side, measure, atlas, *values})
    faults = {int(scan[row]): fault for row, fault in table.faults.items()}

    part = _combined(table, [measure, atlas])
    for rows in (np.flatnonzero(part == code) for code in np.unique(part)):
        said_measure, said_atlas = (
            "" if c is None else str(table.columns[c][rows[0]]) for c in (measure, atlas)
        )
        if said_measure and not measure_named_in(said_measure) and len(rows) < len(table):
            continue  # Curvature and the like, beside the measures.
        for column, own_measure in values.items():
            measured = own_measure or measure_named_in(said_measure) or table.measure
            wide = _spread(table, column, rows, scan, regions)
            if own_measure:
                wide = {n: cells for n, cells in wide.items() if describe(n).measure in (None, own_measure)}
            yield replace(
                table,
                names=(*(table.names[c] for c in carried), *wide),
                columns=[*carried.values(), *wide.values()],
                lines=table.lines[first],
                faults=faults,
                atlas=said_atlas or table.atlas,
                measure=measured,
            )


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


def _combined(table: RawTable, columns: list[int | None]) -> IntArray:
    """A number for each distinct combination of these columns, in order of appearance."""
    codes = np.zeros(len(table), dtype=np.intp)
    for text in (table.text(column) for column in columns if column is not None):
        codes = pd.factorize(codes * (len(text.levels) + 1) + text.codes + 1)[0]
    return codes


def _per_scan_columns(
    table: RawTable, scan: IntArray, first: IntArray, used: set[int | None]
) -> dict[int, np.ndarray]:
    carried = {}
    for column in (column for column in range(len(table.names)) if column not in used):
        text = table.text(column)
        codes = relabelled(text, label_key).codes
        known = np.flatnonzero(codes >= 0)
        rows = first.copy()
        rows[scan[known]] = known
        differs = known[codes[known] != codes[rows[scan[known]]]]
        if not len(differs):
            carried[column] = table.columns[column][rows]
        elif (
            headers.describes_people(table.keys[column])
            and table.keys[column] not in headers.VAGUE_GROUP_KEYS
        ):
            raise DataError(
                f"{table.place(differs[0])}: {table.names[column]!r} is both {text.labels[differs[0]]} and "
                f"{text.labels[rows[scan[differs[0]]]]} for one scan. Name the ids with --id-column, or "
                "if these are repeat scans, name the column that tells them apart with --session-column."
            )
    return carried


def _spread(
    table: RawTable, column: int, rows: IntArray, scan: IntArray, regions: Factor
) -> dict[str, np.ndarray]:
    numbers, _ = table.numbers(column)
    rows = rows[(regions.codes[rows] >= 0) & ~np.isnan(numbers[rows])]
    wide = np.full((len(regions.levels), scan.max(initial=0) + 1), np.nan)
    wide[regions.codes[rows], scan[rows]] = numbers[rows]
    for row in rows[wide[regions.codes[rows], scan[rows]] != numbers[rows]][:1]:
        raise DataError(
            f"{table.place(row)}: one scan has two values for {regions.labels[row]}, {numbers[row]:g} and "
            f"{wide[regions.codes[row], scan[row]]:g}. Remove one, or name the columns that tell the scans "
            "apart with --id-column and --session-column."
        )
    return {regions.levels[code]: wide[code] for code in pd.unique(regions.codes[rows])}
