"""Which regions to use, where the input has several atlases or measures."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple, get_args

from neuroharm.errors import DataError, UsageError, listing, suggestion
from neuroharm.readers.dialects.headings import Heading
from neuroharm.readers.dialects.region_columns import SETS, atlas_named, described, matching, recognised
from neuroharm.readers.files.table import RawTable
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.measures.doubts import check_left_over, no_regions, with_copies
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Measure, Region
from neuroharm.regions.vocabulary import ASEG_EMPTY, SUBCORTICAL
from neuroharm.study import Exclusion

_CORTICAL = ("desikan", "dkt", "destrieux")
_EMPTY = "zero for nearly everyone"
Verdicts = dict[tuple[RawTable, int], tuple[str, str]]
"""By table and column: its role, and why it is not used."""
_Headings = dict[RawTable, list[Heading]]


class Offer(NamedTuple):
    table: RawTable
    column: int
    region: Region
    factor: float = 1
    atlas: str = ""

    def __str__(self) -> str:
        return f"{self.table.label}, column {self.table.names[self.column]!r}"


def choose_regions(tables: list[RawTable], ledger: Ledger) -> tuple[list[Offer], Verdicts]:
    options = ledger.options
    found = {table: described(table, options) for table in tables}
    columns = {table: recognised(table, found[table], guess=False) for table in tables}
    if not any(columns.values()):
        columns = {table: recognised(table, found[table], guess=True) for table in tables}
    if options.wanted:
        steps = {"": _offers(found, columns), "not in the saved model": _of_model(found, options)}
    else:
        steps = _narrowed(found, columns, ledger)
    verdicts: Verdicts = {}
    for table in tables:
        reasons = (x.reason or "a total: see --totals" * (x.role == "total") for x in found[table])
        verdicts |= {(table, column): ("measure", why) for column, why in enumerate(reasons) if why}
    # Each region is listed under the step after the last that kept it, and those in use come last.
    for offers, reason in zip(steps.values(), [*list(steps)[1:], ""], strict=True):
        verdicts |= {(offer.table, offer.column): ("region", reason) for offer in offers}
    return sorted(offers, key=lambda offer: (tables.index(offer.table), offer.column)), verdicts


def _narrowed(found: _Headings, columns: dict[RawTable, list[int]], ledger: Ledger) -> dict[str, list[Offer]]:
    """The known regions, and then what is kept by each reason for leaving some out."""
    options = ledger.options
    named, sets = _named(found, options)
    for table in found if sets else ():
        found[table] = with_copies(table, found[table], columns[table])
        columns[table] = [column for column in columns[table] if found[table][column].role != "repeat"]
    known = _offers(found, columns)
    offers = list(dict.fromkeys([*named, *(x for x in known if sets & {"known", _set_of(x.region)})]))
    if known and not offers:
        raise UsageError(f"{_labels(found)} has none of FreeSurfer's regions for --regions {' '.join(sets)}.")
    if not offers:
        raise no_regions(*max(found.items(), key=lambda item: len(item[1])))
    totals = {t: [c for c, h in enumerate(found[t]) if h.role == "total" and options.totals] for t in found}
    if options.totals and not any(totals.values()):
        raise DataError(f"{_labels(found)} has no totals, such as TotalGrayVol. Leave out --totals.")

    # What the user names is kept, unless another option narrows it.
    in_atlas = list(dict.fromkeys([*_of_one_atlas(offers, options, named), *_offers(found, totals)]))
    measured = _of_one_measure(in_atlas, options, named)
    used = [offer for offer in measured if offer.region.name not in ASEG_EMPTY or offer in named]
    if not options.regions:
        check_left_over(found, {o.table: columns[o.table] for o in measured if columns[o.table]})
    if not used:
        raise no_regions(*next(iter(found.items())))

    cortex, dropped = (x for x in measured if x.region.atlas != "aseg"), set(in_atlas) - set(measured)
    if not options.atlas and (others := _atlases(offers) - _atlases(in_atlas)):
        ledger.note(f"The input also has {listing(sorted(others))}, not used here: see --atlas.")
    if not options.measure and (others := _measures(dropped) - _measures(cortex)):
        ledger.note(f"The input also has {listing(sorted(others))}, not used here: see --measure.")
    if not options.atlas and "dkt" in _atlases(used):
        ledger.note("The cortical regions are DKT's, which are not Desikan-Killiany's of the same names.")
    empty = {offer.region.name for offer in set(measured) - set(used)}
    ledger.exclusions += [Exclusion(_EMPTY, region=name) for name in sorted(empty)]
    steps = {"": known, "not in --regions": offers, "of another atlas": in_atlas}
    return steps | {"another measure of it is used": measured, _EMPTY: used}


def _offers(found: _Headings, columns: dict[RawTable, list[int]]) -> list[Offer]:
    headings = ((table, column, found[table][column]) for table in columns for column in columns[table])
    return [Offer(table, column, h.region, h.factor, h.atlas) for table, column, h in headings]


def _of_model(found: _Headings, options: ReadOptions) -> list[Offer]:
    """The columns with the model's regions, under the names that they have now or had when it was fitted."""
    wanted, offers = {region.name: region for region in options.wanted}, []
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
    headings = {name for table in found for name in table.names}
    sets = SETS.intersection(options.regions) - headings if options.regions else {"known"}
    patterns = [pattern for pattern in options.regions or () if pattern not in sets]
    matches = {table: matching(table, found[table], patterns) for table in found if patterns}
    for pattern in (x for x in patterns if not any(own[x] for own in matches.values())):
        hint = suggestion(pattern, headings)
        raise UsageError(f"--regions {pattern!r} matches no column of {_labels(found)}. {hint}")
    columns = {table: [column for own in matches[table].values() for column in own] for table in matches}
    return dict.fromkeys(_offers(found, columns)), set(sets)


def _set_of(region: Region) -> str:
    is_deep = region.atlas == "aseg" and region.structure in SUBCORTICAL
    return "subcortical" if is_deep else "cortex" if region.atlas in _CORTICAL else ""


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
        if own or len({(offer.table, offer.atlas) for offer in foreign}) == 1:
            return [offer for offer in offers if offer.region.atlas == "aseg"] + (own or foreign)
    elif asked is None or asked in present:
        tables = {o.table for o in offers if o.region.atlas in (atlas, "aseg") and asked != "aseg"}
        beside = {o for o in offers if o.table in tables and not (o.region.atlas or (o.atlas and atlas))}
        beside |= {o for o in named if not asked and o.region.atlas != "dkt"}
        return [offer for offer in offers if offer.region.atlas in (atlas, "aseg") or offer in beside]
    names = _atlases(offers) - {"another atlas"} | {o.table.atlas.partition(" ")[0] for o in foreign}
    labels, choices = _labels(offer.table for offer in offers), listing(sorted(filter(None, names)))
    raise DataError(f"{labels} has no regions of atlas {options.atlas!r}. Give --atlas one of: {choices}.")


def _of_one_measure(offers: list[Offer], options: ReadOptions, named: dict[Offer, None]) -> list[Offer]:
    asked = [name for name in options.measure or () if name != "all"]
    structure, best = attrgetter("atlas", "hemisphere", "structure"), dict[tuple, str | None]()
    for measure in reversed(asked or (*get_args(Measure), None)):
        best |= {structure(offer.region): measure for offer in offers if offer.region.measure == measure}
    kept = set(offers if "all" in (options.measure or ()) else () if options.measure else named)
    chosen = [x for x in offers if x in kept or x.region.measure == best.get(structure(x.region), "")]
    # A total does not show that its measure is in use.
    for unused in set(asked) - _measures([offer for offer in chosen if not offer.region.is_total] or chosen):
        if unused in (has := _measures(offer for offer in offers if not offer.region.is_total)):
            raise DataError(f"Each region takes one measure, so {unused} would go unused. See --measure all")
        labels, choices = _labels(offer.table for offer in offers), listing(sorted(has)) or "volume"
        raise DataError(f"{labels} has no {unused}. Give --measure one of: {choices}.")
    return chosen
