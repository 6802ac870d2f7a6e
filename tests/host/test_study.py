import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm.stats.folds import deal_folds, strata_of
from neuroharm.study import Factor, Study


def small_study(**columns):
    scans = pd.DataFrame(columns)
    names = ["Left-Putamen", "lh_insula_thickness", "lh_insula_area"]
    return Study.build(np.arange(3.0 * len(scans)).reshape(-1, 3), names, scans)


def test_a_study_cannot_be_written_to():
    study = small_study(age=[20.0, 30.0], site=["a", "b"])
    for part in (study, study.take(np.array([1]))):
        for array in (part.values, part.is_control, part.site.codes, part.numbers("age")):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1


def test_a_person_is_a_data_set_and_an_id():
    study = small_study(participant_id=["1", "1", "1"], dataset=["x", "y", "x"], session_id=["b", "a", "a"])
    assert study.person.tolist() == [0, 1, 0]
    assert study.is_first_scan.tolist() == [False, True, True]


def test_head_size_applies_to_volumes_and_areas_alone():
    sized, unsized = small_study(age=[20.0], eTIV=[1.5e6]).blocks
    assert (sized.regions.tolist(), sized.covariates) == ([0, 2], ("age", "eTIV"))
    assert (unsized.regions.tolist(), unsized.covariates) == ([1], ("age",))


def test_blinding_hides_the_diagnosis_and_every_column_that_is_no_covariate():
    blind = small_study(age=[20.0, 30.0], group=["control", "ill"], symptoms=[0.0, 9.0]).blinded()
    assert blind.group.levels == ()
    assert not blind.is_control.any()
    assert "symptoms" not in blind.columns
    assert blind.numbers("age").tolist() == [20, 30]


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=1), st.permutations(["c", "a", "z"]))
def test_factors_match_levels_by_name(labels, levels):
    factor = Factor.of(labels)
    assert factor.labels.tolist() == labels
    assert factor.codes_in(levels).tolist() == [levels.index(x) if x in levels else -1 for x in labels]


@given(st.lists(st.integers(0, 25), min_size=1, max_size=60), st.integers(2, 6), st.integers(0, 9))
def test_folds_keep_people_whole_and_strata_even(people, n_folds, seed):
    study = small_study(participant_id=people, site=[person % 3 for person in people])
    folds = deal_folds(study.family, strata_of(study.site.codes), n_folds, np.random.default_rng(seed))
    assert pd.Series(folds).groupby(study.person).nunique().max() == 1
    for site in study.site.present:
        assert (
            np.ptp(np.bincount(folds[study.is_first_scan & study.site.is_in(site)], minlength=n_folds)) <= 1
        )
