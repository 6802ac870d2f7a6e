"""Arrays are freed as soon as a step is done with them."""

import gc
import tracemalloc

import pytest

import neuroharm
from neuroharm.simulate import Cohort, Disease, simulate_study


@pytest.mark.parametrize("classifier", ["group-sparse", "logistic"])
def test_resamples_leave_nothing_for_the_garbage_collector(classifier):
    ill = Disease("patient", {"Hippocampus": -1.0})
    study = simulate_study([Cohort(site, 250, who) for site in "ab" for who in (None, ill)], regions=40)
    neuroharm.analyse(study, "classify", classifier=classifier, resamples=1, nprocs=1)
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        neuroharm.analyse(study, "classify", classifier=classifier, resamples=60, nprocs=1)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 15 * study.values.nbytes
