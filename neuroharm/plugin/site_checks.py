"""The messy cases that every harmonizer with its own parameters per site must point out."""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroharm.errors import listing
from neuroharm.stats.arrays import constant_cells
from neuroharm.study import BoolArray, FloatArray, Study


def site_caveats(study: Study, sites: Sequence[str], counts: FloatArray, known: BoolArray) -> Iterator[str]:
    """Caveats of harmonizing ``study``. ``counts`` and ``known`` are ``sites`` x regions: how many controls
    informed each offset, and whether there is one."""
    site = study.site.codes_in(sites)
    present = np.isin(np.arange(len(sites)), site)
    lone = present & (counts.max(axis=1) > 0) & (counts.max(axis=1) <= 1)
    if lone.any() and len(sites) > 1:
        yield (
            f"Site {listing(np.array(sites)[lone])} has one control, so its offsets cannot be told from that "
            "person's own deviations, which are removed with them. Leave the site out, or add controls."
        )
    unknown = ~known & present[:, None]
    for row in np.flatnonzero(unknown.any(axis=1)):
        unknown[row] &= ~np.isnan(study.values[site == row]).all(axis=0)
    if unknown.any():
        yield f"No control gives an offset for {_cells(study, sites, unknown)}: they stay as they are."
    constant = (counts == 0) & known & ~np.isnan(constant_cells(site, len(sites), study.values))
    if constant.any():
        yield (
            f"Every scan has the same value in {_cells(study, sites, constant)}. Such values are only "
            "shifted, and do not affect other sites. If they mark failed measurements, make them missing."
        )


def _cells(study: Study, sites: Sequence[str], chosen: BoolArray) -> str:
    return listing(f"{study.regions[column].name} at {sites[row]}" for row, column in np.argwhere(chosen))
