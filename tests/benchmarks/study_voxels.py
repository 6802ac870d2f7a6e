"""500 maps of 100,000 voxels beside the release, and whether a planted lesion is found."""

import harness  # isort: skip

import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neuroharm.simulate import Cohort, Disease
from neuroharm.simulate.images import Lesion, simulate_images, write_images

_VOXEL_MM = 2.47
# Folds cost time but no memory, and the first run has the usual ten.
_EVERYTHING = ["--harmonizer", "combat", "--set", "normative.folds=2"]


def simulate(folder):
    groups = ((95, None), (30, Disease("stroke", {})))
    study = simulate_images(
        [Cohort(site, n, group) for site in "ABCD" for n, group in groups], voxel_mm=_VOXEL_MM
    )
    write_images(study, folder)
    return study.grid


def locate(output, table, column, sign, grid):
    """Print how well the map's most extreme voxels, as many as the lesion has, lie on it."""
    maps = pd.read_csv(output / "group" / f"{table}.tsv", sep="\t")
    image = nib.load(output / "group" / maps.loc[maps["group"] == "stroke", column].iloc[0])
    planted = Lesion().voxels(grid)
    found = np.argsort(-sign * image.get_fdata()[grid.mask])[: planted.sum()]
    centre = nib.affines.apply_affine(image.affine, np.argwhere(grid.mask)[found].mean(axis=0))
    print(
        f"  {table} {column}: {planted[found].mean():.1%} of the top {len(found)} voxels are in the lesion; "
        f"their centre is {np.linalg.norm(centre - Lesion().centre_mm):.1f} mm from its centre"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        maps = Path(scratch, "maps")
        grid = simulate(maps)
        print(f"500 maps of {grid.mask.sum():,} voxels")
        mask = "--mask", maps / "mask.nii.gz"
        label = "gp and endevs (targets: 3 times as fast, within 3 GB)"
        harness.beside_release(label, maps, scratch, *mask, "--analysis", "normative")
        locate(Path(scratch, "now"), "deviation_regions", "mean_z", -1, grid)
        locate(Path(scratch, "now"), "heterogeneity_regions", "share", 1, grid)
        _, peak = harness.run_command(maps, Path(scratch, "all"), "group", *mask, *_EVERYTHING)
        print(f"with compare and combat too: {peak:.2f} GB (target: within 4)")
