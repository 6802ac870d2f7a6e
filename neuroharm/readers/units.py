"""Sites whose measures are in another unit than the rest, such as ml among mm³."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, listing
from neuroharm.study import Study

# No scanner or disease comes near this, and cm² against mm² lies beyond it.
_OTHER_UNIT = 30
_SCANS_PER_SITE, _FEWEST_REGIONS = 9, 3


def site_scales(study: Study) -> Iterator[tuple[str, pd.Series]]:
    """For each measure, each site's typical value as a multiple of the middle site's."""
    if study.grid or len(study.site.present) < 2:
        return
    site = pd.Series(study.site.labels)
    few = np.flatnonzero(site.groupby(site).cumcount() < _SCANS_PER_SITE)
    sample = pd.DataFrame(study.values[few])
    # Scores and residuals have no scale to compare.
    medians = sample.loc[:, ~(sample <= 0).any()].groupby(site.to_numpy()[few]).median()
    ratios = medians / medians.quantile(0.5, interpolation="higher")
    measures = np.array([region.measure or "value" for region in study.regions])[ratios.columns]
    for measure in dict.fromkeys(measures.tolist()):
        yield measure, ratios.loc[:, measures == measure].dropna(thresh=_FEWEST_REGIONS).median(axis=1)


def check_units(study: Study) -> None:
    """Harmonizing would hide this, and put every site halfway between the units."""
    for measure, scale in site_scales(study):
        odd = scale[np.abs(np.log(scale)) > np.log(_OTHER_UNIT)]
        if len(odd) and measure != "value":
            raise DataError(
                f"At {listing(odd.index)}, {measure} is about {10.0 ** np.log10(odd.iloc[0]).round():g} "
                f"times that at {listing(scale.index.difference(odd.index))}. Give every site in one unit "
                "(FreeSurfer's are mm³, mm² and mm)."
            )
