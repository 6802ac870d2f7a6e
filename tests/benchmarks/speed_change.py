"""The test of rates beside statsmodels' mixed model, and a biobank with three visits. Each is on one thread.

Name parts (peer, scaling) to run only those.
"""

import harness  # isort: skip

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from feature_inputs import visits
from mixed_bridge import mixed_model, rates_of

import neuroharm
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame, simulate_study

_ILL = Disease("patient", rates={"Hippocampus": -1.5})
_COMPARED_REGIONS = range(0, 100, 4)
_DESIGNS = {
    "160 people, up to 5 irregular visits": [
        Cohort(site, 40, who, follow_up=FollowUp(5, interval, 0.2, rate_sd=0.7))
        for site in "ab"
        for who, interval in ((None, (0.5, 4)), (_ILL, (1 / 12, 2)))
    ],
    "120 people, 2 visits": [
        Cohort(site, 30, who, follow_up=FollowUp(2, (0.5, 3))) for site in "ab" for who in (None, _ILL)
    ],
    "8 control pairs": [
        Cohort("a", 8, follow_up=FollowUp(2, (0.5, 3))),
        Cohort("a", 50, _ILL, follow_up=FollowUp(4, (1 / 12, 10), 0.2, rate_sd=0.5)),
    ],
}


def cases():
    def fit(frame):
        study = neuroharm.load(
            visits(len(frame), frame["site"].nunique()).fillna(frame.mean(numeric_only=True))
        )
        rates = rates_of(study)
        return harness.best_time(lambda: mixed_model(rates, 0), 1)[0] * len(study.regions)

    return [("rates of change †", "statsmodels' MixedLM, from 1 region", fit)]


def peer():
    """statsmodels fits one region at a time, so a quarter stand for all.

    It is timed with its defaults. Where those stop short of the optimum, Powell's method gives the estimate.
    """
    for label, cohorts in _DESIGNS.items():
        study = simulate_study(cohorts)
        seconds, (ours, _) = harness.best_time(lambda s=study: rates_of(s).against_controls(~s.is_control))
        rates, start = rates_of(study), time.perf_counter()
        fits = [mixed_model(rates, region) for region in _COMPARED_REGIONS]
        theirs = (time.perf_counter() - start) * len(study.regions) / len(fits)
        stalled = sum(not converged for _, _, converged in fits)
        fits = [
            fit if fit[2] else mixed_model(rates, region, method=["powell", "lbfgs"])
            for region, fit in zip(_COMPARED_REGIONS, fits, strict=True)
        ]
        value, se, _ = np.array(fits).T
        gaps = np.abs(ours["difference"][list(_COMPARED_REGIONS)] - value) / se
        print(
            f"{label}: {gaps.median():.3f} SE apart in the median region and {gaps.max():.3f} at most "
            f"(target: 0.25; {stalled} of {len(fits)} needed Powell); {seconds:.3f} s against "
            f"{theirs:.0f} s, {theirs / seconds:.0f} times as fast (target: 100)",
            flush=True,
        )


def biobank(people):
    plan = FollowUp(3, (0.5, 4))
    cohorts = [
        Cohort(f"site{k}", people // 20, who, follow_up=plan) for k in range(10) for who in (None, _ILL)
    ]
    return simulate_frame(cohorts, regions=200)


def scaling():
    """The whole command, from reading the table to drawing the report."""
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for people in (2_000, 20_000):
            table, output = Path(folder, f"{people}.csv"), Path(folder, f"out{people}")
            biobank(people).to_csv(table, index=False, float_format="%.6g")
            costs.append(harness.run_command(table, output, "group", "--analysis", "change"))
    (small, _), (large, peak) = costs
    print(
        f"3 visits x 200 regions: 2,000 people {small:.0f} s, 20,000 people {large:.0f} s, "
        f"{large / small:.1f} times as long (target: at most 12); peak {peak:.2f} GB (target: at most 4)"
    )


if __name__ == "__main__":
    for part in sys.argv[1:] or ("peer", "scaling"):
        {"peer": peer, "scaling": scaling}[part]()
