"""Head size: which values can be true."""

from collections.abc import Mapping
from typing import get_args

import numpy as np

from neuroharm.readers import headers
from neuroharm.readers.measures.values import Values
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.regions.names import key_of
from neuroharm.regions.region import Atlas
from neuroharm.study import HEAD_SIZE, Column, FloatArray

_LARGEST = 4e6
_LARGEST_SCORE = 10
# Totals that each lie inside the skull, by their keys.
_BRAIN_TOTALS = (
    ("brainsegvol",),
    ("brainsegvolnotvent",),
    ("supratentorialvol",),
    ("totalgrayvol", "cerebralwhitemattervol"),
    ("totalgrayvol", "corticalwhitemattervol"),
)


def read_head_size(catalogue: Catalogue) -> FloatArray | None:
    """Versions differ in its name, so each scan takes the first of them that it has."""
    head = None
    for key in headers.HEAD_SIZE_KEYS:
        if fields := catalogue.find(HEAD_SIZE, None, [key]):
            own = catalogue.take(HEAD_SIZE, fields, lambda field: field.numbers()[0], by_session=True)
            head = own if head is None else np.where((head > 0) | np.isnan(own), head, own)
    return head


def plausible_head_size(
    head: FloatArray, values: Values | None, columns: Mapping[str, Column], catalogue: Catalogue
) -> FloatArray:
    """Without codes, or heads smaller than any total on record or than the sum of the regions."""
    if values and values.is_signed and (np.abs(head) < _LARGEST_SCORE).any():
        return head
    by_key = {key_of(name): column for name, column in columns.items() if isinstance(column, np.ndarray)}
    if values:
        by_key |= {
            key_of(r.name): x for r, x in zip(values.regions, values.by_region, strict=True) if r.is_total
        }
    brain = np.zeros(len(head))
    # Atlases chosen by hand may overlap, and their sum then bounds nothing.
    atlases = ("aseg",) if catalogue.options.regions else get_args(Atlas)
    for region, volumes in zip(values.regions, values.by_region, strict=True) if values else ():
        if region.measure == "volume" and region.atlas in atlases:
            np.add(brain, volumes, out=brain, where=volumes > 0)
    for keys in _BRAIN_TOTALS:
        if all(key in by_key for key in keys):
            brain = np.fmax(brain, sum(by_key[key] for key in keys))
    is_code = (head <= 0) | (head > _LARGEST) | np.isin(head, (9999, 99999, 999999))
    is_small = ~is_code & (head < brain)
    catalogue.exclude(is_code, HEAD_SIZE, "a missing-value code or an impossible head size")
    catalogue.exclude(is_small, HEAD_SIZE, "a head size smaller than the brain")
    return np.where(is_code | is_small, np.nan, head)
