"""Plugins keep scikit-learn's protocol without its base classes. Its own classes are the standard."""

import numpy as np
import pytest
from sklearn import base, config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

import neuroharm
from neuroharm.plugin import estimator
from neuroharm.simulate import Cohort, Disease, simulate_frame


class Options:
    def __init__(self, inner=None, sizes=(1, 2), depth=3):
        self.inner, self.sizes, self.depth = inner, sizes, depth


def pair(ours=estimator.Estimator, *theirs):
    bases = (ours,), (*theirs, base.BaseEstimator)
    return [type("Model", (Options, *own), {})(Ridge(alpha=2.0), [5]) for own in bases]


def test_options_are_read_set_and_shown_as_by_scikit_learn():
    ours, theirs = pair()
    inner = Ridge()
    for model in (ours, theirs):
        assert model.set_params(inner__alpha=7.0, inner=inner, depth=4) is model
        with pytest.raises(ValueError, match="Invalid parameter 'width'"):
            model.set_params(width=1)
    assert ours.get_params() == theirs.get_params() and inner.alpha == 7.0
    assert ours.get_params(deep=False) == theirs.get_params(deep=False)
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize("clone", [estimator.clone, base.clone])
def test_a_clone_shares_and_has_learnt_nothing(clone):
    model, _ = pair()
    model.learnt_ = model.inner.fit([[0], [1]], [0, 1])
    fresh = clone(model)
    assert repr(fresh) == repr(model) and fresh.sizes is not model.sizes
    assert not hasattr(fresh, "learnt_") and not hasattr(fresh.inner, "coef_")


@pytest.mark.parametrize("name", ["ClassifierMixin", "TransformerMixin"])
def test_tags_are_those_of_scikit_learns_own_classes(name):
    ours, theirs = pair(getattr(estimator, name), getattr(base, name))
    assert get_tags(ours) == get_tags(theirs)


def test_a_pipeline_works_with_metadata_routing():
    cohorts = [Cohort("a", 20, disease) for disease in (None, Disease("ill", {"Caudate": -1.5}))]
    frame, folds, pairs = simulate_frame(cohorts, regions=8), GroupKFold(2), np.arange(40) // 2
    model = make_pipeline(neuroharm.create("sequential"), neuroharm.create("logistic"))
    options = {"X": frame, "y": frame["group"], "cv": folds, "error_score": "raise"}
    plain = cross_val_score(model, **options, groups=pairs, params={"logistic__families": pairs})
    with config_context(enable_metadata_routing=True):
        assert len(cross_val_score(model, **options, params={"groups": pairs})) == 2
        model[-1].set_fit_request(families=True)
        routed = cross_val_score(model, **options, params={"groups": pairs, "families": pairs})
    np.testing.assert_array_equal(routed, plain)
