"""One input's tables, as a ``Study`` that has no covariates yet."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DataError, NoInputError, listing
from neuroharm.readers import headers
from neuroharm.readers.age import read_age
from neuroharm.readers.catalogue import Catalogue
from neuroharm.readers.choice import Choice, choose_regions
from neuroharm.readers.covariates import VERSION, other_columns
from neuroharm.readers.fields import Field, Link
from neuroharm.readers.groups import read_groups
from neuroharm.readers.head_size import plausible_head_size, read_head_size
from neuroharm.readers.ids import session_column_of
from neuroharm.readers.inputs import Input
from neuroharm.readers.labels import read_sex, read_site
from neuroharm.readers.options import NO_COLUMN, ReadOptions
from neuroharm.readers.participants import link_people
from neuroharm.readers.region_columns import region_columns
from neuroharm.readers.requests import Requests
from neuroharm.readers.scans import Matched, match_scans
from neuroharm.readers.table import Table
from neuroharm.readers.values import Values, read_values
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Column, Exclusion, History, Study
from neuroharm.study.columns import read_only

_NIFTI = (".nii", ".nii.gz")


class Assembled(NamedTuple):
    study: Study
    roles: dict[str, str]
    """The canonical name of each column that was read as age, sex, site and so on, by key."""


def assemble(opened: Input, name: str, options: ReadOptions, requests: Requests) -> Assembled | None:
    """None if ``--participant-label`` selects nobody here."""
    is_frame = opened.path is None
    # Subjects of whom none is selected or readable have ids and nothing else.
    is_bare = all(
        len(table.faults) == len(table) and table.names == ("participant_id",) for table in opened.tables
    )
    choice = None if is_bare or _lists_images(opened, options) else choose_regions(opened.tables, options)
    tables = list(dict.fromkeys(offer.table for offer in choice.used)) if choice else opened.tables[:1]
    matched = match_scans(tables, name, options, requests, is_frame)
    scans = matched.scans
    if not len(scans):
        if options.participant_label:
            return None
        raise NoInputError(f"{tables[0].label} holds no scans: it has no row with an id.")
    _check_some_sound(matched, matched.faults)
    people = link_people(opened, tables, scans, options)
    links = [*matched.links, *people.links]
    _check_named_columns([link.table for link in links], options, requests)
    faults = matched.faults | people.faults
    images = None if choice else _image_paths(matched.links[0], opened.path, faults)
    sound = ~np.isin(np.arange(len(scans)), list(faults))
    _check_some_sound(matched, faults)
    values = choice and read_values(choice.used, matched.links, scans, sound, list_blanks=not is_frame)

    catalogue = Catalogue(_fields(links, choice, options), scans, options)
    group, is_control = read_groups(catalogue, requests)
    columns: dict[str, Column] = {
        "participant_id": scans.person,
        "session_id": scans.session,
        "dataset": scans.dataset,
        "site": read_site(catalogue),
        "group": group,
        **_measurements(catalogue, values),
    }
    exclusions = [
        e for scan, fault in sorted(faults.items()) for e in scans.exclusions(np.array([scan]), fault)
    ]
    notes = [
        f"{len(faults)} scan(s) were left out because: {listing(dict.fromkeys(faults.values()), 3)}."
    ] * bool(faults)
    history = History(tuple(opened.sources), tuple(exclusions), (*opened.notes, *notes))
    for part in (choice and choice.history, matched.history, people, values and values.history, catalogue):
        history = history.extended(part.exclusions, part.notes) if part else history

    # A DataFrame keeps its rows, repeats included, so that results line up with it.
    rows = matched.links[0].scans if is_frame and len(tables) == 1 else np.flatnonzero(sound)
    if not is_frame:
        history = history.extended(_repeats(matched))
    kept = {key: read_only(c[rows]) if isinstance(c, np.ndarray) else c[rows] for key, c in columns.items()}
    if values:
        whole = len(rows) == len(scans) and bool(sound.all())
        matrix = np.ascontiguousarray(values.by_region.T) if whole else values.by_region.T[rows]
        history = history.extended(notes=_passed_over_notes(catalogue))
        return Assembled(
            Study(matrix, values.regions, kept, is_control[rows], history=history), catalogue.roles
        )

    from neuroharm.readers.images import read_images

    matrix, grid = read_images([images[row] for row in rows] if images else [], options.mask)
    return Assembled(
        Study(matrix, grid.regions(), kept, is_control[rows], grid=grid, history=history), catalogue.roles
    )


def _lists_images(opened: Input, options: ReadOptions) -> bool:
    table = opened.tables[0]
    column = table.find(headers.IMAGE_KEYS)
    if column is not None and any(path.endswith(_NIFTI) for path in table.text(column).levels):
        return bool(options.mask or options.image_pattern) or not region_columns(table, options)
    if options.mask or options.image_pattern:
        raise DataError(
            f"{table.label} has no 'image' column of NIfTI paths, which --mask and --image-pattern need. "
            "Add one, or give the images' folder as the input."
        )
    return False


def _image_paths(link: Link, table_path: Path | None, faults: dict[int, str]) -> list[Path]:
    """Relative paths start at the table. A scan whose image is not there is added to ``faults``."""
    folder = table_path.parent if table_path else Path()
    column = link.table.find(headers.IMAGE_KEYS) or 0
    paths = [folder / (name or "") for name in Field(link, column).raw.labels]
    for scan, path in enumerate(paths):
        if not path.is_file() or not path.stat().st_size:
            faults.setdefault(scan, "its image is missing, empty or a dangling link")
    return paths


def _check_some_sound(matched: Matched, faults: dict[int, str]) -> None:
    if len(faults) == len(matched.scans):
        reasons = listing((f"{matched.scans.name(scan)}: {fault}" for scan, fault in faults.items()), most=3)
        raise DataError(f"No scan of {matched.links[0].table.label} can be read. {reasons}.")


def _check_named_columns(tables: Sequence[Table], options: ReadOptions, requests: Requests) -> None:
    for role in ("id", "session", "site", "group", "age", "sex"):
        if (name := getattr(options, f"{role}_column")) not in (None, NO_COLUMN):
            requests.record_column(f"--{role}-column", name, tables)
    for name in options.recode:
        if key_of(name) not in ("site", "group", AGE, SEX):
            requests.record_column("--recode", name, tables)


def _fields(links: Sequence[Link], choice: Choice | None, options: ReadOptions) -> list[Field]:
    """Every column that is neither a region nor part of a scan's name."""
    regions = (
        {(offer.table, offer.column) for offer in (*choice.used, *choice.passed_over)} if choice else set()
    )
    recode = {key_of(name): levels for name, levels in options.recode.items()}
    named = {
        key_of(name)
        for name in (options.site_column, options.group_column, *(options.covariates or ()))
        if name
    }
    fields = []
    for link in links:
        table = link.table
        identity = (link.id_column, session_column_of(table, options), table.find(headers.DATASET_KEYS))
        fields += [
            Field(link, column, recode.get(key, {}))
            for column, key in enumerate(table.keys)
            if (table, column) not in regions and (column not in identity or key in named)
        ]
    return fields


def _measurements(catalogue: Catalogue, values: Values | None) -> dict[str, Column]:
    found = {AGE: read_age(catalogue), SEX: read_sex(catalogue)}
    head = read_head_size(catalogue)
    others = other_columns(catalogue)
    if head is not None and not (
        values and values.is_signed and (head < 0).any() and (np.abs(head) < 10).any()
    ):
        volumes = np.zeros(len(head))
        for region, column in zip(values.regions, values.by_region, strict=True) if values else ():
            # Atlases chosen by hand may overlap, and their sum then bounds nothing.
            if region.measure == "volume" and (
                region.atlas == "aseg" if catalogue.options.regions else region.atlas
            ):
                np.add(volumes, column, out=volumes, where=column > 0)
        head = plausible_head_size(head, volumes, others, catalogue)
    return {
        name: column for name, column in (found | {HEAD_SIZE: head}).items() if column is not None
    } | others


def _repeats(matched: Matched) -> list[Exclusion]:
    repeated = {
        int(scan)
        for link in matched.links
        if link.has_repeats
        for scan in np.flatnonzero(np.bincount(link.scans) > 1)
    }
    return matched.scans.exclusions(np.array(sorted(repeated), dtype=np.intp), "a repeat of an identical row")


def _passed_over_notes(catalogue: Catalogue) -> list[str]:
    asked = {key_of(name) for name in catalogue.options.covariates or ()}
    names = dict.fromkeys(
        field.name
        for field in catalogue.fields
        if field.link.holds_measures
        and not (field.key in catalogue.roles or field.key in asked or headers.has_other_meaning(field.key))
        and field.name != VERSION
    )
    note = (
        "These columns are not named like regions and were not used as such (see --regions): "
        f"{listing(names)}."
    )
    return [note] if names and not catalogue.options.regions else []
