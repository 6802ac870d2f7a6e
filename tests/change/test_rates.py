import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import neuroharm
from neuroharm.analyses.change.groups import compare_rates
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame, simulate_study
from neuroharm.stats.growth import GrowthDesign, linear_growth
from tests.benchmarks.mixed_bridge import mixed_model, rates_of

HIPPOCAMPUS, PUTAMEN = "Left-Hippocampus", "Left-Putamen"
ILL, WELL = Disease("ill", rates={"Hippocampus": -3.0}), Disease("ill")
QUIET = FollowUp(2, (1, 2), noise=0.02)


def frame_of(*cohorts, regions=12, seed=0):
    return simulate_frame(cohorts, regions=regions, seed=seed)


def outcome(frame):
    result, untested = compare_rates(neuroharm.load(frame))
    table = result.tables.get("change_regions")
    return table and table.frame.set_index("region"), untested, result


def found(table):
    return set(table.index[table["q_value"] <= 0.05])


def test_rates_agree_with_statsmodels():
    plans = (None, FollowUp(3, (0.5, 4), 0.1, rate_sd=1)), (ILL, FollowUp(5, (0.1, 2), 0.3, rate_sd=1))
    study = simulate_study(
        [Cohort(site, 14, who, follow_up=x) for site in "ab" for who, x in plans],
        regions=[HIPPOCAMPUS, PUTAMEN],
    )
    rates = rates_of(study)
    ours = rates.against_controls(~study.is_control)[0]
    for region in range(2):
        theirs, se, _ = mixed_model(rates, region, method=["powell", "lbfgs"])
        assert ours["difference"][region] == pytest.approx(theirs, abs=0.1 * se)
        assert 0.7 < ours["se"][region] / se < 1.5


@settings(max_examples=10)
@given(st.integers(0, 1000), st.floats(0.01, 100), st.floats(-3, 3))
def test_a_rate_follows_the_units_and_a_planted_slope_and_skips_missing_cells(seed, scale, slope):
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(20), 3)
    years, group = (rng.uniform(0.1, 3, (20, 3)) * [0, 1, 1]).cumsum(axis=1).ravel(), person % 2
    columns = np.column_stack([np.ones(60), group])
    design = GrowthDesign(person, person, years, columns, columns, group == 1)
    values = rng.normal(size=20)[person] + 0.3 * rng.normal(size=60)
    gappy = np.where(np.isin(np.arange(60), (0, 4, 5)), np.nan, values)
    cells = np.column_stack([values, scale * (values + slope * years * group), gappy, np.ones(60)])
    plain, moved, partial, constant = linear_growth(cells, design, np.ones((4, 4), dtype=bool)).last.value
    assert moved == pytest.approx(scale * (plain + slope), abs=0.02 * scale)
    kept = ~np.isnan(gappy)
    alone = linear_growth(values[kept, None], design.take(kept), np.ones((4, 1), dtype=bool)).last.value
    assert partial == pytest.approx(alone[0]) and np.isnan(constant)


def test_a_planted_rate_is_found_with_six_controls():
    plan = FollowUp(4, (0.2, 3), 0.2, noise=0.02)
    table, *_ = outcome(
        frame_of(
            Cohort("a", 6, follow_up=FollowUp(2, (2, 4), noise=0.02)), Cohort("a", 40, ILL, follow_up=plan)
        )
    )
    row = table.loc[HIPPOCAMPUS]
    assert found(table) == {HIPPOCAMPUS} and row["ci_low"] < -3 < row["ci_high"]
    assert row["rate"] == pytest.approx(-3.25, abs=0.4) and row["unit"] == "percent per year"


def test_groups_that_differ_in_all_but_their_rate_give_few_findings():
    sick = Disease("ill", {"Hippocampus": -2})
    cohorts = [
        Cohort("a", 40, follow_up=FollowUp(2, (3, 8)), family_size=2),
        Cohort(
            "a", 16, sick, (45, 80), follow_up=FollowUp(4, (0.2, 2), 0.2, noise=0.2, rate_sd=1), family_size=2
        ),
    ]
    studies = [simulate_study(cohorts, regions=20, seed=seed) for seed in range(20)]
    p = np.array([rates_of(study).against_controls(~study.is_control)[0]["p_value"] for study in studies])
    assert 0.015 < np.mean(p <= 0.05) < 0.08 and np.mean(p[:, 8] <= 0.05) < 0.2


def test_relatives_do_not_count_as_independent():
    frame = frame_of(*(Cohort("a", 30, who, follow_up=QUIET) for who in (None, WELL)))
    frame = frame.assign(family_id=frame["participant_id"])
    twins = frame.loc[frame.index.repeat(2)].reset_index(drop=True)
    twins["participant_id"] += np.tile(["a", "b"], len(frame))
    np.testing.assert_allclose(outcome(twins)[0]["se"], outcome(frame)[0]["se"], rtol=0.15)


def test_whole_year_ages_do_not_halve_a_six_month_rate():
    plan = FollowUp(2, (0.5, 0.5), noise=0.01)
    frame = frame_of(*(Cohort("a", 200, who, follow_up=plan) for who in (None, ILL)))
    table, *_ = outcome(frame.assign(age=np.floor(frame["age"])))
    assert table.loc[HIPPOCAMPUS, "difference"] == pytest.approx(-3, abs=0.7)


@pytest.mark.parametrize("step", [0.001, 1])
def test_a_repeat_on_the_same_day_takes_no_time(step):
    frame = frame_of(
        *(Cohort("a", 60, who, follow_up=FollowUp(2, (2, 2), noise=0.02)) for who in (None, ILL))
    )
    frame["age"] = frame["age"] // step * step
    again = frame[frame["session_id"] == "ses-1"].assign(session_id="ses-0")
    again[HIPPOCAMPUS] *= np.random.default_rng(0).normal(1, 0.01, len(again))
    row = outcome(pd.concat([frame, again]))[0].loc[HIPPOCAMPUS]
    assert (row["unit"], row["n"]) == ("percent per year", 60)
    assert row["difference"] == pytest.approx(-3, abs=0.5)


def test_without_any_time_there_is_no_rate_per_year():
    frame = frame_of(
        *(Cohort("a", 60, who, follow_up=FollowUp(2, (2, 2), noise=0.02)) for who in (None, ILL))
    )
    table, _, result = outcome(frame.assign(age=frame.groupby("participant_id")["age"].transform("first")))
    assert set(table["unit"]) == {"percent per visit"} and "no rate per year" in " ".join(result.notes)
    assert table.loc[HIPPOCAMPUS, "difference"] == pytest.approx(-6, abs=1)


def test_a_scanner_that_more_patients_moved_to_is_not_a_disease():
    plans = (None, 0.2), (WELL, 0.8)
    cohorts = (
        Cohort("a", 100, who, follow_up=FollowUp(noise=0.02, moved_to="b", moved_share=x)) for who, x in plans
    )
    frame = frame_of(*cohorts)
    assert not found(outcome(frame)[0]) and len(found(outcome(frame.assign(site="a"))[0])) > 5


@pytest.mark.parametrize(
    ("patients", "why"),
    [
        (Cohort("a", 30, ILL, follow_up=FollowUp(moved_to="b")), "scanner and visit cannot be told apart"),
        (Cohort("b", 30, ILL, follow_up=QUIET), "share a site"),
        (Cohort("a", 3, ILL, follow_up=QUIET), "3 of its people have repeat scans"),
    ],
)
def test_a_group_that_cannot_be_compared_gets_a_reason_and_no_number(patients, why):
    table, untested, result = outcome(frame_of(Cohort("a", 30, follow_up=QUIET), Cohort("b", 20), patients))
    assert table is None and why in untested["ill"]
    assert ("ill" in set(result.tables["change_rates"].frame["group"])) == (why == "share a site")


@pytest.mark.parametrize("at_first", [0, 60])
def test_scans_that_get_worse_in_patients_are_not_a_finding(at_first):
    frame = frame_of(*(Cohort("a", 80, who, follow_up=QUIET) for who in (None, ILL)))
    rng, ill = np.random.default_rng(0), frame["group"] == "ill"
    first = np.repeat(np.tile(rng.normal(150, 20, 80), 2), 2) + at_first * ill
    holes = first + (frame["session_id"] == "ses-2") * (rng.normal(0, 25, len(frame)) + 40 * ill)
    frame[PUTAMEN] *= np.exp(-0.001 * holes)
    assert found(outcome(frame)[0]) == {HIPPOCAMPUS, PUTAMEN}
    table, _, result = outcome(frame.assign(euler=-holes))
    assert found(table) == {HIPPOCAMPUS} and "Euler" in " ".join(result.notes)


def test_a_measure_with_negative_values_keeps_its_units():
    study = simulate_study([Cohort("a", 60, who, follow_up=QUIET) for who in (None, ILL)], regions=12)
    logs = np.log(study.values)
    table = compare_rates(study.with_values(logs - logs.mean(axis=0)))[0].tables["change_regions"].frame
    assert set(table["unit"]) == {"units per year"}
    assert table["difference"][8] == pytest.approx(-0.03, abs=0.008)
