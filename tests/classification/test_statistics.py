from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

from neuroharm.analyses.classify import null
from neuroharm.analyses.classify.design import design_of
from neuroharm.analyses.classify.null import NullModel, null_aucs, verdict
from neuroharm.analyses.classify.statistics import StratifiedAuc, fisher_p
from neuroharm.execution import Context
from neuroharm.plugin.linear import group_differences
from neuroharm.simulate import Cohort, Disease, simulate_study
from tests.classification import designs

A, B = Disease("A", {}), Disease("B", {"Putamen": 2})
SHARED = [Cohort("x", 30), Cohort("x", 10, B), Cohort("y", 10), Cohort("y", 30, B)]
SEPARATE = [
    Cohort("x", 12),
    Cohort("x", 15, A),
    Cohort("y", 11),
    Cohort("y", 9, B),
    Cohort("z", 2),
    Cohort("z", 7, B),
]


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-1, 1), st.integers(0, 3)), min_size=1))
def test_the_auc_counts_pairs_within_strata(people):
    scores, labels, strata = np.array(people).T
    pairs = np.outer(labels == 1, labels == 0) & (strata[:, None] == strata)
    wins = (np.sign(scores[:, None] - scores)[pairs] + 1) / 2
    expected = wins.mean() if len(wins) else np.nan
    assert StratifiedAuc(labels, strata)(scores[None] * 1e-9)[0] == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.integers(0, 12) | st.integers(0, 900), min_size=4, max_size=4).filter(any))
def test_fishers_p_is_scipys(counts):
    scores, labels = np.repeat([-1.0, 1.0, -1.0, 1.0], counts), np.repeat([0, 0, 1, 1], counts)
    assert fisher_p(scores, labels) == pytest.approx(
        fisher_exact(np.reshape(counts, (2, 2))).pvalue, 1e-6, 1e-300
    )


@pytest.mark.parametrize("cohorts", [SHARED, SEPARATE])
def test_no_site_offset_changes_the_statistic(cohorts):
    validation, rng = designs.validation_of(simulate_study(cohorts, regions=8)), np.random.default_rng(0)
    site = validation.design.study.site.codes
    scores, offsets = rng.standard_normal(len(site)), 7.3 * rng.standard_normal(3)[site]
    plain, shifted, site_alone = validation.split.auc(np.array([scores, scores + offsets, offsets]))
    assert plain == shifted != 0.5 == site_alone


def test_the_control_referenced_auc_follows_its_definition():
    validation = designs.validation_of(simulate_study(SEPARATE, regions=8))
    scans = validation.design.study.scan_table().assign(fold=validation.split.fold)
    scans["score"] = np.random.default_rng(0).standard_normal(len(scans))
    means = scans.query("group == 'control'").groupby(["fold", "site"]).score.mean().rename("reference")
    patients = scans.query("group != 'control'").join(means, on=["fold", "site"]).dropna()
    by_fold = [roc_auc_score(p.group == "B", p.score - p.reference) for _, p in patients.groupby("fold")]
    assert validation.split.auc(scans.score.to_numpy()[None])[0] == pytest.approx(np.mean(by_fold))
    assert validation.split.auc.auc.compared.sum() == len(patients) < 31


def test_the_null_loses_the_disease_and_keeps_sites_and_gaps():
    study = simulate_study(SHARED, regions=8, site_shift=5)
    study = study.with_values(np.where(np.eye(80, 8, dtype=bool), np.nan, study.values))
    design, rng = design_of(study, None), np.random.default_rng(0)
    draws = NullModel.of(design).draw([rng] * 40).swapaxes(0, 1)
    np.testing.assert_array_equal(np.isnan(draws[0]), np.isnan(design.study.values))
    at_x = design.study.site.is_in("x")
    np.testing.assert_allclose(
        np.nanmean(draws[:, at_x], axis=(0, 1)), np.nanmean(design.study.values[at_x], axis=0), rtol=0.03
    )
    putamen = design.study.region_names.index("Left-Putamen")
    everyone, is_ill = np.ones(80, dtype=bool), design.labels == 1
    tests = [
        group_differences(design.study.with_values(v), everyone, is_ill)
        for v in (design.study.values, *draws)
    ]
    observed, *effects = (test.difference[putamen] / test.sd[putamen] for test in tests)
    assert observed > 1.5
    assert abs(np.mean(effects)) < 0.15


@pytest.mark.parametrize("planted", [0.0, 1.0])
def test_the_null_keeps_a_sites_own_age_trend_and_invents_none(planted):
    study, rng = simulate_study(SHARED, regions=100), np.random.default_rng(0)
    age = (study.numbers("age") - study.numbers("age").mean()) / study.numbers("age").std()
    values = 10 + rng.standard_normal(study.values.shape) + planted * (age * study.site.is_in("x"))[:, None]
    design = design_of(study.with_values(values), None)
    fitted, years = NullModel.of(design).fitted, design.study.numbers("age")
    x, y = (
        np.polyfit(years[at], fitted[at], 1)[0] * years.std() for at in map(design.study.site.is_in, "xy")
    )
    # Kept whole, the trends that chance gives would have an SD of 0.22.
    assert np.sqrt(np.mean((x - y) ** 2)) == pytest.approx(planted, abs=0.12)


@pytest.mark.parametrize("planted", [0.0, 1.0])
def test_the_null_keeps_a_curved_age_trend_and_invents_none(planted):
    study, rng = simulate_study(SHARED, regions=100), np.random.default_rng(0)
    age = (study.numbers("age") - study.numbers("age").mean()) / study.numbers("age").std()
    values = 10 + rng.standard_normal(study.values.shape) + planted * age[:, None] ** 2
    design = design_of(study.with_values(values), None)
    bend = np.polyfit(age[design.input_rows], NullModel.of(design).fitted, 2)[0]
    # Kept whole, the bends that chance gives would have an SD of about 0.12.
    assert np.sqrt(np.mean(bend**2)) == pytest.approx(planted, abs=0.06)


def test_ties_with_the_null_count_against_the_finding():
    assert verdict(0.7, np.array([0.5, 0.7, 0.8, 0.4]))["p_value"] == 3 / 5


def test_stopping_early_cuts_the_same_reruns_short_and_only_where_p_is_large():
    validation = designs.validation_of(simulate_study(SHARED, regions=8))
    method = designs.method_of(validation, classifier="logistic")
    method, context = method._replace(model=method.model.set_params(C=1.0)), Context(resamples=199)
    every = null_aucs(validation, method, context)
    # Twenty of the reruns reach the first of these soon, the second late, and the third never.
    for observed, due in ((0.0, 49), (np.sort(every[:120])[-20], None), (np.sort(every)[-10], 199)):
        made = null_aucs(validation, method, context, observed)
        np.testing.assert_array_equal(made, every[: due or np.flatnonzero(every >= observed)[19] + 1])
        assert (len(made) < 199) == (verdict(observed, every)["p_value"] > 0.1)


def test_p_is_uniform_although_the_reruns_stop_early(monkeypatch):
    validation = designs.validation_of(simulate_study(SHARED, regions=8))
    method, rng = designs.method_of(validation), np.random.default_rng(0)
    monkeypatch.setattr(null, "_rerun", lambda *given: rng.random(sum(map(len, given[-1]))))
    monkeypatch.setattr(NullModel, "of", lambda design: SimpleNamespace(centred=lambda site: None))
    context = SimpleNamespace(resamples=199, rng=lambda *_: None, map=lambda work, items, _: map(work, items))
    nulls = [(auc, null_aucs(validation, method, context, auc)) for auc in np.linspace(0, 1, 2000)]
    p = np.array([(1 + np.sum(aucs >= auc)) / (1 + len(aucs)) for auc, aucs in nulls])
    for level in (0.05, 0.1, 0.2, 0.5):
        assert np.mean(p <= level) == pytest.approx(level, abs=0.015)
    assert np.mean([len(aucs) for _, aucs in nulls]) < 80


@pytest.fixture(scope="module")
def pool():
    return simulate_study([Cohort(site, 90) for site in "wxyz"], regions=40)


@pytest.mark.parametrize("make", [designs.same_disease, designs.unequal_prevalence])
def test_null_studies_give_chance(pool, make):
    rows = [
        designs.headline(make(pool, np.random.default_rng(seed)), seed, resamples=3) for seed in range(24)
    ]
    assert np.mean([row["auc"] for row in rows]) == pytest.approx(0.5, abs=0.08)
    # With three reruns the smallest p is 0.25, which is due in 6 of 24.
    assert sum(row["p_value"] == 0.25 for row in rows) <= 11


def test_planted_differences_are_found(pool):
    found = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        study, _ = designs.plant(designs.draw(pool, rng, designs.PAPER_SIZES), rng, ("B",))
        found += designs.headline(study, seed)["p_value"] <= 0.05
    assert found >= 3
