"""Which regions to use, where the input has several atlases or measures."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from neuroharm.errors import DataError, UsageError, listing, suggestion
from neuroharm.readers.dialects.headings import Heading
from neuroharm.readers.dialects.region_columns import atlas_named, described, matching, recognised, wanted_by
from neuroharm.readers.dialects.words import REGION_SETS
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.measures.doubts import check_left_over, no_regions, with_copies
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure, Region
from neuroharm.regions.vocabulary import ASEG_EMPTY, SUBCORTICAL
from neuroharm.study import Account, Exclusion, History

_CORTICAL = ("desikan", "dkt", "destrieux")
_Headings = dict[RawTable, list[Heading]]


class Offer(NamedTuple):
    table: RawTable
    column: int
    region: Region
    factor: float = 1
    atlas: str = ""


class Choice(NamedTuple):
    used: list[Offer]
    passed_over: list[Offer]
    history: History


def choose_regions(tables: Sequence[RawTable], options: ReadOptions) -> Choice:
    found = {table: described(table, options) for table in tables}
    columns = {table: recognised(table, found[table], guess=False) for table in tables}
    if not any(columns.values()):
        columns = {table: recognised(table, found[table], guess=True) for table in tables}
    if wanted_by(options):
        return _choice(found, _offers(found, columns), {"not in the saved model": _of_model(found, options)})
    named, sets = _named(found, options)
    if sets:
        found = {table: with_copies(table, found[table], columns[table]) for table in tables}
        columns = {t: [column for column in columns[t] if found[t][column].role != "repeat"] for t in tables}
    known = _offers(found, columns)
    offers = list(dict.fromkeys([*named, *(offer for offer in known if _is_in(offer.region, sets))]))
    if known and not offers:
        raise UsageError(
            f"{_labels(tables)} has none of FreeSurfer's regions for --regions {' '.join(sets)}."
        )
    if not offers:
        raise no_regions(*max(found.items(), key=lambda item: len(item[1])))
    totals = {t: [c for c, h in enumerate(found[t]) if h.role == "total" and options.totals] for t in tables}
    if options.totals and not any(totals.values()):
        raise DataError(f"{_labels(tables)} has no totals, such as TotalGrayVol. Leave out --totals.")

    # What the user names is kept, unless another option narrows it.
    in_atlas = _of_one_atlas(offers, options, named)
    in_atlas = list(dict.fromkeys([*in_atlas, *_offers(found, totals)]))
    measured = _of_one_measure(in_atlas, options, named)
    used = [offer for offer in measured if offer.region.name not in ASEG_EMPTY or offer in named]
    if not options.regions:
        check_left_over(found, {o.table: columns[o.table] for o in measured if columns[o.table]})
    if not used:
        raise no_regions(tables[0], found[tables[0]])

    notes = []
    if not options.atlas and (atlases := _atlases(offers) - _atlases(in_atlas)):
        notes.append(f"The input also has {listing(sorted(atlases))}, not used here: see --atlas.")
    cortex = [offer for offer in measured if offer.region.atlas != "aseg"]
    if not options.measure and (measures := _measures(set(in_atlas) - set(measured)) - _measures(cortex)):
        notes.append(f"The input also has {listing(sorted(measures))}, not used here: see --measure.")
    if not options.atlas and "dkt" in _atlases(used):
        notes.append("The cortical regions are DKT's, which are not Desikan-Killiany's of the same names.")
    steps = {"not in --regions": [*offers, *in_atlas], "of another atlas": in_atlas}
    steps |= {"another measure of it is used": measured, "zero for nearly everyone": used}
    choice = _choice(found, known, steps)
    empty = sorted({offer.region.name for offer in set(measured) - set(used)})
    exclusions = [Exclusion("zero for nearly everyone", region=name) for name in empty]
    return choice._replace(history=choice.history.extended(exclusions, notes))


def _choice(found: _Headings, known: list[Offer], steps: dict[str, list[Offer]]) -> Choice:
    """``steps`` holds what is kept by each reason for leaving regions out, and ends with those in use."""
    reasons: dict[Offer, str] = {}
    for reason, kept in steps.items():
        reasons = dict.fromkeys(set(known) - set(kept), reason) | reasons
        known = kept
    taken = {offer[:2] for offer in known}
    passed_over = sorted((offer for offer in reasons if offer[:2] not in taken), key=lambda o: o.column)
    accounts = [
        Account(o.table.label, o.table.names[o.column], "region", False, reasons[o]) for o in passed_over
    ]
    for table, headings in found.items():
        for column, heading in enumerate(headings):
            reason = "a total: see --totals" if heading.role == "total" else heading.reason
            if reason and (table, column) not in taken:
                accounts.append(Account(table.label, table.names[column], "measure", False, reason))
    order = {table: position for position, table in enumerate(found)}
    used = sorted(known, key=lambda offer: (order[offer.table], offer.column))
    return Choice(used, passed_over, History(accounts=tuple(accounts)))


def _offers(found: _Headings, columns: dict[RawTable, list[int]]) -> list[Offer]:
    headings = ((table, column, found[table][column]) for table in columns for column in columns[table])
    return [Offer(table, column, h.region, h.factor, h.atlas) for table, column, h in headings]


def _of_model(found: _Headings, options: ReadOptions) -> list[Offer]:
    """The columns with the model's regions, under the names that they have now or had when it was fitted."""
    wanted = {region.name: region for region in wanted_by(options)}
    offers = []
    for table, headings in found.items():
        for column, (name, heading) in enumerate(zip(table.names, headings, strict=True)):
            if heading.region.name in wanted and heading.role != "repeat":
                offers.append(Offer(table, column, heading.region, heading.factor))
            elif name in wanted and not (wanted[name].atlas or heading.reason):
                offers.append(Offer(table, column, wanted[name]))
    if not offers:
        raise DataError(f"{_labels(found)} has none of the model's regions ({listing(wanted)}).")
    return [o for o in offers if wanted[o.region.name].atlas in (None, o.region.atlas)] or offers


def _named(found: _Headings, options: ReadOptions) -> tuple[dict[Offer, None], set[str]]:
    """The columns that ``--regions`` names, and the sets of regions that it names."""
    patterns = options.regions or []
    matches = {table: matching(table, found[table], patterns) for table in found if patterns}
    unmet = [x for x in patterns if x in REGION_SETS and not any(x in table.names for table in found)]
    for pattern in (x for x in patterns if x not in unmet and not any(own[x] for own in matches.values())):
        hint = suggestion(pattern, {name for table in found for name in table.names})
        raise UsageError(f"--regions {pattern!r} matches no column of {_labels(found)}. {hint}")
    columns = {t: [c for x, own in matches[t].items() if x not in unmet for c in own] for t in matches}
    return dict.fromkeys(_offers(found, columns)), set(unmet if patterns else ["known"])


def _is_in(region: Region, sets: set[str]) -> bool:
    if region.atlas == "aseg" and region.structure in SUBCORTICAL and "subcortical" in sets:
        return True
    return "known" in sets or (region.atlas in _CORTICAL and "cortex" in sets)


def _labels(tables: Iterable[RawTable]) -> str:
    return listing(dict.fromkeys(table.label for table in tables), most=3)


def _atlases(offers: Iterable[Offer]) -> set[str]:
    return {o.region.atlas or o.atlas or "another atlas" for o in offers if not o.region.is_total}


def _measures(offers: Iterable[Offer]) -> set[str]:
    return {offer.region.measure for offer in offers if offer.region.measure}


def _of_one_atlas(offers: list[Offer], options: ReadOptions, named: dict[Offer, None]) -> list[Offer]:
    """The chosen atlas and aseg. Regions of no known atlas go with the rest of their table."""
    present, asked = {offer.region.atlas for offer in offers}, atlas_named(options.atlas)
    foreign = [offer for offer in offers if not offer.region.atlas]
    atlas = asked or next((name for name in (*_CORTICAL, "wmparc") if name in present), None)
    if options.atlas and not asked:
        own = [o for o in foreign if key_of(options.atlas) in key_of(o.atlas or o.table.atlas)]
        is_alone = len({(offer.table, offer.atlas) for offer in foreign}) == 1
        if own or is_alone:
            return [offer for offer in offers if offer.region.atlas == "aseg"] + (own or foreign)
    elif asked is None or asked in present:
        tables = {o.table for o in offers if o.region.atlas in (atlas, "aseg") and asked != "aseg"}
        return [
            o
            for o in offers
            if o.region.atlas in (atlas, "aseg")
            or (o in named and not asked and o.region.atlas != "dkt")
            or (o.table in tables and not (o.region.atlas or (o.atlas and atlas)))
        ]
    choices = _atlases(offers) - {"another atlas"} | {o.table.atlas.partition(" ")[0] for o in foreign}
    raise DataError(
        f"{_labels(offer.table for offer in offers)} has no regions of the atlas {options.atlas!r}. "
        f"Give --atlas one of: {listing(sorted(filter(None, choices)))}."
    )


def _of_one_measure(offers: list[Offer], options: ReadOptions, named: dict[Offer, None]) -> list[Offer]:
    asked = [name for name in options.measure or () if name != "all"]
    available = defaultdict(set)
    for region in (offer.region for offer in offers):
        available[region.atlas, region.hemisphere, region.structure].add(region.measure)
    order = asked or (*get_args(Measure), None)
    best = {key: next((m for m in order if m in measures), "") for key, measures in available.items()}
    chosen = [
        o
        for o in offers
        if best[o.region.atlas, o.region.hemisphere, o.region.structure] == o.region.measure
        or ("all" in options.measure if options.measure else o in named)
    ]
    # A total does not show that its measure is in use.
    parts = [offer for offer in chosen if not offer.region.is_total] or chosen
    for unused in (name for name in asked if name not in _measures(parts)):
        if unused in (has := _measures(offer for offer in offers if not offer.region.is_total)):
            raise DataError(
                f"--measure takes the first of these that a region has, so {unused} would go unused. To "
                "analyse them together, give --measure all"
            )
        labels = _labels(offer.table for offer in offers)
        raise DataError(
            f"{labels} has no {unused}. Give --measure one of: {listing(sorted(has)) or 'volume'}."
        )
    return chosen
