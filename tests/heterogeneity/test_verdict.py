"""What the report's first screen says where something else could explain a difference."""

import numpy as np
import pandas as pd
import pytest

from neuroharm.analyses.heterogeneity.report import section
from neuroharm.analyses.heterogeneity.verdict import resolving
from neuroharm.plugin.report.brains import Brains
from neuroharm.results import Results
from neuroharm.study.columns import EULER
from tests.heterogeneity.test_analysis import people, run, table

IS_PATIENT = np.arange(240) >= 140


@pytest.fixture
def z():
    return np.random.default_rng(0).standard_normal((240, 40))


def reported(study):
    result = run(study)
    results = Results({"heterogeneity": result}, {}, study.regions, {})
    drawn = section(results, Brains(results, [], None))
    return result, drawn.findings[0], drawn.blocks


def test_a_shift_in_every_region_is_not_read_as_a_shared_pattern(z):
    z += np.random.default_rng(1).standard_normal((240, 1)) / 3
    z[IS_PATIENT] -= np.linspace(0, 1.6, 40)
    result, finding, _ = reported(people(z, IS_PATIENT))
    assert table(result, "_z")["mean_z"].tolist() == pytest.approx([0, -0.76], abs=0.12)
    assert "less heterogeneous" in finding.verdict and "z is lower overall in patient" in finding.verdict
    assert finding.tone == "caution" and "Mean z is 0.00" in finding.detail


def test_a_wider_spread_is_shown_beside_the_verdict(z):
    z[IS_PATIENT] *= 1.3
    result, finding, _ = reported(people(z, IS_PATIENT))
    spread = table(result, "_z")["sd_z"]
    assert spread.tolist() == pytest.approx([1, 1.3], abs=0.07)
    assert f"(SD {spread[1]:.2f}) in patient" in finding.detail


@pytest.mark.parametrize("is_true", [False, True])
def test_a_finding_must_hold_with_image_quality_allowed_for(z, is_true):
    badness = np.random.default_rng(1).normal(1.5 * IS_PATIENT)
    z[:, :4] -= 2 * (IS_PATIENT if is_true else badness)[:, None]
    result, finding, blocks = reported(people(z, IS_PATIENT, **{EULER: -100 - 20 * badness}))
    test = table(result, "_tests").iloc[0]
    assert test["p_without_quality"] <= 0.05
    assert table(result)["p_value"][1] == test["p_value"] >= test["p_with_quality"]
    assert (test["p_value"] <= 0.05) == is_true == ("may be due to image quality" not in finding.verdict)
    assert "with image quality allowed for" in finding.detail and "p with quality" in blocks[1].columns


def test_values_are_shown_with_the_digits_that_tell_them_apart():
    rows = pd.DataFrame({"value": [1.0031, 1.0002], "ci_low": [1.002, 0.999], "ci_high": [1.004, 1.001]})
    assert list(map(resolving(rows), rows["value"])) == ["1.0031", "1.0002"]
