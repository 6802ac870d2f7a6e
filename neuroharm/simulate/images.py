"""Grey-matter-like maps on one grid, with ageing, site effects and a lesion planted in the patients."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.ndimage import gaussian_filter

from neuroharm.errors import UsageError
from neuroharm.simulate.bids import start_data_set
from neuroharm.simulate.cohorts import Cohort, simulate_frame
from neuroharm.study import BoolArray, FloatArray, Study, VoxelGrid

# An ellipsoid about where the brain is in MNI space.
_CENTRE_MM = np.array([0.0, -18.0, 12.0])
_RADII_MM = np.array([68.0, 86.0, 62.0])
_NOISE_SD = 0.05
_SMOOTHNESS_MM = 3.0
_LOSS_PER_DECADE = 0.015
_SPACE = "MNI152NLin2009cAsym"


@dataclass(frozen=True)
class Lesion:
    """A ball in which the maps are lower."""

    centre_mm: tuple[float, float, float] = (-28.0, -22.0, -12.0)
    radius_mm: float = 12.0
    depth: float = 3.0
    """In within-site standard deviations."""

    def voxels(self, grid: VoxelGrid) -> BoolArray:
        """Which of a study's columns it covers."""
        places = nib.affines.apply_affine(grid.affine, np.argwhere(grid.mask))
        return np.linalg.norm(places - self.centre_mm, axis=1) <= self.radius_mm


def simulate_images(
    cohorts: Sequence[Cohort],
    *,
    voxel_mm: float = 8.0,
    lesion: Lesion | None = None,
    site_shift: float = 0.5,
    site_scale: float = 0.1,
    seed: int = 0,
) -> Study:
    """A voxel study: about 3,000 voxels at 8 mm, and 100,000 at 2.47 mm.

    Each disease's ``share`` of patients gets ``lesion``, by default ``Lesion()``; ``effects`` are unused.
    ``site_shift`` and ``site_scale`` are as for :func:`simulate_frame`.
    """
    lesion, grid, rng = lesion or Lesion(), _ellipsoid(voxel_mm), np.random.default_rng([seed, 1])
    if any(cohort.follow_up or cohort.family_size > 1 for cohort in cohorts):
        raise UsageError("Simulated images have no visits or relatives. Use simulate_frame for those.")
    plain = [Cohort(cohort.site, cohort.n, None, cohort.ages, cohort.male_share) for cohort in cohorts]
    scans = simulate_frame(plain, regions=1, seed=seed)[["participant_id", "site", "group", "age", "sex"]]
    scans["group"] = [c.disease.name if c.disease else "control" for c in cohorts for _ in range(c.n)]

    typical = 0.55 + 0.04 * _smooth_noise(grid, 3 * _SMOOTHNESS_MM, np.random.default_rng(0))
    expected = -_LOSS_PER_DECADE * (scans["age"].to_numpy() - 45) / 10
    values, hollow, row = np.empty((len(scans), grid.mask.sum())), lesion.depth * lesion.voxels(grid), 0
    for cohort in cohorts:
        site_rng = np.random.default_rng(zlib.crc32(cohort.site.encode()))
        shift, log_scale = (_smooth_noise(grid, 3 * _SMOOTHNESS_MM, site_rng) for _ in range(2))
        for _ in range(cohort.n):
            z = _smooth_noise(grid, _SMOOTHNESS_MM, rng)
            if cohort.disease and rng.random() < cohort.disease.share:
                z -= hollow
            deviation = z * np.exp(site_scale * log_scale) + site_shift * shift
            values[row] = np.clip(typical + expected[row] + _NOISE_SD * deviation, 0, 1)
            row += 1
    return Study.build(values, grid, scans)


def write_images(study: Study, folder: str | os.PathLike[str]) -> Path:
    """Write a voxel study as BIDS derivatives with ``participants.tsv`` and ``mask.nii.gz``."""
    if study.grid is None:
        raise ValueError("This study has regions, not voxels: use write_bids.")
    grid, scans, maker = study.grid, study.scan_table(covariates=True), [{"Name": "neuroharm.simulate"}]
    name = "Simulated grey-matter maps"
    root = start_data_set(folder, scans, Name=name, DatasetType="derivative", GeneratedBy=maker)
    (root / ".bidsignore").write_text("mask.nii.gz\n")
    nib.Nifti1Image(grid.mask.astype(np.uint8), grid.affine).to_filename(root / "mask.nii.gz")
    for subject, values in zip(scans["participant_id"], study.values, strict=True):
        anat = root / subject / "anat"
        anat.mkdir(parents=True, exist_ok=True)
        image = nib.Nifti1Image(grid.unmask(values).astype(np.float32), grid.affine)
        image.to_filename(anat / f"{subject}_space-{_SPACE}_label-GM_probseg.nii.gz")
    return root


def _ellipsoid(voxel_mm: float) -> VoxelGrid:
    reach = np.ceil(_RADII_MM / voxel_mm).astype(int)
    offsets = (np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach) * voxel_mm
    affine = nib.affines.from_matvec(voxel_mm * np.eye(3), _CENTRE_MM - reach * voxel_mm)
    return VoxelGrid(np.linalg.norm(offsets / _RADII_MM, axis=-1) <= 1, affine)


def _smooth_noise(grid: VoxelGrid, sd_mm: float, rng: np.random.Generator) -> FloatArray:
    """Unit variance over the mask."""
    white = rng.standard_normal(grid.mask.shape, dtype=np.float32)
    noise = gaussian_filter(white, sd_mm / grid.affine[0, 0], mode="wrap", truncate=3)[grid.mask]
    return noise.astype(np.float64) / noise.std()
