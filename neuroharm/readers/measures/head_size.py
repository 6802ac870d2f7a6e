"""Head size: which values can be true."""

from typing import get_args

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers.headers import HEADINGS
from neuroharm.readers.measures.values import are_signed
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Atlas, Region
from neuroharm.study import AGE, HEAD_SIZE, SEX, FloatArray

_LARGEST, _LARGEST_REGION, _LARGEST_SCORE = 4e6, 4e5, 10
_LEAST_ML, _MOST_ML = 300, 4000
_THICKEST_MM, _GIRTH_MM = 6, 700


def read_head_size(catalogue: Catalogue) -> FloatArray | None:
    """Versions and dialects differ in its name, so each scan takes the first of them that it has."""
    factors, head = {x.key: x.heading.factor for x in catalogue.fields if x.heading.role == "head size"}, None
    for key in dict.fromkeys([*(key for key in HEADINGS.head_size if key in factors), *factors]):
        fields = catalogue.find(HEAD_SIZE, [key])
        if key == "headsize":  # It may also be a circumference or a scaling factor.
            fields = [f for f in fields if 2 * ((x := f.numbers()[0]) > _GIRTH_MM).sum() > (x > 0).sum()]
        if fields and (key != "headsize" or head is None):
            own = catalogue.take(HEAD_SIZE, fields, lambda field: field.numbers()[0])
            own = _in_mm3(own) if factors[key] != 1 else own
            head = own if head is None else np.where((head > 0) | np.isnan(own), head, own)
    return head


def _in_mm3(head: FloatArray) -> FloatArray:
    return np.where((head > _LEAST_ML) & (head < _MOST_ML) & (head != 999), (1000 * head).round(6), head)


def _check_kind(values: FloatArray, regions: tuple[Region, ...], least: float, roles: dict[str, str]) -> None:
    """Regions of no stated measure must not miss the adjustment, unless they are too small to be sizes."""
    unknown = [index for index, region in enumerate(regions) if region.measure is None]
    cells = values[unknown[:: 1 + len(unknown) // 200]]
    if 2 * (cells > least).sum() > np.isfinite(cells).sum():
        measures = dict.fromkeys(["volume", *sorted({x.measure for x in regions if x.measure})])
        raise DataError(
            f"It is not known whether {listing(regions[i].name for i in unknown)} scale with head size."
            f"\nIf they are volumes, give --measure {' '.join(measures)}\nTo leave head size out, give "
            f"--covariates {' '.join(x for x in (AGE, SEX) if x in roles.values()) or 'none'}"
        )


def plausible_head_size(
    head: FloatArray, values: FloatArray, regions: tuple[Region, ...], columns: dict, catalogue: Catalogue
) -> FloatArray:
    """Without codes, or heads smaller than any total on record or than the sum of the regions."""
    options, is_signed, stated = catalogue.options, are_signed(values), head[head > 0]
    if is_signed and (np.abs(head) < _LARGEST_SCORE).any():
        return head
    if len(stated) and options.covariates is None and not (is_signed or options.wanted):
        _check_kind(values, regions, _THICKEST_MM if stated.min() >= _MOST_ML else 0, catalogue.roles)
    by_key = {key_of(name): column for name, column in columns.items() if isinstance(column, np.ndarray)}
    # Atlases chosen by hand may overlap, and their sum then bounds nothing.
    brain, atlases = np.zeros(len(head)), ("aseg",) if options.regions else get_args(Atlas)
    for region, volumes in zip(regions, values, strict=True):
        if region.measure == "volume" and region.atlas in atlases:
            np.add(brain, volumes, out=brain, where=(volumes > 0) & (volumes < _LARGEST_REGION))
        elif region.is_total:
            by_key[key_of(region.name)] = volumes
    for keys in HEADINGS.brain_totals:
        brain = np.fmax(brain, sum(by_key.get(key, np.nan) for key in keys))
    if (brain > _MOST_ML).any() and not (head >= _MOST_ML)[head != 9999].any():
        head = _in_mm3(head)  # Beside volumes in mm³, these can only be ml.
    is_code = (head <= 0) | (head > _LARGEST) | np.isin(head, (9999, 99999, 999999))
    catalogue.exclude(is_code, HEAD_SIZE, "a missing-value code or an impossible head size")
    catalogue.exclude(~is_code & (head < brain), HEAD_SIZE, "a head size smaller than the brain")
    return np.where(is_code | (head < brain), np.nan, head)
