"""The scans x regions matrix, with NaN for whatever is not a measurement."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import limits
from neuroharm.readers.measures.choice import Offer
from neuroharm.readers.people.fields import LARGEST_NUMBER, MISSING_CODES, Link, conflict
from neuroharm.readers.people.scans import ScanIds
from neuroharm.regions.region import Region
from neuroharm.study import BoolArray, Exclusion, FloatArray, History, IntArray

_SMALL_CODES = (-99, -88, -77, -9, -1)
_LARGE_CODES = (99, 999, 9999, 99999, 999999)
_MAY_BE_ZERO = ("vessel", "hypointensities", "5th-Ventricle")
_THICKEST = 20
_FAR_SDS = 5
_SIGNED_SHARE = 0.1


class Values(NamedTuple):
    by_region: FloatArray
    """Regions x scans."""
    regions: tuple[Region, ...]
    is_signed: bool
    """Whether these are scores or residuals, which can be zero or negative."""
    history: History


def read_values(
    offers: Sequence[Offer], links: Sequence[Link], scans: ScanIds, sound: BoolArray, list_blanks: bool
) -> Values:
    regions = tuple({offer.region.name: offer.region for offer in offers}.values())
    limits.check_shape(offers[0].table.label, len(scans), len(regions))
    position = {region.name: index for index, region in enumerate(regions)}
    link_of = {link.table: link for link in links}
    values = np.empty((len(regions), len(scans)))
    first: dict[int, Offer] = {}
    unreadable: dict[int, IntArray] = {}
    for offer in offers:
        index = position[offer.region.name]
        column, junk = _column(offer, link_of[offer.table])
        if len(junk):
            unreadable[index] = junk
        if first.setdefault(index, offer) is not offer:
            column = _merged(values[index], column, first[index], offer, scans)
        values[index] = column

    sample = values[:, :: 1 + len(scans) // 1000]
    is_signed = (
        bool(((sample < 0) & (sample != np.rint(sample))).mean() > _SIGNED_SHARE) if sample.size else False
    )
    exclusions: list[Exclusion] = []
    counts: dict[str, int] = {}
    filler = _filler_rows(values)
    # One pass finds the few regions that need a closer look.
    lowest, highest = values.min(axis=1, initial=np.inf), values.max(axis=1, initial=0)
    is_suspect = ~(lowest > 0) | (highest > LARGEST_NUMBER)
    is_thickness = np.array([region.measure == "thickness" for region in regions]) & (not is_signed)
    is_suspect |= is_thickness & (highest >= _THICKEST)
    for code in _LARGE_CODES:
        for index in np.flatnonzero((lowest <= code) & (code <= highest) & ~is_suspect).tolist():
            is_suspect[index] = (values[index] == code).any()
    for index in np.flatnonzero(is_suspect).tolist():
        column, region = values[index], regions[index]
        is_text = np.isin(np.arange(len(scans)), unreadable.get(index, ())) & np.isnan(column)
        reasons = [
            ("not a number", is_text | (np.abs(column) > LARGEST_NUMBER)),
            *_false_values(column, region, is_signed, filler),
        ]
        if is_thickness[index]:
            is_known = ~np.any([np.isnan(column), *(cells for _, cells in reasons)], axis=0)
            reasons.append(("an impossible thickness", _too_thick(column, is_known, first[index])))
        if list_blanks:
            reasons.append(("no value in the input", np.isnan(column) & ~is_text))
        for reason, cells in reasons:
            column[cells] = np.nan
            exclusions += scans.exclusions(np.flatnonzero(cells & sound), reason, region.name)
            counts[reason] = counts.get(reason, 0) + int((cells & sound).sum())
    notes = [f"{count} value(s) count as missing: {reason}." for reason, count in counts.items() if count]
    return Values(values, regions, is_signed, History((), tuple(exclusions), tuple(notes)))


def _column(offer: Offer, link: Link) -> tuple[FloatArray, IntArray]:
    """Per scan, and the scans whose cell is text."""
    table, name = offer.table, offer.table.names[offer.column]
    numbers, junk = table.numbers(offer.column)
    if len(junk) > max(2, np.isfinite(numbers).sum()) or (len(junk) and len(junk) == len(numbers)):
        raise DataError(
            f"{table.place(junk[0])}: column {name!r} holds text "
            f"({listing(table.text(offer.column)[junk].present, 3)}) where numbers are due. Correct it, or "
            "choose the regions with --regions."
        )
    if len(link.rows) == len(numbers) == link.n_scans and link.is_in_order:
        return numbers, junk
    column, rows = np.full(link.n_scans, np.nan), np.zeros(link.n_scans, dtype=np.intp)
    known = ~np.isnan(numbers[link.rows])
    own_scans, own_rows = link.scans[known][::-1], link.rows[known][::-1]
    column[own_scans], rows[own_scans] = numbers[own_rows], own_rows
    for pair in np.flatnonzero(column[own_scans] != numbers[own_rows])[-1:]:
        one, other = rows[own_scans[pair]], own_rows[pair]
        raise conflict(link, name, (one, other), (numbers[one], numbers[other]))
    return column, link.scans[np.isin(link.rows, junk)]


def _merged(old: FloatArray, new: FloatArray, first: Offer, offer: Offer, scans: ScanIds) -> FloatArray:
    """Two columns of one region. ``asegstats2table --all-segs`` writes 0 under the other version's name."""
    has_old, has_new = (np.isfinite(x) & (x != 0) & ~np.isin(x, MISSING_CODES) for x in (old, new))
    for scan in np.flatnonzero(has_old & has_new & ~np.isclose(old, new, rtol=1e-6, atol=0))[:1]:
        one, other = (f"{o.table.names[o.column]!r} of {o.table.label}" for o in (first, offer))
        remedy = (
            "Remove one of the columns."
            if first.table is offer.table
            else "Choose with --freesurfer-dir or --atlas; for different people, use --add-input."
        )
        raise DataError(
            f"{scans.name(scan)} has conflicting values of {offer.region.name}: {old[scan]} in {one} and "
            f"{new[scan]} in {other}. {remedy}"
        )
    return np.where(has_old | (np.isnan(new) & ~np.isnan(old)), old, new)


def _too_thick(column: FloatArray, is_known: BoolArray, offer: Offer) -> BoolArray:
    """Among thicknesses in mm. A spreadsheet set to decimal commas opens 2.354 as 2354, but keeps 2.35."""
    is_thick = is_known & (column >= _THICKEST)
    thin = column[is_known & ~is_thick]
    if not is_thick.any() or not len(thin) or np.median(column[is_thick]) < 10 * np.median(thin):
        return np.zeros(len(column), dtype=bool)  # All in some other unit.
    if is_thick.sum() > max(2, 0.1 * is_known.sum()):
        raise DataError(
            f"{offer.table.label}: column {offer.table.names[offer.column]!r} mixes thicknesses such as "
            f"{thin[0]:g} and {column[is_thick][0]:g}. Give them in one unit. If a spreadsheet has dropped "
            "the decimal points, use the table as FreeSurfer wrote it."
        )
    return is_thick


def _filler_rows(values: FloatArray) -> BoolArray:
    """Scans with one value in most regions, which no brain has."""
    some = values[:: 1 + len(values) // 16]
    return (len(some) > 2) & (2 * np.isin(some, (0, *_LARGE_CODES, *_SMALL_CODES)).sum(axis=0) > len(some))


def _is_far(column: FloatArray, doubtful: BoolArray) -> BoolArray:
    """From the values that are beyond doubt, if there are enough to tell."""
    others = column[(np.abs(column) < LARGEST_NUMBER) & ~doubtful & ~np.isin(column, MISSING_CODES)]
    if len(others) < 10 or not doubtful.any():
        return np.zeros(len(column), dtype=bool)
    centre, is_large = np.median(others), np.isin(column, _LARGE_CODES)
    is_far = np.abs(column - centre) > _FAR_SDS * others.std()
    # A poor segmentation can shrink a region to 99 by chance, but hardly twice.
    return np.asarray(is_far & (~is_large | (column > centre) | ((is_large & is_far).sum() > 1)))


def is_lone_code(column: FloatArray) -> BoolArray:
    """Codes such as 999 or -9 that stand far apart. In a covariate, -1 can be a level or an extreme."""
    doubtful = np.isin(column, (*_LARGE_CODES, *_SMALL_CODES)) & (column != -1)
    return doubtful & _is_far(column, doubtful)


def _false_values(
    column: FloatArray, region: Region, is_signed: bool, filler: BoolArray
) -> Iterator[tuple[str, BoolArray]]:
    """A zero or a code such as 999 is false where the measure cannot have it, or it stands far apart."""
    is_size = region.measure is not None and not is_signed
    is_zero, is_small, is_large = column == 0, np.isin(column, _SMALL_CODES), np.isin(column, _LARGE_CODES)
    is_code = np.isin(column, MISSING_CODES)
    is_far = _is_far(column, is_zero | is_small | is_large)
    if is_size:
        is_far |= (
            filler | is_zero | is_small | (column >= (_THICKEST if region.measure == "thickness" else 99999))
        )
    if not region.structure.endswith(_MAY_BE_ZERO):
        yield "a zero, so a failed segmentation", is_zero & is_far
    yield "a missing-value code", is_code | ((is_small | is_large) & is_far)
