"""Sites whose measures are in another unit, such as ml among mm³, than the other sites' or a model's."""

from collections.abc import Iterator

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.study.columns import FloatArray
from neuroharm.study.study import Study

# No scanner or disease comes near this factor, and cm² against mm² lies beyond it.
_OTHER_UNIT = 30
# One region among sound ones must be off by about that of ml, in a few scans: the smallest vary a lot.
_ML, _SLACK, _FEWEST_SCANS = 3, 0.5, 3
_SCANS_SAMPLED, _FEWEST_REGIONS = 8, 3
# Half of all scores or residuals are negative, and of sizes only the odd error.
_NEGATIVE_SHARE = 0.25


def magnitudes(values: FloatArray) -> FloatArray:
    """Each column's typical size as a power of ten, from a few rows. Scores and residuals have none."""
    ordered = np.sort(values[:: max(1, len(values) // _SCANS_SAMPLED)], axis=0)
    middle = ordered[np.isfinite(ordered).sum(axis=0) // 2, np.arange(ordered.shape[1])]
    return np.log10(np.where(ordered[0] > 0, middle, np.nan))


def odd_scales(
    study: Study, factor: float, expected: FloatArray | None = None
) -> Iterator[tuple[str, str, float]]:
    """The site, measure or lone region, and power of ten wherever values are over ``factor`` times off.

    ``expected`` holds each region's magnitude, and is by default the middle site's.
    """
    if study.grid or len(study.site.present) < (2 if expected is None else 1):
        return
    by_site = np.array([magnitudes(study.values[study.site.is_in(site)]) for site in study.site.present])
    if expected is None:
        expected = np.where((study.values <= 0).any(axis=0), np.nan, magnitudes(10**by_site))
    measures = np.array([region.measure or "value" for region in study.regions])
    for site, gaps in zip(study.site.present, by_site - expected, strict=True):
        for measure in np.unique(measures).tolist():
            known = gaps[(measures == measure) & ~np.isnan(gaps)]
            # A disease can move one or two regions by a small factor, but not by that of a unit.
            least = factor if len(known) >= _FEWEST_REGIONS else max(factor, _OTHER_UNIT)
            if len(known) and abs(gap := np.median(known)) > np.log10(least):
                yield site, measure, gap
        if study.site.is_in(site).sum() >= _FEWEST_SCANS and factor >= _OTHER_UNIT:
            for region in np.flatnonzero(np.abs(np.abs(gaps) - _ML) < _SLACK):
                yield site, study.regions[region].name, gaps[region]


def check_units(study: Study, learnt: FloatArray | None = None) -> None:
    """Refuse another unit than the other sites' or a model's. Harmonizing or adapting would hide it."""
    if learnt is not None:
        _refuse_scores(study, learnt)
    odd = list(odd_scales(study, _OTHER_UNIT, learnt))
    if learnt is None:
        # Columns of no known measure may well differ so between sites.
        unknown = {"value", *(region.name for region in study.regions if not region.measure)}
        odd = [entry for entry in odd if entry[1] not in unknown]
    if not odd:
        return
    site, measure, gap = odd[0]
    if learnt is None:
        sites = {other for other, kind, _ in odd if kind == measure}
        rest = listing(other for other in study.site.present if other not in sites)
        found = f"{listing(sorted(sites))}, {measure} is about {10.0 ** round(gap):g} times that at {rest}"
    else:
        size = f"{10 ** round(abs(gap)):,} times {'larger' if gap > 0 else 'smaller'}"
        found = f"site {site}, {measure} is about {size} than in the scans that the model learnt from"
    raise DataError(f"At {found}. Give every site in one unit (FreeSurfer's are mm³, mm² and mm).")


def _refuse_scores(study: Study, learnt: FloatArray) -> None:
    """Scores and residuals have no magnitude to compare, so their sign must give them away."""
    is_size = ~np.isnan(learnt)
    if is_size.mean() <= 0.5:
        return
    negative, present = (
        np.sum(cells & is_size, axis=1) for cells in (study.values < 0, ~np.isnan(study.values))
    )
    for site in study.site.present:
        rows = study.site.is_in(site)
        if negative[rows].sum() > _NEGATIVE_SHARE * present[rows].sum():
            raise DataError(
                f"At site {site}, many values are negative, so they look like z-scores or residuals. The "
                "model learnt from the measures themselves: give those (FreeSurfer's are in mm³, mm² and mm)."
            )
