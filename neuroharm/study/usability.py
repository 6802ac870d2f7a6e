"""Leaves out the scans, regions and covariates that no analysis can use, and records why."""

from dataclasses import replace

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.study.columns import HEAD_SIZE, BoolArray, Factor, is_missing
from neuroharm.study.history import Exclusion
from neuroharm.study.study import Study

_FEWEST_CONTROLS_PER_LEVEL = 3
_MOST_IN_RARE_LEVELS = _MOST_WITHOUT_HEAD_SIZE = 0.1


def usable(study: Study) -> Study:
    """The part of ``study`` that models can be fitted to. To score with a saved model, skip this."""
    study = _without_scans(study, is_missing(study.site), "no site")
    study = _without_scans(study, is_missing(study.group), "no group")
    study = _without_empty_scans(study)
    study = without_unreliable_head_size(study)
    for name in study.covariates:
        study = _with_known(study, name)
    for name in study.covariates:
        study = _with_learnable(study, name)
    return _with_varying_regions(study)


def without_unreliable_head_size(study: Study) -> Study:
    """Drop the covariate where keeping it would cost any site over a tenth of its scans."""
    if HEAD_SIZE not in study.covariates:
        return study
    missing, scans = study.site[np.isnan(study.numbers(HEAD_SIZE))].counts, study.site.counts
    hit = [
        f"{study.site.levels[site]} ({missing[site]} of {scans[site]})"
        for site in np.flatnonzero(missing > _MOST_WITHOUT_HEAD_SIZE * scans)
    ]
    why = f"it is missing or implausible for over a tenth of the scans at {listing(hit)}"
    return _without_covariate(study, HEAD_SIZE, why) if hit else study


def _without_scans(study: Study, drop: BoolArray, reason: str, remedy: str = "") -> Study:
    if not drop.any():
        return study
    if drop.all():
        raise DataError(f"No scan can be analysed: all {len(study)} that remain have {reason}.{remedy}")
    lost = sorted(set(study.site.present) - set(study.site[~drop].present))
    whole = f" That is every scan of {listing(lost)}." if lost else ""
    note = f"{drop.sum()} scan(s) with {reason} were left out.{whole}{remedy}"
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


def _with_known(study: Study, name: str) -> Study:
    missing = is_missing(study.columns[name])
    if missing.mean() > 0.5:
        return _without_covariate(study, name, f"it is missing for {missing.sum()} of {len(study)} scans")
    return _without_scans(study, missing, f"no {name}", f" To keep them, leave {name} out of --covariates.")


def _with_learnable(study: Study, name: str) -> Study:
    """Effects are learnt from controls, so these must show every level, in every training fold."""
    column = study.columns[name]
    learners = study.is_control if study.is_control.any() else np.ones(len(study), dtype=bool)
    values = column.codes if isinstance(column, Factor) else column
    if np.ptp(values[learners]) == 0:
        who = "scan" if np.ptp(values) == 0 else "control"
        return _without_covariate(study, name, f"it is the same for every {who}")
    if not isinstance(column, Factor):
        return study
    pairs = np.unique(np.stack([column.codes[learners], study.person[learners]]), axis=1)
    is_rare = (np.bincount(pairs[0], minlength=len(column.levels)) < _FEWEST_CONTROLS_PER_LEVEL)[column.codes]
    few = f"fewer than {_FEWEST_CONTROLS_PER_LEVEL} controls"
    if is_rare.mean() > _MOST_IN_RARE_LEVELS:
        return _without_covariate(study, name, f"{few} have the level(s) {listing(column[is_rare].present)}")
    remedy = f" To keep them, merge levels with --recode {name} OLD=NEW or leave {name} out of --covariates."
    return _without_scans(study, is_rare, f"a level of {name} that {few} have", remedy)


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
        notes += [f"{len(names)} region(s) were left out as {reason}: {listing(names)}."] if names else []
    return study.keep_regions(keep).with_history(exclusions, notes)
