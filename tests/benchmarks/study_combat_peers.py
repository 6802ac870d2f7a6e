"""How far combat's values lie from other implementations', on real tables."""

import harness  # noqa: F401  # isort: skip

import numpy as np
import pandas as pd
from combat_bridge import peer, real_study

import neuroharm

_SMOOTHED_REGIONS = 25


def ours(study, **options):
    return neuroharm.create("combat", **options).fit(study).harmonized(study)


def report(label, study, first, second):
    difference = (first - second) / study.values.std(axis=0)
    print(
        f"  {label}: RMS {np.sqrt(np.mean(difference**2)):.2g} SD, largest {np.abs(difference).max():.2g} SD"
    )


def correlation_gap(study, values):
    """Mean over large sites of the RMS distance between their correlations and the whole study's."""
    design = np.column_stack([np.ones(len(study)), study.numbers("age"), study.factor("sex").codes])
    residuals = pd.DataFrame(values - design @ np.linalg.lstsq(design, values)[0])
    sites = [rows for _, rows in residuals.groupby(study.site.codes) if len(rows) >= 50]
    return np.mean([np.sqrt(np.mean((rows.corr() - residuals.corr()).to_numpy() ** 2)) for rows in sites])


def check_smooth_age(study):
    step = len(study.regions) // _SMOOTHED_REGIONS
    study = study.keep_regions(np.arange(len(study.regions)) % step == 0)
    smooth, theirs = ours(study, smooth_age=True), peer("neuroharmonize_gam", study)[1]
    unpenalized = peer("combatlearn_gam", study)[1]
    report(f"smooth age against neuroHarmonize, {len(study.regions)} regions", study, smooth, theirs)
    report("smooth age against combatlearn", study, smooth, unpenalized)
    report("for scale, neuroHarmonize against combatlearn", study, theirs, unpenalized)
    report("for scale, smooth age against a straight line", study, smooth, ours(study))
    report("for scale, smooth age against the raw values", study, smooth, study.values)


def check_covbat(study):
    study = study.take(study.site.counts[study.site.codes] >= 10)
    covbat, theirs = ours(study, covariance=True), peer("combatlearn_covbat", study)[1]
    report("CovBat against the paper's steps in others' code", study, covbat, peer("covbat_recipe", study)[1])
    report("CovBat against combatlearn", study, covbat, theirs)
    for label, values in {
        "raw": study.values,
        "ComBat": ours(study),
        "CovBat": covbat,
        "combatlearn": theirs,
    }.items():
        kept = values.std(axis=0) / study.values.std(axis=0)
        print(
            f"  {label}: correlation gap {correlation_gap(study, values):.3f}; SD as a share of raw, "
            f"median {np.median(kept):.2f}, least {kept.min():.2f}"
        )


if __name__ == "__main__":
    for name in ("abide1", "fcon1000"):
        print(name)
        study = real_study(name)
        for method in ("neuroharmonize", "neurocombat"):
            report(f"default against {method}", study, ours(study), peer(method, study)[1])
        check_smooth_age(study)
        check_covbat(study)
