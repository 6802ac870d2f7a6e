"""What every harmonizer promises, and what each of ComBat's options adds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import neuroharm
from neuroharm import Study
from neuroharm.errors import DesignError, UsageError
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.testing import parametrize_with_checks
from neuroharm_plugins.combat import shrinkage

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neuroharm.errors.NeuroharmWarning")


def build(values, **scans):
    return Study.build(values, [f"r{index}" for index in range(values.shape[1])], pd.DataFrame(scans))


@parametrize_with_checks(neuroharm.create("combat", parametric=False, smooth_age=True, covariance=True))
def test_combats_variants_conform(plugin, check):
    check(plugin)


def test_new_rows_depend_on_themselves_alone(harmonizer, study):
    model = harmonizer.fit(study)
    rows = np.array([140, 3, 77])
    np.testing.assert_allclose(model.harmonized(study.take(rows)), model.harmonized(study)[rows], rtol=1e-9)


def test_patients_do_not_affect_the_fit(harmonizer, study):
    expected = clone(harmonizer).fit(study.controls()).harmonized(study)
    np.testing.assert_array_equal(harmonizer.fit(study).harmonized(study), expected)


def test_adapt_adds_a_site_and_changes_no_other(harmonizer, study, tmp_path):
    def draw(sites, n, seed):
        return simulate_study([Cohort(site, n) for site in sites], regions=12, site_shift=2.0, seed=seed)

    model = harmonizer.fit(study)
    # Its name sorts first, so that a model that re-sorted its sites would show.
    adapted = model.adapt(draw("A", 60, 1))
    np.testing.assert_allclose(adapted.harmonized(study), model.harmonized(study), rtol=1e-12)
    assert "A" not in model.sites_

    # One seed gives the same people at either site.
    new, old = draw("A", 300, 2), draw("a", 300, 2)
    target = model.harmonized(old)
    before, after = (
        np.abs((v - target).mean(0) / target.std(0)).mean() for v in (new.values, adapted.harmonized(new))
    )
    # Twelve regions are too few for a non-parametric prior, as its caveat says.
    assert after < (0.2 if getattr(harmonizer, "parametric", True) else before / 2) < before

    neuroharm.save_model(adapted, tmp_path / "model.npz")
    np.testing.assert_array_equal(
        neuroharm.load_model(tmp_path / "model.npz").harmonized(new), adapted.harmonized(new)
    )


def test_a_patient_effect_confounded_with_site_comes_through():
    def effect(disease, seed):
        cohorts = [Cohort("a", 80), Cohort("a", 20, disease), Cohort("b", 20), Cohort("b", 80, disease)]
        study = simulate_study(cohorts, regions=["Left-Hippocampus"], site_shift=2.0, seed=seed)
        values = neuroharm.create("sequential").fit(study).harmonized(study)
        patients = ~study.is_control
        design = np.column_stack([patients, np.ones(200), study.numbers("age"), study.numbers("eTIV")])
        return np.linalg.lstsq(design, values)[0][0, 0], study.values[patients].mean()

    sick, well = (
        np.mean([effect(Disease("d", {"Hippocampus": d}), s) for s in range(40)], axis=0) for d in (-1, 0)
    )
    assert sick[0] == pytest.approx(sick[1] - well[1], rel=0.1)


def test_the_reference_site_is_unchanged_and_the_others_join_it(study):
    at_b = study.site.is_in("b")
    for covariance in (False, True):
        values = (
            neuroharm.create("combat", reference_site="b", covariance=covariance).fit(study).harmonized(study)
        )
        np.testing.assert_array_equal(values[at_b], study.values[at_b])
        assert np.abs((values[~at_b].mean(0) - values[at_b].mean(0)) / values.std(0)).max() < 0.5
    with pytest.raises(UsageError, match="Choose from: a, b, c"):
        neuroharm.create("combat", reference_site="z").fit(study)


def test_smooth_age_keeps_a_curve_that_a_line_takes_for_site():
    rng = np.random.default_rng(0)
    age = np.concatenate([rng.uniform(low, low + 35, 200) for low in (5, 25, 45)])
    truth = 4 * np.sin(age / 25)[:, None] + rng.normal(size=(600, 10)) / 2
    site = np.repeat([0, 1, 2], 200)
    offsets = rng.normal(size=(3, 10))
    study = build(truth + (offsets - offsets.mean(axis=0))[site], site=site, age=age)
    line, curve = (
        np.std(neuroharm.create("combat", smooth_age=smooth).fit(study).harmonized(study) - truth)
        for smooth in (False, True)
    )
    assert curve < 0.1 < 0.4 < line
    with pytest.raises(UsageError, match="needs age"):
        neuroharm.create("combat", smooth_age=True).fit(build(truth, site=site))


def test_covbat_equalizes_correlations_in_new_scans():
    def draw(seed):
        rng, site = np.random.default_rng(seed), np.repeat([0, 1], 1000)
        shared = np.where(site, 0.7, 0.1)[:, None]
        values = np.sqrt(shared) * rng.normal(size=(2000, 1)) + np.sqrt(1 - shared) * rng.normal(
            size=(2000, 8)
        )
        return build(values, site=site)

    def gap(**options):
        values = neuroharm.create("combat", **options).fit(draw(0)).harmonized(draw(1))
        return np.abs(np.corrcoef(values[:1000].T) - np.corrcoef(values[1000:].T)).mean()

    assert gap(covariance=True) < 0.06 < 0.45 < gap()


def test_covbat_takes_more_regions_than_scans():
    study = simulate_study([Cohort("a", 15), Cohort("b", 15)], regions=60)
    model = neuroharm.create("combat", covariance=True).fit(study)
    axes = model.scores_["axes"]
    np.testing.assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=1e-9)


def test_protected_diagnosis_keeps_its_effect_at_a_site_without_controls(tmp_path):
    rng = np.random.default_rng(0)
    site, patient = np.repeat([0, 0, 1, 1, 2], 300), np.repeat([0, 1, 0, 1, 1], 300)
    truth = 3 * patient[:, None] + rng.normal(size=(1500, 6))
    values = (truth - 3 * patient[:, None]) * np.array([1, 2, 0.5])[site, None] + (3 * patient + 5 * site)[
        :, None
    ]
    study = build(values, site=site, group=np.where(patient, "sick", "control"))
    neuroharm.save_model(neuroharm.create("combat", protect_diagnosis=True).fit(study), tmp_path / "m.npz")
    harmonized = neuroharm.load_model(tmp_path / "m.npz").transform(study).mean(axis=1)
    means = harmonized.to_numpy().reshape(5, 300).mean(axis=1)
    np.testing.assert_allclose(means - means[0], [0, 3, 0, 3, 3], atol=0.2)

    apart = study.take((site == 2) | (patient == 0))
    with pytest.raises(DesignError, match=r"aliased.*diagnosis"):
        neuroharm.create("combat", protect_diagnosis=True).fit(apart)


@pytest.mark.parametrize(
    ("options", "caveat"),
    [({"mean_only": True}, "as if its site had one scan"), ({"parametric": False}, "12 regions")],
)
def test_variants_that_can_leave_site_in_say_so(study, options, caveat):
    assert caveat in " ".join(neuroharm.create("combat", **options).fit(study).caveats_for(study))


def test_a_thinned_nonparametric_prior_is_close_to_the_whole(monkeypatch):
    rng = np.random.default_rng(0)
    site = shrinkage.SiteSummary(np.full(1500, 20.0), rng.normal(0, 0.5, 1500), rng.chisquare(19, 1500))
    whole = shrinkage.nonparametric(site, mean_only=False)
    monkeypatch.setattr(shrinkage, "MOST_PRIOR_POINTS", 500)
    thinned = shrinkage.nonparametric(site, mean_only=False)
    assert 0 < np.abs(thinned.location - whole.location).mean() < 0.02
