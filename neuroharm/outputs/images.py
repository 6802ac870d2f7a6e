"""The voxel-wide parts of a voxel study's tables, as NIfTI images, and back again.

A per-scan table becomes ``<name>.nii.gz``, and its TSV says which volume is whose. A per-region table becomes
one 3-D image per column and group, and its TSV holds their file names in place of the numbers.
Voxels outside the mask are zero, and missing ones NaN.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xopen import xopen

from neuroharm.results import Table
from neuroharm.study import IntArray, VoxelGrid

VOLUME = "image_volume"
"""The column of a per-scan TSV that gives each scan's volume in the 4-D image, from zero."""
EVERY_VOXEL = "every voxel"
"""The ``region`` of a row that stands for a whole map."""
_ENDING = ".nii.gz"
_DATA_OFFSET = 352


def write_image_table(name: str, table: Table, grid: VoxelGrid, folder: Path) -> pd.DataFrame:
    """Write what is voxel-wide in ``table`` into ``folder``, and return the rest."""
    frame, voxels = table.frame, _voxel_names(grid)
    if voxels[0] in frame.columns:
        _write_volumes(frame.loc[:, voxels].to_numpy(np.float32), grid, folder / f"{name}{_ENDING}")
        return frame.drop(columns=voxels).assign(**{VOLUME: np.arange(len(frame))})
    if "region" in frame.columns and (layers := _whole_maps(frame, voxels)):
        return _write_maps(name, frame, layers, grid, folder)
    return frame


def read_image_table(name: str, frame: pd.DataFrame, grid: VoxelGrid, folder: Path) -> pd.DataFrame:
    """The inverse of :func:`write_image_table`. A map's rows come back in the grid's order."""
    voxels = _voxel_names(grid)
    if VOLUME in frame.columns:
        volumes = nib.Nifti1Image.from_filename(folder / f"{name}{_ENDING}", keep_file_open=True).dataobj
        values = np.empty((len(frame), len(voxels)), dtype=np.float32)
        for row, volume in enumerate(frame[VOLUME]):
            values[row] = _masked(volumes[..., volume], grid)
        cells = pd.DataFrame(values, index=frame.index, columns=voxels, copy=False)
        return pd.concat([frame.drop(columns=VOLUME), cells], axis=1)
    if "region" not in frame.columns or frame.empty or not (frame["region"] == EVERY_VOXEL).all():
        return frame
    whole = frame.iloc[np.repeat(np.arange(len(frame)), len(voxels))].reset_index(drop=True)
    whole["region"] = np.tile(voxels, len(frame))
    for column, cells in frame.items():
        if all(isinstance(cell, str) and cell.startswith(name) and cell.endswith(_ENDING) for cell in cells):
            maps = [nib.Nifti1Image.from_filename(folder / Path(cell).name).dataobj for cell in cells]
            whole[column] = np.concatenate([_masked(volume, grid) for volume in maps])
    return whole


@lru_cache(maxsize=1)
def _voxel_names(grid: VoxelGrid) -> pd.Index:
    return pd.Index([region.name for region in grid.regions()])


def _masked(volume: Any, grid: VoxelGrid) -> NDArray[Any]:
    return np.asarray(volume).reshape(grid.mask.shape)[grid.mask]


def _unmasked(values: NDArray[Any], grid: VoxelGrid) -> NDArray[Any]:
    return np.atleast_3d(grid.unmask(values))


def _write_volumes(values: NDArray[np.float32], grid: VoxelGrid, path: Path) -> None:
    """One volume at a time: the whole 4-D array is mostly background, and can be many times the study."""
    header = nib.Nifti1Image(np.zeros((1, 1, 1), np.float32), grid.affine).header
    header.set_data_shape((*np.atleast_3d(grid.mask).shape, len(values)))
    header.set_xyzt_units("mm")
    header.set_data_offset(_DATA_OFFSET)
    header.set_slope_inter(1, 0)
    # Where each voxel lies in a volume as NIfTI stores it.
    places = np.ravel_multi_index(np.nonzero(grid.mask), grid.mask.shape, order="F")
    volume = np.zeros(grid.mask.size, np.float32)
    with xopen(path, "wb", compresslevel=1, threads=0) as stream:
        stream.write(header.binaryblock.ljust(_DATA_OFFSET, b"\0"))
        for row in values:
            volume[places] = row
            stream.write(volume.tobytes())


def _label_columns(frame: pd.DataFrame) -> list[str]:
    return [column for column in frame.select_dtypes(exclude="number") if column != "region"]


def _whole_maps(frame: pd.DataFrame, voxels: pd.Index) -> list[IntArray]:
    """The rows of each map, in the grid's order; none unless every row belongs to a whole map."""
    voxel = voxels.get_indexer(frame["region"]) if len(frame) and len(frame) % len(voxels) == 0 else None
    if voxel is None or (voxel < 0).any():
        return []
    labels = [frame[column].to_numpy() for column in _label_columns(frame)]
    # Maps that differ only in a number, such as a threshold, are told apart by how often a voxel has come up.
    repeat = frame.groupby([*labels, voxel], dropna=False).cumcount().to_numpy()
    layers = frame.groupby([*labels, repeat], dropna=False, sort=False).ngroup().to_numpy()
    if (np.bincount(layers) != len(voxels)).any():
        return []
    return list(np.lexsort((voxel, layers)).reshape(-1, len(voxels)))


def _write_maps(
    name: str, frame: pd.DataFrame, layers: list[IntArray], grid: VoxelGrid, folder: Path
) -> pd.DataFrame:
    remainder = frame.iloc[[rows[0] for rows in layers]].reset_index(drop=True).assign(region=EVERY_VOXEL)
    stems = _stems(name, remainder)
    for column, cells in frame.select_dtypes("number").items():
        numbers = cells.to_numpy(np.int32 if cells.dtype == np.int64 else np.float64)
        if all(np.array_equal(numbers[rows[1:]], numbers[rows[:-1]], equal_nan=True) for rows in layers):
            continue
        files = [f"{stem}_{re.sub(r'[^A-Za-z0-9_.]', '', column)}{_ENDING}" for stem in stems]
        for file, rows in zip(files, layers, strict=True):
            image = nib.Nifti1Image(_unmasked(numbers[rows], grid), grid.affine)
            image.header.set_xyzt_units("mm")
            image.to_filename(folder / file)
        remainder[column] = files
    return remainder


def _stems(name: str, maps: pd.DataFrame) -> list[str]:
    """The table's name and what tells each map from the others, in characters that any file system takes."""
    stems = pd.Series(name, index=maps.index)
    for column in _label_columns(maps):
        if maps[column].dtype != bool and (column == "group" or maps[column].nunique() > 1):
            stems += f"_{column}-" + maps[column].map(
                lambda text: re.sub(r"[^A-Za-z0-9]", "", str(text))[:40]
            )
    if stems.str.lower().duplicated().any():
        stems += [f"_map-{number}" for number in range(1, len(stems) + 1)]
    return list(stems)
