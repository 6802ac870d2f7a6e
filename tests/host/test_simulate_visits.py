import numpy as np
import pytest

import neuroharm
from neuroharm.errors import UsageError
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame, write_bids

HIPPOCAMPUS, PUTAMEN = "Left-Hippocampus", "Left-Putamen"


def changes(frame):
    """Each later scan's change since the visit before: in years, and in percent."""
    logs = 100 * np.log(frame.loc[:, "Left-Lateral-Ventricle":])
    return logs.assign(years=frame["age"]).groupby(frame["participant_id"]).diff().dropna()


def test_a_seed_gives_the_people_that_the_release_gave():
    frame = simulate_frame([Cohort("a", 3), Cohort("b", 2, Disease("ill", {"Thalamus": -1}, 0.5))], seed=7)
    assert list(frame)[:6] == ["participant_id", "site", "group", "age", "sex", "eTIV"]
    assert frame["Left-Thalamus"].round(3).tolist() == [6472.367, 6698.549, 6028.489, 7094.527, 6115.083]


def test_visits_have_the_planned_intervals_and_drop_out():
    plan = FollowUp(4, interval=(0.1, 10), dropout=0.3)
    frame = simulate_frame([Cohort("a", 3000, follow_up=plan), Cohort("a", 5)], regions=2)
    np.testing.assert_allclose(frame["session_id"].value_counts() / 3000, 0.7 ** np.arange(4), atol=0.03)
    years = changes(frame)["years"]
    np.testing.assert_allclose(years.quantile([0, 0.5, 1]), [0.1, 1, 10], rtol=0.1)


def test_a_planted_rate_is_in_percent_a_year_and_in_its_regions_alone():
    ill = Disease("ill", rates={"Hippocampus": -2.0})
    frame = simulate_frame([Cohort("a", 3000, x, follow_up=FollowUp()) for x in (None, ill)], regions=12)
    sums = changes(frame).groupby(frame["group"]).sum()
    rates = sums[[HIPPOCAMPUS, PUTAMEN]].div(sums["years"], axis=0)
    np.testing.assert_allclose(rates.loc["ill"] - rates.loc["control"], [-2, 0], atol=0.2)


def test_change_grows_with_time_and_with_a_change_of_scanner():
    def variance(**plan):
        frame = simulate_frame([Cohort("a", 1500, follow_up=FollowUp(**plan))], regions=12, site_scale=0)
        return changes(frame)[HIPPOCAMPUS].var()

    soon = variance(interval=(0.05, 0.05))
    assert variance(interval=(8, 8)) > 1.3 * soon
    assert variance(interval=(0.05, 0.05), moved_to="b") > 1.5 * soon


def test_relatives_are_alike():
    frame = simulate_frame([Cohort("a", 2000, ages=(30, 30), family_size=2), Cohort("a", 3)], regions=1)
    assert frame["family_id"].nunique() == 1003
    own = np.log(frame["Left-Lateral-Ventricle"] / frame["eTIV"] ** 1.2).to_numpy()[:2000]
    assert np.corrcoef(own[::2], own[1::2])[0, 1] == pytest.approx(0.5, abs=0.08)


def test_a_tree_of_visits_reads_back(tmp_path):
    plan = FollowUp(3, dropout=0.2, moved_to="b", moved_share=0.5)
    frame = simulate_frame([Cohort("a", 6, follow_up=plan, family_size=2)])
    read = neuroharm.load(write_bids(frame, tmp_path / "study")).to_frame()
    for name in ("participant_id", "session_id", "site", "age", "family_id"):
        assert read[name].tolist() == frame[name].tolist()
    np.testing.assert_allclose(read[HIPPOCAMPUS], frame[HIPPOCAMPUS], atol=0.1)


@pytest.mark.parametrize("plan", [{"visits": 0}, {"interval": (2, 1)}, {"dropout": 30}])
def test_an_impossible_plan_is_refused(plan):
    with pytest.raises(UsageError, match="FollowUp"):
        FollowUp(**plan)
