"""Whole runs of the command on one core: its start, abide1 beside one PCNtoolkit fit, and a biobank."""

import harness  # isort: skip

import sys
import tempfile
from pathlib import Path
from statistics import median

from blr_bridge import controls_of, warped_blr

from neuroharm.simulate import Cohort, Disease, simulate_frame

_SITES = 80


def start_up():
    commands = [(sys.executable, "-c", "pass"), (Path(sys.executable).with_name("neuroharm"), "--help")]
    bare, ours = (median(harness.run_measured(*command)[0] for _ in range(21)) for command in commands)
    print(f"--help {ours:.3f} s, bare Python {bare:.3f} s: {ours / bare:.1f} times (target: at most 5)")


def abide1():
    with tempfile.TemporaryDirectory() as folder:
        table = harness.data_folder() / "tidy" / "abide1.tsv"
        runs = [harness.run_command(table, Path(folder, "out"), "group") for _ in range(2)]
    seconds, peak = min(runs)
    peer = warped_blr(controls_of("abide1").assign(split="train"))
    print(f"abide1: whole run {seconds:.1f} s, {peak:.2f} GB; one warped BLR fit {peer:.1f} s (target: less)")


def biobank():
    disease, seconds = Disease("patient", {"Hippocampus": -0.3}), []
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
            taken, peak = harness.run_command(table, Path(folder, "out"), "group")
        seconds.append(taken)
        print(f"{n_scans} scans x 200 regions x {_SITES} sites: {taken:.0f} s, {peak:.2f} GB (target: 4)")
    print(f"  ratio {seconds[1] / seconds[0]:.1f} (target: at most 12)")


if __name__ == "__main__":
    for part in (start_up, abide1, biobank):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
