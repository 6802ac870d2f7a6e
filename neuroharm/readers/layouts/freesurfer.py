"""FreeSurfer subject folders, as one table."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import limits
from neuroharm.readers.dialects.region_columns import atlas_named, wanted_by
from neuroharm.readers.files.stats import StatsError, cut_short, read_stats
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.ids import parse_name, person_key
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.region import Measure
from neuroharm.study import Account, FloatArray

_FASTSURFER = ("aseg+DKT.VINN.stats", "aseg+DKT.stats")
_ASEG = ("aseg.stats", *_FASTSURFER, "aseg.VINN.stats")
_SYNTHSEG = ("synthseg.vol.csv",)
_SUBFIELDS = re.compile(r"((?:hipposubfields|amygdalar-nuclei|thalamic-nuclei)\.([lr]h)|brainstem)\..*stats")
_WMPARC = ("wmparc.stats", "wmparc.DKTatlas.mapped.stats")
_OF_A_SIDE = (b"MeanThickness", b"WhiteSurfArea")
_OTHER_FILE = "another atlas or measure"
_SURFACES = {
    "desikan": ("aparc",),
    "dkt": ("aparc.DKTatlas", "aparc.DKTatlas40", "aparc.DKTatlas.mapped"),
    "destrieux": ("aparc.a2009s",),
}


class Subject(NamedTuple):
    name: str
    stats_folder: str
    files: frozenset[str]


@dataclass
class _Part:
    """One file of every subject. Subjects whose files list the same rows are converted together."""

    spellings: tuple[str, ...]
    measures: tuple[Measure, ...] = ("volume",)
    side: str = ""
    prefix: str = ""
    only: str = ""
    """The start of the rows to take, from a file that also holds aseg's."""
    by_layout: dict[tuple[bytes, ...], dict[int, Sequence[float]]] = field(
        default_factory=lambda: defaultdict(dict)
    )

    def file_of(self, subject: Subject) -> str | None:
        return next((name for name in self.spellings if name in subject.files), None)

    def names(self, layout: tuple[bytes, ...]) -> list[str]:
        rows = [name.decode(errors="replace") for name in layout]
        if self.side:
            return [f"{self.side}_{row}_{measure}" for measure in self.measures for row in rows]
        if self.prefix:
            return [self.prefix + row.removeprefix(self.prefix) for row in rows]
        return [row if row.startswith("ctx-") == (self.only == "ctx-") else "" for row in rows]


def read_subjects(
    subjects: Sequence[Subject], label: str, options: ReadOptions
) -> tuple[RawTable, list[str]]:
    """The chosen atlas and aseg, and notes. A subject with a damaged file is a faulty row."""
    limits.check_shape(label, len(subjects), 1)
    atlas, notes = _atlas(subjects, label, options)
    totals = {side: _Part(()) for side in ("", "lh", "rh")}
    parts = _parts(atlas, subjects, options)
    # recon-all-clinical has SynthSeg's volumes in place of aseg's. One study takes one kind.
    needed = _count(subjects, _files(atlas)) or 1
    parts[:0] = [_Part(files) for files in (_ASEG, _SYNTHSEG) if 2 * _count(subjects, files) >= needed][:1]
    subjects = _with_templates(subjects)
    if labels := {person_key(label) for label in options.participant_label}:
        subjects = [subject for subject in subjects if person_key(parse_name(subject.name).person) in labels]

    faults: dict[int, str] = {}
    versions: list[str | None] = [None] * len(subjects)
    for row, subject in enumerate(subjects):
        for part in parts:
            file = part.file_of(subject)
            try:
                if file is None:
                    hint = " (FastSurfer has only DKT: use --atlas dkt)"
                    raise StatsError("is missing" + hint * (atlas == "desikan" and _is_fastsurfer(subject)))
                stats = read_stats(f"{subject.stats_folder}/{file}", part.measures)
                if part is parts[0]:
                    header = stats.totals()
                    totals[""].by_layout[tuple(header)][row] = list(header.values())
                    versions[row] = "FastSurfer" if _is_fastsurfer(subject) else stats.version()
                if part.side and (options.totals or options.regions or wanted_by(options)):
                    own = {part.side.encode() + k: x for k, x in stats.totals().items() if k in _OF_A_SIDE}
                    totals[part.side].by_layout[tuple(own)][row] = list(own.values())
            except StatsError as problem:
                faults[row] = f"{file or part.spellings[0]} {problem}"
                break
            part.by_layout[stats.structures][row] = stats.values

    for part in parts:
        for layout in cut_short(Counter({layout: len(rows) for layout, rows in part.by_layout.items()})):
            for row in part.by_layout.pop(layout):
                faults.setdefault(row, f"{part.file_of(subjects[row])} is truncated")
    columns: dict[str, np.ndarray] = {"participant_id": np.array([s.name for s in subjects], dtype=object)}
    for part in (*parts, *totals.values()):
        columns |= _columns(part, len(subjects), faults)
    if any(versions):
        columns["freesurfer_version"] = np.array(versions, dtype=object)
    lines = np.arange(1, len(subjects) + 1)
    used = {part.file_of(subject) for part in parts for subject in subjects}
    accounts = tuple(
        Account(f"{label}/*/stats/{file}", None, "stats file", file in used, _OTHER_FILE * (file not in used))
        for file in sorted({file for subject in subjects for file in subject.files})
    )
    table = RawTable(label, tuple(columns), list(columns.values()), lines, faults=faults, atlas=atlas)
    return replace(table, accounts=accounts), notes


def _with_templates(subjects: Sequence[Subject]) -> list[Subject]:
    """FastSurfer's time points, which each template lists, under FreeSurfer's longitudinal names."""
    by_folder = {Path(subject.stats_folder).parent: subject for subject in subjects}
    for folder in list(by_folder):
        with suppress(OSError):
            for name in (folder / "base-tps.fastsurfer").read_text(errors="replace").split():
                visit = by_folder.get(folder.parent / name) or Subject(name, "", frozenset())
                by_folder[folder.parent / name] = visit._replace(name=f"{name}.long.{folder.name}")
    return list({subject.name: subject for subject in by_folder.values()}.values())


def _columns(part: _Part, n: int, faults: dict[int, str]) -> dict[str, FloatArray]:
    columns: dict[str, FloatArray] = {}
    for layout, by_row in sorted(part.by_layout.items(), key=lambda item: -len(item[1])):
        if by_row.keys() <= faults.keys():
            continue
        rows, values = np.array(list(by_row)), np.array(list(by_row.values()))
        for name, column in zip(part.names(layout), values.T, strict=True):
            if name and name != "participant_id":
                if name not in columns:
                    columns[name] = np.full(n, np.nan)
                columns[name][rows] = column
    return columns


def _surface_files(atlas: str, side: str) -> tuple[str, ...]:
    return tuple(f"{side}.{name}.stats" for name in _SURFACES.get(atlas, (atlas, f"aparc.{atlas}")))


def _files(atlas: str) -> tuple[str, ...]:
    if atlas in ("aseg", "wmparc"):
        return _ASEG if atlas == "aseg" else _WMPARC
    return (*_surface_files(atlas, "lh"), *_surface_files(atlas, "rh"), *_FASTSURFER * (atlas == "dkt"))


def _count(subjects: Sequence[Subject], files: tuple[str, ...]) -> int:
    return sum(not subject.files.isdisjoint(files) for subject in subjects)


def _is_fastsurfer(subject: Subject) -> bool:
    return not subject.files.isdisjoint((*_FASTSURFER, "aseg.VINN.stats", "lh.aparc.DKTatlas.mapped.stats"))


def _atlas(subjects: Sequence[Subject], label: str, options: ReadOptions) -> tuple[str, list[str]]:
    counts = {atlas: _count(subjects, _files(atlas)) for atlas in (*_SURFACES, "aseg", "wmparc")}
    offered = [atlas for atlas, count in counts.items() if count]
    if options.atlas == "subfields" and _parts("subfields", subjects, options):
        return options.atlas, []
    if options.atlas or not offered:
        atlas = atlas_named(options.atlas) or options.atlas or "desikan"
        if not _count(subjects, _files(atlas)):
            others = f" Give --atlas one of: {listing(offered)}." if offered else ""
            raise DataError(f"No subject in {label} has {_files(atlas)[0]}, for the atlas {atlas!r}.{others}")
        return atlas, []
    wanted = {region.atlas for region in wanted_by(options)} - {"aseg"}
    usual = [name for name in offered if 2 * counts[name] >= max(counts.values())]
    atlas = next((name for name in offered if name in wanted), usual[0])
    if atlas in ("aseg", "wmparc") and any(counts[name] for name in _SURFACES):
        return atlas, ["Under half of the subjects have cortical stats files. To use those, give --atlas."]
    return atlas, []


def _parts(atlas: str, subjects: Sequence[Subject], options: ReadOptions) -> list[_Part]:
    if atlas in ("aseg", "wmparc"):
        return [_Part(_WMPARC)] if atlas == "wmparc" else []
    if atlas == "subfields":
        kinds = defaultdict(list)
        for file in filter(None, map(_SUBFIELDS.fullmatch, sorted({x for s in subjects for x in s.files}))):
            kinds[file[1], {"lh": "Left-", "rh": "Right-"}.get(file[2], "")].append(file[0])
        return [_Part(tuple(files), prefix=prefix) for (_, prefix), files in kinds.items()]
    every = get_args(Measure)
    is_narrow = not (options.measure or options.regions or wanted_by(options))
    measures = every[:1] if is_narrow else every
    sides = [_Part(_surface_files(atlas, side), measures, side) for side in ("lh", "rh")]
    sides = [part for part in sides if _count(subjects, part.spellings)]
    # Voxel counts and surface volumes differ, so one study takes one kind.
    if atlas == "dkt" and (
        not sides or 2 * _count(subjects, sides[0].spellings) < _count(subjects, _FASTSURFER)
    ):
        return [_Part(_FASTSURFER, only="ctx-")]
    return sides
