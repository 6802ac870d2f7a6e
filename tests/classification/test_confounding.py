"""Age, sex, head size, relatives and image quality must not pass for a disease."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neuroharm
from neuroharm.analyses.classify import Options, classify
from neuroharm.analyses.classify.finding import finding
from neuroharm.analyses.classify.methods import chosen_method
from neuroharm.analyses.classify.null import NullModel, null_aucs
from neuroharm.errors import DesignError
from neuroharm.execution import Context
from neuroharm.plugin import Factor, Harmonizer, Results, Study
from neuroharm.plugin.linear import Design
from neuroharm.plugin.report.brains import Brains
from neuroharm.simulate import Cohort, Disease, simulate_study
from tests.classification import designs
from tests.classification.ageing import older_patients

SEQUENTIAL = neuroharm.create("sequential")


@pytest.fixture(scope="module")
def pool():
    return simulate_study([Cohort(site, 90) for site in "wxyz"], regions=60)


class Residualizer(Harmonizer):
    """A stranger's harmonizer that also takes out the controls' covariate effects."""

    def learn(self, study):
        self.design_ = Design.of(study)
        fit = self.design_.fit(study)
        self.levels_, self.slopes_ = fit.levels, fit.slopes

    def harmonize(self, study):
        return study.values - self.levels_[self.site_rows(study)] - self.design_.matrix(study) @ self.slopes_


def mean_auc(studies, harmonizer=SEQUENTIAL, classifier="logistic", role="chosen", **options):
    aucs = []
    for seed, study in enumerate(studies):
        validation = designs.validation_of(study, seed, **options)
        method, _ = chosen_method(validation, harmonizer, classifier and neuroharm.create(classifier))
        scores = validation.run(method._replace(role=role), validation.design.study.values).scores
        aucs.append(validation.split.auc(scores[None])[0])
    return np.mean(aucs)


def drawn(make, pool, n=20):
    return [make(pool, np.random.default_rng(seed)) for seed in range(n)]


@pytest.mark.parametrize("make", [designs.older_and_noisier, designs.mostly_male, designs.smaller_heads])
def test_a_covariate_that_inflates_the_papers_protocol_leaves_the_auc_at_chance(pool, make):
    studies = drawn(make, pool)
    assert mean_auc(studies) == pytest.approx(0.5, abs=0.06)
    assert mean_auc(studies[:8], role="paper") > 0.62


@pytest.mark.parametrize(
    ("harmonizer", "classifier"),
    [
        (neuroharm.create("combat"), "svm"),
        (neuroharm.create("gp"), "logistic"),
        (neuroharm.create("none"), "group-sparse"),
        (neuroharm.create("joint", k=5, lam=0.5), None),
        (Residualizer(), "logistic"),
    ],
)
def test_older_patients_give_chance_behind_every_harmonizer(pool, harmonizer, classifier):
    studies = drawn(designs.older_and_noisier, pool, 14)
    assert mean_auc(studies, harmonizer, classifier) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("diseases", ["AAAA", "AABB"])
@pytest.mark.parametrize("by_site", [False, True])
def test_older_patients_give_chance_in_every_design(pool, diseases, by_site):
    studies = drawn(lambda *given: designs.older_at_four_sites(*given, diseases), pool)
    assert mean_auc(studies, leave_one_site_out=by_site) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("trend", ["bend", "site's own slope", "head size in thickness"])
def test_a_trend_that_one_line_misses_is_no_disease(trend):
    def study_of(seed):
        rng, at_x = np.random.default_rng(seed), np.arange(240) < 120
        x = rng.standard_normal(240)
        effect = {"bend": x**2 - 0.5, "site's own slope": np.where(at_x, x, -x)}.get(trend, x)
        scans = pd.DataFrame({"eTIV" if "head" in trend else "age": 40 + x, "site": np.where(at_x, "x", "y")})
        scans["group"] = np.where(effect + rng.normal(0, 0.7, 240) > 0, "A", "control")
        names = [
            f"{side}_{name}_thickness" for side in ("lh", "rh") for name in ("insula", "cuneus", "lingual")
        ]
        values = 10 + rng.standard_normal((240, 7)) + np.outer(effect, [1] * 6 + [0])
        return Study.build(values, [*names, "Left-Putamen"], scans)

    studies = [study_of(seed) for seed in range(6)]
    assert mean_auc(studies) == pytest.approx(0.5, abs=0.06)
    assert mean_auc(studies[:2], role="paper") > 0.65


def test_a_steep_curve_in_two_regions_is_taken_out_of_them():
    study = older_patients(np.random.default_rng(0), 3000, "local-curve")
    validation = designs.validation_of(study)
    study, fold = validation.design.study, validation.preparations[0]
    features, age = fold.features(SEQUENTIAL, study.values), study.numbers("age")
    bands = np.array_split(np.argsort(age), 8)
    assert np.abs([features[rows, :2].mean() for rows in bands]).max() < 0.1


def test_the_reruns_are_as_far_from_chance_as_skew_puts_the_auc():
    """One skewed pair of regions that spreads with age moves the AUC up or down, as its weights fall."""
    errors, spreads = [], []
    for seed in range(6):
        validation = designs.validation_of(older_patients(np.random.default_rng(seed), 8000, "skew", 2), seed)
        method = designs.method_of(validation, classifier="logistic")
        errors.append(
            validation.split.auc(validation.run(method, validation.design.study.values).scores[None])
        )
        spreads.append(null_aucs(validation, method, Context(seed, 5)))
    assert np.abs(np.subtract(spreads, 0.5)).mean() > 0.6 * np.abs(np.subtract(errors, 0.5)).mean()


def test_a_disease_is_still_found_in_older_patients(pool):
    rng = np.random.default_rng(0)
    studies = [designs.plant(study, rng, ("A",))[0] for study in drawn(designs.older_and_noisier, pool, 6)]
    assert mean_auc(studies, classifier="group-sparse") > 0.65


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0, 0.3))
def test_no_site_offset_or_covariate_slope_changes_the_features(pool, seed, missing):
    rng = np.random.default_rng(seed)
    study = designs.older_and_noisier_diseases(pool, rng)
    study = study.with_values(np.where(rng.random(study.values.shape) < missing, np.nan, study.values))
    validation = designs.validation_of(study)
    study, fold = validation.design.study, validation.preparations[0]
    terms = np.column_stack([Design.of(study).matrix(study), study.site.codes])
    shifted = study.values + terms @ rng.normal(0, 500, (terms.shape[1], len(study.regions)))
    np.testing.assert_allclose(*(fold.features(SEQUENTIAL, v) for v in (shifted, study.values)), atol=1e-6)


def test_features_are_those_of_plain_regressions_where_there_is_no_trend_to_fit():
    cohorts = [Cohort(site, n, who) for site in "wxyz" for n, who in ((5, None), (4, Disease("A", {})))]
    validation = designs.validation_of(replace(simulate_study(cohorts, regions=6), covariates=("sex",)))
    study, fold = validation.design.study, validation.preparations[0]
    sites, male, train = np.eye(4)[study.site.codes], study.factor("sex").is_in("M"), fold.is_training

    def fit(values, last):
        return np.linalg.lstsq(np.column_stack([sites, last])[train], values[train])[0]

    expected = study.values - np.outer(male, fit(study.values, male)[-1])
    expected -= sites @ fit(expected, ~study.is_control)[:-1]
    expected /= expected[train].std(axis=0)
    np.testing.assert_allclose(fold.features(SEQUENTIAL, study.values), expected, atol=1e-8)


def test_held_out_measures_change_no_training_feature(pool):
    validation = designs.validation_of(designs.older_and_noisier(pool, np.random.default_rng(0)))
    values, fold = validation.design.study.values, validation.preparations[0]
    altered = np.where(fold.is_training[:, None], values, values[::-1])
    before, after = (
        fold.features(neuroharm.create("combat"), v)[fold.is_training] for v in (values, altered)
    )
    np.testing.assert_array_equal(before, after)


def test_a_region_that_is_constant_at_a_site_gains_no_covariate_there(pool):
    study = designs.older_and_noisier(pool, np.random.default_rng(0))
    first = study.site.present[0]
    validation = designs.validation_of(study.with_values(study.values * ~study.site.is_in(first)[:, None]))
    study = validation.design.study
    assert not validation.preparations[0].features(SEQUENTIAL, study.values)[study.site.is_in(first)].any()


def twins(seed, n_families=40, n_sites=2, n_moved=0):
    """Near copies, labelled by family. The first ``n_moved`` second twins were scanned at another site."""
    rng, family = np.random.default_rng(seed), np.arange(n_families).repeat(2)
    values = 10 + rng.standard_normal((n_families, 20))[family] + 0.4 * rng.standard_normal((len(family), 20))
    site = (family // 2 + (family < n_moved) * np.tile([0, 1], n_families)) % n_sites
    scans = pd.DataFrame({"site": site, "family_id": family}).astype(str)
    scans["group"] = np.where(family % 2, "A", "control")
    return Study.build(values, [f"r{n}" for n in range(20)], scans)


def test_twins_give_chance_only_because_their_families_are_known():
    studies = [twins(seed) for seed in range(14)]
    assert mean_auc(studies) == pytest.approx(0.5, abs=0.08)
    strangers = [study.with_columns(family_id=Factor.of(map(str, range(80)))) for study in studies]
    assert mean_auc(strangers) > 0.65


@pytest.mark.parametrize("options", [{}, {"inner_size": 100}, {"leave_one_site_out": True}])
def test_a_family_stays_in_one_outer_and_one_inner_fold_and_has_one_sign(options):
    validation = designs.validation_of(twins(0, 120, 4, n_moved=7), **options)
    design, outer = validation.design, validation.split
    for split in (outer, *outer.inner):
        assert pd.Series(split.fold).groupby(design.study.family[split.rows]).nunique().max() == 1
    assert len(design.exclusions) == 7 * ("leave_one_site_out" in options)
    null = NullModel.of(design)
    signs = np.sign((null.draw([np.random.default_rng(0)])[:, 0] - null.fitted)[:, 0] * null.residuals[:, 0])
    assert pd.Series(signs).groupby(design.study.family).nunique().max() == 1 < len(set(signs))


def test_too_few_families_for_the_folds_are_counted_as_families():
    with pytest.raises(DesignError, match=r"only 4 families.*classify.folds=4"):
        designs.validation_of(twins(0, 8, 1))


def scanned(gap, quality_effect, disease_effect):
    """Patients' Euler numbers are ``gap`` SDs lower, and the effects are on two regions."""
    rng, is_ill = np.random.default_rng(0), np.arange(160) % 2 == 1
    worse = rng.standard_normal(80).repeat(2) if not gap else rng.standard_normal(160) + gap * is_ill
    values = 10 + rng.standard_normal((160, 6))
    values[:, :2] -= (quality_effect * worse + disease_effect * is_ill)[:, None]
    scans = pd.DataFrame({"euler": -100 - 20 * worse, "group": np.where(is_ill, "A", "control")})
    return Study.build(values, [f"r{n}" for n in range(6)], scans)


def reported(study):
    result = classify(study, SEQUENTIAL, neuroharm.create("logistic", C=1), None, Options(), Context(0, 19))
    results = Results({"classify": result}, {}, study.regions, {})
    return results["classification"], finding(results, Brains(results, [], None))


def test_worse_scans_are_no_finding():
    rows, found = reported(scanned(1.5, 1, 0))
    assert rows.role.tolist() == ["chosen", "unadjusted", "baseline"]
    assert rows.auc[0] < 0.6 < 0.7 < rows.auc[1] and rows.p_value[1] <= 0.05 < rows.p_value[0]
    assert found.verdict.startswith("No evidence") and "image quality" in found.verdict
    assert all(f"{auc:.2f} (95% CI" in found.detail for auc in rows.auc[:2])


def test_a_difference_that_only_appears_beside_image_quality_is_no_finding():
    rows, found = reported(scanned(1, 2, -2))
    assert rows.p_value[0] <= 0.05 < rows.p_value[1]
    assert found.verdict.startswith("No evidence")


@pytest.mark.parametrize(("gap", "n_rows"), [(0, 2), (0.7, 3)])
def test_a_disease_is_found_whether_or_not_the_scans_are_worse(gap, n_rows):
    rows, found = reported(scanned(gap, 0.5, 1.5))
    assert len(rows) == n_rows and found.verdict == "The measures separate A from control."
    assert "Demographics" not in found.detail


def test_demographics_are_judged_within_sites_and_named_when_they_beat_the_brain():
    """B's site is the younger one, but at it the patients are older than their controls."""
    rng, group = np.random.default_rng(0), np.repeat(["control", "A", "control", "B"], 40)
    scans = pd.DataFrame({"group": group, "site": np.repeat(["x", "y"], 80)})
    scans["age"] = np.repeat([40, 40, 20, 25], 40) + rng.normal(0, 3, 160)
    rows, found = reported(Study.build(10 + rng.standard_normal((160, 4)), list("abcd"), scans))
    auc = rows.set_index("method").auc["demographics alone"]
    assert auc > 0.75
    assert f"Demographics alone (age) do better, with an AUC of {auc:.2f}" in found.detail


def test_a_scan_that_lacks_a_covariate_is_listed(pool):
    study = designs.older_and_noisier(pool, np.random.default_rng(0))
    study = study.with_columns(age=np.where(np.arange(len(study)) < 2, np.nan, study.numbers("age")))
    assert len(designs.validation_of(study).design.exclusions) == 2
