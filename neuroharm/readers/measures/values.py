"""The scans x regions matrix, with NaN for whatever is not a measurement."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuroharm.errors import DataError, count, listing
from neuroharm.readers import limits
from neuroharm.readers.measures.choice import Offer
from neuroharm.readers.people.fields import LARGEST_NUMBER, MISSING_CODES, Link, conflict
from neuroharm.readers.people.scans import ScanIds
from neuroharm.regions.region import Region
from neuroharm.study import BoolArray, FloatArray, History, IntArray

_LARGE_CODES = (99, 999, 9999, 99999, 999999)
_CODES = (-99, -88, -77, -9, -1, *_LARGE_CODES)
_BLANK, _TEXT, _ZERO, _CODE, _THICK = range(1, 6)
_REASONS = (
    "", "no value in the input", "not a number", "a zero, so a failed segmentation", "a missing-value code",
    "an impossible thickness",
)  # fmt: skip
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
    is_signed = bool(sample.size and ((sample < 0) & (sample != np.rint(sample))).mean() > _SIGNED_SHARE)
    reasons = _false_cells(values, list(first.values()), is_signed)
    for index, junk in unreadable.items():
        reasons[index, junk[np.isnan(values[index, junk])]] = _TEXT
    values[reasons > 0] = np.nan
    listed = (reasons > (0 if list_blanks else _BLANK)) & sound
    exclusions = [
        exclusion
        for index in np.flatnonzero(listed.any(axis=1)).tolist()
        for code in np.unique(reasons[index, listed[index]]).tolist()
        for exclusion in scans.exclusions(
            np.flatnonzero(listed[index] & (reasons[index] == code)), _REASONS[code], regions[index].name
        )
    ]
    counts = enumerate(np.bincount(reasons[listed]).tolist())
    notes = [f"{count(n, 'value')} counted as missing: {_REASONS[code]}." for code, n in counts if n]
    if any(offer.factor != 1 for offer in offers):
        notes.append("FreeSurfer's structures were converted to its units, mm³ and mm².")
    return Values(values, regions, is_signed, History((), tuple(exclusions), tuple(notes)))


def _false_cells(values: FloatArray, offers: list[Offer], is_signed: bool) -> NDArray[np.int8]:
    """For each cell, the number of the reason why it is no measurement, or 0."""
    reasons = np.isnan(values).astype(np.int8) * _BLANK
    lowest, highest = np.fmin.reduce(values, None, initial=1), np.fmax.reduce(values, axis=1, initial=0)
    if max(-lowest, highest.max()) > LARGEST_NUMBER:
        reasons[np.abs(values) > LARGEST_NUMBER] = _TEXT
    is_odd = np.zeros(values.shape, dtype=bool)
    for code in (code for code in (0, *MISSING_CODES, *_CODES) if lowest <= code <= highest.max()):
        is_odd |= values == code
    # A scan with such a value in most regions was filled in by hand.
    filler = (len(values) > 2) & (2 * is_odd.sum(axis=0) > len(values))
    codes = defaultdict(set)
    for index in np.flatnonzero(is_odd.any(axis=1)).tolist():
        column, region = values[index], offers[index].region
        is_false = _is_far(column, is_odd[index]) | np.isin(column, MISSING_CODES)
        if region.measure and not is_signed:
            largest = _THICKEST if region.measure == "thickness" else 99999
            is_false |= filler | (column <= 0) | (column >= largest)
        is_false &= is_odd[index]
        codes[offers[index].table].update(column[is_false & (column != 0)].tolist())
        reasons[index, is_false & (column == 0) & (not region.structure.endswith(_MAY_BE_ZERO))] = _ZERO
    for index, offer in enumerate(offers):
        if codes[offer.table] and is_odd[index].any():
            # A code that is certain in one column is a code in all of its table.
            reasons[index, np.isin(values[index], list(codes[offer.table]))] = _CODE
        if offer.region.measure == "thickness" and highest[index] >= _THICKEST and not is_signed:
            reasons[index, _too_thick(values[index], reasons[index] == 0, offer)] = _THICK
    return reasons


def _column(offer: Offer, link: Link) -> tuple[FloatArray, IntArray]:
    """Per scan, and the scans whose cell is text."""
    table, name = offer.table, offer.table.names[offer.column]
    numbers, junk = table.numbers(offer.column)
    if len(junk) and (len(junk) > max(2, np.isfinite(numbers).sum()) or len(junk) == len(numbers)):
        raise DataError(
            f"{table.place(junk[0])}: column {name!r} holds text "
            f"({listing(table.text(offer.column)[junk].present, 3)}) where numbers are due. Correct it, or "
            "choose the regions with --regions."
        )
    if offer.factor != 1:
        is_code = (numbers < 0) | np.isin(numbers, _LARGE_CODES[1:])
        numbers = np.where(is_code, numbers, (numbers * offer.factor).round(6))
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
            + " If they are the two sides, start the files' names with lh_ and rh_."
            * (not offer.region.hemisphere)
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
    doubtful = np.isin(column, _CODES) & (column != -1)
    return doubtful & _is_far(column, doubtful)
