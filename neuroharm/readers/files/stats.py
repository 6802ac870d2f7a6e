"""One FreeSurfer or FastSurfer stats file. Studies have thousands, so each is split in a single pass."""

import os
import re
from typing import NamedTuple

from neuroharm.readers.headers import FILES
from neuroharm.readers.limits import MOST_SMALL_FILE_BYTES
from neuroharm.regions.region import Measure

_COLUMNS = {"volume": (b"Volume_mm3", b"GrayVol"), "thickness": (b"ThickAvg",), "area": (b"SurfArea",)}
_USUAL_BYTES = 1 << 16
# One line of version 6 lacks the comma after its short name, so the value is taken from the right.
_TOTAL = re.compile(rb"# Measure ([^,\n]+), *([^,\s]+)[^\n]*, *([-+.\deE]+) *,")
_VERSION = re.compile(rb"# cvs_version +(?:\$Id: \S+ \S+ (\d{4})/|\D*(\d+\.\d+(?:\.\d+)?))")
_SUBFIELDS = re.compile(rb"#[^\n]*\n *1 +1 +0 ")
_ROWS = re.compile(rb"# NRows +(\d{1,9})")


class StatsError(ValueError):
    """The rest of a sentence that starts with the file's name."""


class Stats(NamedTuple):
    header: bytes
    structures: tuple[bytes, ...]
    values: list[float]
    """For each measure in turn, a value per structure."""

    def totals(self, *only: bytes) -> dict[bytes, float]:
        """The header's measures, under their short names; head size under ``eTIV`` in every version."""
        found = [measure for measure in _TOTAL.findall(self.header) if not only or measure[1] in only]
        names = (b"eTIV" if key == b"IntraCranialVol" else short for key, short, _ in found)
        return dict(zip(names, _numbers([value for *_, value in found]), strict=True))

    def version(self) -> str | None:
        found = _VERSION.search(self.header)
        year, release = (part.decode() for part in found.groups(b"")) if found else ("", "")
        return FILES.release_of_year.get(year, f"of {year}") if year else release or None


def _content(path: str) -> bytes:
    try:
        # Without O_NONBLOCK a named pipe would hang the run.
        file = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
        try:
            content = os.read(file, _USUAL_BYTES)
            content += os.read(file, MOST_SMALL_FILE_BYTES) if len(content) == _USUAL_BYTES else b""
        finally:
            os.close(file)
    except FileNotFoundError:
        raise StatsError("is a dangling link (in a DataLad clone, run `datalad get`)") from None
    except OSError as error:
        raise StatsError(f"cannot be read ({error.strerror})") from None
    if len(content) > MOST_SMALL_FILE_BYTES:
        raise StatsError(f"is over the limit of {MOST_SMALL_FILE_BYTES:,} bytes")
    return content


def read_stats(path: str, measures: tuple[Measure, ...]) -> Stats:
    if _SUBFIELDS.match(content := _content(path)):
        content = b"# ColHeaders Index SegId NVoxels Volume_mm3 StructName\n" + content.partition(b"\n")[2]
    elif b",total intracranial," in content[:100]:
        # SynthSeg's table of one scan, which recon-all-clinical writes in place of aseg.stats.
        lines = [line.split(b",")[1:] for line in content.replace(b" ", b"_").splitlines()]
        if len(lines) != 2 or len(lines[0]) != len(lines[1]) or not content[-1:].isspace():
            raise StatsError("is truncated or damaged")
        rows = (b"%s %s\n" % pair for pair in zip(*lines, strict=True))
        content = b"# ColHeaders StructName Volume_mm3\n" + b"".join(rows)
    header, found, rest = content.rpartition(b"# ColHeaders")
    if not found:
        raise StatsError("is truncated, or not a stats file" if content.strip() else "is empty")
    heading, _, body = rest.partition(b"\n")
    columns, cells = heading.split(), body.split()
    if not cells or b"StructName" not in columns or len(cells) % (width := len(columns)):
        raise StatsError("is truncated or damaged")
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
        values += _numbers(cells[column::width])
    return Stats(header, structures, values)


def _numbers(cells: list[bytes]) -> list[float]:
    try:
        return list(map(float, cells))
    except ValueError:
        raise StatsError("has a value that is not a number") from None
