"""Writes a simulated table as a BIDS data set with FreeSurfer 7 stats files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from neuroharm.regions.names import describe_regions
from neuroharm.regions.region import Region
from neuroharm.simulate.anatomy import TYPICAL_THICKNESS

_ASEG_COLUMNS = "Index SegId NVoxels Volume_mm3 StructName normMean normStdDev normMin normMax normRange"
_APARC_COLUMNS = "StructName NumVert SurfArea GrayVol ThickAvg ThickStd MeanCurv GausCurv FoldInd CurvInd"
_BRAIN_SHARE_OF_HEAD = 0.77


def write_bids(frame: pd.DataFrame, folder: str | os.PathLike[str], name: str = "Simulated study") -> Path:
    """Write the output of ``simulate_frame`` under ``folder``, rounded as FreeSurfer rounds.

    The stats files have columns that were not simulated; those hold typical or derived values.
    """
    first_region = frame.columns.get_loc("eTIV") + 1
    scans, folders = frame.iloc[:, : first_region - 1], frame["participant_id"]
    by_visit = ["session_id", "site", "age"] if "session_id" in scans else []
    people = scans.drop(columns=by_visit).drop_duplicates()
    root = start_data_set(folder, people, Name=name, DatasetType="raw")
    if by_visit:
        folders = folders + "_" + frame["session_id"]
        for subject, visits in scans.groupby("participant_id"):
            (root / subject).mkdir(exist_ok=True)
            visits[by_visit].to_csv(root / subject / f"{subject}_sessions.tsv", sep="\t", index=False)
    regions = describe_regions(frame.columns[first_region:])
    rows = frame.iloc[:, first_region:].to_numpy().tolist()
    for subject, head, row in zip(folders, frame["eTIV"], rows, strict=True):
        stats = root / "derivatives" / "freesurfer" / subject / "stats"
        stats.mkdir(parents=True, exist_ok=True)
        values = dict(zip(regions, row, strict=True))
        header = _header(subject, head)
        _write(stats / "aseg.stats", header, _ASEG_COLUMNS, _aseg_rows(values))
        for prefix, side in (("lh", "left"), ("rh", "right")):
            lines = [*header, f"hemi {prefix}", f"AnnotationFile ../label/{prefix}.aparc.annot"]
            _write(stats / f"{prefix}.aparc.stats", lines, _APARC_COLUMNS, _aparc_rows(values, side))
    return root


def start_data_set(folder: str | os.PathLike[str], people: pd.DataFrame, **description: object) -> Path:
    root = Path(folder)
    root.mkdir(parents=True, exist_ok=True)
    text = json.dumps({**description, "BIDSVersion": "1.11.0"}, indent=2)
    (root / "dataset_description.json").write_text(text + "\n")
    people.to_csv(root / "participants.tsv", sep="\t", index=False, na_rep="n/a")
    return root


def _header(subject: str, head: float) -> list[str]:
    brain = _BRAIN_SHARE_OF_HEAD * head
    return [
        "Title Simulated statistics",
        "cvs_version 7.4.1",
        f"subjectname {subject}",
        f"Measure BrainSeg, BrainSegVol, Brain Segmentation Volume, {brain:.6f}, mm^3",
        f"Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {head:.6f}, mm^3",
    ]


def _aseg_rows(values: Mapping[Region, float]) -> list[str]:
    volumes = [(region.name, value) for region, value in values.items() if region.atlas == "aseg"]
    return [
        f"{index:3} {index:3} {volume:9.0f} {volume:10.1f}  {name:32} 80.0000 9.0000 30.0000 110.0000 80.0000"
        for index, (name, volume) in enumerate(volumes, start=1)
    ]


def _aparc_rows(values: Mapping[Region, float], side: str) -> list[str]:
    measured: dict[str, dict[str | None, float]] = {}
    for region, value in values.items():
        if region.hemisphere == side and region.atlas != "aseg":
            measured.setdefault(region.structure, {})[region.measure] = value
    rows = []
    for structure, known in measured.items():
        thickness = known.get("thickness", TYPICAL_THICKNESS)
        area = known.get("area", known.get("volume", 5000) / thickness)
        volume = known.get("volume", area * thickness)
        sizes = f"{1.5 * area:6.0f} {area:6.0f} {volume:6.0f} {thickness:6.3f}"
        rows.append(f"{structure:40} {sizes} 0.550 0.120 0.025 40 4.0")
    return rows


def _write(path: Path, header: Iterable[str], columns: str, rows: list[str]) -> None:
    if rows:
        comments = [f"# {line}" for line in (*header, f"NRows {len(rows)}", f"ColHeaders {columns}")]
        path.write_text("\n".join([*comments, *rows, ""]))
