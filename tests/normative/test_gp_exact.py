"""gp-exact against scikit-learn's Gaussian process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import neuroharm
from neuroharm.errors import DesignError
from neuroharm.simulate import Cohort, simulate_study


def draw(n, seed, sites="ab", regions=4, **options):
    return simulate_study([Cohort(site, n) for site in sites], regions=regions, seed=seed, **options)


@pytest.fixture(scope="module")
def model():
    study = draw(50, 0)
    values = study.values.copy()
    values[::7, 1] = np.nan
    return neuroharm.create("gp-exact").fit(study.with_values(values))


def test_z_and_evidence_match_scikit_learn(model):
    held_out = draw(20, 1)
    z = model.z(held_out)
    for region, (mean, lengthscale, signal, noise) in enumerate(model.hyperparameters_.T):
        rows = ~np.isnan(model.targets_[:, region])
        data = model.inputs_[rows], model.targets_[rows, region] - mean
        kernel = signal * RBF(lengthscale) + WhiteKernel(noise)
        peer = GaussianProcessRegressor(kernel, optimizer=None).fit(*data)
        expected, sd = peer.predict(model._inputs(held_out), return_std=True)
        assert_allclose(z[:, region], (model._targets(held_out)[:, region] - mean - expected) / sd, atol=1e-6)
        best = GaussianProcessRegressor(kernel).fit(*data)
        assert best.log_marginal_likelihood_value_ - peer.log_marginal_likelihood_value_ < 2


def test_new_controls_are_about_standard_normal(model):
    """But for the ventricles, whose skew this model cannot follow."""
    assert 0.85 < model.z(draw(150, 1))[:, 2:].std() < 1.2


def test_adapting_learns_the_new_site_and_changes_no_other(model):
    new, old = draw(100, 1, "m", site_shift=2), draw(10, 2)
    adapted = model.adapt(draw(20, 3, "m", site_shift=2))
    assert np.abs(adapted.z(new).mean(axis=0)).mean() < 0.6 * np.abs(model.z(new).mean(axis=0)).mean()
    assert_allclose(adapted.z(old), model.z(old))


@pytest.mark.parametrize(("n", "regions"), [(1001, 2), (900, 100)])
def test_a_large_study_is_refused_and_sent_to_gp(n, regions):
    with pytest.raises(DesignError, match="Use gp,"):
        neuroharm.create("gp-exact").fit(draw(n, 0, regions=regions))
