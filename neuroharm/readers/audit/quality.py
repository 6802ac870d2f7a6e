"""Scans that deserve a look. They are flagged and kept: only the images can say whether they are wrong."""

import numpy as np
import pandas as pd

from neuroharm.errors import Caution, count, listing
from neuroharm.results import Table
from neuroharm.stats.robust import median, robust_z
from neuroharm.study import HEAD_SIZE, BoolArray, Factor, FloatArray, Study
from neuroharm.study.columns import EULER, VERSION
from neuroharm.study.units import odd_scales

_FEWEST_SCANS, _FEWEST_REGIONS, _MOST_REGIONS = 10, 10, 2000
# Euler numbers have a long lower tail in good scans too, so the bar is high.
_EULER_SDS = 5
_GROSS_SDS, _GROSS_SHARE, _ABSURD_SDS = 5, 0.1, 25
_SITE_SCALE = 2

FLAGS = {
    "euler": "an Euler number far below the site's",
    "outlier": "many regions far from the site's",
    "value": f"a value over {_ABSURD_SDS} robust SDs from the site's median",
    "negative": "a negative volume, thickness or area",
    "duplicate": "exactly the values of another person",
}
_QUALITY_COLUMNS = {
    "scans": "Scans analysed.",
    "freesurfer_versions": "Each FreeSurfer version, with its number of scans.",
    "euler_median": "Median Euler number, averaged over hemispheres. Lower is worse.",
    "euler_outliers": f"Scans whose Euler number is over {_EULER_SDS} robust SDs below the site's median.",
    "gross_outliers": f"Scans with over {_GROSS_SHARE:.0%} of regions beyond {_GROSS_SDS} robust SDs.",
    "missing_cells": "Values that are empty, failed segmentations or missing-value codes.",
    "missing_head_sizes": "Scans whose head size is absent or implausible.",
}


def flagged_scans(study: Study) -> dict[str, BoolArray]:
    """The scans that deserve a look, under each key of ``FLAGS``."""
    # Voxels are many and alike, so an even sample of them tells as much.
    values, euler = study.values[:, :: 1 + len(study.regions) // _MOST_REGIONS], _numbers(study, EULER)
    low_euler, gross, absurd = np.zeros((3, len(study)), dtype=bool)
    for rows in (rows for rows in map(study.site.is_in, study.site.present) if rows.sum() >= _FEWEST_SCANS):
        low_euler[rows], distance = robust_z(euler[rows]) < -_EULER_SDS, np.abs(robust_z(values[rows]))
        gross[rows] = (distance > _GROSS_SDS).mean(axis=1) > _GROSS_SHARE
        absurd[rows] = (distance > _ABSURD_SDS).any(axis=1) & (study.grid is None)
    # Where most scans have a negative size, these are scores or residuals, and nothing is wrong.
    negative = ((study.values < 0) & np.array([bool(x.measure) for x in study.regions])).any(axis=1)
    # One scan under two ids would sit on both sides of a cross-validation fold.
    owners = pd.Series(study.person).groupby(np.array([hash(row.tobytes()) for row in values]))
    copied = np.asarray(owners.transform("nunique") > 1) & (values.shape[1] >= _FEWEST_REGIONS)
    flags = low_euler, gross, absurd & ~gross, negative & (negative.mean() < 0.5), copied
    return dict(zip(FLAGS, flags, strict=True))


def _numbers(study: Study, name: str) -> FloatArray:
    return x if isinstance(x := study.columns.get(name), np.ndarray) else np.full(len(study), np.nan)


def quality(study: Study, notes: list[str]) -> dict[str, Table]:
    """The tables ``audit_quality`` and ``audit_flags``. Their warnings are added to ``notes``."""
    flags, euler, missing = flagged_scans(study), _numbers(study, EULER), np.isnan(study.values).sum(axis=1)
    version = x if isinstance(x := study.columns.get(VERSION), Factor) else Factor.constant(None, len(study))
    sites, by_site = {site: study.site.is_in(site) for site in study.site.present}, []
    for site, rows in sites.items():
        low = np.nan if np.isnan(euler[rows]).all() else flags["euler"][rows].sum()
        headless = np.isnan(_numbers(study, HEAD_SIZE)[rows]).sum() if HEAD_SIZE in study.columns else np.nan
        processing = version[rows].sizes() or None, float(median(euler[rows])), low
        faults = flags["outlier"][rows].sum(), missing[rows].sum(), headless
        by_site.append((site, rows.sum(), *processing, *faults))
    for flag, n in ((flag, rows.sum()) for flag, rows in flags.items() if rows.any()):
        notes.append(Caution(f"To inspect: {count(n, 'scan')} with {FLAGS[flag]}. See audit_flags.tsv."))
    for site, what, _ in odd_scales(study, _SITE_SCALE):
        notes += [Caution(f"At {site}, {what} is under half or over twice the other sites'. Check its unit.")]
    said = f"The scans come from several FreeSurfer versions ({listing(version.present)})."
    if mixed := [site for site, rows in sites.items() if len(version[rows].present) > 1]:
        notes += [Caution(f"{said} They are mixed within {listing(mixed)}: add {VERSION} to --covariates.")]
    elif len(version.present) > 1:
        notes.append(f"{said} Each site has one, so their differences count as site effects.")
    frame, scans = pd.DataFrame(by_site, columns=["site", *_QUALITY_COLUMNS]), study.scan_table()
    flagged = pd.concat([scans[rows].assign(flag=FLAGS[x]) for x, rows in flags.items()], ignore_index=True)
    return {
        "audit_quality": Table(frame, "Processing and quality by site.", _QUALITY_COLUMNS),
        "audit_flags": Table(
            flagged, "Scans that were kept but deserve a look.", {"flag": "What is unusual."}
        ),
    }
