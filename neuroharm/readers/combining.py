"""Several data sets as one study."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, listing
from neuroharm.readers import limits
from neuroharm.readers.files.text import factor_of, is_code, label_key, stacked, with_one_spelling
from neuroharm.regions.names import key_of
from neuroharm.study import SEX, Column, Exclusion, Factor, History, Study, VoxelGrid
from neuroharm.study.columns import FAMILY, IDENTITY, as_factor
from neuroharm.study.roles import merged_roles


def combine(studies: dict[str, Study]) -> Study:
    """On the regions that all have: one that a whole data set lacks would be confounded with it."""
    if len(studies) == 1:
        return next(iter(studies.values()))
    _check_people(studies)
    grid, (shared, others) = _common_grid(studies), _common_regions(studies)
    parts = [_with_own_codes(name, study, studies) for name, study in studies.items()]
    limits.check_shape("The study", sum(map(len, parts)), len(shared))
    positions = [pd.Index(part.region_names).get_indexer(shared) for part in parts]
    study = Study(
        np.concatenate([part.values[:, own] for part, own in zip(parts, positions, strict=True)]),
        tuple(parts[0].regions[index] for index in positions[0]),
        _columns(parts),
        np.concatenate([part.is_control for part in parts]),
        grid=grid,
        history=_history(studies, parts, others),
        roles=merged_roles(*(part.roles for part in parts)),
        is_assumed_control=np.concatenate([part.is_assumed_control for part in parts]),
    )
    if mixed := set(study.group[study.is_control].present) & set(study.group[~study.is_control].present):
        raise DataError(f"Only some inputs have {listing(mixed)} as the reference. Rename it with --recode.")
    return study


def _check_people(studies: dict[str, Study]) -> None:
    owner, stated = dict[tuple, str](), {name: x for name, x in studies.items() if SEX in x.columns}
    sexes = {name: own for name, study in stated.items() if (own := study.factor(SEX).present)}
    for name, study in studies.items():
        for scan in zip(*map(study.factor, IDENTITY[:3]), strict=True):
            if owner.setdefault(scan, name) != name:
                raise DataError(f"{scan[0]} is in both {owner[scan]} and {name}. Give each scan once.")
        if len(sexes) > 1 and any(map(is_code, sexes.get(name, ()))):
            raise DataError(
                f"{name} codes sex as {listing(sexes[name])}, which need not mean the same in the other data "
                "sets. Say which is which with --recode sex OLD=M OLD=F."
            )


def _common_grid(studies: dict[str, Study]) -> VoxelGrid | None:
    (first, grid), *others = ((name, study.grid) for name, study in studies.items())
    for name, other in others:
        if grid and other and grid.matches(other):
            grid = VoxelGrid(grid.mask & other.mask, grid.affine)
        elif grid or other:
            raise DataError(f"{first} and {name} are not images on one grid. Resample them to a common one.")
    return grid


def _common_regions(studies: dict[str, Study]) -> tuple[list[str], list[str]]:
    """Those that all have, and the others."""
    atlases: dict[str, tuple[str | None, str]] = {}
    for name, region in ((name, region) for name, study in studies.items() for region in study.regions):
        atlas, other = atlases.setdefault(region.name, (region.atlas, name))
        if atlas != region.atlas:
            raise DataError(
                f"{region.name} is from the {atlas} atlas in {other} and from {region.atlas} in {name}: "
                "the same name, but not the same region. Choose one that all have with --atlas."
            )
    shared = set(atlases).intersection(*(study.region_names for study in studies.values()))
    if not shared:
        have = "; ".join(f"{name} has {listing(study.region_names, 2)}" for name, study in studies.items())
        raise DataError(f"The inputs have no region in common: {have}. Check --measure and --atlas.")
    return [name for name in atlases if name in shared], [name for name in atlases if name not in shared]


def _history(studies: dict[str, Study], parts: list[Study], unshared: list[str]) -> History:
    whole, notes = sum((part.history for part in parts), History()), []
    for note in dict.fromkeys(whole.notes):
        names = [name for name, study in studies.items() if note in study.history.notes]
        is_general = len(names) == len(studies) and not re.search(r"\d (scan|value)|^\d", note)
        where = f"{'Each of ' * (len(names) > 1)}{listing(names, 20)}"
        notes.append(note if is_general else type(note)(f"{where}: {note}"))
    if unshared:
        notes.append(f"Regions that are not in every data set were left out: {listing(unshared)}.")
    sites, patients = [x.site for x in parts], [x.group[~x.is_control] for x in parts]
    for what, labels in (("site", sites), ("patient group", patients)):
        if shared := _shared(labels):
            notes.append(
                f"Several data sets have the {what} {listing(shared)}, which counts as one. If it is not, "
                "recode it in each one's [[input]] block."
            )
    asked = (replace(x, text=f"{key}: {x.text}") for key in studies for x in studies[key].history.questions)
    whole = replace(whole, exclusions=(*dict.fromkeys(whole.exclusions),), notes=(), questions=tuple(asked))
    return whole.extended((Exclusion("not in every data set", region=name) for name in unshared), notes)


def _shared(columns: list[Factor]) -> list[str]:
    """The keys of the labels that several of these have."""
    return [key for key, n in Counter(label_key(x) for own in columns for x in own.present).items() if n > 1]


def _with_own_codes(name: str, study: Study, studies: dict[str, Study]) -> Study:
    """Site 1 of one data set is not site 1 of another, nor is group 1."""
    for column in ("site", "group"):
        shared, own = _shared([other.factor(column) for other in studies.values()]), study.factor(column)
        numbered = (x for x in own.present if is_code(re.sub("(?i)^(site)?(scanner)?", "", x).strip(" _-")))
        new = {label: f"{name} {label}" for label in numbered if label_key(label) in shared}
        study = study.with_columns(**{column: factor_of(own.codes, [new.get(x, x) for x in own.levels])})
    return study


def _columns(parts: list[Study]) -> dict[str, Column]:
    names, by_name = dict[str, str](), defaultdict[str, dict[int, Column]](dict)
    for index, part in enumerate(parts):
        for name, column in part.columns.items():
            by_name[names.setdefault(key_of(name), name)].setdefault(index, column)
    columns: dict[str, Column] = {}
    for name, own in by_name.items():
        own = {i: x for i, x in own.items() if not isinstance(x, Factor) or x.levels or name in IDENTITY}
        each = [own.get(index, np.full(len(part), np.nan)) for index, part in enumerate(parts)]
        if any(isinstance(column, Factor) for column in each):
            factor = stacked(list(map(as_factor, each)))
            columns[name] = factor if name in (*IDENTITY[:3], FAMILY) else with_one_spelling(factor)
        else:
            columns[name] = np.concatenate(each)
    return columns
