"""Which regions to use, where the input has several atlases or measures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from neuroharm.errors import DataError, NoInputError, UsageError, listing, suggestion
from neuroharm.readers.dialects.region_columns import atlas_named, matches, region_columns
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.measures.wanted import wanted_by
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure, Region
from neuroharm.regions.vocabulary import ASEG_EMPTY
from neuroharm.study import Exclusion, History

_CORTICAL = ("desikan", "dkt", "destrieux")


class Offer(NamedTuple):
    table: RawTable
    column: int
    region: Region


class Choice(NamedTuple):
    used: list[Offer]
    passed_over: list[Offer]
    history: History


def choose_regions(tables: Sequence[RawTable], options: ReadOptions) -> Choice:
    offers = _offers(tables, options, guess=False) or _offers(tables, options, guess=True)
    _check_patterns(tables, offers, options)
    if not offers and (regions := wanted_by(options)):
        names = listing(region.name for region in regions)
        raise DataError(f"{_labels(tables)} has none of the model's regions ({names}).")
    if not offers:
        raise _no_regions(tables)
    if wanted := {region.name: region.atlas for region in wanted_by(options)}:
        own = [o for o in offers if wanted.get(o.region.name) in (None, o.region.atlas)] or offers
        return Choice(own, [offer for offer in offers if offer not in own], History())
    totals = [offer for offer in offers if offer.region.is_total and options.totals]
    if options.totals and not totals:
        raise DataError(f"{_labels(tables)} has no totals, such as TotalGrayVol. Leave out --totals.")
    in_atlas = _of_one_atlas([offer for offer in offers if offer not in totals], options) + totals
    is_all = "all" in (options.measure or ()) or (options.regions and not options.measure)
    measured = in_atlas if is_all else _of_one_measure(in_atlas, options)
    empty = [o.region.name for o in measured if o.region.name in ASEG_EMPTY and not options.regions]
    used = [offer for offer in measured if offer.region.name not in empty]
    if not used:
        raise _no_regions(tables)

    notes = []
    if not options.atlas and (atlases := _atlases(offers) - _atlases(in_atlas)):
        notes.append(f"The input also has {listing(sorted(atlases))}, not used here: see --atlas.")
    cortex = [offer for offer in measured if offer.region.atlas != "aseg"]
    if not options.measure and (measures := _measures(set(in_atlas) - set(measured)) - _measures(cortex)):
        notes.append(f"The input also has {listing(sorted(measures))}, not used here: see --measure.")
    if not options.atlas and "dkt" in _atlases(used):
        notes.append("The cortical regions are DKT's, which are not Desikan-Killiany's of the same names.")
    exclusions = tuple(Exclusion("zero for nearly everyone", region=name) for name in dict.fromkeys(empty))
    taken = {(offer.table, offer.column) for offer in used}
    passed_over = [offer for offer in offers if (offer.table, offer.column) not in taken]
    return Choice(used, passed_over, History((), exclusions, tuple(notes)))


def _offers(tables: Sequence[RawTable], options: ReadOptions, guess: bool) -> list[Offer]:
    return [
        Offer(table, column, region)
        for table in tables
        for column, region in region_columns(table, options, guess=guess).items()
    ]


def _check_patterns(tables: Sequence[RawTable], offers: list[Offer], options: ReadOptions) -> None:
    names = {offer.table.names[offer.column] for offer in offers}
    for pattern in (pattern for pattern in options.regions or () if pattern not in names):
        if not any(matches(pattern, offer.table.names[offer.column], offer.region) for offer in offers):
            hint = suggestion(pattern, {name for table in tables for name in table.names})
            raise UsageError(f"--regions {pattern!r} matches no column of {_labels(tables)}. {hint}")


def _labels(tables: Sequence[RawTable]) -> str:
    return listing(dict.fromkeys(table.label for table in tables), most=3)


def _no_regions(tables: Sequence[RawTable]) -> NoInputError:
    names = dict.fromkeys(name for table in tables for name in table.names if name)
    return NoInputError(
        f"{_labels(tables)} holds no measures: none of its columns ({listing(names, most=10)}) is named "
        "like a brain region. If some are regions, name them with --regions NAME ..., or with a pattern "
        "such as 'b*'."
    )


def _atlases(offers: list[Offer]) -> set[str]:
    """An unknown atlas goes by its file's name, which is how ``--atlas`` finds it."""
    own = {offer.table for offer in offers if offer.region.atlas}
    return {
        offer.region.atlas or offer.table.atlas.partition(" ")[0]
        for offer in offers
        if offer.region.atlas or (offer.table not in own and not offer.region.is_total)
    }


def _measures(offers: Iterable[Offer]) -> set[str]:
    return {offer.region.measure for offer in offers if offer.region.measure}


def _of_one_atlas(offers: list[Offer], options: ReadOptions) -> list[Offer]:
    """The chosen atlas and aseg. Regions of no known atlas go with the rest of their table."""
    present = {offer.region.atlas for offer in offers}
    asked = atlas_named(options.atlas)
    if options.atlas and not asked:
        wanted = key_of(options.atlas)
        foreign = {offer.table for offer in offers if not offer.region.atlas}
        named = {table for table in foreign if wanted in key_of(table.atlas)}
        tables = named or (foreign if len(foreign) == 1 else set())
        chosen = [o for o in offers if o.region.atlas == "aseg" or (not o.region.atlas and o.table in tables)]
        if tables:
            return chosen
    elif asked is None or asked in present:
        atlas = asked or next((name for name in (*_CORTICAL, "wmparc") if name in present), None)
        if options.regions and not asked:
            return [offer for offer in offers if offer.region.atlas != "dkt" or atlas == "dkt"]
        tables = {offer.table for offer in offers if atlas is None or offer.region.atlas in (atlas, "aseg")}
        return [
            offer
            for offer in offers
            if offer.region.atlas == "aseg"
            or (
                offer.region.atlas == atlas
                if offer.region.atlas
                else offer.table in tables and asked != "aseg"
            )
        ]
    raise DataError(
        f"{_labels([offer.table for offer in offers])} has no regions of the atlas {options.atlas!r}. "
        f"Give --atlas one of: {listing(sorted(_atlases(offers)))}."
    )


def _of_one_measure(offers: list[Offer], options: ReadOptions) -> list[Offer]:
    available = defaultdict(set)
    for _, _, region in offers:
        available[region.atlas, region.hemisphere, region.structure].add(region.measure)
    order = (*options.measure,) if options.measure else (*get_args(Measure), None)
    best = {key: next((m for m in order if m in measures), "") for key, measures in available.items()}
    chosen = [
        o for o in offers if best[o.region.atlas, o.region.hemisphere, o.region.structure] == o.region.measure
    ]
    if unused := [name for name in options.measure or () if name not in _measures(chosen)]:
        has = sorted(_measures(offers))
        if unused[0] in has:
            raise DataError(
                f"--measure takes the first of these that a region has, so {unused[0]} would go unused. "
                f"Give --measure all to analyse them together, or --measure {options.measure[0]}."
            )
        raise DataError(
            f"{_labels([offer.table for offer in offers])} has no {' or '.join(unused)}. "
            f"Give --measure one of: {listing(has)}."
        )
    return chosen
