"""combat beside neuroHarmonize and neuroCombat: fit and transform of a table in memory, on one thread."""

import harness  # isort: skip

import warnings

import numpy as np
from combat_bridge import peer, plain_study, real_study

import neuroharm
from neuroharm.errors import NeuroharmWarning
from neuroharm.simulate import Cohort, simulate_frame

_TIMED_REGIONS = 10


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
    print(f"{label}: combat {ours:.3f} s, {method} {theirs:.3f} s, {theirs / ours:.1f} times as fast{goal}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", NeuroharmWarning)
    large = plain_study(simulate_frame([Cohort(f"site{index}", 2000) for index in range(20)], regions=200))
    abide = real_study("abide1")
    compare("40,000 x 200", large, "neuroharmonize", 2)
    compare("40,000 x 200", large, "neurocombat")
    compare("abide1", abide, "neuroharmonize")
    compare("abide1", abide, "neurocombat")
    compare("abide1, smooth age", abide, "neuroharmonize_gam", 100, smooth_age=True)
