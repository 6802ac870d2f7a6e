"""Head size: which values can be true."""

from collections.abc import Collection, Iterator, Mapping
from typing import get_args

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import headers
from neuroharm.readers.dialects.headings import Heading, headings_of
from neuroharm.readers.dialects.region_columns import wanted_by
from neuroharm.readers.measures.values import Values
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Atlas
from neuroharm.study import AGE, HEAD_SIZE, SEX, Column, Factor, FloatArray

_LARGEST, _LARGEST_REGION = 4e6, 4e5
_LARGEST_SCORE = 10
_ML = (300, 4000)
_THICKEST = 6
_GIRTH_MM = 700
# Totals that each lie inside the skull, by their keys.
_BRAIN_TOTALS = (
    ("brainsegvol",),
    ("brainsegvolnotvent",),
    ("supratentorialvol",),
    ("totalgrayvol", "cerebralwhitemattervol"),
)


def read_head_size(catalogue: Catalogue) -> FloatArray | None:
    """Versions and dialects differ in its name, so each scan takes the first of them that it has."""
    factors = {f.key: h.factor for f, h in _headings(catalogue) if h.role == "head size"}
    head = None
    for key in dict.fromkeys([*(key for key in headers.HEAD_SIZE_KEYS if key in factors), *factors]):
        fields = catalogue.find(HEAD_SIZE, None, [key])
        if key == "headsize":  # It may also be a circumference or a scaling factor.
            fields = [f for f in fields if 2 * ((x := f.numbers()[0]) > _GIRTH_MM).sum() > (x > 0).sum()]
        if fields and (key != "headsize" or head is None):
            own = catalogue.take(HEAD_SIZE, fields, lambda field: field.numbers()[0], by_session=True)
            own = _in_mm3(own) if factors[key] != 1 else own
            head = own if head is None else np.where((head > 0) | np.isnan(own), head, own)
    return head


def _headings(catalogue: Catalogue) -> Iterator[tuple[Field, Heading]]:
    of_table = {table: headings_of(table) for table in {field.link.table for field in catalogue.fields}}
    return ((field, of_table[field.link.table][field.column]) for field in catalogue.fields)


def _in_mm3(head: FloatArray) -> FloatArray:
    return np.where((head > _ML[0]) & (head < _ML[1]) & (head != 999), (1000 * head).round(6), head)


def named_totals(catalogue: Catalogue, columns: Mapping[str, Column]) -> dict[str, Column]:
    """The totals among ``columns`` under FreeSurfer 7's names too, so that data sets can share them."""
    totals: dict[str, Column] = {}
    for field, heading in _headings(catalogue):
        column, name = columns.get(field.name), heading.region.name
        if heading.region.is_total and name != field.name and isinstance(column, np.ndarray):
            known = totals.get(name, columns.get(name, np.nan))
            if not isinstance(known, Factor):
                totals[name] = np.where(known > 0, known, heading.factor * column)
    return totals


def _check_kind(values: Values, head: FloatArray, roles: Collection[str]) -> None:
    """Regions of no stated measure must not miss the adjustment, unless they are too small to be sizes."""
    unknown = [index for index, region in enumerate(values.regions) if region.measure is None]
    cells = values.by_region[unknown[:: 1 + len(unknown) // 200]]
    largest = 0 if (head < _ML[1]).any() else _THICKEST
    if len(head) and not values.is_signed and 2 * (cells > largest).sum() > np.isfinite(cells).sum():
        others = sorted({region.measure for region in values.regions if region.measure} - {"volume"})
        names, usual = listing(values.regions[i].name for i in unknown), [x for x in (AGE, SEX) if x in roles]
        raise DataError(
            f"There is a head size, but nothing says whether {names} must be adjusted for it.\n"
            f"If they are volumes, give --measure {' '.join(['volume', *others])}\n"
            f"To leave head size out, give --covariates {' '.join(usual) or 'none'}"
        )


def plausible_head_size(
    head: FloatArray, values: Values | None, columns: Mapping[str, Column], catalogue: Catalogue
) -> FloatArray:
    """Without codes, or heads smaller than any total on record or than the sum of the regions."""
    if values and values.is_signed and (np.abs(head) < _LARGEST_SCORE).any():
        return head
    if values and catalogue.options.covariates is None and not wanted_by(catalogue.options):
        _check_kind(values, head[head > 0], catalogue.roles.values())
    by_key = {key_of(name): column for name, column in columns.items() if isinstance(column, np.ndarray)}
    brain = np.zeros(len(head))
    # Atlases chosen by hand may overlap, and their sum then bounds nothing.
    atlases = ("aseg",) if catalogue.options.regions else get_args(Atlas)
    for region, volumes in zip(values.regions, values.by_region, strict=True) if values else ():
        if region.measure == "volume" and region.atlas in atlases:
            np.add(brain, volumes, out=brain, where=(volumes > 0) & (volumes < _LARGEST_REGION))
        elif region.is_total:
            by_key[key_of(region.name)] = volumes
    for keys in _BRAIN_TOTALS:
        if all(key in by_key for key in keys):
            brain = np.fmax(brain, sum(by_key[key] for key in keys))
    if (brain > _ML[1]).any() and not (head >= _ML[1])[head != 9999].any():
        head = _in_mm3(head)  # Beside volumes in mm³, these can only be ml.
    is_code = (head <= 0) | (head > _LARGEST) | np.isin(head, (9999, 99999, 999999))
    is_small = ~is_code & (head < brain)
    catalogue.exclude(is_code, HEAD_SIZE, "a missing-value code or an impossible head size")
    catalogue.exclude(is_small, HEAD_SIZE, "a head size smaller than the brain")
    return np.where(is_code | is_small, np.nan, head)
