"""The tables of the comparison, and what their columns mean."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neuroharm.analyses.compare.sites import SiteEffects
from neuroharm.plugin import Region, Table

_INTERVAL = {"ci_low": "Lower end of the 95% interval", "ci_high": "Upper end of that interval"}
_PAIR = {"group": "A patient group, set against the controls; or two groups, as in 'B vs A'"}
_COUNTS = {
    "n": "People of the group with a value in this region, at sites where they can be compared",
    "n_controls": "The same for the controls, or for A in 'B vs A'",
}


def _tests(size: str) -> dict[str, str]:
    return {
        "p_value": "Two-sided, with jackknife errors (HC3, clustered by family)",
        "q_value": (
            "The p-value adjusted for the false discovery rate over the regions of this measure. Where "
            "image quality goes with what is tested, it is the larger of q_without_quality and "
            "q_with_quality"
        ),
        "q_without_quality": "q from the model without image quality",
        f"{size}_with_quality": f"{size} with the Euler number as one more covariate",
        "q_with_quality": "q from that model",
        f"{size}_unflagged": f"{size} without the scans that the audit or --flag marks",
        "q_unflagged": "q_value without those scans",
    }


_DIFFERENCES = {
    **_PAIR,
    "region": "The region",
    "measure": "What was measured: volume, thickness or area",
    **_COUNTS,
    "mean": "The group's mean in the input's units, adjusted to the sites and covariates of both groups",
    "mean_controls": "The same for the controls",
    "difference": "mean less mean_controls",
    "percent_difference": "That difference as a percentage of mean_controls",
    "d": "Cohen's d: the difference over the residual SD, from one model of all sites",
    "se": "The standard error of d",
    **_INTERVAL,
    **_tests("d"),
    "sd_ratio": "The group's residual SD over the controls', within sites",
    "n_sites": "Sites with a d of their own, in differences_sites.tsv",
    "meta_d": "The random-effects mean of the sites' d",
    "meta_se": "Its standard error",
    "meta_ci_low": "Lower end of its 95% interval",
    "meta_ci_high": "Upper end of that interval",
    "meta_p_value": "Its two-sided z test",
    "meta_q_value": "That p-value adjusted for the false discovery rate over the regions of this measure",
    "tau2": "τ², the variance of the sites' true d, by restricted maximum likelihood",
    "i2": "I², in percent: the share of the variance among the sites' d that is not chance",
    "leave_one_out_low": "The lowest meta_d when each site in turn is left out",
    "leave_one_out_high": "The highest",
}
_SITES = {
    **_PAIR,
    "region": "The region",
    "site": "The site",
    **_COUNTS,
    "d": (
        "t (n + n_controls) / sqrt(n n_controls df), from this site's regression on group and the covariates"
    ),
    "se": "The standard error of d",
}
_ASSOCIATIONS = {
    "variable": "The clinical column",
    "group": "The group, or 'all' for everyone with group in the model",
    "region": "The region",
    "n": "People with both values, each by their first such scan",
    "r": "The partial correlation, given site, the covariates and group",
    **_INTERVAL,
    **_tests("r"),
}
_POINTS = {
    "variable": "The clinical column",
    "group": _ASSOCIATIONS["group"],
    "region": "The region with the smallest p-value",
    "x": "A person's residual in the variable, in SDs",
    "y": "Their residual in the region, in SDs",
}
_INTERACTIONS = {
    "variable": "The covariate",
    "unit": (
        "What d is for: one unit of the covariate, such as a year, or one of its levels against the other"
    ),
    **_PAIR,
    "region": "The region",
    "n": "People in the two groups",
    "d": "The change in the groups' difference, in residual SDs",
    **_INTERVAL,
    **_tests("d"),
}
_POOLED = {
    "d": "The same as meta_d",
    "se": "The same as meta_se",
    "p_value": "The same as meta_p_value",
    "q_value": "The same as meta_q_value",
}
_TABLES = {
    "differences": ("Each group against its reference, region by region.", _DIFFERENCES),
    "differences_sites": (
        "The same at each site alone. No row is a participant's, so it can be shared.",
        _SITES,
    ),
    "associations": ("Each region against each clinical column.", _ASSOCIATIONS),
    "association_points": ("A sample of residuals, in random order, for the scatter plots.", _POINTS),
    "interactions": ("Whether each difference between groups changes with a covariate.", _INTERACTIONS),
}
NAMES = tuple(_TABLES)


def tables_of(frames: Mapping[str, Iterable[pd.DataFrame]], metadata: Mapping[str, Any]) -> dict[str, Table]:
    """The tables that have rows. ``metadata`` goes into every sidecar."""
    tables = {}
    for name, (description, columns) in _TABLES.items():
        if parts := [part for part in frames.get(name, ()) if len(part)]:
            frame = pd.concat(parts, ignore_index=True)
            own = _POOLED if metadata.get("Runs") and name == "differences" else {}
            described = {column: own.get(column, text) for column, text in columns.items() if column in frame}
            tables[name] = Table(frame[list(described)], description, described, metadata)
    return tables


def leading_columns(group: str, regions: Sequence[Region]) -> pd.DataFrame:
    names, measures = [region.name for region in regions], [region.measure for region in regions]
    return pd.DataFrame({"group": group, "region": names, "measure": pd.Series(measures, dtype="str")})


def site_rows(group: str, regions: Sequence[Region], effects: SiteEffects) -> pd.DataFrame:
    """One row for each site and region, the regions running fastest."""
    sites, *cells = effects
    names = np.array([region.name for region in regions], dtype=object)
    frame = pd.DataFrame(
        {
            "group": group,
            "region": np.tile(names, len(sites)),
            "site": np.repeat(np.array(sites, object), len(names)),
        }
    )
    frame = frame.assign(**{name: own.ravel() for name, own in zip(effects._fields[1:], cells, strict=True)})
    return frame.astype({"n": int, "n_controls": int})
