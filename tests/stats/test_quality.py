"""A difference that worse scans explain is not claimed."""

import numpy as np
import pytest

from neuroharm.plugin.linear import group_differences, with_quality
from neuroharm.simulate import Cohort, Disease, simulate_study


@pytest.fixture(scope="module")
def study():
    ill = Disease("ill", {"Hippocampus": -1.5})
    return simulate_study([Cohort(site, 60, who) for site in "ab" for who in (None, ill)], regions=24)


def test_quality_that_differs_only_between_sites_needs_no_check(study):
    euler = -20.0 - 50 * study.site.codes - np.tile(np.arange(60), 4)
    everyone = np.ones(len(study), dtype=bool)
    assert with_quality(study.with_columns(euler=euler), everyone, ~study.is_control) is None
    assert with_quality(study, everyone, ~study.is_control) is None


def test_only_what_holds_beside_quality_is_a_discovery(study):
    badness = np.random.default_rng(0).normal(size=len(study)) + ~study.is_control
    spoilt = np.char.find(study.region_names, "Thalamus") >= 0
    values = study.values - np.outer(badness, spoilt * study.values.std(axis=0))
    euler = np.where(np.arange(len(study)) == 5, np.nan, -60 - 15 * badness)
    everyone = np.ones(len(study), dtype=bool)

    def found(study):
        q = group_differences(study, everyone, ~study.is_control)["q_value"]
        return {study.regions[index].structure for index in np.flatnonzero(q < 0.01)}

    assert found(study.with_values(values)) == {"Hippocampus", "Thalamus"}
    assert found(study.with_values(values).with_columns(euler=euler)) == {"Hippocampus"}
