"""One FreeSurfer or FastSurfer stats file. Studies have thousands, so each is split in a single pass."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.regions.region import Measure

_COLUMNS: dict[Measure, tuple[bytes, ...]] = {
    "volume": (b"Volume_mm3", b"GrayVol"),
    "thickness": (b"ThickAvg",),
    "area": (b"SurfArea",),
}
# One line of version 6 lacks the comma after its short name, so the value is taken from the right.
_TOTAL = re.compile(rb"# Measure ([^,\n]+), *([^,\s]+)[^\n]*, *([-+.\deE]+) *,")
_VERSION = re.compile(rb"# cvs_version +(?:\$Id: \S+ \S+ (\d{4})/|\D*(\d+\.\d+(?:\.\d+)?))")
_SUBFIELDS = re.compile(rb"#[^\n]*\n *1 +1 +0 ")
_ROWS = re.compile(rb"# NRows +(\d{1,9})")
# Before version 7 the header dates the program, not the release.
_RELEASE_OF_YEAR = {b"2010": "5.0", b"2011": "5.1", b"2012": "5.2", b"2013": "5.3", b"2016": "6.0"}
_USUAL_BYTES = 1 << 16


class StatsError(ValueError):
    """The rest of a sentence that starts with the file's name."""


class Stats(NamedTuple):
    header: bytes
    structures: tuple[bytes, ...]
    values: list[float]
    """For each measure in turn, a value per structure."""

    def totals(self) -> dict[bytes, float]:
        """The header's measures, under their short names; head size under ``eTIV`` in every version."""
        try:
            return {
                b"eTIV" if key == b"IntraCranialVol" else short: float(value)
                for key, short, value in _TOTAL.findall(self.header)
            }
        except ValueError:
            raise StatsError("has a damaged header") from None

    def version(self) -> str | None:
        if found := _VERSION.search(self.header):
            return (
                found[2].decode() if found[2] else _RELEASE_OF_YEAR.get(found[1], f"of {found[1].decode()}")
            )
        return None


def read_stats(path: str, measures: Iterable[Measure]) -> Stats:
    try:
        # Without O_NONBLOCK a named pipe would hang the run.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        try:
            content = os.read(descriptor, _USUAL_BYTES)
            if len(content) == _USUAL_BYTES:
                content += os.read(descriptor, MOST_SMALL_FILE_BYTES)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        raise StatsError("is a dangling link (in a DataLad clone, run `datalad get`)") from None
    except OSError as error:
        raise StatsError(f"cannot be read ({error.strerror})") from None
    if len(content) > MOST_SMALL_FILE_BYTES:
        raise StatsError(f"is over the limit of {MOST_SMALL_FILE_BYTES:,} bytes")
    return parse_stats(content, measures)


def parse_stats(content: bytes, measures: Iterable[Measure]) -> Stats:
    if _SUBFIELDS.match(content):
        content = b"# ColHeaders Index SegId NVoxels Volume_mm3 StructName\n" + content.partition(b"\n")[2]
    elif b",total intracranial," in content[:100]:
        content = _as_stats(content)
    start = content.rfind(b"# ColHeaders")
    if start < 0:
        raise StatsError("is truncated, or not a stats file" if content.strip() else "is empty")
    header = content[:start]
    heading, _, body = content[start:].partition(b"\n")
    columns, cells = heading.split()[2:], body.split()
    if not cells or b"StructName" not in columns or len(cells) % len(columns):
        raise StatsError("is truncated or damaged")
    width = len(columns)
    structures = tuple(cells[columns.index(b"StructName") :: width])
    declared = _ROWS.match(header, max(header.rfind(b"# NRows"), 0))
    is_cut = not body[-1:].isspace() and any(columns[-1] in x for x in (*_COLUMNS.values(), [b"StructName"]))
    if is_cut or (declared and int(declared[1]) > len(structures)):
        raise StatsError("is truncated")
    values: list[float] = []
    for measure in measures:
        column = next((columns.index(name) for name in _COLUMNS[measure] if name in columns), None)
        if column is None:
            raise StatsError(f"has no {measure} column")
        try:
            values += map(float, cells[column::width])
        except ValueError:
            raise StatsError(f"has a {measure} that is not a number") from None
    return Stats(header, structures, values)


def _as_stats(synthseg: bytes) -> bytes:
    """SynthSeg's table of one scan, which recon-all-clinical writes in place of aseg.stats."""
    lines = [line.split(b",")[1:] for line in synthseg.replace(b" ", b"_").splitlines()]
    if len(lines) != 2 or len(lines[0]) != len(lines[1]) or not synthseg[-1:].isspace():
        raise StatsError("is truncated or damaged")
    return b"\n".join([b"# ColHeaders StructName Volume_mm3", *map(b" ".join, zip(*lines, strict=True)), b""])


def cut_short(layouts: Counter[tuple]) -> set[tuple]:
    """The lists of rows that stop early. Files without a row count can end at a line and look whole."""
    usual = max(layouts, key=lambda layout: (layouts[layout], len(layout)), default=())
    return {layout for layout in layouts if len(layout) < len(usual) and usual[: len(layout)] == layout}
