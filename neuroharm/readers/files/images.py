"""One NIfTI map per scan, all on one grid. Nothing is ever resampled."""

import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from neuroharm.errors import DataError, NeuroharmWarning, NoInputError, UsageError, listing
from neuroharm.readers.files.entities import entity_in
from neuroharm.study import BoolArray, FloatArray, VoxelGrid

T = TypeVar("T")

_ENDING = re.compile(r"\.nii(\.gz)?$")
_SCAN_ENTITIES = re.compile(r"(sub|ses|run)-[^_]+_")
# What a scanner or a pipeline leaves beside its maps, and is no measure.
_NOT_MAPS = re.compile(
    r"(^|_)(T1w|T2w|PDw|FLAIR|T2starw|inplaneT[12]|UNIT1|MP2RAGE|angio|bold|boldref|sbref|dwi|asl|m0scan|pet|"
    r"epi|fieldmap|phasediff|(phase|magnitude)[12]?|(deface)?mask|dseg|xfm)$"
)
_AFFINE_TOLERANCE_MM = 1e-3
_BATCH_VOXELS = 2**24
_BACKGROUND = 0.1


class _DamagedError(DataError):
    """A file that is not a whole NIfTI image."""


def find_images(path: Path, pattern: str | None) -> pd.DataFrame:
    """``participant_id``, ``session_id`` and ``path`` of each scan's map under ``path``; empty if none."""
    if pattern is not None and (not pattern or Path(pattern).is_absolute()):
        raise UsageError(f"--image-pattern is a file name or path within INPUT, which {pattern!r} is not.")
    found = sorted(
        file.relative_to(path)
        for file in path.rglob(pattern or "sub-*.nii*")
        if _ENDING.search(file.name)
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    files = _with_subjects(found) if pattern else _of_one_kind(found, path)
    scans = pd.DataFrame(
        [(_entity("subject", f) or _ENDING.sub("", f.name), _entity("session", f), path / f) for f in files],
        columns=["participant_id", "session_id", "path"],
    )
    for _, maps in scans.groupby(["participant_id", "session_id"], dropna=False)["path"]:
        if len(maps) > 1:
            raise UsageError(
                f"One scan has several maps: {listing(maps, most=3)}. Choose one for each scan with "
                "--image-pattern, such as '*run-1*_probseg.nii.gz' or 'PIPELINE/**/*_probseg.nii.gz'. If "
                "these are different scans, give a table with their ids and an 'image' column as the input."
            )
    return scans


def read_images(
    paths: Sequence[Path], mask: Path | None, faults: dict[int, str] | None = None
) -> tuple[FloatArray, VoxelGrid]:
    """Scans x voxels within ``mask``. A voxel that is not finite in a map is missing for that scan.

    The scans in ``faults`` are all missing. A damaged map is added to it or, without it, is an error.
    """
    from nilearn.masking import apply_mask

    def attempt(read: Callable[[Path], T], scan: int) -> T | None:
        try:
            return None if faults and scan in faults else read(paths[scan])
        except _DamagedError:
            if faults is None or len(faults) == len(paths) - 1:
                raise
            faults[scan] = "its image is truncated, or not NIfTI"
            return None

    scans = range(len(paths))
    opened = ((paths[scan], image) for scan in scans if (image := attempt(_open, scan)) is not None)
    first_path, first = next(opened)
    for path, image in chain(opened, [(mask, _open(mask))] if mask else []):
        _check_grid(image, path, first, first_path)
    absent = np.full(first.shape[:3], np.nan, dtype=np.float32)

    def volume(scan: int) -> NDArray[np.float32]:
        return absent if (read := attempt(_volume, scan)) is None else read

    inside = _foreground(map(volume, scans), first_path) if mask is None else _read_mask(mask)

    mask_image = nib.Nifti1Image(inside.astype(np.uint8), first.affine)
    values, batch = np.empty((len(paths), inside.sum())), max(1, _BATCH_VOXELS // inside.size)
    for start in range(0, len(paths), batch):
        maps = np.stack([volume(scan) for scan in scans[start : start + batch]], axis=-1)
        # NiftiMasker, which wraps this function, would turn a missing voxel into a zero.
        masked = apply_mask(nib.Nifti1Image(maps, first.affine), mask_image, ensure_finite=False)
        values[start : start + batch] = np.where(np.isfinite(masked), masked, np.nan)
    return values, VoxelGrid(inside, first.affine)


def _entity(key: str, file: Path) -> str | None:
    return next(filter(None, (entity_in(part, key) for part in reversed(file.parts))), None)


def _with_subjects(files: list[Path]) -> list[Path]:
    named = [file for file in files if _entity("subject", file)]
    if 0 < len(named) < len(files):
        message = (
            "--image-pattern also matches files of no subject, which were not read: see audit_inputs.tsv."
        )
        warnings.warn(message, NeuroharmWarning, stacklevel=3)
    return named or files


def _of_one_kind(files: list[Path], folder: Path) -> list[Path]:
    kinds = {file: _SCAN_ENTITIES.sub("", _ENDING.sub("", file.name)) for file in files}
    maps = {file: kind for file, kind in kinds.items() if not _NOT_MAPS.search(kind)}
    if len(choices := sorted(set(maps.values()))) > 1:
        example = max(choices, key=lambda kind: ("label-GM" in kind, "space-" in kind))
        raise UsageError(
            f"{folder} holds several kinds of map ({listing(choices, most=10)}). Choose one that is in a "
            f"common space, for example with --image-pattern '*_{example}.nii*'."
        )
    return list(maps)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        remedy = "It is a dangling link: in a DataLad clone, run `datalad get`." if path.is_symlink() else ""
        raise NoInputError(f"There is no image at {path}. {remedy}".strip()) from None
    except (ImageFileError, HeaderDataError, OSError, EOFError, zlib.error) as error:
        message = f"{path} is not a readable NIfTI image ({error}). Copy or make it again."
        raise _DamagedError(message) from None


def _open(path: Path) -> Any:
    with _reading(Path(path)):
        image = nib.load(path)
    if len(image.shape) < 3 or np.prod(image.shape[3:]) != 1:
        raise DataError(f"{path} has shape {image.shape}, but a map or a mask is one 3-D volume.")
    return image


def _volume(path: Path) -> NDArray[np.float32]:
    image = _open(path)
    with _reading(Path(path)):
        return image.get_fdata(dtype=np.float32).reshape(image.shape[:3])


def _check_grid(image: Any, path: Path, first: Any, first_path: Path) -> None:
    if image.shape[:3] != first.shape[:3]:
        difference = f"its shape is {image.shape[:3]}, not {first.shape[:3]}"
    elif not np.allclose(image.affine, first.affine, rtol=0, atol=_AFFINE_TOLERANCE_MM):
        difference = (
            f"its affine is {image.affine[:3].round(3).tolist()}, not {first.affine[:3].round(3).tolist()}"
        )
    else:
        return
    raise DataError(
        f"{path} is not on the grid of {first_path}: {difference}. Every map and the mask must be in one "
        "common space. If they are, resample it first, for example with nilearn.image.resample_to_img."
    )


def _read_mask(path: Path) -> BoolArray:
    volume = np.nan_to_num(_volume(path))
    if not np.allclose(volume, volume.round(), atol=1e-3):
        raise DataError(
            f"The mask {path} holds fractions. Threshold it, so that it is 1 inside and 0 outside."
        )
    if not (inside := volume.round() != 0).any():
        raise DataError(f"The mask {path} is empty. It must be 1 inside and 0 outside.")
    return inside


def _foreground(volumes: Iterator[NDArray[np.float32]], first_path: Path) -> BoolArray:
    """The voxels whose mean magnitude exceeds a tenth of the bright end of the mean map."""
    total = np.zeros(_open(first_path).shape[:3])
    for volume in volumes:
        total += np.abs(np.nan_to_num(volume, posinf=0, neginf=0))
    if not total.any():
        raise DataError(f"Every map is empty, starting with {first_path}.")
    inside = total > _BACKGROUND * np.quantile(total[total > 0], 0.98)
    message = (
        f"No --mask was given, so {inside.sum()} voxels were read: those where the mean map exceeds "
        f"{_BACKGROUND:.0%} of its 98th percentile."
    )
    warnings.warn(message, NeuroharmWarning, stacklevel=3)
    return inside
