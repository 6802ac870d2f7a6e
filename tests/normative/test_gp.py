"""gp against planted truth."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning, UsageError
from neuroharm.simulate import Cohort, simulate_study
from neuroharm.study import Factor, Study
from neuroharm_plugins.gp.mixed import SortedDesign, System
from neuroharm_plugins.gp.tails import Tails
from neuroharm_plugins.gp.warp import Warp, skew_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
HIPPOCAMPUS, VENTRICLE = "Left-Hippocampus", "Left-Lateral-Ventricle"


def draw(n, seed, sites="abcd", **options):
    return simulate_study([Cohort(site, n) for site in sites], regions=24, seed=seed, **options)


def fit(study, **options):
    return neuroharm.create("gp", **options).fit(study)


def changed(study, rows, columns, change):
    values = study.values.copy()
    values[rows, columns] = change(values[rows, columns])
    return study.with_values(values)


@pytest.fixture(scope="module")
def training():
    return draw(150, 0, site_scale=0.25)


@pytest.fixture(scope="module")
def held_out():
    return draw(500, 1, site_scale=0.25)


@pytest.fixture(scope="module")
def model(training):
    return fit(training)


def test_site_elimination_equals_the_dense_solution():
    rng = np.random.default_rng(0)
    sites = np.sort(rng.integers(3, size=40))
    features = np.column_stack([np.ones(40), rng.normal(size=(40, 3))])
    weights, targets, priors = (
        rng.uniform(0.2, 2, (2, 40)),
        rng.normal(size=(2, 40)),
        rng.uniform(0.1, 2, (2, 5)),
    )
    system = System(SortedDesign(features, sites, 3), weights, priors)
    effects, dense = np.hstack(system.solve(targets)), np.column_stack([features, np.eye(3)[sites]])
    for region in range(2):
        penalty = np.diag(1 / priors[region, [0, 1, 2, 3, 4, 4, 4]])
        covariance = np.linalg.inv(dense.T * weights[region] @ dense + penalty)
        assert_allclose(effects[region], covariance @ dense.T @ (weights * targets)[region])
        assert_allclose(system.variance()[region], np.diag(dense @ covariance @ dense.T))


@given(st.floats(-0.5, 1.5).filter(lambda skew: abs(skew) >= 1e-6), st.floats(-1e3, 1e3))
def test_the_warp_rises_and_inverts(skew, value):
    warp, values = Warp(np.array([2.0]), np.array([3.0]), np.array([skew])), np.array([[value, value + 1e-5]])
    warped, slope = warp.apply(values, slice(None))
    assert_allclose(np.diff(warped)[0] / 1e-5, slope[0, :1], rtol=1e-3)
    assert_allclose(warp.invert(warped, slice(None)), values, atol=1e-8)


@given(st.floats(-0.4, 0.4), st.floats(-0.4, 0.4), st.sampled_from([0, 0.3, 1]), st.floats(-50, 50))
def test_the_tails_rise_and_invert(low, high, damping, residual):
    tails, residuals = (
        Tails(np.array([[0.1, 1.0, low, high]]), damping),
        np.array([[residual, residual + 1e-5]]),
    )
    z, slope = tails.apply(residuals, slice(None))
    assert_allclose(np.diff(z)[0] / 1e-5, slope[0, :1], rtol=1e-3)
    assert_allclose(tails.invert(z, slice(None)), residuals, atol=1e-8)


def test_a_piloted_fit_on_torch_agrees_with_numpy(monkeypatch, training):
    monkeypatch.setattr("neuroharm_plugins.gp.fitting._PILOT_REGIONS", 4)
    monkeypatch.setattr("neuroharm_plugins.gp.tails._MOST_UNTALLIED", 0)
    assert_allclose(fit(training, device="cpu:0").z(training), fit(training).z(training), atol=1e-6)


def test_tallied_residuals_give_the_tails_that_the_residuals_do(monkeypatch):
    rng = np.random.default_rng(0)
    residuals = np.vstack([rng.standard_t(5, (20, 400)), rng.gamma(6, 0.4, (20, 400)) - 2.4])
    residuals[0, 0], counts = 1e5, rng.choice([0, 0.5, 1], residuals.shape)
    fits = []
    for most in (residuals.size, 0):
        monkeypatch.setattr("neuroharm_plugins.gp.tails._MOST_UNTALLIED", most)
        fits.append(Tails.fit(residuals, counts, [slice(0, 16), slice(16, 17), slice(17, 40)]))
    exact, tallied = (tails.apply(residuals.copy(), slice(None))[0] for tails in fits)
    assert 0 < np.abs(tallied - exact)[counts > 0].max() < 0.003


@pytest.mark.parametrize("kind", ["volumes", "densities", "unequal spreads"])
def test_a_pilot_fit_stands_in_for_most_sweeps(monkeypatch, kind):
    both = simulate_study([Cohort(site, 200) for site in "abc"], regions=200)
    standard = stats.zscore(both.values)
    maps = {
        "densities": 1 / (1 + np.exp(np.linspace(-3, 3, 200) - standard)),
        "unequal spreads": standard * np.array([[1], [2.5], [0.5]])[both.site.codes],
    }
    both = both.with_values(maps.get(kind, both.values))
    training, held_out = both.take(slice(0, None, 2)), both.take(slice(1, None, 2))
    whole = fit(training)
    monkeypatch.setattr("neuroharm_plugins.gp.fitting._PILOT_REGIONS", 40)
    piloted = fit(training)
    assert 0 < np.std(piloted.z(held_out) - whole.z(held_out)) < 0.06
    assert (whole.log_density(held_out) - piloted.log_density(held_out)).mean(axis=None) < 0.003


@given(st.floats(-0.5, 1.4).filter(lambda skew: abs(skew) >= 1e-6))
def test_quantiles_find_a_planted_skew(skew):
    warp = Warp(np.array([5.0]), np.array([2.0]), np.array([skew]))
    ordered = warp.invert(stats.norm.ppf(np.linspace(0, 1, 20_003)[None, 1:-1]) / 2, slice(None))
    assert abs(skew_of(ordered, np.array([[20_001]]), warp.centre, warp.scale)[0] - skew) < 0.015


def test_new_controls_are_standard_normal_at_every_site_and_age(model, held_out):
    z, age = model.z(held_out), held_out.numbers("age")
    for rows in [*(held_out.site.is_in(site) for site in "abcd"), age < 30, age > 65]:
        assert abs(z[rows].mean()) < 0.1
        assert np.abs(z[rows].std(axis=0) - 1).mean() < 0.08
    assert 0.04 < np.mean(np.abs(z) > 1.96) < 0.06


def test_the_warp_straightens_the_ventricles(model, training, held_out):
    assert stats.skew(held_out.region_table()[VENTRICLE]) > 1.5
    assert abs(stats.skew(model.zscores(held_out)[VENTRICLE])) < 0.2
    unwarped = fit(training, warp=False)
    assert (model.log_density(held_out) - unwarped.log_density(held_out))[VENTRICLE].mean() > 0.01


def test_heavy_tails_are_calibrated_but_still_show_an_extreme():
    rng = np.random.default_rng(0)
    training, held_out = (
        Study.build(rng.standard_t(8, (n, 20)), list("abcdefghijklmnopqrst")) for n in (600, 3000)
    )
    model = fit(training)
    assert np.mean(np.abs(model.z(held_out)) > 3.29) < 0.003
    assert (model.z(held_out.with_values(held_out.values * 0 - 5 * held_out.values.std())) < -3.29).all()


@pytest.mark.parametrize("sds", [5, 10])
def test_a_planted_extreme_keeps_its_size_in_normal_data(sds):
    values = np.random.default_rng(0).normal(size=(800, 20))
    study = Study.build(values, list("abcdefghijklmnopqrst"))
    assert -1.2 * sds < np.median(fit(study).z(study.with_values(values * 0 - sds))) < -0.8 * sds


@pytest.mark.parametrize("factor", [0, 10, 1e3, 1e200])
def test_gross_errors_do_not_move_the_fit(model, training, held_out, factor):
    column = training.region_names.index(HIPPOCAMPUS)
    spoilt = fit(changed(training, slice(None, None, 100), column, lambda values: values * factor))
    shift = np.abs(spoilt.z(held_out) - model.z(held_out))[:, column]
    assert shift.mean() < 0.03
    assert shift.max() < 0.2


def test_missing_cells_stay_local(model, training, held_out):
    gappy = fit(changed(training, slice(None, None, 2), 0, lambda values: np.nan))
    assert np.abs(gappy.z(held_out) - model.z(held_out))[:, 1:].mean() < 0.01
    assert 0.9 < gappy.z(held_out)[:, 0].std() < 1.1
    z = model.z(changed(held_out, 3, 5, lambda value: np.nan))
    assert np.argwhere(np.isnan(z)).tolist() == [[3, 5]]


def test_a_site_far_from_the_others_is_not_taken_for_outliers():
    training, held_out = (
        changed(study, study.site.is_in("d"), slice(None), lambda values: values * 3)
        for study in (draw(60, 0), draw(200, 1))
    )
    z = fit(training).z(held_out)
    for site in "ad":
        assert np.abs(z[held_out.site.is_in(site)].mean(axis=0)).mean() < 0.2
        assert 0.85 < z[held_out.site.is_in(site)].std() < 1.15


def test_a_strong_curve_is_followed_closely():
    def sample(seed):
        study, rng = draw(200, seed), np.random.default_rng(seed)
        age = study.numbers("age")[:, None]
        curve = np.log(age) - age / 35 + 0.05 * study.factor("sex").codes[:, None] * np.log(age)
        return study.with_values(curve + 0.01 * rng.normal(size=study.values.shape)), curve

    (training, _), (held_out, curve) = sample(0), sample(1)
    model = fit(training)
    assert np.abs(model.values_at(held_out, 0).to_numpy() - curve).mean() < 0.003
    assert 0.9 < model.z(held_out).std() < 1.1


def test_ages_out_of_range_widen_the_interval_and_are_flagged(model, held_out):
    scans = held_out.take(np.zeros(4, dtype=int)).with_columns(age=np.array([74.0, 83.0, 22.0, 17.0]))
    width = (model.values_at(scans, 1.96) - model.values_at(scans, -1.96))[HIPPOCAMPUS]
    assert width[1] > 1.01 * width[0]
    assert width[3] > 1.05 * width[2]
    assert model.flags(scans)["age_out_of_range"].tolist() == [False, True, False, True]


def test_zero_negative_and_mostly_tied_values_are_fine(training):
    values = training.values - np.median(training.values, axis=0)
    values[:, 0] = np.where(values[:, 0] > np.quantile(values[:, 0], 0.7), values[:, 0], 0.0)
    values[:, 1] = 0.0
    z = fit(training.with_values(values)).z(training.with_values(values))
    assert np.mean(np.abs(z[:, 0]) > 3.29) < 0.05
    assert np.ptp(z[:, 1]) < 1e-6
    assert 0.9 < z[:, 2:].std() < 1.1


def test_copies_of_scans_do_not_count_as_more_people(held_out):
    few = draw(10, 0)
    assert_allclose(
        fit(few.take(np.tile(np.arange(len(few)), 4))).z(held_out), fit(few).z(held_out), atol=0.15
    )


def test_a_new_site_is_wider_until_adapted_and_others_stay():
    model = fit(draw(40, 0, sites="abcdefghijkl"))
    new, old = draw(100, 1, sites="mnopqr"), draw(20, 2)
    adapted = model.adapt(draw(10, 3, sites="mnopqr"))
    assert model.flags(new)["unseen_site"].all()
    assert not adapted.flags(new)["unseen_site"].any()
    assert 0.9 < model.z(new).std() < 1.1
    assert 0.9 < adapted.z(new).std() < 1.1
    assert (adapted.log_density(new) - model.log_density(new)).to_numpy().mean() > 0.04
    assert_allclose(adapted.z(old), model.z(old), atol=1e-12)


@pytest.mark.parametrize("controls", [2, 5, 20])
def test_adapting_carries_its_uncertainty_even_to_an_unusual_site(model, controls):
    z = model.adapt(draw(controls, 3, "mnopqr", site_shift=2)).z(draw(100, 1, "mnopqr", site_shift=2))
    assert 0.9 < z.std() < 1.12


def tilted(study, sds_per_decade):
    """Every region gains this many of its SDs with each ten years of age."""
    years = study.numbers("age")[:, None] - 50
    return study.with_values(study.values * (1 + 0.1 * sds_per_decade * years / 10))


def test_adapting_learns_a_sites_own_age_trend_and_the_file_keeps_it(model, tmp_path):
    new = tilted(draw(400, 1, "m"), -0.4)
    adapted = model.adapt(tilted(draw(200, 3, "m"), -0.4))
    before, after = (np.corrcoef(m.z(new).mean(axis=1), new.numbers("age"))[0, 1] for m in (model, adapted))
    assert before < -0.6 and abs(after) < 0.15
    assert 0.9 < adapted.z(new).std() < 1.1
    neuroharm.save_model(adapted, tmp_path / "model.npz")
    passed_on = neuroharm.load_model(tmp_path / "model.npz", same_sites=["m"]).adapt(draw(20, 4, "n"))
    assert_allclose(passed_on.z(new), adapted.z(new), atol=1e-12)


def test_a_trend_that_is_not_there_costs_little(model, training):
    renamed = [
        study.with_columns(site=Factor.constant("m", len(study)))
        for study in (draw(10, 3, "a", site_scale=0.25), draw(400, 1, "a", site_scale=0.25))
    ]
    known = model.log_density(draw(400, 1, "a", site_scale=0.25)).to_numpy().mean()
    assert model.adapt(renamed[0]).log_density(renamed[1]).to_numpy().mean() > known - 0.08


def test_the_priors_of_trends_follow_the_training_sites():
    study = draw(60, 0, "abcdefghijkl")
    slopes = np.random.default_rng(0).normal(0, 0.3, 12)[study.site.codes, None]
    alike, unlike = (fit(s).norms_[0].priors.trends[:, 0] for s in (study, tilted(study, slopes)))
    assert unlike[0] > 10 * alike[0]
    assert unlike[0] > 5 * unlike[1]


def test_an_adapted_site_is_less_sure_beyond_its_controls_ages(model):
    young = draw(200, 3, "m")
    adapted = model.adapt(young.take(young.numbers("age") < 30))
    scans = young.take(np.zeros(2, dtype=int)).with_columns(age=np.array([26.0, 70.0]))
    at_a = scans.with_columns(site=Factor.constant("a", 2))
    widths = [(adapted.values_at(s, 1.0) - adapted.values_at(s, -1.0))[HIPPOCAMPUS] for s in (scans, at_a)]
    near, far = widths[0] / widths[1]
    assert far > 1.03 * near


@pytest.mark.parametrize("regions", [1, 3])
def test_too_few_regions_to_share_anything_still_adapt(training, regions):
    keep = np.arange(24) < regions
    adapted = fit(training.keep_regions(keep)).adapt(draw(30, 3, "mnop", site_shift=2).keep_regions(keep))
    assert 0.9 < adapted.z(draw(300, 1, "mnop", site_shift=2).keep_regions(keep)).std() < 1.1


def test_one_control_is_too_few_to_adapt_to(model):
    new = draw(20, 1, sites="m")
    with pytest.warns(NeuroharmWarning, match="Site m has one control"):
        adapted = model.adapt(new.take(slice(1)))
    assert adapted.flags(new)["unseen_site"].all()
    assert_allclose(adapted.z(new), model.z(new))
    assert_allclose(adapted.adapt(new).z(new), model.adapt(new).z(new))


def test_any_factor_serves_as_a_covariate_whatever_its_names(training):
    level = np.arange(len(training)) % 3
    values = training.values * (1 + 0.1 * (level == 1))[:, None]

    def z(names):
        scans = training.scan_table(covariates=True).assign(coil=np.array(names)[level])
        study = Study.build(values, training.regions, scans, covariates=["age", "sex", "coil"])
        return fit(study).z(study)

    assert abs(z(["x", "y", "z"])[level == 1].mean()) < 0.05
    assert_allclose(z(["z", "x", "y"]), z(["x", "y", "z"]), atol=1e-8)


def test_one_full_sweep_finishes_a_fit_that_an_ample_sample_began(monkeypatch, held_out):
    training = draw(2500, 0, site_scale=0.25)
    z = fit(training).z(held_out)
    monkeypatch.setattr("neuroharm_plugins.gp.fitting._SAMPLE_SCANS", 10_000)
    assert 0 < np.abs(z - fit(training).z(held_out)).mean() < 0.01


def test_starting_a_large_study_on_a_sample_costs_little(monkeypatch, model, training, held_out):
    monkeypatch.setattr("neuroharm_plugins.gp.fitting._SAMPLE_SCANS", 200)
    z = fit(training).z(held_out)
    assert 0 < np.abs(z - model.z(held_out)).mean() < 0.02
    assert_allclose(fit(training.take(slice(None, None, -1)), device="cpu:0").z(held_out), z, atol=1e-8)


def test_torch_gives_the_same_fit(model, training, held_out):
    assert_allclose(fit(training, device="cpu:0").z(held_out), model.z(held_out), atol=1e-8)


@pytest.mark.parametrize("name", ["gp", "gp-exact"])
@pytest.mark.parametrize("device", ["cuda:99", "quantum"])
def test_an_unavailable_device_is_named(name, device):
    with pytest.raises(UsageError, match=f"device '{device}' cannot be used"):
        neuroharm.create(name, device=device).fit(draw(10, 0))


def test_too_little_to_learn_from_is_refused(training):
    with pytest.raises(DesignError, match="at least 5 controls"):
        fit(training.take(slice(4)))
    with pytest.raises(DesignError, match=f"have a value in {VENTRICLE}"):
        fit(changed(training, slice(2, None), 0, lambda values: np.nan))


def test_harmonizing_evens_out_means_and_spreads_and_keeps_age(model, held_out):
    before, after = np.log(held_out.values), np.log(model.harmonized(held_out))
    for statistic in (np.mean, np.std):
        between = [
            np.std([statistic(values[held_out.site.is_in(site)], axis=0) for site in "abcd"], axis=0).mean()
            for values in (before, after)
        ]
        assert between[1] < 0.5 * between[0]
    slopes = [np.polyfit(held_out.numbers("age"), values, 1)[0] for values in (before, after)]
    assert np.median(np.abs(slopes[1] / slopes[0] - 1)) < 0.1


def test_harmonizing_uses_people_who_were_scanned_at_every_site():
    people, rng = draw(8, 0, sites="a"), np.random.default_rng(0)
    study = people.take(np.tile(np.arange(8), 4)).with_columns(site=Factor.of(np.repeat(list("abcd"), 8)))
    gains = rng.normal(1, 0.03, (4, 24))[study.site.codes] + rng.normal(0, 0.005, study.values.shape)
    study = study.with_values(study.values * gains)
    spreads = [
        np.log(v).reshape(4, 8, 24).std(axis=0).mean() for v in (study.values, fit(study).harmonized(study))
    ]
    assert spreads[1] < 0.4 * spreads[0]
    assert_allclose(fit(study, device="cpu:0").harmonized(study), fit(study).harmonized(study))


def test_harmonizing_says_what_it_cannot_do(model, training):
    with pytest.raises(DesignError, match="no controls from site m"):
        model.transform(draw(5, 1, sites="m"))

    lone = training.take(slice(451))
    with pytest.warns(NeuroharmWarning, match="Site d has one control"):
        assert_allclose(fit(lone).transform(lone).iloc[-1], lone.values[-1])

    stuck = changed(training, training.site.is_in("b"), 0, lambda values: 7.0)
    with pytest.warns(NeuroharmWarning, match=f"constant in {VENTRICLE} at b"):
        harmonized = fit(stuck).transform(stuck)[VENTRICLE]
    assert_allclose(harmonized[stuck.site.is_in("b")], 7.0)

    aliased = training.with_columns(sex=Factor.of(np.where(training.site.is_in("a"), "F", "M")))
    with pytest.raises(DesignError, match=r"aliased .* with sex"):
        fit(aliased).transform(aliased)
