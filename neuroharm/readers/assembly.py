"""One input's tables, as a ``Study`` that has no covariates yet."""

from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, NoInputError, listing
from neuroharm.readers.layouts.inputs import Input
from neuroharm.readers.layouts.people_files import people_tables
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.measures.choice import Offer, Verdicts, choose_regions
from neuroharm.readers.measures.clinical import other_columns
from neuroharm.readers.measures.head_size import plausible_head_size, read_head_size
from neuroharm.readers.measures.image_lists import image_paths, lists_images
from neuroharm.readers.measures.values import read_values
from neuroharm.readers.people.age import read_age, with_age_at_scan
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.groups import read_groups
from neuroharm.readers.people.joins import link_people
from neuroharm.readers.people.labels import read_family, read_sex, read_site, with_blanks_filled
from neuroharm.readers.people.repeats import with_repeat_scans
from neuroharm.readers.people.scans import match_scans
from neuroharm.regions.region import Region
from neuroharm.study import AGE, HEAD_SIZE, SEX, FloatArray, Study
from neuroharm.study.columns import FAMILY, IDENTITY


def assemble(opened: Input, name: str, measured: bool = True) -> Study | None:
    """The study, with regions if ``measured``, or None if ``--participant-label`` selects nobody here."""
    # Subjects of whom none is selected or readable have ids and nothing else.
    is_bare = all(len(x.faults) == len(x) and x.names == ("participant_id",) for x in opened.tables)
    has_images = measured and (is_bare or lists_images(opened.tables[0], opened.options))
    offers, verdicts = _regions(opened, name) if measured and not has_images else ([], {})
    ledger, options, faults = opened.ledger, opened.options, opened.ledger.faults
    tables = list(dict.fromkeys(offer.table for offer in offers)) or opened.tables[:1]
    for table in (table for table in opened.tables if table not in tables):
        ledger.pass_over(table.label, table.names, "no region of this table is analysed")
    scans, measures = match_scans(opened, tables, name)
    if not (n := len(scans.person)):
        if options.participant_label or options.session_label:
            return None
        raise NoInputError(f"{tables[0].label} holds no scans: it has no row with an id.")
    listed = people_tables(opened, tables, scans.person) if len(faults) < n else ()
    links = link_people(listed, measures, scans, ledger, bool(opened.path and opened.path.is_dir()))
    images = image_paths(measures[0], opened.path, faults) if has_images else []
    if len(faults) == n:
        reasons = listing((f"{scans.name(scan)}: {fault}" for scan, fault in faults.items()), most=3)
        raise DataError(f"No scan of {tables[0].label} can be read. {reasons}.")

    regions = {column for column, (role, _) in verdicts.items() if role == "region"}
    catalogue = Catalogue.of(links, regions, scans, ledger)
    study = _described(catalogue, *read_values(offers, catalogue, list_blanks=bool(opened.path)))
    if has_images:
        from neuroharm.readers.files.images import read_images

        values, grid = read_images(images, options.mask, faults)
        study = replace(study, values=values, regions=grid.regions(), grid=grid)
    ids = [study.factor(name).labels for name in IDENTITY[:3]]
    # A DataFrame keeps its rows, repeats included, so that results line up with it.
    rows = np.delete(np.arange(n), list(faults)) if opened.path or len(tables) > 1 else measures[0].scans
    study = with_age_at_scan(study if len(rows) == n else study.take(rows).with_session_order(()), ledger)
    for (table, column), verdict in verdicts.items():
        ledger.account(table.label, table.names[column], *verdict)
    sources = tuple(dict.fromkeys(str(path) for path in (opened.path, *opened.subjects) if path))
    return replace(study, history=ledger.history(sources, ids))


def _regions(opened: Input, name: str) -> tuple[list[Offer], Verdicts]:
    try:
        return choose_regions(opened.tables, opened.ledger)
    except DataError as about_regions:
        try:  # What is in doubt about the people can be settled in the same go.
            trial, (table, *others) = replace(opened, ledger=Ledger(opened.options, {})), opened.tables
            if not others and opened.has_use_for(table) and (people := assemble(trial, name, measured=False)):
                people.check_answered(controls=False)
        except DataError as about_people:
            raise DataError(f"{about_regions}\n{about_people}") from None
        raise


def _described(catalogue: Catalogue, by_region: FloatArray, regions: tuple[Region, ...]) -> Study:
    """In this order, because each role takes only what the earlier ones have left."""
    site = read_site(catalogue)
    own = {AGE: read_age(catalogue, site), SEX: read_sex(catalogue), FAMILY: read_family(catalogue)}
    group, controls, is_assumed = read_groups(catalogue)
    head, others = read_head_size(catalogue), other_columns(catalogue)
    if head is not None:
        own[HEAD_SIZE] = plausible_head_size(head, by_region, regions, others, catalogue)
    columns: dict = {"site": site, "group": group} | {name: x for name, x in own.items() if x is not None}
    scans = with_repeat_scans(catalogue, columns)
    columns = with_blanks_filled(columns, scans, catalogue) | others
    is_control = columns["group"].is_in(*controls)
    if catalogue.options.all_controls:
        problem = f"it is at odds with the groups {listing(group[~is_control].present)}. See --group-column."
        catalogue.ledger.require("--all-controls", not group[~is_control].present, problem)
    ids = dict(zip(IDENTITY[:3], scans, strict=True))
    study = Study(np.ascontiguousarray(by_region.T), regions, ids | columns, is_control)
    return replace(study, roles=catalogue.readings(), is_assumed_control=is_control & is_assumed)
