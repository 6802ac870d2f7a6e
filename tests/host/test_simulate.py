import numpy as np
import pytest
from scipy.stats import skew

import neuroharm
from neuroharm.errors import UsageError
from neuroharm.simulate import Cohort, Disease, simulate_frame, write_bids


def test_people_age_and_differ_as_real_ones_do():
    frame = simulate_frame([Cohort("a", 2000)])
    assert frame["age"].corr(frame["Left-Hippocampus"]) < -0.25
    assert frame["age"].corr(frame["Left-Lateral-Ventricle"]) > 0.3
    assert frame["eTIV"].corr(frame["lh_insula_volume"]) > 0.4
    assert frame.groupby("sex")["eTIV"].mean().idxmax() == "M"
    correlations = frame[["Right-Putamen", "Right-Caudate"]].corrwith(frame["Left-Putamen"])
    assert correlations["Right-Putamen"] > correlations["Right-Caudate"] + 0.1
    assert skew(frame["Left-Lateral-Ventricle"]) > 1


def test_a_disease_has_the_planted_size_in_the_planted_regions_alone():
    disease = Disease("ill", {"Hippocampus": -1.5, "lh_insula_volume": 1.0})
    frame = simulate_frame([Cohort("a", 3000), Cohort("a", 3000, disease)], site_scale=0)
    logs = np.log(frame.loc[:, "Left-Lateral-Ventricle":])
    ill, male = frame["group"] == "ill", frame["sex"] == "M"
    design = np.column_stack([ill, ill | True, male, frame["age"], frame["age"] ** 2, np.log(frame["eTIV"])])
    coefficients, squares, *_ = np.linalg.lstsq(design.astype(float), logs)
    planted = {"Left-Hippocampus": -1.5, "Right-Hippocampus": -1.5, "lh_insula_volume": 1.0}
    expected = [planted.get(name, 0) for name in logs]
    np.testing.assert_allclose(coefficients[0] / np.sqrt(squares / len(frame)), expected, atol=0.1)


def test_a_misspelt_region_is_refused():
    with pytest.raises(UsageError, match="Did you mean 'Hippocampus'"):
        simulate_frame([Cohort("a", 3, Disease("ill", {"hipocampus": 1}))])


def test_a_written_tree_reads_back_within_rounding(tmp_path):
    frame = simulate_frame([Cohort("a", 4), Cohort("b", 3, Disease("ill", {}))])
    read = neuroharm.load(write_bids(frame, tmp_path / "study")).to_frame()
    assert set(read) == set(frame)
    for name in ("participant_id", "site", "group", "sex", "age"):
        assert read[name].tolist() == frame[name].tolist()
    numbers = list(frame.loc[:, "eTIV":])
    np.testing.assert_allclose(read[numbers], frame[numbers], atol=0.5)
