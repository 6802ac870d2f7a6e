"""FreeSurfer subject folders, as one table."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers.dialects.region_columns import atlas_named
from neuroharm.readers.files.stats import StatsError, read_stats
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.headers import FILES
from neuroharm.readers.layouts.stacking import Block, cut_short, selected, table_of
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.region import Measure
from neuroharm.study.columns import VERSION


class Subject(NamedTuple):
    name: str
    folder: str
    files: frozenset[str]
    """Those in its stats folder."""

    def first_of(self, files: list[str]) -> str | None:
        return next(filter(self.files.__contains__, files), None)


@dataclass
class _Part:
    """One file of every subject, under any of its names."""

    files: list[str]
    measures: tuple[Measure, ...] = ("volume",)
    side: str = ""
    prefix: str = ""
    is_cortex: bool = False
    """FastSurfer's one file holds both the cortex and aseg."""
    by_layout: dict[tuple, dict[int, list[float]]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, row: int, values: dict[bytes, float]) -> None:
        self.by_layout[tuple(values)][row] = list(values.values())

    def blocks(self) -> Iterator[Block]:
        for layout, by_row in sorted(self.by_layout.items(), key=lambda item: -len(item[1])):
            rows = [name.decode(errors="replace").removeprefix(self.prefix) for name in layout]
            if self.side:
                yield [f"{self.side}_{row}_{measure}" for measure in self.measures for row in rows], by_row
            else:
                yield [self.prefix + x if (x[:4] == "ctx-") == self.is_cortex else "" for x in rows], by_row


def read_subjects(subjects: list[Subject], label: str, ledger: Ledger) -> RawTable:
    """The chosen atlas and aseg. A subject with a damaged file is a faulty row."""
    options, atlas = ledger.options, _atlas(subjects, label, ledger)
    # recon-all-clinical has SynthSeg's volumes in place of aseg's. One study takes one kind.
    needed = _count(subjects, _files(atlas)) or 1
    parts = [_Part(x) for x in (FILES.aseg, FILES.synthseg) if 2 * _count(subjects, x) >= needed][:1]
    parts += _parts(atlas, subjects, options)
    for subject in subjects:
        ledger.account(f"{subject.folder}/stats", None, "stats files")
    by_name = _with_templates(subjects)
    subjects = [by_name[name] for name in selected(by_name, options)]

    totals = {side: _Part([], prefix=side) for side in ("", "lh", "rh")}
    faults, versions = dict[int, str](), np.full(len(subjects), None)
    for (row, subject), part in product(enumerate(subjects), parts):
        file = subject.first_of(part.files)
        try:
            if file is None:
                is_dkt = atlas == "desikan" and subject.first_of(FILES.fastsurfer)
                raise StatsError("is missing" + " (FastSurfer has only DKT: use --atlas dkt)" * bool(is_dkt))
            stats = read_stats(f"{subject.folder}/stats/{file}", part.measures)
            part.by_layout[stats.structures][row] = stats.values
            if part is parts[0]:
                totals[""].add(row, stats.totals())
                versions[row] = "FastSurfer" if subject.first_of(FILES.fastsurfer) else stats.version()
            if part.side and (options.totals or options.regions or options.wanted):
                totals[part.side].add(row, stats.totals(b"MeanThickness", b"WhiteSurfArea"))
        except StatsError as problem:
            faults.setdefault(row, f"{file or part.files[0]} {problem}")
    for part in parts:
        for row in cut_short(part.by_layout):
            faults.setdefault(row, f"{subjects[row].first_of(part.files)} is truncated")

    used = {subject.first_of(part.files) for part in parts for subject in subjects}
    for file in sorted({file for subject in subjects for file in subject.files}):
        unused = "" if file in used else "another atlas or measure"
        ledger.account(f"{label}/*/stats/{file}", None, "stats file", unused)
    blocks = (block for part in (*parts, *totals.values()) for block in part.blocks())
    table = replace(table_of(label, [subject.name for subject in subjects], blocks, faults), atlas=atlas)
    columns = [*map(table.cells, range(len(table.names))), versions]
    return replace(table, names=(*table.names, VERSION), columns=columns) if any(versions) else table


def _with_templates(subjects: list[Subject]) -> dict[str, Subject]:
    """FastSurfer's time points, which each template lists, under FreeSurfer's longitudinal names."""
    by_folder = {Path(subject.folder): subject for subject in subjects}
    for folder in list(by_folder):
        with suppress(OSError):
            for name in (folder / "base-tps.fastsurfer").read_text(errors="replace").split():
                visit = by_folder.get(folder.parent / name) or Subject(name, "", frozenset())
                by_folder[folder.parent / name] = visit._replace(name=f"{name}.long.{folder.name}")
    return {subject.name: subject for subject in by_folder.values()}


def _surfaces(atlas: str, side: str) -> list[str]:
    return [f"{side}.{name}.stats" for name in FILES.surfaces.get(atlas, (atlas, f"aparc.{atlas}"))]


def _files(atlas: str) -> list[str]:
    cortex = _surfaces(atlas, "lh") + _surfaces(atlas, "rh") + FILES.aseg_with_dkt * (atlas == "dkt")
    return getattr(FILES, atlas) if atlas in ("aseg", "wmparc") else cortex


def _count(subjects: list[Subject], files: list[str]) -> int:
    return sum(not subject.files.isdisjoint(files) for subject in subjects)


def _atlas(subjects: list[Subject], label: str, ledger: Ledger) -> str:
    options = ledger.options
    counts: dict = {x: n for x in (*FILES.surfaces, "aseg", "wmparc") if (n := _count(subjects, _files(x)))}
    if options.atlas or not counts:
        atlas = atlas_named(options.atlas) or options.atlas or "desikan"
        if not (_count(subjects, _files(atlas)) or (atlas == "subfields" and _subfields(subjects))):
            others = f" Give --atlas one of: {listing(counts)}." if counts else ""
            raise DataError(f"No subject in {label} has {_files(atlas)[0]}, for the atlas {atlas!r}.{others}")
        return atlas
    wanted = {region.atlas for region in options.wanted} - {"aseg"}
    usual = (name for name, n in counts.items() if 2 * n >= max(counts.values()))
    atlas = [*(name for name in counts if name in wanted), *usual][0]
    if atlas not in FILES.surfaces and counts.keys() & FILES.surfaces:
        ledger.note("Under half of the subjects have cortical stats files. To use those, give --atlas.")
    return atlas


def _subfields(subjects: list[Subject]) -> list[_Part]:
    kinds, names = defaultdict(list), sorted({name for subject in subjects for name in subject.files})
    for file in filter(None, map(FILES.subfields.fullmatch, names)):
        kinds[file[1], {"lh": "Left-", "rh": "Right-"}.get(file[2], "")].append(file[0])
    return [_Part(files, prefix=prefix) for (_, prefix), files in kinds.items()]


def _parts(atlas: str, subjects: list[Subject], options: ReadOptions) -> list[_Part]:
    if atlas in ("aseg", "wmparc", "subfields"):
        return _subfields(subjects) if atlas == "subfields" else [_Part(FILES.wmparc)] * (atlas == "wmparc")
    measures = get_args(Measure) if options.measure or options.regions or options.wanted else ("volume",)
    sides = [_Part(_surfaces(atlas, side), measures, side) for side in ("lh", "rh")]
    sides = [part for part in sides if _count(subjects, part.files)]
    # Voxel counts and surface volumes differ, so one study takes one kind.
    n_surfaces = _count(subjects, sides[0].files) if sides else 0
    has_voxels = atlas == "dkt" and 2 * n_surfaces < _count(subjects, FILES.aseg_with_dkt)
    return [_Part(FILES.aseg_with_dkt, is_cortex=True)] if has_voxels else sides
