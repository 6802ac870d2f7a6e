"""A run's results as BIDS derivatives, and back again."""

import os
from collections.abc import Iterable
from dataclasses import astuple
from itertools import repeat
from json import JSONDecodeError
from pathlib import Path
from typing import Any

import numpy as np

from neuroharm._version import __version__
from neuroharm.errors import Caution, DataError, NoInputError
from neuroharm.outputs.transaction import recover
from neuroharm.outputs.tsv import read_json, read_tsv, text_columns, write_json, write_tsv
from neuroharm.regions.region import Region
from neuroharm.results import Methods, PluginFigure, Result, Results, Table
from neuroharm.study import VoxelGrid

DATASET_FILES = ("dataset_description.json", ".bidsignore")
_INDEX = "code/results.json"
_GRID = "code/grid.npz"
# BIDS has no name yet for these.
_NOT_IN_BIDS = ("group", "figures", "inputs", "logs", "*.html", "*_morph.*", "*_zscores.*", "*_statmap.*")
_SCAN_COLUMNS = {
    "participant_id": "The person's id within their data set.",
    "session_id": "The scan's session.",
    "dataset": "The input that the scan came from.",
    "family_id": "The family, which relatives share.",
    "site": "The scanner or site.",
    "group": "The diagnostic group.",
    "region": "The region, named as in FreeSurfer 7's tables.",
}


def write_description(folder: Path, sources: Iterable[str]) -> None:
    # Only whole BIDS data sets: the name of any other file or folder may hold someone's id.
    datasets = [Path(path).resolve() for path in sources if Path(path, DATASET_FILES[0]).is_file()]
    description = {
        "Name": "neuroharm",
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "neuroharm", "Version": __version__}],
        "SourceDatasets": [{"URL": path.as_uri()} for path in datasets],
    }
    write_json(description, folder / "dataset_description.json")
    (folder / ".bidsignore").write_text("".join(f"{pattern}\n" for pattern in _NOT_IN_BIDS))


def write_results(results: Results, folder: Path) -> None:
    """Every table with its sidecar, and an index from which :func:`read_results` rebuilds the rest."""
    analyses = {
        name: {
            "Tables": {
                key: _write_table(key, table, results.grid, folder) for key, table in result.tables.items()
            },
            "Methods": result.methods,
            "Notes": result.notes,
            "AreCautions": [isinstance(note, Caution) for note in result.notes],
            "Figures": result.figures,
        }
        for name, result in results.analyses.items()
    }
    index = {
        "Provenance": results.provenance,
        "Skipped": results.skipped,
        "Analyses": analyses,
        "Regions": None if results.grid else [astuple(region) for region in results.regions],
    }
    write_json(index, folder / _INDEX)
    if results.grid:
        np.savez_compressed(folder / _GRID, mask=results.grid.mask, affine=results.grid.affine)


def _write_table(name: str, table: Table, grid: VoxelGrid | None, folder: Path) -> dict[str, Any]:
    frame = table.frame
    if grid:
        from neuroharm.outputs.images import write_image_table

        (folder / "group").mkdir(exist_ok=True)
        frame = write_image_table(name, table, grid, folder / "group")
    write_tsv(frame, folder / "group" / f"{name}.tsv")
    columns = {key: text for key, text in _SCAN_COLUMNS.items() if key in frame} | dict(table.columns)
    described = {key: {"Description": text} for key, text in columns.items()}
    write_json(
        {"Description": table.description, **table.metadata, **described}, folder / "group" / f"{name}.json"
    )
    return {"Text": text_columns(frame), "Described": list(columns)}


def read_results(output: str | os.PathLike[str]) -> Results:
    """The results that a group-level run saved in ``output``, without its models."""
    folder = Path(output)
    recover(folder)
    try:
        index = read_json(folder / _INDEX)
        grid = None
        if index["Regions"] is None:
            with np.load(folder / _GRID) as arrays:
                grid = VoxelGrid(arrays["mask"], arrays["affine"])
        analyses = {name: _read_result(entry, grid, folder) for name, entry in index["Analyses"].items()}
    except FileNotFoundError as error:
        raise NoInputError(
            f"{folder} does not hold a whole group-level run: {error.filename} is missing. Run it first."
        ) from None
    except (JSONDecodeError, UnicodeDecodeError, KeyError) as error:
        raise DataError(
            f"The saved results in {folder} are damaged ({error}). Run the analysis again."
        ) from error
    regions = grid.regions() if grid else tuple(Region(*fields) for fields in index["Regions"])
    return Results(analyses, index["Skipped"], regions, index["Provenance"], grid)


def _read_result(entry: dict[str, Any], grid: VoxelGrid | None, folder: Path) -> Result:
    # Format 1 does not say which notes are cautions, and showed each as one.
    marked = zip(entry["Notes"], entry.get("AreCautions", repeat(True)), strict=False)
    return Result(
        {name: _read_table(name, layout, grid, folder / "group") for name, layout in entry["Tables"].items()},
        methods=tuple(Methods(text, tuple(references)) for text, references in entry["Methods"]),
        notes=tuple(Caution(note) if is_caution else note for note, is_caution in marked),
        figures=tuple(PluginFigure(*figure) for figure in entry["Figures"]),
    )


def read_table(path: Path) -> Table:
    """One table that a run wrote, from wherever it has been copied with its sidecar."""
    try:
        sidecar = read_json(path.with_suffix(".json"))
        described = [
            key for key, entry in sidecar.items() if isinstance(entry, dict) and "Description" in entry
        ]
        return _read_table(
            path.stem,
            {"Text": list(_SCAN_COLUMNS.keys() & set(described)), "Described": described},
            None,
            path.parent,
        )
    except FileNotFoundError as error:
        raise NoInputError(
            f"{error.filename} is missing. Copy each table together with its .json file."
        ) from None
    except (ValueError, KeyError, AttributeError) as error:
        raise DataError(
            f"{path} or its .json file is not as neuroharm wrote it ({error}). Copy both again."
        ) from None


def _read_table(name: str, layout: dict[str, Any], grid: VoxelGrid | None, folder: Path) -> Table:
    frame = read_tsv(folder / f"{name}.tsv", layout["Text"])
    if grid:
        from neuroharm.outputs.images import read_image_table

        frame = read_image_table(name, frame, grid, folder)
    sidecar = read_json(folder / f"{name}.json")
    description = sidecar.pop("Description")
    columns = {key: sidecar.pop(key)["Description"] for key in layout["Described"]}
    return Table(frame, description, columns, sidecar)
