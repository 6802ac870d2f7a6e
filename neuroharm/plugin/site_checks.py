"""The messy cases that every harmonizer with its own parameters per site must point out."""

from collections.abc import Iterator, Sequence

import numpy as np

from neuroharm.errors import DesignError, listing
from neuroharm.plugin.report.wording import count
from neuroharm.stats.arrays import constant_cells
from neuroharm.stats.repeats import aliased_with_time
from neuroharm.study import AGE, BoolArray, FloatArray, Study


def refuse_aliased_visits(study: Study, years: FloatArray) -> None:
    """Raise where removing site would remove change over these ``years`` of follow-up."""
    if (aliased := aliased_with_time(study, years)).any():
        raise DesignError(
            "Scanner and visit cannot be told apart (they are aliased): site "
            f"{listing(study.site[aliased].present)} has later visits, and too few controls were followed "
            "on one scanner or first seen there. Removing site would remove real change with it, so there "
            "is no harmonized table. Add such controls, or harmonize the first visits alone. If these are "
            "travelling heads, in whom no change is expected, name the sessions after the scanners and "
            "give each person one age, or run with --set harmonize.same_time=true."
        )


def site_caveats(study: Study, sites: Sequence[str], counts: FloatArray, known: BoolArray) -> Iterator[str]:
    """Caveats of harmonizing ``study``. ``counts`` and ``known`` are ``sites`` x regions: how many controls
    informed each offset, and whether there is one."""
    site = study.site.codes_in(sites)
    present = np.isin(np.arange(len(sites)), site)
    lone = present & (counts.max(axis=1) > 0) & (counts.max(axis=1) <= 1)
    if lone.any() and len(sites) > 1:
        fate = (
            "which are removed with them" if (known & (counts > 0))[lone].any() else "and it is left as it is"
        )
        yield (
            f"Site {listing(np.array(sites)[lone])} has one control, so its offsets cannot be told from that "
            f"person's own deviations, {fate}. Leave the site out, or add controls."
        )
    unknown = ~known & (present & ~lone)[:, None]
    for row in np.flatnonzero(unknown.any(axis=1)):
        unknown[row] &= ~np.isnan(study.values[site == row]).all(axis=0)
    constant = counts == 0
    if constant.any():
        constant &= ~np.isnan(constant_cells(site, len(sites), study.values))
    if (unknown := unknown & ~constant).any():
        yield f"No control gives an offset for {_cells(study, sites, unknown)}: they stay as they are."
    if constant.any():
        yield (
            f"Every scan has the same value in {_cells(study, sites, constant)}. Such values are at most "
            "shifted, and do not affect other sites. If they mark failed measurements, make them missing."
        )


def age_caveats(study: Study, fitted: Sequence[float] | None) -> Iterator[str]:
    """For a harmonizer that rescales each scan about what its age predicts."""
    if fitted and (outside := np.sum((study.numbers(AGE) < fitted[0]) | (study.numbers(AGE) > fitted[1]))):
        yield (
            f"The age is outside the fitted range, {fitted[0]:g} to {fitted[1]:g}, in "
            f"{count(int(outside), 'scan')}. To equalize spread there, the age trend is continued straight."
        )


def _cells(study: Study, sites: Sequence[str], chosen: BoolArray) -> str:
    return listing(f"{study.regions[column].name} at {sites[row]}" for row, column in np.argwhere(chosen))
