"""Leaves out the scans, regions and covariates that no analysis can use, and records why."""

from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, count, listing
from neuroharm.study.columns import BoolArray, Factor, is_missing
from neuroharm.study.history import Exclusion
from neuroharm.study.study import Study


def usable(study: Study, ask: bool = True) -> Study:
    """The part that models can be fitted to. ``ask`` is whether to ask who the controls are."""
    study.check_answered(controls=ask)
    study = _without_scans(study, is_missing(study.site), "no site")
    study = _without_scans(study, is_missing(study.group), "no group")
    study = _without_empty_scans(study)
    for name in study.covariates:
        remedy = f" To keep them, leave {name} out of --covariates."
        study = _without_scans(study, is_missing(study.columns[name]), f"no {name}", remedy)
    for name in study.covariates:
        column = study.columns[name]
        if np.ptp(column.codes if isinstance(column, Factor) else column) == 0:
            study = _without_covariate(study, name, "it is the same for every scan")
    return _with_varying_regions(study)


def _without_scans(study: Study, drop: BoolArray, reason: str, remedy: str = "") -> Study:
    if not drop.any():
        return study
    if drop.all():
        raise DataError(f"No scan can be analysed: all {len(study)} that remain have {reason}.{remedy}")
    lost = sorted(set(study.site.present) - set(study.site[~drop].present))
    whole = f" That is every scan of {listing(lost)}." if lost else ""
    note = f"Left out: {count(drop.sum(), 'scan')} with {reason}.{whole}{remedy}"
    return study.take(~drop).with_history(study.exclusions_of(drop, reason), [note])


def _without_covariate(study: Study, name: str, why: str) -> Study:
    return replace(
        study,
        covariates=tuple(other for other in study.covariates if other != name),
        size_covariate=None if study.size_covariate == name else study.size_covariate,
    ).with_history(notes=[f"The analyses do not adjust for {name}: {why}."])


def _without_empty_scans(study: Study) -> Study:
    missing = np.isnan(study.values)
    common = missing.mean(axis=0) <= 0.5
    mostly_empty = (missing & common).sum(axis=1) > common.sum() / 2
    return _without_scans(study, mostly_empty, "over half of the regions missing")


def _with_varying_regions(study: Study) -> Study:
    mostly_empty = np.isnan(study.values).mean(axis=0) > 0.5
    spread = np.fmax.reduce(study.values, axis=0) - np.fmin.reduce(study.values, axis=0)
    constant = ~mostly_empty & (spread == 0) & (len(study) > 1)
    keep = ~(mostly_empty | constant)
    if keep.all():
        return study
    if not keep.any():
        raise DataError("No region can be analysed: each is constant, or missing in over half of the scans.")
    exclusions, notes = [], []
    for dropped, reason in ((mostly_empty, "missing in over half of the scans"), (constant, "constant")):
        names = [study.regions[index].name for index in np.flatnonzero(dropped)]
        exclusions += [Exclusion(reason, region=name) for name in names]
        notes += [f"Left out as {reason}: {count(len(names), 'region')} ({listing(names)})."] if names else []
    return study.keep_regions(keep).with_history(exclusions, notes)
