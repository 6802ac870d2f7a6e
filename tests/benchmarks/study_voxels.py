"""500 maps of 100,000 voxels through the command: peak memory, and whether a planted lesion is found."""

import harness  # noqa: F401  # isort: skip

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neuroharm.simulate import Cohort, Disease
from neuroharm.simulate.images import Lesion, simulate_images, write_images

RUNS = {
    "gp and endevs": ["--analysis", "normative"],
    # Folds cost time but no memory, and the first run has the usual ten.
    "combat, gp and endevs": ["--harmonizer", "combat", "--set", "normative.folds=2"],
}
_VOXEL_MM = 2.47
_LIMIT_GB = 4


def simulate(folder):
    groups = ((95, None), (30, Disease("stroke", {})))
    study = simulate_images(
        [Cohort(site, n, group) for site in "ABCD" for n, group in groups], voxel_mm=_VOXEL_MM
    )
    write_images(study, folder)
    return study.grid


def run(maps, output, options):
    """CPU seconds and peak GB of the command, on one process."""
    command = [sys.executable, "-m", "neuroharm", maps, output, "group", "--mask", maps / "mask.nii.gz"]
    process = subprocess.Popen([*map(str, command), "--nprocs", "1", *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(map(str, process.args))} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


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
        for index, (label, options) in enumerate(RUNS.items()):
            output = Path(scratch, f"run{index}")
            seconds, peak = run(maps, output, options)
            print(f"{label}: {seconds:.0f} CPU s, peak {peak:.2f} GB (target: within {_LIMIT_GB} GB)")
            locate(output, "deviation_regions", "mean_z", -1, grid)
            locate(output, "heterogeneity_regions", "share", 1, grid)
