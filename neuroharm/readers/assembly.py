"""One input's tables, as a ``Study`` that has no covariates yet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, NoInputError, UsageError, count, listing, suggestion
from neuroharm.readers import headers
from neuroharm.readers.covariates import other_columns
from neuroharm.readers.ids import session_column_of
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.layouts.people_files import people_tables
from neuroharm.readers.measures.choice import Choice, choose_regions
from neuroharm.readers.measures.head_size import named_totals, plausible_head_size, read_head_size
from neuroharm.readers.measures.image_lists import image_paths, lists_images
from neuroharm.readers.measures.values import Values, read_values
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import NO_COLUMN, ROLES, ReadOptions
from neuroharm.readers.people.age import read_age, with_age_at_scan
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field, Link
from neuroharm.readers.people.groups import read_groups
from neuroharm.readers.people.joins import link_people
from neuroharm.readers.people.labels import read_family, read_sex, read_site, with_blanks_filled
from neuroharm.readers.people.repeats import with_repeat_scans
from neuroharm.readers.people.scans import Matched, match_scans
from neuroharm.regions.names import describe, key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Account, BoolArray, Column, History, Study
from neuroharm.study.columns import FAMILY

_KINDS = {"more": "people", "spare": "people, for what the others lack"}


def assemble(
    opened: Input, name: str, options: ReadOptions, check: OptionCheck, measured: bool = True
) -> Study | None:
    """The study, with regions if ``measured``, or None if ``--participant-label`` selects nobody here."""
    opened = replace(opened, options=options)
    # Subjects of whom none is selected or readable have ids and nothing else.
    is_bare = all(len(t.faults) == len(t) and t.names == ("participant_id",) for t in opened.tables)
    has_images = measured and (is_bare or lists_images(opened.tables[0], options))
    try:
        choice = choose_regions(opened.tables, options) if measured and not has_images else None
    except DataError as about_regions:
        try:  # What is in doubt about the people can be settled in the same go.
            if len(opened.tables) == 1 and opened.has_use_for(opened.tables[0]):
                people = _assemble(opened, name, OptionCheck(is_deferred=True), None, False)
                if people is not None:
                    people.check_answered(controls=False)
        except DataError as about_people:
            raise DataError(f"{about_regions}\n{about_people}") from None
        raise
    return _assemble(opened, name, check, choice, has_images)


def _assemble(
    opened: Input, name: str, check: OptionCheck, choice: Choice | None, has_images: bool
) -> Study | None:
    options, is_frame = opened.options, opened.path is None
    tables = list(dict.fromkeys(offer.table for offer in choice.used)) if choice else opened.tables[:1]
    unread = [subject.name for own in opened.found.subjects.values() for subject in own]
    matched = match_scans(
        tables, name, options, check, is_frame, unread or [x for x, _ in opened.found.person_tables]
    )
    scans, faults = matched.scans, matched.faults
    if not len(scans):
        if options.participant_label or options.session_label:
            return None
        raise NoInputError(f"{tables[0].label} holds no scans: it has no row with an id.")
    _check_some_sound(matched)

    damaged: set[str] = set()
    listed = people_tables(opened, tables, scans.person.levels, damaged)
    people = link_people(
        listed, matched.links, scans, options, must_match=bool(opened.path and opened.path.is_dir())
    )
    for scan in np.flatnonzero(scans.person.is_in(*damaged)).tolist() if damaged else ():
        faults[scan] = "its sessions.tsv cannot be read"
    links = [*matched.links, *people.links]
    images = image_paths(matched.links[0], opened.path, faults) if has_images else []
    _check_some_sound(matched)
    _check_named_columns(links, options, check)
    sound = ~np.isin(np.arange(len(scans)), list(faults))
    values = choice and read_values(choice.used, matched.links, scans, sound, list_blanks=not is_frame)
    catalogue = Catalogue(links, _fields(links, choice, options), scans, options)
    columns, is_control = _columns(catalogue, values, check)

    by_scan, regions = (values.by_region.T, values.regions) if values else (np.empty((len(scans), 0)), ())
    grid = None
    if has_images:
        from neuroharm.readers.files.images import read_images

        by_scan, grid = read_images(images, options.mask, faults)
        regions = grid.regions()
        sound[list(faults)] = False

    sources = (*filter(None, [opened.path]), *opened.found.subjects)
    history = History(
        tuple(dict.fromkeys(map(str, sources))),
        (),
        tuple(opened.notes),
        tuple(_accounts(opened, links, choice)),
    )
    history += _damage(matched, is_frame) + matched.history + people.history + catalogue.history
    if choice and values:
        history += choice.history + values.history
    history = replace(history, accounts=tuple({(x.file, x.column): x for x in history.accounts}.values()))
    columns, history = with_repeat_scans(columns, history, catalogue)

    study = Study(
        np.ascontiguousarray(by_scan), regions, columns, is_control, grid=grid, history=history,
        roles=catalogue.readings(), is_assumed_control=is_control & catalogue.has_no_groups,
    )  # fmt: skip
    study = with_blanks_filled(study, catalogue)
    # A DataFrame keeps its rows, repeats included, so that results line up with it.
    rows = matched.links[0].scans if is_frame and len(tables) == 1 else np.flatnonzero(sound)
    return with_age_at_scan(
        study if len(rows) == len(scans) else study.take(rows).with_session_order(()), options
    )


def _columns(
    catalogue: Catalogue, values: Values | None, check: OptionCheck
) -> tuple[dict[str, Column], BoolArray]:
    """In this order, because each role takes only what the earlier ones have left."""
    scans, site = catalogue.scans, read_site(catalogue)
    for name in (pair.rpartition("=")[0] for pair in catalogue.options.age_unit_at):
        error = UsageError(f"--age-unit-at: there is no site {name!r}. {suggestion(name, site.levels)}")
        check.record(
            "--age-unit-at", name, name in site.levels or bool(catalogue.options.participant_label), error
        )
    found = {
        "participant_id": scans.person,
        "session_id": scans.session,
        "dataset": scans.dataset,
        "site": site,
    }
    own = {AGE: read_age(catalogue, site), SEX: read_sex(catalogue), FAMILY: read_family(catalogue)}
    group, is_control = read_groups(catalogue, check)
    head, others = read_head_size(catalogue), other_columns(catalogue)
    others |= named_totals(catalogue, others)
    own[HEAD_SIZE] = None if head is None else plausible_head_size(head, values, others, catalogue)
    return {
        **found,
        "group": group,
        **{name: x for name, x in own.items() if x is not None},
        **others,
    }, is_control


def _damage(matched: Matched, is_frame: bool) -> History:
    scans, faults = matched.scans, matched.faults
    repeated = np.any([np.bincount(link.scans, minlength=link.n_scans) > 1 for link in matched.links], axis=0)
    exclusions = scans.exclusions(
        np.flatnonzero(repeated & (not is_frame)), "a repeated row: the scan counts once"
    )
    exclusions += [scans.exclusions(np.array([scan]), fault)[0] for scan, fault in sorted(faults.items())]
    note = f"{count(len(faults), 'scan')} could not be read: {listing(dict.fromkeys(faults.values()), 3)}."
    return History((), tuple(exclusions), (note,) * bool(faults))


def _check_some_sound(matched: Matched) -> None:
    if len(matched.faults) == len(matched.scans):
        reasons = listing(
            (f"{matched.scans.name(scan)}: {fault}" for scan, fault in matched.faults.items()), most=3
        )
        raise DataError(f"No scan of {matched.links[0].table.label} can be read. {reasons}.")


def _check_named_columns(links: Sequence[Link], options: ReadOptions, check: OptionCheck) -> None:
    tables = [link.table for link in links]
    for role in ROLES:
        if (name := getattr(options, f"{role}_column")) not in (None, NO_COLUMN):
            check.record_column(f"--{role}-column", name, tables)
    for name in options.recode:
        if key_of(name) not in ("site", "group", AGE, SEX):
            check.record_column("--recode", name, tables)
    if options.column_names:
        error = UsageError(
            f"--column-names: the first column of {options.column_names} has none of the headings."
        )
        check.record(
            "--column-names", "", any(x.role == "renamed" for t in tables for x in t.accounts), error
        )


def _identity(link: Link, options: ReadOptions) -> dict[int | None, str]:
    table = link.table
    session, dataset, run = (
        session_column_of(table, options),
        table.find(headers.DATASET_KEYS),
        table.find(headers.RUN_KEYS),
    )
    return {run: "run", dataset: "data set", session: "session", link.id_column: "id"}


def _fields(links: Sequence[Link], choice: Choice | None, options: ReadOptions) -> list[Field]:
    """Every column that is neither a region nor part of a scan's name."""
    regions = (
        {(offer.table, offer.column) for offer in (*choice.used, *choice.passed_over)} if choice else set()
    )
    recode = {key_of(name): levels for name, levels in options.recode.items()}
    named = set(map(key_of, options.columns(("site", "group", "family"))))
    return [
        Field(link, column, recode.get(key, {}))
        for link in links
        for table, identity in [(link.table, _identity(link, options))]
        for column, key in enumerate(table.keys)
        if (table, column) not in regions
        and (key in named or headers.is_age(key) or column not in identity)
        and (key in named or not link.is_fallback or not describe(table.names[column]).atlas)
    ]


def _accounts(opened: Input, links: Sequence[Link], choice: Choice | None) -> Iterator[Account]:
    """A first word on every file and column. A later one replaces it."""
    yield from opened.found.accounts
    linked = {link.table: link for link in links}
    for table in sorted(dict.fromkeys([*opened.tables, *linked]), key=linked.__contains__):
        link, why = linked.get(table), "no region of this table is analysed"
        yield (
            Account(table.label, None, f"table of {_KINDS.get(link.kind, link.kind)}")
            if link
            else Account(table.label, None, "table", False, why)
        )
        roles = _identity(link, opened.options) if link else {}
        why = "a row number, or what another column gives" if link else why
        for column, name in enumerate(table.names):
            role = roles.get(column)
            yield (
                Account(table.label, name, role) if role else Account(table.label, name, "other", False, why)
            )
        yield from table.accounts
    for offers, why in (
        ((choice.passed_over, "another atlas or measure is analysed"), (choice.used, "")) if choice else ()
    ):
        yield from (Account(x.table.label, x.table.names[x.column], "region", not why, why) for x in offers)
