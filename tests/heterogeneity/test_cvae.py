import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import roc_auc_score

import neuroharm
from neuroharm.errors import DataError, DesignError, UsageError
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.simulate.images import Lesion, simulate_images
from neuroharm.stats.folds import deal_folds
from neuroharm.study import Study, VoxelGrid
from neuroharm_plugins.cvae.deviance import noise_variance
from neuroharm_plugins.cvae.likelihoods import Bernoulli
from neuroharm_plugins.cvae.skew import Unskew


def people(*cohorts, seed):
    return simulate_study(cohorts, regions=32, site_shift=1.0, seed=seed)


@pytest.fixture(scope="module")
def training():
    return people(*(Cohort(site, 120) for site in "abc"), seed=0)


@pytest.fixture(scope="module")
def model(training):
    return neuroharm.create("cvae").fit(training)


def test_new_controls_are_standard_normal_at_every_age(model):
    new = people(*(Cohort(site, 150) for site in "abc"), seed=1)
    z = model.z(new)
    assert 0.9 < z.std() < 1.1
    assert np.abs(z[new.numbers("age") > 60].mean(axis=0)).max() < 0.4


def test_held_out_abide_controls_are_calibrated(shared_data):
    controls = neuroharm.load(shared_data / "tidy" / "abide1.tsv").controls()
    held_out = deal_folds(controls.family, controls.site.codes, 4, np.random.default_rng(0)) == 0
    z = neuroharm.create("cvae").fit(controls.take(~held_out)).z(controls.take(held_out))
    assert 0.9 < np.nanstd(z) < 1.1


def test_asymmetry_within_the_normal_range_is_seen_better_than_by_gp(training, model):
    lopsided = Disease("lopsided", {"Left-Hippocampus": -1, "Right-Hippocampus": 1})
    new = people(Cohort("a", 300), Cohort("a", 300, lopsided), seed=2)
    gp, cvae = (
        fitted.zscores(new).filter(like="Hippocampus").abs().max(axis=1)
        for fitted in (neuroharm.create("gp").fit(training), model)
    )
    kept = new.is_control | (gp < 1.96)
    gp_auc, cvae_auc = (roc_auc_score(~new.is_control[kept], score[kept]) for score in (gp, cvae))
    assert cvae_auc > gp_auc + 0.05


def test_adapting_removes_a_new_sites_offsets_and_changes_no_other(model, training):
    controls, new = (people(Cohort("far", n), seed=n) for n in (40, 200))
    adapted = model.adapt(controls)
    before, after = (np.abs(m.z(new).mean(axis=0)).mean() for m in (model, adapted))
    assert after < 0.25 and before > 2 * after
    assert_allclose(adapted.z(training), model.z(training), atol=1e-5)


def test_a_site_of_one_person_is_not_stored(model):
    assert model.adapt(people(Cohort("lone", 1), Cohort("pair", 2), seed=0)).sites_ == ("a", "b", "c", "pair")


def test_awkward_training_regions_give_finite_z():
    study = people(Cohort("a", 19), Cohort("b", 1), seed=0)
    values = study.values.copy()
    values[:, 0], values[:5, 1], values[7] = 5.0, np.nan, np.nan
    z = neuroharm.create("cvae").fit(study.with_values(values)).z(people(Cohort("a", 50), seed=1))
    assert np.isfinite(z).all() and 0.6 < z[:, 3:].std() < 1.6
    values[3:, 2] = np.nan
    with pytest.raises(DesignError, match=study.region_names[2]):
        neuroharm.create("cvae").fit(study.with_values(values))


def test_a_missing_cell_stays_local(model):
    new = people(Cohort("a", 200), seed=3)
    values = new.values.copy()
    values[:, 0] = np.nan
    z = model.z(new.with_values(values))
    assert np.isnan(z[:, 0]).all() and 0.85 < z[:, 1:].std() < 1.15


def test_one_failed_scan_among_the_held_back_barely_changes_the_scale():
    fitted, held_back = np.random.default_rng(0).standard_normal((2, 60, 50))
    spoiled = held_back * np.where(np.arange(60) == 0, 10, 1)[:, None]
    assert noise_variance(fitted, spoiled).mean() < 1.2 * noise_variance(fitted, held_back).mean()


def test_training_stops_early_and_keeps_the_best_epoch(model, training):
    best = model.losses_[:, 1].argmin() + 1
    assert len(model.losses_) == best + model.patience < model.epochs
    assert_array_equal(
        neuroharm.create("cvae", epochs=int(best)).fit(training).z(training), model.z(training)
    )


def test_the_seed_matters_and_torchs_own_is_left_alone(model, training):
    state = torch.get_rng_state()
    assert not np.allclose(neuroharm.create("cvae", seed=1).fit(training).z(training), model.z(training))
    assert torch.equal(state, torch.get_rng_state())


def test_the_bernoulli_scale_is_the_fisher_hotelling_rao_distance():
    p, q = np.random.default_rng(0).random((2, 50))
    distance = 2 * np.arccos(np.sqrt(p * q) + np.sqrt((1 - p) * (1 - q)))
    assert_allclose(np.abs(Bernoulli().link(p) - Bernoulli().link(q)), distance, atol=1e-9)


def test_skewed_regions_get_scipys_power_transform():
    residuals = stats.zscore(np.random.default_rng(0).lognormal(0, 0.4, (2000, 1)))
    unskew = Unskew.fit(residuals)
    assert unskew.power[0] == pytest.approx(stats.yeojohnson_normmax(residuals[:, 0]), abs=0.15)
    assert_allclose(unskew(residuals), stats.zscore(stats.yeojohnson(residuals, unskew.power[0])))


def test_the_2d_network_reconstructs_through_its_latent_code():
    rng = np.random.default_rng(0)
    x, y = np.indices((11, 13)).reshape(2, 1, -1)
    blobs = np.exp(-((x - rng.uniform(2, 8, (400, 1))) ** 2 + (y - rng.uniform(2, 10, (400, 1))) ** 2) / 6)
    study = Study.build(blobs, VoxelGrid(np.ones((11, 13), bool)))
    model = neuroharm.create("cvae", epochs=25, width=8, batch_size=32, learning_rate=3e-3).fit(study)
    assert (model.likelihood_, model.latent_) == ("bernoulli", 8)
    assert model.noise_.mean() < 0.5 * Bernoulli().link(blobs).var(axis=0).mean()
    with pytest.raises(DataError, match="likelihood=gaussian"):
        model.z(study.with_values(2 * blobs))


@pytest.mark.parametrize("likelihood", ["bernoulli", "gaussian"])
def test_the_3d_network_finds_a_lesion_and_survives_saving(likelihood, tmp_path):
    lesion = Lesion(radius_mm=20)
    cohorts = [Cohort("a", 30), Cohort("b", 30), Cohort("b", 10, Disease("patient", {}))]
    study = simulate_images(cohorts, voxel_mm=14, lesion=lesion)
    patients, inside = study.take(~study.is_control), lesion.voxels(study.grid)
    model = neuroharm.create("cvae", likelihood=likelihood, epochs=5, width=4).fit(study)
    z = model.z(patients)
    assert inside[np.argsort(z.mean(axis=0))[: inside.sum()]].all()
    neuroharm.save_model(model, tmp_path / "model.npz")
    assert_array_equal(neuroharm.load_model(tmp_path / "model.npz").z(patients), z)


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_an_unavailable_device_gets_a_clear_error(training, device):
    with pytest.raises(UsageError, match="cannot be used here"):
        neuroharm.create("cvae", device=device).fit(training)


def test_too_few_controls():
    with pytest.raises(DesignError, match="at least 10 unrelated controls"):
        neuroharm.create("cvae").fit(people(Cohort("a", 6), seed=0))
