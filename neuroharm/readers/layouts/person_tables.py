"""Tables with one file per scan, as freesurfer-post, Clinica and SynthSeg write them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neuroharm.errors import DataError, NeuroharmError
from neuroharm.readers import headers
from neuroharm.readers.dialects.shapes import layout_of, widened
from neuroharm.readers.files.stats import cut_short
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import read_tables
from neuroharm.readers.ids import parse_name, person_key
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.region import Measure

PERSON_TABLE = re.compile(
    r"(?i).*(_morph|_surfacestats|_brainmeasures|_desc-FreeSurfer_qc|_segmentationVolumes"
    r"|_parcellation-\w+_(volume|thickness|area))\.tsv|.*vol.*\.csv"
)
_FAULT = re.compile("is (truncated|empty|a dangling link)")
_SCAN_ENTITIES = re.compile(r"(?:sub|ses|run|acq|rec|long)-[a-zA-Z0-9+]+_?")


def read_person_tables(
    files: Sequence[tuple[str, Path]], folder: Path, options: ReadOptions
) -> list[RawTable]:
    """One table for each kind of file and measure. A damaged file is a faulty row."""
    labels = {person_key(label) for label in options.participant_label}
    kinds = defaultdict(list)
    for name, path in files:
        scan = "_".join(entity.rstrip("_") for entity in _SCAN_ENTITIES.findall(name)) or name
        if not labels or person_key(parse_name(scan).person) in labels:
            kinds[_SCAN_ENTITIES.sub("", path.name)].append((scan, path))
    return [table for kind, own in kinds.items() for table in _stacked(kind, own, folder, options)]


def _stacked(kind: str, files: list[tuple[str, Path]], folder: Path, options: ReadOptions) -> list[RawTable]:
    rows: dict[tuple[str, Measure | None], dict[int, dict[str, float]]] = defaultdict(dict)
    faults: dict[int, str] = {}
    layouts, first = {}, None
    for row, (_, path) in enumerate(files):
        try:
            (table,) = read_tables(path, options.decimal, MOST_SMALL_FILE_BYTES)
            if table.faults or not len(table):
                raise DataError(f"{path} is truncated.")
            layouts[row] = layout_of(table)
            for wide in widened(table, options):
                atlas = kind if wide.atlas == table.atlas else wide.atlas
                rows[atlas, wide.measure][row] = _only_row(wide)
        except NeuroharmError as problem:
            first = first or problem
            said = _FAULT.search(str(problem))
            faults[row] = f"its table {said[0] if said else 'cannot be read'}"
    short = cut_short(Counter(layouts.values()))
    faults |= {row: "its table is truncated" for row, layout in layouts.items() if layout in short}
    if not rows:
        raise DataError(f"No *{kind} under {folder} can be read. {first}")

    ids = np.array([scan for scan, _ in files], dtype=object)
    tables = []
    for (atlas, measure), by_row in rows.items():
        names = tuple(dict.fromkeys(name for row in by_row if row not in faults for name in by_row[row]))
        records = [by_row.get(row, {}) for row in range(len(files))]
        columns = [np.array([record.get(name, np.nan) for record in records]) for name in names]
        label, lines = f"{folder}/**/*{kind}", np.arange(1, len(files) + 1)
        table = RawTable(label, ("participant_id", *names), [ids, *columns], lines, faults=faults)
        tables.append(replace(table, atlas=atlas, measure=measure))
    return tables


def _only_row(table: RawTable) -> dict[str, float]:
    if len(table) != 1:
        raise DataError(f"{table.label} has {len(table)} rows where one scan's measures are due.")
    identity = (*headers.ID_KEYS, *headers.SESSION_KEYS, *headers.RUN_KEYS, "")
    return {
        name: table.numbers(column)[0][0]
        for column, (name, key) in enumerate(zip(table.names, table.keys, strict=True))
        if key not in identity and not headers.describes_people(key)
    }
