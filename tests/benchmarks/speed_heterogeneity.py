"""ENDevs resampling beside plain NumPy loops, and the whole analysis on a biobank and on voxel maps."""

import harness  # isort: skip

import math
import resource
import sys
import time

import numpy as np

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, heterogeneity
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.simulate.images import Lesion, simulate_images

RESAMPLES = 1000
SETTINGS = [(tail, c) for tail in ("abs", "high", "low") for c in (0.01, 0.02, 0.03, 0.05, 0.07)]
# Runs of the loop are all alike, so at any size a few of them stand for the rest.
_TIMED_RESAMPLES = 5


def plain_patterns(z, tail, c):
    k = math.ceil(c * z.shape[1] - 1e-9)
    top = np.argpartition(-{"abs": np.abs(z), "high": z, "low": -z}[tail], k - 1, axis=1)[:, :k]
    kept = np.abs(np.take_along_axis(z, top, axis=1))
    return top, kept / kept.sum(axis=1, keepdims=True)


def plain_beta(top, psi):
    pooled = np.bincount(top.ravel(), psi.ravel()) / len(psi)
    pooled = pooled[pooled > 0]
    return np.exp((psi * np.log(psi)).sum() / len(psi) - (pooled * np.log(pooled)).sum())


def plain_loop(z, subsets):
    """Each resample from its z, as the paper's equations read."""
    return np.array([[plain_beta(*plain_patterns(z[rows], *s)) for s in SETTINGS] for rows in subsets])


def careful_loop(z, subsets):
    """The same loop, with each person's pattern found only once."""
    patterns = [plain_patterns(z, *setting) for setting in SETTINGS]
    return np.array([[plain_beta(top[rows], psi[rows]) for top, psi in patterns] for rows in subsets])


def ours(z, subsets):
    metric = neuroharm.create("endevs")
    return metric.measurer(z, metric.variants())(subsets)


def z_and_subsets(study, count):
    z = np.nan_to_num(neuroharm.create("gp").fit(study).z(study), nan=1e-9)[~study.is_control]
    return z, np.random.default_rng(0).integers(len(z), size=(count, len(z)))


def cases():
    def loop(frame):
        z, subsets = z_and_subsets(neuroharm.load(frame), _TIMED_RESAMPLES)
        # The default test measures both groups under 200 labellings.
        return harness.best_time(lambda: plain_loop(z, subsets), 1)[0] * 2 * 200 / _TIMED_RESAMPLES

    return [("endevs", f"NumPy loop over the test's resamples, from {_TIMED_RESAMPLES} of them", loop)]


def resampling():
    z, subsets = z_and_subsets(neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv"), RESAMPLES)
    fast, values = harness.best_time(lambda: ours(z, subsets), 7)
    print(f"{RESAMPLES} resamples x {len(SETTINGS)} settings of abide1's patients {z.shape}: {fast:.3f} s")
    for name, loop, goal in [("plain", plain_loop, " (target: at least 50)"), ("careful", careful_loop, "")]:
        slow, expected = harness.best_time(lambda loop=loop: loop(z, subsets), 1)
        np.testing.assert_allclose(values, expected, rtol=1e-9)
        print(f"  {name} NumPy loop: {slow:.2f} s; ours is {slow / fast:.0f} times as fast{goal}")


def timed_analysis(study):
    start = time.process_time()
    result = heterogeneity(study, neuroharm.create("gp"), neuroharm.create("endevs"), Options(), Context())
    return time.process_time() - start, result.tables


def biobank():
    seconds = []
    for per_site in (63, 625):
        sizes = [(None, round(0.8 * per_site)), (Disease("patient", {}), round(0.2 * per_site))]
        cohorts = [Cohort(f"site{index}", n, disease) for index in range(80) for disease, n in sizes]
        study = simulate_study(cohorts, regions=200)
        seconds.append(timed_analysis(study)[0])
        print(f"{len(study)} scans x 200 regions x 80 sites, with the gp fit: {seconds[-1]:.1f} CPU-seconds")
    print(f"  ratio {seconds[1] / seconds[0]:.1f} (target for the whole run: at most 12)")


def voxels():
    cohorts = [
        Cohort(site, n, disease)
        for site in "ab"
        for n, disease in [(175, None), (75, Disease("patient", {}))]
    ]
    study = simulate_images(cohorts, voxel_mm=2.47)
    seconds, tables = timed_analysis(study)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(f"{len(study)} maps x {len(study.regions)} voxels, with the gp fit: {seconds:.0f} CPU-seconds")
    print(f"  peak memory {peak:.2f} GB (target: within 4)")
    share = tables["heterogeneity_regions"].frame.query("group == 'patient' and tail == 'abs'")["share"]
    lesion = Lesion().voxels(study.grid)
    found = lesion[np.argsort(-share.to_numpy())[: lesion.sum()]].mean()
    print(f"  {found:.1%} of the {lesion.sum()} voxels with the highest pooled share lie in the lesion")


if __name__ == "__main__":
    for part in (resampling, biobank, voxels):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
