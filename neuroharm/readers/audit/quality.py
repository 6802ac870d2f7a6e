"""Scans that deserve a look. They are flagged and kept: only the images can say whether they are wrong."""

import numpy as np
import pandas as pd

from neuroharm.errors import Caution, count, listing
from neuroharm.results import Table
from neuroharm.stats.robust import median, robust_z
from neuroharm.study import HEAD_SIZE, BoolArray, Factor, FloatArray, Study
from neuroharm.study.columns import EULER, VERSION
from neuroharm.study.units import odd_scales

_FEWEST_SCANS = _FEWEST_REGIONS = 10
_MOST_REGIONS = 2000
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
    "gross_outliers": (
        f"Scans with over {_GROSS_SHARE:.0%} of regions beyond {_GROSS_SDS} robust SDs of the site's median."
    ),
    "missing_cells": "Values that are empty, failed segmentations or missing-value codes.",
    "missing_head_sizes": "Scans whose head size is absent or implausible.",
}


def flagged_scans(study: Study) -> dict[str, BoolArray]:
    """The scans that deserve a look, under each key of ``FLAGS``."""
    # Voxels are many and alike, so an even sample of them tells as much.
    values, euler = study.values[:, :: 1 + len(study.regions) // _MOST_REGIONS], _euler(study)
    low_euler, gross, absurd = np.zeros((3, len(study)), dtype=bool)
    for rows in map(study.site.is_in, study.site.present):
        if rows.sum() >= _FEWEST_SCANS:
            low_euler[rows] = robust_z(euler[rows]) < -_EULER_SDS
            distance = np.abs(robust_z(values[rows]))
            gross[rows] = (distance > _GROSS_SDS).mean(axis=1) > _GROSS_SHARE
            absurd[rows] = (distance > _ABSURD_SDS).any(axis=1) & (study.grid is None)
    flags = low_euler, gross, absurd & ~gross, _negative_sizes(study), _copies(values, study)
    return dict(zip(FLAGS, flags, strict=True))


def _euler(study: Study) -> FloatArray:
    euler = study.columns.get(EULER)
    return euler if isinstance(euler, np.ndarray) else np.full(len(study), np.nan)


def quality(study: Study) -> tuple[dict[str, Table], list[str]]:
    """The tables ``audit_quality`` and ``audit_flags``, and their warnings."""
    flags, euler = flagged_scans(study), _euler(study)
    missing = np.isnan(study.values).sum(axis=1)
    head = study.columns.get(HEAD_SIZE)
    by_site = [
        (
            site,
            rows.sum(),
            _versions(study, rows),
            float(median(euler[rows])),
            np.nan if np.isnan(euler[rows]).all() else flags["euler"][rows].sum(),
            flags["outlier"][rows].sum(),
            missing[rows].sum(),
            np.isnan(head[rows]).sum() if isinstance(head, np.ndarray) else np.nan,
        )
        for site in study.site.present
        for rows in [study.site.is_in(site)]
    ]
    frame = pd.DataFrame(by_site, columns=["site", *_QUALITY_COLUMNS])
    tables = {
        "audit_quality": Table(frame, "Processing and quality by site.", _QUALITY_COLUMNS),
        "audit_flags": _flag_table(study, flags),
    }
    notes = [
        f"To inspect: {count(flagged.sum(), 'scan')} with {FLAGS[flag]}. See audit_flags.tsv."
        for flag, flagged in flags.items()
        if flagged.any()
    ]
    return tables, [*map(Caution, (*notes, *_unit_notes(study))), *_version_notes(study)]


def _negative_sizes(study: Study) -> BoolArray:
    """Where most scans have one, these are scores or residuals, and nothing is wrong."""
    is_size = np.array([region.measure is not None for region in study.regions])
    has_one = ((study.values < 0) & is_size).any(axis=1)
    return has_one & (has_one.mean() < 0.5)


def _copies(values: FloatArray, study: Study) -> BoolArray:
    """One scan under two ids would sit on both sides of a cross-validation fold."""
    if values.shape[1] < _FEWEST_REGIONS:
        return np.zeros(len(study), dtype=bool)
    prints = [hash(row.tobytes()) for row in values]
    return np.asarray(pd.Series(study.person).groupby(np.array(prints)).transform("nunique") > 1)


def _flag_table(study: Study, flags: dict[str, BoolArray]) -> Table:
    scans = study.scan_table()
    frame = pd.concat([scans[rows].assign(flag=FLAGS[x]) for x, rows in flags.items()], ignore_index=True)
    return Table(frame, "Scans that were kept but deserve a look.", {"flag": "What is unusual."})


def _versions(study: Study, rows: np.ndarray) -> str | None:
    version = study.columns.get(VERSION)
    if not isinstance(version, Factor):
        return None
    counted = zip(version.levels, version[rows].counts, strict=True)
    return ", ".join(f"{level} ({n})" for level, n in counted if n) or None


def _version_notes(study: Study) -> list[str]:
    version = study.columns.get(VERSION)
    if not isinstance(version, Factor) or len(version.present) < 2:
        return []
    mixed = [site for site in study.site.present if len(version[study.site.is_in(site)].present) > 1]
    said = f"The scans come from several FreeSurfer versions ({listing(version.present)})."
    if not mixed:
        return [f"{said} Each site has one, so their differences count as site effects."]
    return [Caution(f"{said} They are mixed within {listing(mixed)}, so add {VERSION} to --covariates.")]


def _unit_notes(study: Study) -> list[str]:
    return [
        f"At {site}, {measure} is under half or over twice the other sites'. Check its unit."
        for site, measure, _ in odd_scales(study, _SITE_SCALE)
    ]
