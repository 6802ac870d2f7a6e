import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

import neuroharm
from neuroharm.errors import DataError, DesignError, NeuroharmWarning, UsageError
from neuroharm.plugin import Classifier
from neuroharm.simulate import Cohort, Disease, simulate_frame

FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
DISEASE = Disease("ill", {"Hippocampus": -2.5})


@pytest.fixture(scope="module")
def frame():
    return simulate_frame([Cohort(site, 24, who) for site in "xy" for who in (None, DISEASE)], regions=24)


def pipeline(name):
    return Pipeline([("harmonize", neuroharm.create("sequential")), ("classify", neuroharm.create(name))])


@pytest.mark.parametrize(
    ("name", "method"),
    [("group-sparse", "predict_proba"), ("logistic", "predict_proba"), ("svm", "decision_function")],
)
def test_cross_val_predict_after_a_harmonizer(frame, name, method):
    model = pipeline(name)
    assert is_classifier(model)
    assert hasattr(model, "predict_proba") == (name != "svm")
    scores = cross_val_predict(model, frame, frame.group, cv=FOLDS, method=method)
    assert roc_auc_score(frame.group, scores.reshape(len(frame), -1)[:, -1]) > 0.85


def test_grid_search_selects_the_planted_pair(frame):
    search = GridSearchCV(pipeline("group-sparse"), {"classify__k": [1, 2]}, cv=FOLDS, scoring="roc_auc")
    fitted = search.fit(frame, frame.group).best_estimator_["classify"]
    assert search.best_score_ > 0.85
    assert {"Left-Hippocampus", "Right-Hippocampus"} <= set(np.array(fitted.regions_)[fitted.weights() != 0])
    assert (search.predict(frame) == frame.group).mean() > 0.85


def test_a_study_a_frame_and_an_array_agree(frame):
    regions, y = frame.iloc[:, 6:], frame.group
    expected = (
        neuroharm.create("logistic", C=1).fit(neuroharm.load(frame)).decision_function(frame.iloc[:, ::-1])
    )
    for X in (frame, regions, regions.to_numpy()):
        np.testing.assert_allclose(
            neuroharm.create("logistic", C=1).fit(X, y).decision_function(X), expected, atol=1e-6
        )


def test_mistakes_are_explained(frame):
    model = neuroharm.create("group-sparse", k=1)
    with pytest.raises(UsageError, match="not fitted"):
        model.predict(frame)
    with pytest.raises(DesignError, match="two classes"):
        model.fit(frame, np.arange(len(frame)) % 3)
    with pytest.raises(DataError, match="Left-Putamen"):
        model.fit(frame, frame.group).predict(frame.drop(columns="Left-Putamen"))


def test_a_label_among_the_features_is_refused(frame):
    X = frame.iloc[:, 6:9].set_axis(["a", "b", "c"], axis=1).assign(ill=1 + (frame.group == "ill"))
    with pytest.raises(DataError, match="'ill' of X repeats y"):
        neuroharm.create("svm").fit(X, frame.group)


@pytest.mark.parametrize("with_y", [False, True])
def test_features_follow_one_rule(frame, with_y):
    model, y = neuroharm.create("logistic", C=1), frame.group if with_y else None
    with pytest.warns(NeuroharmWarning, match="not features: MMSE"):
        assert model.fit(frame.assign(MMSE=np.arange(len(frame))), y).regions_ == tuple(frame.columns[6:])
    unnamed = frame.iloc[:, :9].set_axis([*frame.columns[:6], "a", "b", "c"], axis=1)
    assert model.fit(unnamed, y).regions_ == ("a", "b", "c")


def test_every_region_out_of_a_harmonizer_is_a_feature(frame):
    study = neuroharm.load(
        frame.assign(own=frame["Left-Putamen"] ** 2),
        regions=["*Hippocampus", "own"],
        covariates=["age", "sex"],
    )
    harmonized = neuroharm.create("sequential").fit_transform(study)
    assert neuroharm.create("svm").fit(harmonized, frame.group).regions_ == study.region_names


def test_no_region_or_label_is_silently_misread(frame):
    model, values = neuroharm.create("group-sparse", k=1), frame.iloc[:, 6:].to_numpy()
    assert "Left-Putamen" in model.fit(frame.astype({"Left-Putamen": object}), frame.group).regions_
    with pytest.raises(DataError, match=r"text in .*Left-Putamen"):
        model.fit(frame.astype({"Left-Putamen": str}), frame.group)
    with pytest.raises(DataError, match="y has no class"):
        model.fit(frame, frame.group.where(frame.group == "ill"))
    with pytest.raises(DataError, match="24 columns, but"):
        model.fit(values[:, 1:], frame.group).predict(values)


@pytest.mark.parametrize("option", [{"k": 0}, {"solver": "Swap"}])
def test_a_grid_search_cannot_set_a_mistaken_option(frame, option):
    model = neuroharm.create("group-sparse").set_params(k=np.int64(1)).fit(frame, frame.group)
    with pytest.raises(UsageError, match="cannot be"):
        model.set_params(**option).fit(frame, frame.group)


def test_joint_scores_new_scans_after_saving(frame, tmp_path):
    neuroharm.save_model(neuroharm.create("joint", k=1, lam=0.9).fit(frame), tmp_path / "joint.npz")
    new = simulate_frame([Cohort("x", 300), Cohort("x", 300, DISEASE)], regions=24, seed=1)
    scores = neuroharm.load_model(tmp_path / "joint.npz").decision_function(new.drop(columns="group"))
    assert ((scores > 0) == (new.group == "ill")).mean() > 0.8


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(6, 60), st.integers(1, 40), st.floats(0, 4), st.integers(0, 99))
@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("logistic", LogisticRegression(solver="newton-cholesky", tol=1e-12)),
        ("svm", LinearSVC(dual=False, class_weight="balanced", tol=1e-12, max_iter=10_000)),
    ],
)
def test_ridge_paths_agree_with_scikit_learn(name, peer, n, p, shift, seed):
    labels, Cs = np.arange(n) % 3 == 0, [1.0, 0.001, 30.0]
    features, new = np.random.default_rng(seed).standard_normal((2, n, p)) + shift * labels[:, None]
    fitted = neuroharm.create(name).fit_grid([{"C": C} for C in Cs], features, labels, np.arange(p), new)
    for C, scores, weights in zip(Cs, *fitted, strict=True):
        peer.set_params(C=C).fit(features, labels)
        np.testing.assert_allclose(weights, peer.coef_[0], atol=1e-4)
        np.testing.assert_allclose(scores, peer.decision_function(new), atol=1e-3)


@pytest.mark.parametrize("given_as", ["study", "frame", "argument", "repeats"])
def test_tuning_keeps_a_family_in_one_fold(frame, given_as):
    shared = []

    class Watcher(Classifier):
        def settings(self):
            return [{}, {}]

        def learn(self, features, labels, groups):
            self.seen_ = features[:, 0]

        def scores(self, features):
            shared.append(np.isin(features[:, 0], self.seen_).sum())
            return features[:, 0]

    twins = frame.iloc[np.arange(len(frame)).repeat(2)].reset_index(drop=True)
    related = twins.assign(family_id=twins.participant_id, participant_id=[f"p{n}" for n in twins.index])
    arguments = {
        "study": (neuroharm.load(related),),
        "frame": (related, twins.group),
        "argument": (twins.iloc[:, 6:].to_numpy(), twins.group, twins.participant_id),
        "repeats": (twins, twins.group),
    }
    Watcher().fit(*arguments[given_as])
    assert shared == [0] * 6
    Watcher().fit(twins.iloc[:, 6:], twins.group)
    assert min(shared[6:]) > 0


def test_a_saved_joint_holds_nothing_of_a_lone_control(frame, tmp_path):
    def saved(scale):
        alone = frame.iloc[:1].assign(participant_id="alone", site="z")
        alone[frame.columns[6:]] *= scale
        model = neuroharm.create("joint", k=1, lam=0.9, standardize=False).fit(pd.concat([frame, alone]))
        neuroharm.save_model(model, tmp_path / "joint.npz", keep_small_sites=True)
        return neuroharm.load_model(tmp_path / "joint.npz"), alone

    (first, alone), (second, _) = saved(0.9), saved(1.1)
    for name in ("levels_", "centre_", "slopes_", "coef_"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=1e-6, atol=1e-9)
    assert "Site z has offsets that rest on one control" in first.caveats_for(alone)[1]


@pytest.mark.parametrize("with_y", [False, True])
def test_a_producers_headings_are_read_alike_in_fit_and_predict(frame, with_y):
    headings = {"Left-Hippocampus": "FS_L_Hippo_Vol", "Right-Hippocampus": "FS_R_Hippo_Vol"}
    plain = frame[[*frame.columns[:6], *headings]]
    scores = [
        neuroharm.create("logistic", C=1).fit(X, X.group if with_y else None).decision_function(X)
        for X in (plain, plain.rename(columns=headings))
    ]
    np.testing.assert_allclose(*scores)
