"""Tables with one file per scan, as freesurfer-post, Clinica and SynthSeg write them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from neuroharm.errors import DataError, NeuroharmError
from neuroharm.readers.dialects.shapes import widened
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.files.tables import read_tables
from neuroharm.readers.headers import HEADINGS, describe_people, role_of
from neuroharm.readers.layouts.stacking import Block, cut_short, selected, table_of
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES

_FAULT = re.compile("is (truncated|empty|a dangling link)")
_SCAN_ENTITIES = re.compile(r"((?:sub|ses|run|acq|rec|long)-[a-zA-Z0-9+]+)_?")


def read_person_tables(files: dict[Path, str], folder: Path, ledger: Ledger) -> Iterator[RawTable]:
    """One table for each kind of file and measure. A damaged file is a faulty row."""
    options, kinds = ledger.options, defaultdict(list)
    scan_of = {x: "_".join(_SCAN_ENTITIES.findall(name)) or name for x, name in files.items()}
    chosen = set(selected(scan_of.values(), options))
    for path, scan in scan_of.items():
        ledger.account(path, None, "one scan's table")
        if scan in chosen:
            kinds[_SCAN_ENTITIES.sub("", path.name)].append((scan, path))
    for kind, own in kinds.items():
        blocks: dict[tuple, list[Block]] = defaultdict(list)
        faults, layouts, first = {}, defaultdict(list), None
        for row, (_, path) in enumerate(own):
            try:
                (table,) = read_tables(path, options.decimal, MOST_SMALL_FILE_BYTES)
                if table.faults or not len(table):
                    raise DataError(f"{path} is truncated.")
                listed = table.find(HEADINGS.region)
                layouts[table.names if listed is None else tuple(table.cells(listed))].append(row)
                for wide in widened(table, options):
                    atlas = kind if wide.atlas == table.atlas else wide.atlas
                    blocks[atlas, wide.measure].append(_block(wide, row))
            except NeuroharmError as problem:
                first, said = first or problem, _FAULT.search(str(problem))
                faults[row] = f"its table {said[0] if said else 'cannot be read'}"
        faults |= dict.fromkeys(cut_short(layouts), "its table is truncated")
        if not any(blocks.values()):
            raise DataError(f"No *{kind} under {folder} can be read. {first}")
        label, scans = f"{folder}/**/*{kind}", [scan for scan, _ in own]
        for (atlas, measure), alike in blocks.items():
            yield replace(table_of(label, scans, alike, faults), atlas=atlas, measure=measure)


def _block(table: RawTable, row: int) -> Block:
    if len(table) != 1:
        raise DataError(f"{table.label} has {len(table)} rows where one scan's measures are due.")
    others = (c for c, key in enumerate(table.keys) if key and role_of(key) not in ("id", "session", "run"))
    columns = [column for column in others if not describe_people(table.keys[column])]
    return [table.names[c] for c in columns], {row: [table.numbers(c)[0][0] for c in columns]}
