"""The scans x regions matrix, with NaN for whatever is not a measurement."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from neuroharm.errors import DataError, count
from neuroharm.readers import limits
from neuroharm.readers.files.numbers import UNPROVEN
from neuroharm.readers.headers import LABELS, REGIONS
from neuroharm.readers.measures.choice import Offer
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.study import BoolArray, FloatArray

LARGEST_NUMBER = 1e30
"""Anything larger stands in for infinity."""
_ODD = (0, *LABELS.missing_codes, *LABELS.small_codes, *LABELS.large_codes)
_THICKEST, _FAR_SDS, _SIGNED_SHARE = 20, 5, 0.1


def read_values(offers: list[Offer], catalogue: Catalogue, list_blanks: bool) -> tuple[FloatArray, tuple]:
    """Regions x scans, and the regions."""
    ledger, n, by_name = catalogue.ledger, len(catalogue.scans.person), defaultdict(list)
    for offer in offers:
        by_name[offer.region.name].append(offer)
    limits.check_shape(catalogue.links[0].table.label, n, len(by_name))
    values, firsts = np.empty((len(by_name), n)), [own[0] for own in by_name.values()]
    for column, (first, *others) in zip(values, by_name.values(), strict=True):
        column[:] = _column(first, catalogue)
        for other in others:
            column[:] = _merged(column, first, other, catalogue)
    for reason, is_false in _false_cells(values, firsts, list_blanks) if offers else ():
        for index in (suspects := np.flatnonzero(is_false.any(axis=1))):
            values[index, is_false[index]], is_false[index, list(ledger.faults)] = np.nan, False
            ledger.losses.append((np.flatnonzero(is_false[index]), reason, firsts[index].region.name))
        if n_false := np.count_nonzero(is_false[suspects]):
            ledger.note(f"{count(n_false, 'value')} counted as missing: {reason}.")
    if any(offer.factor != 1 for offer in offers):
        ledger.note("FreeSurfer's structures were converted to its units, mm³ and mm².")
    return values, tuple(own[-1].region for own in by_name.values())


def are_signed(values: FloatArray) -> bool:
    """Whether these are scores or residuals, which can be zero or negative."""
    sample = values[:, :: 1 + values.shape[1] // 1000]
    return bool(np.count_nonzero(np.modf(sample[sample < 0])[0]) > _SIGNED_SHARE * sample.size)


def _false_cells(values: FloatArray, offers: list[Offer], blanks: bool) -> Iterator[tuple[str, BoolArray]]:
    """Each reason why cells are no measurement, with those cells. The caller blanks them in turn."""
    is_signed = are_signed(values)
    if blanks:
        yield "no value in the input", np.isnan(values)
    lowest, highest = np.fmin.reduce(values, None, initial=1), np.fmax.reduce(values, axis=1, initial=0)
    if max(-lowest, highest.max()) > LARGEST_NUMBER:
        yield "not a number", np.abs(values) > LARGEST_NUMBER
    is_odd, is_zero, is_thick = np.zeros((3, *values.shape), dtype=bool)
    for code in (code for code in _ODD if lowest <= code <= highest.max()):
        is_odd |= values == code
    # A scan with such a value in most regions was filled in by hand.
    filler, codes = (len(values) > 2) & (2 * is_odd.sum(axis=0) > len(values)), defaultdict(set)
    suspects = np.flatnonzero(is_odd.any(axis=1))
    for index in suspects:
        column, region = values[index], offers[index].region
        is_false = _is_far(column, is_odd[index]) | np.isin(column, LABELS.missing_codes)
        if region.measure and not is_signed:
            largest = _THICKEST if region.measure == "thickness" else 99999
            is_false |= filler | (column <= 0) | (column >= largest)
        codes[offers[index].table].update(column[is_false & is_odd[index] & (column != 0)].tolist())
        is_zero[index] = is_false & (column == 0) & (not region.structure.endswith((*REGIONS.may_be_zero,)))
    yield "a zero, so a failed segmentation", is_zero
    for index in suspects:  # A code that is certain in one column is a code in all of its table.
        is_odd[index] = np.isin(values[index], list(codes[offers[index].table]))
    yield "a missing-value code", is_odd
    for index in () if is_signed else np.flatnonzero(highest >= _THICKEST):
        if offers[index].region.measure == "thickness":
            is_thick[index] = _too_thick(values[index], offers[index])
    yield "an impossible thickness", is_thick


def _column(offer: Offer, catalogue: Catalogue) -> FloatArray:
    """Per scan, with infinity for text."""
    table, (numbers, is_text) = offer.table, offer.table.numbers(offer.column)
    if (n := np.count_nonzero(is_text)) and (n == len(numbers) or n > max(2, np.isfinite(numbers).sum())):
        row = int(is_text.argmax())
        found = f"{offer} holds text, such as {table.cells(offer.column)[row]!r} in row {table.lines[row]}"
        raise DataError(f"{found}, where numbers are due. Correct it, or choose the regions with --regions.")
    numbers = np.where(is_text, np.inf, numbers) if n else numbers
    if table.marks is UNPROVEN and offer.region.scales_with_head and (np.modf(numbers)[0] > 0).any():
        raise DataError(f"{offer} may have thousands points. Give --decimal point or --decimal comma.")
    if offer.factor != 1:
        is_code = (numbers < 0) | np.isin(numbers, LABELS.large_codes[1:])
        numbers = np.where(is_code, numbers, (numbers * offer.factor).round(6))
    link = next(link for link in catalogue.links if link.table is table)
    return numbers if link.is_in_order else np.append(numbers, np.nan)[link.rows_for(offer.column, numbers)]


def _merged(old: FloatArray, first: Offer, offer: Offer, catalogue: Catalogue) -> FloatArray:
    """Two columns of one region. ``asegstats2table --all-segs`` writes 0 under the other version's name."""
    new = _column(offer, catalogue)
    has_old, has_new = (np.isfinite(x) & (x != 0) & ~np.isin(x, LABELS.missing_codes) for x in (old, new))
    for scan in np.flatnonzero(has_old & has_new & ~np.isclose(old, new, rtol=1e-6, atol=0)):
        sides = "" if offer.region.hemisphere else " For two sides, start the files' names with lh_ and rh_."
        raise DataError(
            f"{catalogue.scans.name(scan)} has {old[scan]} in {first}, but {new[scan]} in {offer}. Remove "
            f"one, or choose with --freesurfer-dir or --atlas. For other people, use --add-input.{sides}"
        )
    return np.where(has_old | np.isnan(new), old, new)


def _too_thick(column: FloatArray, offer: Offer) -> BoolArray | bool:
    """Among thicknesses in mm. A spreadsheet set to decimal commas opens 2.354 as 2354, but keeps 2.35."""
    thick, thin = column[column >= _THICKEST], column[column < _THICKEST]
    if not len(thick) or not len(thin) or np.median(thick) < 10 * np.median(thin):
        return False  # All in some other unit.
    if len(thick) > max(2, 0.1 * (len(thick) + len(thin))):
        found = f"{offer} mixes thicknesses such as {thin[0]:g} and {thick[0]:g}"
        raise DataError(f"{found}. Give them in one unit: a spreadsheet may have dropped the decimal points.")
    return column >= _THICKEST


def _is_far(column: FloatArray, doubtful: BoolArray) -> BoolArray:
    """From the values that are beyond doubt, if there are enough to tell."""
    others = column[~np.isnan(column) & ~doubtful & ~np.isin(column, LABELS.missing_codes)]
    if len(others) < 10 or not doubtful.any():
        return np.zeros(len(column), dtype=bool)
    centre, is_large = np.median(others), np.isin(column, LABELS.large_codes)
    is_far = np.abs(column - centre) > _FAR_SDS * others.std()
    # A poor segmentation can shrink a region to 99 by chance, but hardly twice.
    return np.asarray(is_far & (~is_large | (column > centre) | ((is_large & is_far).sum() > 1)))


def is_lone_code(column: FloatArray) -> BoolArray:
    """Codes such as 999 or -9 that stand far apart. In a covariate, -1 can be a level or an extreme."""
    doubtful = np.isin(column, LABELS.small_codes + LABELS.large_codes) & (column != -1)
    return doubtful & _is_far(column, doubtful)
