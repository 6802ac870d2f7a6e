"""One input's tables, as a ``Study`` that has no covariates yet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, NoInputError, listing
from neuroharm.readers import headers
from neuroharm.readers.covariates import other_columns
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.ids import session_column_of
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.measures.choice import Choice, choose_regions
from neuroharm.readers.measures.head_size import plausible_head_size, read_head_size
from neuroharm.readers.measures.image_lists import image_paths, lists_images
from neuroharm.readers.measures.values import Values, read_values
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import NO_COLUMN, ROLES, ReadOptions
from neuroharm.readers.people.age import read_age
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field, Link
from neuroharm.readers.people.groups import read_groups
from neuroharm.readers.people.labels import read_family, read_sex, read_site
from neuroharm.readers.people.participants import People, link_people
from neuroharm.readers.people.repeats import with_repeat_scans
from neuroharm.readers.people.scans import Matched, ScanIds, match_scans
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, BoolArray, Column, Exclusion, History, Study
from neuroharm.study.columns import FAMILY, VERSION


def assemble(
    opened: Input, name: str, options: ReadOptions, check: OptionCheck, measured: bool = True
) -> Study | None:
    """The study, with regions if ``measured``, or None if ``--participant-label`` selects nobody here."""
    is_frame, first = opened.path is None, opened.tables[0]
    # Subjects of whom none is selected or readable have ids and nothing else.
    is_bare = all(len(t.faults) == len(t) and t.names == ("participant_id",) for t in opened.tables)
    has_images = measured and (is_bare or lists_images(first, options))
    choice = choose_regions(opened.tables, options) if measured and not has_images else None
    tables = list(dict.fromkeys(offer.table for offer in choice.used)) if choice else [first]
    matched = match_scans(tables, name, options, check, is_frame)
    scans = matched.scans
    if not len(scans):
        if options.participant_label:
            return None
        raise NoInputError(f"{tables[0].label} holds no scans: it has no row with an id.")
    _check_some_sound(matched, matched.faults)

    people = link_people(opened, tables, scans, options)
    links = [*matched.links, *people.links]
    _check_named_columns([link.table for link in links], options, check)
    faults = matched.faults | people.faults
    images = image_paths(matched.links[0], opened.path, faults) if has_images else []
    _check_some_sound(matched, faults)
    sound = ~np.isin(np.arange(len(scans)), list(faults))
    values = choice and read_values(choice.used, matched.links, scans, sound, list_blanks=not is_frame)
    catalogue = Catalogue(_fields(links, choice, options), scans, options)
    columns, is_control = _columns(catalogue, values, check)

    by_scan, regions = (values.by_region.T, values.regions) if values else (np.empty((len(scans), 0)), ())
    grid = None
    if has_images:
        from neuroharm.readers.files.images import read_images

        by_scan, grid = read_images(images, options.mask, faults)
        regions = grid.regions()
        sound[list(faults)] = False

    history = History(tuple(opened.sources), _repeats(matched) if not is_frame else (), tuple(opened.notes))
    parts: tuple[History | People | Catalogue | None, ...] = (
        _damage(scans, faults),
        choice.history if choice else None,
        matched.history,
        people,
        values.history if values else None,
        catalogue,
    )
    for part in filter(None, parts):
        history += part if isinstance(part, History) else History().extended(part.exclusions, part.notes)
    if values:
        history = history.extended(notes=_passed_over_notes(catalogue))
    columns, history = with_repeat_scans(columns, history, catalogue)

    # A DataFrame keeps its rows, repeats included, so that results line up with it.
    rows = matched.links[0].scans if is_frame and len(tables) == 1 else np.flatnonzero(sound)
    study = Study(np.ascontiguousarray(by_scan), regions, columns, is_control, grid=grid, history=history)
    study = replace(
        study, roles=catalogue.readings(), is_assumed_control=is_control & catalogue.has_no_groups
    )
    return study if len(rows) == len(scans) else study.take(rows).with_session_order(())


def _columns(
    catalogue: Catalogue, values: Values | None, check: OptionCheck
) -> tuple[dict[str, Column], BoolArray]:
    """In this order, because each role takes only what the earlier ones have left."""
    scans = catalogue.scans
    group, is_control = read_groups(catalogue, check)
    found: dict[str, Column | None] = {
        "participant_id": scans.person,
        "session_id": scans.session,
        "dataset": scans.dataset,
        "site": read_site(catalogue),
        "group": group,
        AGE: read_age(catalogue),
        SEX: read_sex(catalogue),
        FAMILY: read_family(catalogue),
    }
    head = read_head_size(catalogue)
    others = other_columns(catalogue)
    found[HEAD_SIZE] = None if head is None else plausible_head_size(head, values, others, catalogue)
    return {name: column for name, column in found.items() if column is not None} | others, is_control


def _damage(scans: ScanIds, faults: dict[int, str]) -> History:
    if not faults:
        return History()
    exclusions = (scans.exclusions(np.array([scan]), fault)[0] for scan, fault in sorted(faults.items()))
    note = f"{len(faults)} scan(s) were left out because: {listing(dict.fromkeys(faults.values()), 3)}."
    return History((), tuple(exclusions), (note,))


def _check_some_sound(matched: Matched, faults: dict[int, str]) -> None:
    if len(faults) == len(matched.scans):
        reasons = listing((f"{matched.scans.name(scan)}: {fault}" for scan, fault in faults.items()), most=3)
        raise DataError(f"No scan of {matched.links[0].table.label} can be read. {reasons}.")


def _check_named_columns(tables: Sequence[RawTable], options: ReadOptions, check: OptionCheck) -> None:
    for role in ROLES:
        if (name := getattr(options, f"{role}_column")) not in (None, NO_COLUMN):
            check.record_column(f"--{role}-column", name, tables)
    for name in options.recode:
        if key_of(name) not in ("site", "group", AGE, SEX):
            check.record_column("--recode", name, tables)


def _fields(links: Sequence[Link], choice: Choice | None, options: ReadOptions) -> list[Field]:
    """Every column that is neither a region nor part of a scan's name."""
    offers = (*choice.used, *choice.passed_over) if choice else ()
    regions = {(offer.table, offer.column) for offer in offers}
    recode = {key_of(name): levels for name, levels in options.recode.items()}
    named = set(map(key_of, options.columns(("site", "group", "family"))))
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


def _repeats(matched: Matched) -> tuple[Exclusion, ...]:
    repeated = np.any([np.bincount(link.scans, minlength=link.n_scans) > 1 for link in matched.links], axis=0)
    return tuple(matched.scans.exclusions(np.flatnonzero(repeated), "a repeated row: the scan counts once"))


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
