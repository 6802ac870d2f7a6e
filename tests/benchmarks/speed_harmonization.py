"""combat beside neuroHarmonize and neuroCombat: fit and transform of a table in memory, on one thread."""

import harness  # isort: skip

import warnings

import numpy as np
from combat_bridge import peer, plain_study, real_study

import neuroharm
from neuroharm.errors import NeuroharmWarning
from neuroharm.simulate import Cohort, simulate_frame

_TIMED_REGIONS = 10
_SHAPES = [
    (1_000, 100, 2),
    (1_000, 30, 5),
    (1_000, 100, 20),
    (3_000, 200, 6),
    (10_000, 100, 40),
    (40_000, 200, 20),
]


def cases():
    def smooth(frame):
        # The peer fits one region at a time, at about a second each, so a few stand for all.
        study = plain_study(frame)
        few = study.keep_regions(np.arange(len(study.regions)) < _TIMED_REGIONS)
        return peer("neuroharmonize_gam", few)[0] * len(study.regions) / len(few.regions)

    return [
        ("combat", "neuroHarmonize", lambda frame: peer("neuroharmonize", plain_study(frame))[0]),
        ("combat with smooth age", f"neuroHarmonize, from {_TIMED_REGIONS} regions", smooth),
    ]


def compare(label, study, method, target=None, **options):
    ours, _ = harness.best_time(lambda: neuroharm.create("combat", **options).fit(study).transform(study), 5)
    theirs, _ = peer(method, study)
    goal = f" (target: at least {target} times)" if target else ""
    print(f"{label}: combat {ours:.4f} s, {method} {theirs:.4f} s, {theirs / ours:.1f} times as fast{goal}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", NeuroharmWarning)
    for scans, regions, sites in _SHAPES:
        cohorts = [Cohort(f"site{index}", scans // sites) for index in range(sites)]
        simulated = plain_study(simulate_frame(cohorts, regions=regions))
        compare(f"{scans:,} x {regions} at {sites} sites", simulated, "neuroharmonize", 2)
    compare("the same", simulated, "neurocombat")
    abide = real_study("abide1")
    compare("abide1", abide, "neuroharmonize", 2)
    compare("fcon1000", real_study("fcon1000"), "neuroharmonize", 2)
    compare("abide1", abide, "neurocombat")
    compare("abide1, smooth age", abide, "neuroharmonize_gam", 100, smooth_age=True)
