"""gp's fit beside PCNtoolkit's warped BLR and R's gamlss, on a biobank, and on voxels, on one thread.

Name any of blr, gamlss and scaling to run only those.
"""

import harness  # isort: skip

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import gamlss_bridge
import numpy as np
from blr_bridge import as_study, controls_of, regions_of, warped_blr, with_few_regions

import neuroharm
from neuroharm.simulate import Cohort, simulate_study
from neuroharm.simulate.images import simulate_images

_TIMED_REGIONS = 10
_SITES = 80


def cases():
    def fit(frame):
        # The peer fits one region at a time, so a few stand for all.
        controls = frame[frame["group"] == "control"].assign(split="train")
        few = with_few_regions(controls, _TIMED_REGIONS)
        return warped_blr(few) * len(regions_of(controls)) / len(regions_of(few))

    return [("gp", f"PCNtoolkit warped BLR, from {_TIMED_REGIONS} regions", fit)]


def fit_seconds(study, repeats):
    return harness.best_time(lambda: neuroharm.create("gp").fit(study), repeats)[0]


def beside_blr(name):
    table = controls_of(name)
    ours, theirs = fit_seconds(as_study(table[table["split"] == "train"]), 5), warped_blr(table)
    print(f"{name}: gp {ours:.3f} s, BLR {theirs:.1f} s, {theirs / ours:.0f} times as fast (target: 100)")


def beside_gamlss(name):
    """gamlss fits one region at a time, so a sample stands for all."""
    table = controls_of(name)
    few = gamlss_bridge.with_sampled_regions(table, _TIMED_REGIONS)
    whole, same = (fit_seconds(as_study(t[t["split"] == "train"]), 5) for t in (table, few))
    each, regions = np.nanmean(gamlss_bridge.gamlss(few)[0]), len(regions_of(table))
    print(
        f"{name}: gamlss {each:.1f} s a region. On the same {_TIMED_REGIONS}, gp takes {same:.3f} s, "
        f"{each * _TIMED_REGIONS / same:,.0f} times as fast; on all {regions}, {whole:.3f} s, "
        f"{each * regions / whole:,.0f} times as fast"
    )


def biobank(n_scans):
    sizes = [(n_scans + index) // _SITES for index in range(_SITES)]
    study = simulate_study([Cohort(f"site{index}", n) for index, n in enumerate(sizes)], regions=200)
    return fit_seconds(study, 2), peak_gb()


def voxels():
    study = simulate_images([Cohort(site, 125) for site in "abcd"], voxel_mm=2.47)
    seconds, _ = harness.best_time(lambda: neuroharm.create("gp").fit(study).z(study), 1)
    return len(study.regions), seconds, peak_gb()


def peak_gb():
    """Of the whole process, simulation included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def scaling():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        (small, _), (large, peak) = pool.map(biobank, [5_000, 50_000])
        n_voxels, seconds, voxel_peak = pool.submit(voxels).result()
    print(
        f"200 regions x {_SITES} sites: 5,000 scans {small:.2f} s, 50,000 scans {large:.2f} s, "
        f"{large / small:.1f} times as long (target: at most 12); peak {peak:.2f} GB (target: at most 2)"
    )
    print(
        f"500 x {n_voxels:,} voxels: fit and z {seconds:.0f} s; peak {voxel_peak:.2f} GB (target: at most 4)"
    )


if __name__ == "__main__":
    parts = sys.argv[1:] or ["blr", "gamlss", "scaling"]
    for name in ("abide1", "fcon1000") * ("blr" in parts):
        beside_blr(name)
    for name in ("abide1", "fcon1000") * ("gamlss" in parts and gamlss_bridge.is_installed()):
        beside_gamlss(name)
    if "scaling" in parts:
        scaling()
