"""Several data sets as one study."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import limits
from neuroharm.readers.files.text import is_code, label_key, relabelled, with_one_spelling
from neuroharm.readers.people.scans import stacked
from neuroharm.regions.names import key_of
from neuroharm.study import SEX, Column, Exclusion, Factor, History, Study, VoxelGrid
from neuroharm.study.columns import FAMILY, IDENTITY, as_factor
from neuroharm.study.roles import merged_roles


def combine(studies: dict[str, Study]) -> Study:
    """On the regions that all have: one that a whole data set lacks would be confounded with it."""
    parts = list(studies.values())
    if len(parts) == 1:
        return parts[0]
    _check_people(studies)
    _check_sexes(studies)
    grid = _common_grid(studies)
    shared, history = _common_regions(studies)
    limits.check_shape("The study", sum(map(len, parts)), len(shared))
    values = np.concatenate([part.values[:, _positions(part, shared)] for part in parts])
    regions = tuple(parts[0].regions[index] for index in _positions(parts[0], shared))

    studies = _with_own_codes(_with_own_codes(studies, "site"), "group")
    columns = _columns(list(studies.values()))
    is_control = np.concatenate([part.is_control for part in parts])
    roles = merged_roles(*(part.roles for part in parts))
    assumed = np.concatenate([part.is_assumed_control for part in parts])
    study = Study(
        values,
        regions,
        columns,
        is_control,
        grid=grid,
        history=history,
        roles=roles,
        is_assumed_control=assumed,
    )
    if mixed := set(study.group[is_control].present) & set(study.group[~is_control].present):
        raise DataError(
            f"Group {listing(mixed)} is the reference in one input and not in another. Rename it with "
            "--recode."
        )
    return study.with_history(notes=_shared_site_notes(studies))


def _positions(study: Study, names: list[str]) -> list[int]:
    position = {name: index for index, name in enumerate(study.region_names)}
    return [position[name] for name in names]


def _check_people(studies: dict[str, Study]) -> None:
    owner: dict[tuple[str, ...], str] = {}
    for name, study in studies.items():
        for scan in zip(
            *(study.factor(c).labels for c in ("dataset", "participant_id", "session_id")), strict=True
        ):
            if owner.setdefault(scan, name) != name:
                raise DataError(
                    f"{scan[1]} of data set {scan[0]} is in both {owner[scan]} and {name}. Give each scan "
                    "once."
                )


def _check_sexes(studies: dict[str, Study]) -> None:
    levels = {name: study.factor(SEX).present for name, study in studies.items() if SEX in study.columns}
    for name, own in levels.items():
        if any(map(is_code, own)) and sum(map(bool, levels.values())) > 1:
            raise DataError(
                f"{name} codes sex as {listing(own)}, which need not mean the same in the other data sets. "
                "Say which is which with --recode sex OLD=M OLD=F."
            )


def _common_grid(studies: dict[str, Study]) -> VoxelGrid | None:
    (first, grid), *others = ((name, study.grid) for name, study in studies.items())
    for name, other in others:
        if grid and other and grid.matches(other):
            grid = VoxelGrid(grid.mask & other.mask, grid.affine)
        elif grid or other:
            raise DataError(f"{first} and {name} are not images on one grid. Resample them to a common one.")
    return grid


def _common_regions(studies: dict[str, Study]) -> tuple[list[str], History]:
    atlases: dict[str, tuple[str | None, str]] = {}
    for name, study in studies.items():
        for region in study.regions:
            atlas, other = atlases.setdefault(region.name, (region.atlas, name))
            if atlas != region.atlas:
                raise DataError(
                    f"{region.name} is from the {atlas} atlas in {other} and from {region.atlas} in {name}: "
                    "the same name, but not the same region. Choose one that all have with --atlas."
                )
    count = Counter(name for study in studies.values() for name in study.region_names)
    shared = [name for name in atlases if count[name] == len(studies)]
    if not shared:
        have = "; ".join(f"{name} has {listing(study.region_names, 2)}" for name, study in studies.items())
        raise DataError(f"The inputs have no region in common: {have}. Check --measure and --atlas.")
    others = [name for name in atlases if count[name] < len(studies)]
    exclusions = [entry for study in studies.values() for entry in study.history.exclusions]
    exclusions += [Exclusion("not in every data set", region=name) for name in others]
    said_of = defaultdict(list)
    for name, study in studies.items():
        for note in dict.fromkeys(study.history.notes):
            said_of[note].append(name)
    notes = [
        note
        if len(names) == len(studies) and not re.search(r"\d (scan|value)|^\d", note)
        else type(note)(f"{'Each of ' if len(names) > 1 else ''}{listing(names, 20)}: {note}")
        for note, names in said_of.items()
    ]
    if others:
        notes.append(
            f"Regions that are not in every data set were left out: {listing(others)}. See --measure and "
            "--atlas."
        )
    whole = sum((study.history for study in studies.values()), History())
    asked = (
        replace(x, text=f"{name}: {x.text}")
        for name, study in studies.items()
        for x in study.history.questions
    )
    return shared, replace(
        whole, exclusions=tuple(dict.fromkeys(exclusions)), notes=tuple(notes), questions=tuple(asked)
    )


def _with_own_codes(studies: dict[str, Study], column: str) -> dict[str, Study]:
    """Site 1 of one data set is not site 1 of another, nor is group 1."""
    count = Counter(label_key(level) for study in studies.values() for level in study.factor(column).present)

    def renamed(name: str, study: Study) -> Factor:
        return relabelled(
            study.factor(column),
            lambda x: f"{name} {x}" if _is_numbered(x) and count[label_key(x)] > 1 else x,
        )

    return {name: study.with_columns(**{column: renamed(name, study)}) for name, study in studies.items()}


def _is_numbered(label: str) -> bool:
    return is_code(label.casefold().removeprefix("site").removeprefix("scanner").strip(" _-"))


def _shared_site_notes(studies: dict[str, Study]) -> list[str]:
    notes = []
    for what, labels in (
        ("site", [study.site.present for study in studies.values()]),
        ("patient group", [study.group[~study.is_control].present for study in studies.values()]),
    ):
        if shared := [
            key for key, count in Counter(label_key(x) for own in labels for x in own).items() if count > 1
        ]:
            notes.append(
                f"Several data sets have the {what} {listing(shared)}, which counts as one. If it is not, "
                "recode it in each one's [[input]] block."
            )
    return notes


def _columns(parts: Sequence[Study]) -> dict[str, Column]:
    names: dict[str, str] = {}
    by_name: dict[str, dict[int, Column]] = defaultdict(dict)
    for index, part in enumerate(parts):
        for name, column in part.columns.items():
            by_name[names.setdefault(key_of(name), name)].setdefault(index, column)
    columns: dict[str, Column] = {}
    for name, own in by_name.items():
        blank = {index: np.full(len(part), np.nan) for index, part in enumerate(parts)}
        if any(isinstance(column, Factor) and (column.levels or name in IDENTITY) for column in own.values()):
            factor = stacked([as_factor(column) for column in (blank | own).values()])
            is_id = name in ("participant_id", "session_id", "dataset", FAMILY)
            columns[name] = factor if is_id else with_one_spelling(factor)
        else:
            numbers = {index: column for index, column in own.items() if not isinstance(column, Factor)}
            columns[name] = np.concatenate(list((blank | numbers).values()))
    return columns
