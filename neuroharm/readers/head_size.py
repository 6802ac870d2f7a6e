"""Head size: which values can be true, and whether enough are to adjust for it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from neuroharm.errors import listing
from neuroharm.study import HEAD_SIZE, Column, Factor, FloatArray, Study

_MOST_MISSING = 0.1
# Totals that each lie inside the skull, by their keys.
_BRAIN_TOTALS = (
    ("brainsegvol",),
    ("brainsegvolnotvent",),
    ("supratentorialvol",),
    ("totalgrayvol", "cerebralwhitemattervol"),
    ("totalgrayvol", "corticalwhitemattervol"),
)


def least_brain_volume(columns_by_key: Mapping[str, Column], volumes: FloatArray) -> FloatArray:
    """A lower bound on each scan's brain: the largest total on record, or the sum of its regions."""
    bound = volumes
    for keys in _BRAIN_TOTALS:
        parts = [columns_by_key.get(key) for key in keys]
        if all(isinstance(part, np.ndarray) for part in parts):
            bound = np.fmax(bound, np.sum(np.array(parts), axis=0))
    return bound


def without_unreliable_head_size(study: Study) -> Study:
    """Drop the covariate where keeping it would cost any site over a tenth of its scans."""
    if HEAD_SIZE not in study.covariates:
        return study
    missing = Factor(study.site.codes[np.isnan(study.numbers(HEAD_SIZE))], study.site.levels).counts
    scans = study.site.counts
    hit = [
        f"{study.site.levels[site]} ({missing[site]} of {scans[site]})"
        for site in np.flatnonzero(missing > _MOST_MISSING * scans)
    ]
    if not hit:
        return study
    note = (
        "Head size (eTIV) is not a covariate: it is missing or implausible for over a tenth of the scans "
        f"at {listing(hit)}."
    )
    kept = tuple(name for name in study.covariates if name != HEAD_SIZE)
    return replace(study, covariates=kept, size_covariate=None).with_history(notes=[note])
