"""Leaves out single values that would decide a test, such as one with a slipped decimal point."""

from dataclasses import replace

import numpy as np

from neuroharm.plugin import Caution, Result, Study
from neuroharm.plugin.report.wording import count, joined
from neuroharm.plugin.stats import gross_cells, robust_z

# In robust SDs. A tenfold slip lies beyond it in most regions, and a poor segmentation does not.
_FAR = 50


def without_slips(study: Study) -> tuple[Study, Result]:
    """The study with those values missing, and the notes and exclusions that say so."""
    if study.grid:
        return study, Result({})
    slips = gross_cells(study.values)
    suspects = np.flatnonzero(slips.any(axis=0))
    slips[:, suspects] &= np.abs(robust_z(study.values[:, suspects])) > _FAR
    if not slips.any():
        return study, Result({})
    why = f"over {_FAR} robust SDs from the region's median"
    regions = np.flatnonzero(slips.any(axis=0))
    exclusions = tuple(
        replace(entry, region=study.region_names[index])
        for index in regions
        for entry in study.exclusions_of(slips[:, index], f"The comparison of groups: {why}")
    )
    names = joined((study.region_names[index] for index in regions), most=4)
    note = f"The comparison leaves out {count(slips.sum(), 'value')} {why}, in {names}. Check the input."
    cleaned = study.with_values(np.where(slips, np.nan, study.values))
    return cleaned, Result({}, notes=(Caution(note),), exclusions=exclusions)
