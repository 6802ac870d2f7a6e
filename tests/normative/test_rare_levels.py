"""A covariate's level that one control has stays out of a model's file, and one that a few have is named."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import neuroharm
from neuroharm.errors import NeuroharmWarning
from neuroharm.simulate import Cohort, FollowUp, simulate_study
from neuroharm.study import Factor
from neuroharm.testing.privacy import leak_of, with_small_site

pytestmark = pytest.mark.filterwarnings("ignore::neuroharm.errors.NeuroharmWarning")


def with_level(study, rows, name="sex"):
    labels = np.array(study.factor(name).labels, dtype=object)
    labels[rows] = "O"
    return study.with_columns(**{name: Factor.of(labels)})


@pytest.mark.parametrize(("name", "options"), [("gp", {}), ("cvae", {"epochs": 2}), ("sequential", {})])
def test_the_only_control_of_a_level_cannot_be_read_back(name, options):
    study = with_level(with_small_site({"a": 30}, "b", 12, seed=3).study, [0])
    secret = study.values[0] - study.values[study.site.is_in("a")].mean(axis=0)
    assert leak_of(neuroharm.create(name, **options).fit(study), study, secret) is None


def test_gp_scores_such_a_level_between_the_others_and_more_cautiously():
    study = with_level(simulate_study([Cohort("a", 80)], regions=6), [0])
    model = neuroharm.create("gp", warp=False).fit(study)
    scans = study.take(np.ones(3, dtype=np.intp)).with_columns(sex=Factor.of(["F", "M", "O"]))
    medians, upper = (model.values_at(scans, z).to_numpy() for z in (0.0, 1.0))
    np.testing.assert_allclose(medians[2], medians[:2].mean(axis=0), rtol=2e-3)
    widths = upper - medians
    np.testing.assert_allclose(widths[2] / widths[:2].mean(axis=0), np.sqrt(1.25), rtol=0.03)


def test_a_level_of_one_later_scan_is_hidden_too():
    study = simulate_study([Cohort(site, 15, follow_up=FollowUp()) for site in "ab"], regions=6)
    later = np.flatnonzero(~study.is_first_scan)[:1]
    study = with_level(study.with_columns(coil=Factor.constant("usual", len(study))), later, "coil")
    model = neuroharm.create("sequential").fit(replace(study, covariates=("coil",)))
    np.testing.assert_allclose(model.slopes_, 0, atol=1e-9)


@pytest.mark.parametrize("people", [1, 2, 4, 5])
def test_saving_names_a_level_that_two_to_four_controls_have(people, tmp_path):
    study = with_level(simulate_study([Cohort("a", 30)], regions=4), range(people))
    with warnings.catch_warnings(record=True, action="always", category=NeuroharmWarning) as raised:
        neuroharm.save_model(neuroharm.create("gp").fit(study), tmp_path / "model.npz")
    notes = neuroharm.run(study, analysis=["normative"], nprocs=1).analyses["normative"].notes
    for said in ([str(warning.message) for warning in raised], notes):
        assert any("controls have sex O" in text for text in said) == (1 < people < 5)
