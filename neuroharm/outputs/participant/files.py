"""Writes each scan's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from neuroharm.errors import UsageError
from neuroharm.execution import Context
from neuroharm.outputs.maps import described_paintings, write_image
from neuroharm.outputs.participant.naming import file_stems
from neuroharm.outputs.participant.page import participant_page
from neuroharm.outputs.participant.scans import Scan, Scored, Scores, identities
from neuroharm.outputs.tsv import write_json, write_tsv
from neuroharm.plotting.brain import shared_brain
from neuroharm.regions.geometry import UserAtlas
from neuroharm.regions.geometry.surfaces import find_annotations
from neuroharm.regions.region import Region
from neuroharm.study import Study, VoxelGrid

_COLUMNS = {
    "index": "The row's number, from 1.",
    "name": "The region, named as in the group's tables.",
    "volume": "Volume, in the input's units: cubic millimetres from FreeSurfer.",
    "thickness": "Mean thickness, in the input's units: millimetres from FreeSurfer.",
    "area": "Surface area, in the input's units: square millimetres from FreeSurfer.",
    "value": "The measure, in the input's units.",
    "region": "The region, named as in the group's tables.",
    "z": "Deviation from the model's norm for this person's site and covariates, in standard deviations.",
    "centile": "The percentage of controls like this person who have a lower value.",
    "conditional_z": "The region's z given the scan's other regions of that measure. Totals have none.",
}


@dataclass(frozen=True, eq=False)
class _Job:
    folder: Path
    measured: Sequence[Region]
    modelled: tuple[Region, ...]
    """Both are empty for voxels, whose names would be slow to send to workers."""
    grid: VoxelGrid | None
    model_name: str
    reference: str
    atlas: UserAtlas | None
    annotations: Path | None
    report: bool


def write_participants(
    study: Study,
    scored: Scored | None,
    folder: Path,
    context: Context,
    *,
    report: bool,
    atlas: UserAtlas | None = None,
    qualify_by_dataset: bool = False,
) -> None:
    """``_morph.tsv`` for each scan; with scores also ``_zscores.tsv``, a NIfTI map and ``_report.html``."""
    if study.grid and scored is None:
        raise UsageError("Voxel maps have no table of regions to write. Give --model to score them.")
    model_name, aligned, scores, reference = scored or Scored("", study, [None] * len(study))
    stems = file_stems(study, qualify_by_dataset)
    scans = [Scan(*parts) for parts in zip(stems, identities(aligned), study.values, scores, strict=True)]
    job = _Job(
        folder,
        () if study.grid else study.regions,
        () if aligned.grid else aligned.regions,
        aligned.grid,
        model_name,
        reference,
        atlas,
        find_annotations(study.history.sources),
        report,
    )
    for _ in context.map(partial(_write_scan, job), scans, "Writing each person's results"):
        pass


def _write_scan(job: _Job, scan: Scan) -> None:
    stem = job.folder / scan.stem
    if job.measured:
        measures = np.array([region.measure or "value" for region in job.measured])
        names = {"index": np.arange(len(measures)) + 1, "name": [r.name for r in job.measured]}
        values = {
            own: np.where(measures == own, scan.values, np.nan) for own in dict.fromkeys(measures.tolist())
        }
        table = pd.DataFrame(names | values)
        _write_table(table, f"{stem}_morph", Description="The measures of one scan, as read.", Scan=scan.who)
    if scan.scores:
        _write_scores(job, scan, scan.scores, stem)


def _write_scores(job: _Job, scan: Scan, scores: Scores, stem: Path) -> None:
    brain = shared_brain(job.modelled, job.atlas, job.annotations, job.grid)
    z = pd.Series(scores.z, brain.names)
    if not job.grid:
        columns = {"region": z.index, "value": scores.values, "z": scores.z, "centile": 100 * ndtr(scores.z)}
        columns |= {} if scores.conditional is None else {"conditional_z": scores.conditional}
        _write_table(
            pd.DataFrame(columns),
            f"{stem}_zscores",
            Description="One scan against a normative model. For research use only.",
            Scan=scan.who,
            Model=job.model_name,
            Reference=job.reference,
            IncludesScanner=scores.is_unseen,
            Abnormality=scores.brain
            and {name: None if pd.isna(x) else x for name, x in scores.brain.items()},
            Cautions=[*(f"This scan has {doubt}." for doubt in scores.doubts), *scores.cautions],
        )
    if z.notna().any() or job.grid:
        for painting, desc in described_paintings(brain, z, "z"):
            name = f"{stem.name}_space-{painting.volume.template}_desc-{desc}"
            write_image(painting, stem.with_name(name), " ".join(["z-scores.", *scores.cautions]).rstrip("."))
    if job.report:
        participant_page(scan.who, scores, z, brain, job.reference).save(f"{stem}_report.html")


def _write_table(table: pd.DataFrame, stem: str, **sidecar: object) -> None:
    write_tsv(table, Path(f"{stem}.tsv"))
    write_json(sidecar | {name: {"Description": _COLUMNS[name]} for name in table}, Path(f"{stem}.json"))
