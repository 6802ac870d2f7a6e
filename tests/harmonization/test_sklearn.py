"""Harmonizers as scikit-learn transformers of DataFrames."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neuroharm
from neuroharm.errors import UsageError
from neuroharm.simulate import Cohort, Disease, simulate_frame

pytestmark = pytest.mark.filterwarnings("ignore::neuroharm.errors.NeuroharmWarning")
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


@pytest.fixture(scope="module")
def frame():
    disease = Disease("patient", {"Hippocampus": -3.0})
    cohorts = [Cohort(site, 30, group) for site in "ab" for group in (None, disease)]
    frame = simulate_frame(cohorts, regions=12, site_shift=2.0).sample(frac=1, random_state=0)
    return frame.set_axis([f"scan {row}" for row in frame.index])


def pipeline(harmonizer):
    return make_pipeline(harmonizer, StandardScaler(), LogisticRegression())


@pytest.mark.parametrize("name", ["sequential", "combat", "gp", "none"])
def test_cross_val_predict_equals_the_loop_and_ignores_held_out_labels(frame, name):
    model, labels = pipeline(neuroharm.create(name)), frame["group"]
    predicted = cross_val_predict(model, frame, labels, cv=FOLDS, method="decision_function")
    assert np.mean((predicted > 0) == (labels == "patient")) > 0.75
    train, test = next(FOLDS.split(frame, labels))
    fitted = clone(model).fit(frame.iloc[train], labels.iloc[train])
    np.testing.assert_allclose(
        fitted.decision_function(frame.iloc[test].drop(columns="group")), predicted[test]
    )


def test_grid_search_tunes_a_harmonizers_options(frame):
    grid = {"combat__mean_only": [False, True], "combat__smooth_age": [False, True]}
    search = GridSearchCV(
        pipeline(neuroharm.create("combat")), grid, cv=FOLDS, scoring="neg_log_loss", error_score="raise"
    )
    scores = search.fit(frame, frame["group"]).cv_results_["mean_test_score"]
    assert len(set(scores)) == 4
    assert search.best_estimator_["combat"].mean_only == search.best_params_["combat__mean_only"]


def test_names_and_index_travel_through_set_output(frame):
    combat = neuroharm.create("combat")
    with pytest.raises(NotFittedError):
        combat.get_feature_names_out()
    steps = make_pipeline(combat, StandardScaler()).set_output(transform="pandas")
    output = steps.fit_transform(frame)
    assert list(output) == list(steps.get_feature_names_out()) == list(frame)[6:]
    pd.testing.assert_index_equal(output.index, frame.index)
    pd.testing.assert_frame_equal(output, steps.transform(frame))


def test_a_protected_diagnosis_cannot_feed_a_classifier(frame):
    with pytest.raises(UsageError, match="leak"):
        pipeline(neuroharm.create("combat", protect_diagnosis=True)).fit(frame, frame["group"])


def test_an_array_is_refused(frame):
    with pytest.raises(UsageError, match="named columns"):
        neuroharm.create("sequential").fit(frame.iloc[:, 6:].to_numpy())
