"""Whole runs of the command on one core: its start, abide1 beside one PCNtoolkit fit, and a biobank."""

import harness  # isort: skip

import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

from blr_bridge import controls_of, warped_blr

from neuroharm.simulate import Cohort, Disease, simulate_frame

_SITES = 80


def start_up():
    commands = [(sys.executable, "-c", "pass"), (Path(sys.executable).with_name("neuroharm"), "--help")]
    bare, ours = (median(harness.run_measured(*command)[0] for _ in range(21)) for command in commands)
    print(f"--help {ours:.3f} s, bare Python {bare:.3f} s: {ours / bare:.1f} times (target: at most 5)")


def abide1():
    """The first run has no compiled solver, as after installing."""
    table = harness.data_folder() / "tidy" / "abide1.tsv"
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        (first, *ours), (first_then, *then) = (
            [command(table, Path(folder, f"{command.__name__}{n}"), "group")[0] for n in range(4)]
            for command in (harness.run_command, harness.release_command)
        )
    peer = min(warped_blr(controls_of("abide1").assign(split="train")) for _ in range(2))
    print(
        f"abide1: whole run {min(ours):.1f} s, one warped BLR fit {peer:.1f} s: {min(ours) / peer:.2f} of "
        f"it (target: under 0.5). First run {first:.1f} s. The release: {min(then):.1f} s, first "
        f"{first_then:.1f} s"
    )


def biobank():
    disease = Disease("patient", {"Hippocampus": -0.3})
    for n_scans in (5_000, 50_000):
        sizes = [(n_scans + index) // _SITES for index in range(_SITES)]
        cohorts = [
            cohort
            for index, n in enumerate(sizes)
            for cohort in (Cohort(f"site{index}", n - n // 4), Cohort(f"site{index}", n // 4, disease))
        ]
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "study.tsv")
            simulate_frame(cohorts, regions=200).round(1).to_csv(table, sep="\t", index=False)
            harness.beside_release(f"{n_scans:,} scans x 200 regions x {_SITES} sites", table, folder)
    print("  (targets for the larger: 3 times as fast, within 3 GB)")


if __name__ == "__main__":
    for part in (start_up, abide1, biobank):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
