import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import t as student

import neuroharm
from neuroharm.errors import DesignError, NeuroharmWarning
from neuroharm.plugin import NormativeModel
from neuroharm.plugin.linear import Design
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame
from neuroharm.stats.change import ChangeProcess, Timeline
from neuroharm.stats.tails import Tails

HIPPOCAMPUS, REGIONS = "Left-Hippocampus", 12
PLAN = FollowUp(4, interval=(1 / 12, 10), drift=0.5, drift_years=4)


def frame_of(n, plan=PLAN, site="a", disease=None, seed=0, **options):
    cohort = Cohort(site, n, disease, ages=(25, 50), follow_up=plan)
    return simulate_frame([cohort], regions=REGIONS, seed=seed, **options)


def gp(frame):
    return neuroharm.create("gp").fit(frame)


def sd(scores):
    return np.nanstd(np.asarray(scores))


@pytest.fixture(scope="module")
def model():
    return gp(frame_of(250))


@pytest.fixture(scope="module")
def newcomers():
    frame = frame_of(500, seed=1)
    return frame[frame["age"] < 75]


def process_of(sizes):
    return ChangeProcess(np.array([sizes]), np.empty(0, dtype=int), np.zeros((1, 2)), np.zeros((1, 2, 2)))


def timeline(years, site=0):
    zeros = np.zeros(len(years))
    return Timeline(zeros.astype(int), np.array(years, dtype=float), zeros, zeros.astype(int) + site, zeros)


def test_two_visits_give_the_textbook_score():
    process = process_of([0.1, 0.1, 0.1, 0.05, 0.2, 0.1])
    (r,), (mean, spread) = (
        process.correlation(2.0),
        process.forecast(np.array([[1.5], [0.0]]), timeline([0, 2])),
    )
    assert r == pytest.approx(np.exp(-0.1 - 0.05 * (1 - np.exp(-2)) - 0.2 * (1 - np.exp(-1 / 3)) - 0.004))
    np.testing.assert_allclose([mean[:, 0], spread[:, 0]], [[np.nan, 1.5 * r], [np.nan, np.sqrt(1 - r**2)]])


@given(st.lists(st.tuples(st.floats(0, 12), st.floats(-4, 4), st.booleans()), min_size=2, max_size=7))
def test_a_forecast_is_the_normal_distribution_given_the_visits_that_were_seen(visits):
    gaps, z, missing = map(np.array, zip(*visits, strict=True))
    years, process = np.cumsum(gaps) - gaps[0], process_of([0.05, 0.1, 0.1, 0.1, 0.3, 0.2])
    mean, spread = process.forecast(np.where(missing, np.nan, z)[:, None], timeline(years))
    seen = np.flatnonzero(~missing[:-1])
    if not len(seen):
        assert np.isnan(mean[-1, 0])
        return
    joint = np.array([[process.correlation(abs(a - b))[0] for a in years] for b in years])
    np.fill_diagonal(joint, 1.0)
    weights = np.linalg.solve(joint[np.ix_(seen, seen)], joint[seen, -1])
    assert mean[-1, 0] == pytest.approx(weights @ z[seen], abs=1e-9)
    assert spread[-1, 0] ** 2 == pytest.approx(1 - weights @ joint[seen, -1])


@pytest.mark.parametrize("freedom", [4, 8, 1000])
def test_heavy_tails_come_out_normal(freedom):
    scores = 1.7 * student.rvs(freedom, size=50_000, random_state=0)
    tails = Tails.of(scores)
    assert np.mean(np.abs(tails.z(scores)) > 1.96) == pytest.approx(0.05, abs=0.004)
    assert np.mean(np.abs(tails.z(scores)) > 3.29) == pytest.approx(0.001, abs=0.0008)
    assert tails.z(np.array(tails.score_at(1.96))) == pytest.approx(1.96)


def test_scores_are_calibrated_at_every_interval_and_visit(model, newcomers):
    scores, gap = model.change_scores(newcomers), newcomers.groupby("participant_id")["age"].diff()
    assert scores.index.equals(newcomers.index) and list(scores) == list(model.zscores(newcomers))
    assert scores[gap.isna()].isna().all(axis=None) and scores[gap.notna()].notna().all(axis=None)
    for split in (pd.cut(gap, [0, 0.3, 1, 3, 10]), newcomers["session_id"].where(gap.notna())):
        assert all(0.92 < sd(own) < 1.08 for _, own in scores.groupby(split, observed=True))
    assert 0.92 < sd(model.change_scores(newcomers, conditional=True)) < 1.08
    assert 0.02 < np.mean(model.change_abnormality(newcomers)["p_value"].dropna() <= 0.05) < 0.09


def test_a_loss_that_z_misses_is_caught(model):
    frame = frame_of(100, FollowUp(2, (1, 1), drift=0.5, drift_years=4), seed=2)
    later = frame["session_id"] == "ses-2"
    frame.loc[later, HIPPOCAMPUS] *= 0.85
    assert np.mean(model.zscores(frame)[HIPPOCAMPUS][later] < -1.96) < 0.6
    assert np.mean(model.change_scores(frame)[HIPPOCAMPUS][later] < -1.96) > 0.8


def test_a_score_depends_on_neither_other_people_nor_later_visits_nor_the_order_of_rows(model, newcomers):
    few = newcomers[:40]
    part = few[(few["session_id"] != "ses-4") & (few["participant_id"] < "sub-0004")].sample(
        frac=1, random_state=0
    )
    pd.testing.assert_frame_equal(model.change_scores(part), model.change_scores(few).loc[part.index])


def test_a_saved_model_gives_the_same_scores(model, newcomers, tmp_path):
    neuroharm.save_model(model, tmp_path / "model.npz")
    loaded, few = neuroharm.load_model(tmp_path / "model.npz", same_sites=["a"]), newcomers[:40]
    pd.testing.assert_frame_equal(loaded.change_scores(few), model.change_scores(few))
    pd.testing.assert_frame_equal(loaded.change_abnormality(few), model.change_abnormality(few))


def test_one_failed_segmentation_does_not_blunt_a_region():
    frame, test = frame_of(30, FollowUp()), frame_of(200, FollowUp(), seed=1)
    spoilt = frame.copy()
    spoilt.loc[1, HIPPOCAMPUS] *= 0.3
    assert sd(gp(spoilt).change_scores(test)[HIPPOCAMPUS]) > 0.75 * sd(
        gp(frame).change_scores(test)[HIPPOCAMPUS]
    )


def test_a_model_without_repeat_scans_says_so_and_learns_from_a_clinic():
    base, noisy = gp(frame_of(200, None)), FollowUp(noise=0.3)
    visits = frame_of(300, noisy, "clinic", seed=2)
    with pytest.raises(DesignError, match=r"learnt nothing about change. No control has a repeat scan"):
        base.change_scores(visits)
    assert 0.9 < sd(base.adapt(frame_of(40, noisy, "clinic", seed=1)).change_scores(visits)) < 1.1


def test_the_shipped_norms_learn_change_from_a_clinic():
    controls, visits = (frame_of(n, FollowUp(), "clinic", seed=n) for n in (40, 200))
    norms = neuroharm.load_model("lifespan")
    with pytest.raises(DesignError, match="learnt nothing about change"):
        norms.change_scores(visits)
    adapted = norms.adapt(controls)
    scores = adapted.change_scores(visits)
    assert list(scores) == list(adapted.zscores(visits)) and 0.88 < sd(scores) < 1.12


def test_adapting_to_a_noisy_site_changes_nothing_at_the_others(model, newcomers):
    adapted = model.adapt(frame_of(40, FollowUp(noise=0.4), "clinic", seed=3))
    both = pd.concat(
        [newcomers[:40], frame_of(200, FollowUp(noise=0.4), "clinic", seed=4)[40:]], ignore_index=True
    )
    scores = adapted.change_scores(both)
    pd.testing.assert_frame_equal(scores[:40], model.change_scores(newcomers[:40]))
    assert 0.88 < sd(scores[40:]) < 1.12


class Plain(NormativeModel):
    """It knows nothing of sites."""

    def learn(self, study):
        self.design_ = Design.of(study)
        self.fit_ = self.design_.fit(study)

    def standardize(self, study):
        return self.fit_.standardized(study.values, self.design_.matrix(study))


def test_a_scanners_offset_is_estimated_from_the_controls_who_moved_for_any_model():
    plan = FollowUp(moved_to="b", moved_share=0.4)
    model, visits = Plain().fit(frame_of(200, plan, site_scale=0)), frame_of(600, plan, seed=1, site_scale=0)
    moved, step = visits["site"] == "b", model.zscores(visits).groupby(visits["participant_id"]).diff()
    assert step[moved].mean().abs().max() > 0.7
    assert model.change_scores(visits)[moved].mean().abs().max() < 0.35
    assert 0.9 < sd(model.change_scores(visits)[moved]) < 1.1


def test_a_move_that_no_control_made_widens_the_score():
    cohorts = [Cohort("a", 150, follow_up=FollowUp()), Cohort("b", 30)]
    model = gp(simulate_frame(cohorts, regions=REGIONS))
    for site in ("b", "never seen"):
        visits = frame_of(200, FollowUp(moved_to=site, moved_share=0.5), seed=1)
        change, later = model.change(visits), (visits["session_id"] == "ses-2").to_numpy()
        width, moved = (change.high - change.low).mean(axis=1), (visits["site"] == site).to_numpy()
        assert width[moved].min() > 1.2 * width[later & ~moved].max()
        assert 0.7 < sd(change.z[moved]) < 1.1


def test_controls_who_all_changed_scanner_teach_nothing():
    visits = frame_of(40, FollowUp(moved_to="b"))
    with pytest.raises(DesignError, match="Scanner and visit cannot be told apart"):
        gp(visits).change_scores(visits)


@pytest.mark.parametrize("ages", ["whole years", "the first visit's"])
def test_coarse_and_unknown_intervals_are_scored_and_calibrated(ages):
    def coarse(frame):
        first = frame.groupby("participant_id")["age"].transform("first")
        return frame.assign(age=np.floor(frame["age"]) if ages == "whole years" else first)

    plan = FollowUp(3, (0.1, 4), drift=0.5, drift_years=3)
    visits = coarse(frame_of(500, plan, seed=1))
    scores = gp(coarse(frame_of(150, plan))).change_scores(visits)
    tied = visits.groupby("participant_id")["age"].diff() == 0
    assert tied.sum() > 200 and scores[tied].notna().all(axis=None)
    assert 0.92 < sd(scores[tied]) < 1.08 and 0.92 < sd(scores) < 1.08


def test_dates_give_the_interval_where_ages_are_coarse(model, newcomers):
    few = newcomers[:80]
    first = few.groupby("participant_id")["age"].transform("first")
    dates = pd.Timestamp("1990-01-01") + pd.to_timedelta(((few["age"] - first) * 365.25).round(), "D")
    by_age, by_date = (
        model.change(few),
        model.change(few.assign(age=few["age"] // 1, acq_time=dates.dt.strftime("%Y-%m-%d"))),
    )
    np.testing.assert_allclose(by_date.high - by_date.low, by_age.high - by_age.low, rtol=0.01)


def test_an_interval_far_beyond_the_controls_is_flagged():
    with pytest.warns(NeuroharmWarning, match="For 3 scans, .* extrapolated"):
        gp(frame_of(60, FollowUp(2, (1, 1.2)))).change_scores(frame_of(3, FollowUp(2, (6, 6)), seed=1))


def test_scans_in_no_known_order_get_no_score(model):
    visits = frame_of(3, FollowUp(), disease=Disease("ill"), seed=1)
    visits["session_id"] = ["north", "south"] * 3
    visits.loc[1, "age"] = visits.loc[0, "age"]
    with pytest.warns(NeuroharmWarning, match="No change scores for 1 person"):
        assert model.change_scores(visits)[HIPPOCAMPUS].notna().tolist() == [0, 0, 0, 1, 0, 1]
    with pytest.raises(DesignError, match="--session-order"):
        model.change_scores(visits[:2])
