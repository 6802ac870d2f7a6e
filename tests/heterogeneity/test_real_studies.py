"""Small versions of the studies in ``tests/benchmarks/study_heterogeneity.py``, on real rows."""

import os
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest


@pytest.fixture
def patients(shared_data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    # The benchmarks limit the threads of every process that is started after them.
    with patch.dict(os.environ):
        studies = import_module("study_heterogeneity")

    def of(name, count):
        design = studies.DESIGNS[name]._replace(metric=studies.CHOSEN_SETTING)
        return studies.outcomes(design, count, resamples=39).query("group == 'patient'")

    return of


def test_confounded_nulls_are_seldom_rejected(patients):
    p = np.concatenate([patients(name, 6)["p_value"] for name in ("null-abide", "null-fcon", "twins")])
    assert np.sum(p <= 0.05) <= 3 and 0.3 < p.mean() < 0.7


@pytest.mark.parametrize(("name", "sign"), [("shared-abide", -1), ("private", 1)])
def test_planted_heterogeneity_is_found_and_the_values_show_it(patients, name, sign):
    found = patients(name, 8).query("p_value <= 0.05")
    assert len(found) >= 5 and (np.sign(found[["effect", "gap"]]) == sign).all(axis=None)
