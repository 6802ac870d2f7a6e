"""The comparison's numbers, against statsmodels, metafor and planted truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import neuroharm
from neuroharm.analyses.compare.pooling import meta_columns, random_effects
from neuroharm.errors import Caution, DesignError, UsageError
from neuroharm.plugin import Inputs
from neuroharm.simulate import Cohort, Disease, simulate_frame

ILL, OTHER = Disease("ill", {"Hippocampus": -1.0}), Disease("other", {"Putamen": 1.0})
REGIONS = [f"{side}-{name}" for name in ("Hippocampus", "Putamen", "Thalamus") for side in ("Left", "Right")]
REGIONS += ["lh_insula_thickness", "rh_insula_thickness"]


def draw(*cohorts, seed=0):
    return simulate_frame(cohorts, regions=REGIONS, seed=seed)


def compare(frame, contrast=None, flagged=None, **options):
    inputs = Inputs(neuroharm.load(frame), contrast=contrast, flagged=flagged)
    return {
        name: table.frame for name, table in neuroharm.create("compare", **options).run(inputs).tables.items()
    }


@pytest.fixture(scope="module")
def frame():
    sizes = {"a": (60, 20), "b": (15, 45), "c": (25, 25), "d": (9, 6)}
    frame = draw(
        *(
            Cohort(site, n, who)
            for site, own in sizes.items()
            for n, who in zip(own, (None, ILL), strict=True)
        )
    )
    frame.loc[[3, 70, 100], "Left-Hippocampus"] = np.nan
    score = (
        np.random.default_rng(0).normal(size=len(frame))
        + frame["Left-Thalamus"] / frame["Left-Thalamus"].std()
    )
    return frame.assign(score=score.mask(frame.index % 9 == 0))


def outside(frame, region, terms):
    """Thickness takes no head size."""
    covariates = "age + sex" + " + I(eTIV / 1e6)" * ("thickness" not in region)
    return smf.ols(f"Q('{region}') ~ {terms} + {covariates}", frame).fit()


@pytest.mark.parametrize("region", ["Left-Hippocampus", "lh_insula_thickness"])
def test_d_and_its_error_agree_with_statsmodels(frame, region):
    tables = compare(frame, age_trend="linear")
    row, fit = tables["differences"].set_index("region").loc[region], outside(frame, region, "group + site")
    sd, term = np.sqrt(fit.scale), "group[T.ill]"
    assert row.d == pytest.approx(fit.params[term] / sd, abs=1e-8)
    assert row.se == pytest.approx(
        np.hypot(fit.HC3_se[term] / sd, row.d / np.sqrt(2 * fit.df_resid)), abs=1e-8
    )
    means = [
        fit.predict(frame.dropna(subset=region).assign(group=group)).mean() for group in ("control", "ill")
    ]
    assert [row.mean_controls, row["mean"]] == pytest.approx(means)
    assert row.percent_difference == pytest.approx(100 * (means[1] / means[0] - 1))
    assert row.n + row.n_controls == fit.nobs

    for site in tables["differences_sites"].query("region == @region").itertuples():
        fit, total = outside(frame[frame["site"] == site.site], region, "group"), site.n + site.n_controls
        assert total == fit.nobs
        assert site.d == pytest.approx(
            fit.tvalues[term] * total / np.sqrt(site.n * site.n_controls * fit.df_resid)
        )


def test_partial_r_and_interactions_agree_with_statsmodels(frame):
    tables = compare(frame, age_trend="linear", associate=["SCORE"], interactions=["age", "sex"])
    found = tables["associations"].query("region == 'Left-Thalamus'").set_index("group")
    assert list(found.index) == ["all", "control", "ill"]
    for group, row in found.iterrows():
        people = frame if group == "all" else frame[frame["group"] == group]
        fit = outside(people, "Left-Thalamus", "score + site" + " + group" * (group == "all"))
        assert row.r == pytest.approx(
            fit.tvalues["score"] / np.hypot(fit.tvalues["score"], np.sqrt(fit.df_resid))
        )
        assert row.ci_low < row.r < row.ci_high and row.q_value < 0.001 and row.n == fit.nobs
    for row in tables["interactions"].query("region == 'Left-Thalamus'").itertuples():
        fit = outside(frame, "Left-Thalamus", f"site + group * {row.variable}")
        assert row.d == pytest.approx(fit.params.filter(like=":").item() / np.sqrt(fit.scale))


def test_pooling_gives_metafors_values():
    """The expected values are from rma(yi, sei=sei, method="REML") of metafor, with a threshold of 1e-12."""
    d, se = np.array([[-0.9, 0.1, -0.4, 0.6, -0.2, -0.55], [0.3, 0.15, 0.2, 0.4, 0.12, 0.25]])[:, :, None]
    row = meta_columns(d, se, np.zeros(1, dtype=int)).iloc[0]
    found = row[
        ["meta_d", "meta_se", "meta_p_value", "tau2", "i2", "leave_one_out_low", "leave_one_out_high"]
    ]
    expected = [-0.24457602, 0.17055307, 0.15156738, 0.12068571, 75.36232460, -0.33365039, -0.14954088]
    assert found.tolist() == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 9999), st.integers(2, 12), st.sampled_from([0, 0.1, 1]))
def test_tau2_is_a_peak_of_the_restricted_likelihood(seed, n_sites, tau):
    rng = np.random.default_rng(seed)
    variances = rng.uniform(0.01, 0.3, n_sites)
    d = rng.normal(0, np.sqrt(variances + tau**2))
    with_absent = random_effects(np.append(d, np.nan)[:, None], np.append(variances, 1)[:, None])

    def deviance(tau2):
        weights = 1 / (variances + tau2)
        return (
            np.log(weights.sum())
            - np.log(weights).sum()
            + weights @ (d - np.average(d, weights=weights)) ** 2
        )

    (found,) = with_absent.tau2
    nearby = minimize_scalar(deviance, bounds=(0.8 * found, 1.2 * found + 1e-3), method="bounded")
    assert deviance(found) <= nearby.fun + 1e-9


def test_planted_effects_are_found_within_their_measure_and_spread_is_compared_within_sites():
    frame = draw(Cohort("a", 300), Cohort("a", 60, ILL), Cohort("b", 60), Cohort("b", 300, ILL))
    noise = np.random.default_rng(0).normal(size=len(frame))
    frame["Left-Thalamus"] += 2000 * noise * (frame["site"] == "b")
    frame["Right-Thalamus"] = 7000 + 300 * noise * np.where(frame["group"] == "ill", 2, 1)
    rows = compare(frame)["differences"].set_index("region")
    assert set(rows.index[rows["q_value"] < 0.01]) == {"Left-Hippocampus", "Right-Hippocampus"}
    assert rows.loc["Left-Hippocampus", "d"] == pytest.approx(-1, abs=0.25)
    assert rows.loc[["Left-Thalamus", "Right-Thalamus"], "sd_ratio"].tolist() == pytest.approx(
        [1, 2], rel=0.15
    )
    thickness = rows[rows["measure"] == "thickness"]
    assert thickness["q_value"].max() == thickness["p_value"].max()


def test_null_studies_confounded_with_site_rarely_have_a_discovery():
    nothing, hits = Disease("ill", {}), []
    for seed in range(40):
        frame = draw(
            Cohort("a", 60, ages=(20, 50)),
            Cohort("a", 15, nothing, (35, 75)),
            Cohort("b", 15),
            Cohort("b", 60, nothing, (45, 75)),
            seed=seed,
        )
        rng = np.random.default_rng(seed)
        frame[REGIONS] *= (
            1 + 0.1 * rng.normal(size=frame[REGIONS].shape) * (frame[["site"]] == "b").to_numpy()
        )
        frame["score"] = rng.normal(frame["age"] ** 2 / 1000 + (frame["site"] == "b"))
        tables = compare(frame, associate=["score"], interactions=["age"])
        hits.append(
            [
                (tables[name]["p_value"] < 0.05).mean()
                for name in ("differences", "associations", "interactions")
            ]
        )
    assert (np.mean(hits, axis=0) < 0.085).all()


def test_two_diseases_are_compared_through_their_own_controls():
    frame = draw(
        Cohort("a", 150),
        Cohort("a", 150, ILL),
        Cohort("b", 150),
        Cohort("b", 150, OTHER),
        Cohort("c", 9, ILL),
    )
    rows = compare(frame)["differences"].set_index(["group", "region"])
    assert list(rows.index.unique("group")) == ["other vs ill", "ill", "other"]
    assert rows.loc["other vs ill", "d"][
        ["Left-Hippocampus", "Left-Putamen", "Left-Thalamus"]
    ].tolist() == pytest.approx([1, 1, 0], abs=0.4)
    assert rows.loc[("ill", "Left-Putamen"), ["n", "n_controls"]].tolist() == [150, 150]
    reversed_rows = compare(frame, ("other", "ill"))["differences"].query("group == 'ill vs other'")
    np.testing.assert_allclose(reversed_rows["d"], -rows.loc["other vs ill", "d"])


def test_repeat_scans_and_relatives_do_not_sharpen_the_tests(frame):
    once = compare(frame)
    twice = pd.concat([frame.assign(session_id="1"), frame.assign(session_id="2")], ignore_index=True)
    pd.testing.assert_frame_equal(compare(twice)["differences"], once["differences"])
    twins = twice.assign(
        family_id=twice["participant_id"], participant_id=twice["participant_id"] + "x" + twice["session_id"]
    )
    related = compare(twins.drop(columns="session_id"))
    for name in ("differences", "differences_sites"):
        assert (related[name]["se"] / once[name]["se"]).median() == pytest.approx(1, abs=0.12)


def test_a_finding_that_rests_on_flagged_scans_is_shown_to(frame):
    is_bad = ((frame["group"] == "ill") & (frame.index % 3 == 0)).to_numpy()
    spoilt = frame.assign(
        qc=np.where(is_bad, "fail", "pass"), **{"Right-Putamen": frame["Right-Putamen"] - 2500 * is_bad}
    )
    by_rule, by_audit = (
        compare(spoilt, flag=["qc=fail"])["differences"],
        compare(spoilt, flagged=is_bad)["differences"],
    )
    pd.testing.assert_frame_equal(by_rule, by_audit)
    rows = by_rule.set_index("region")
    assert rows.loc["Right-Putamen", "q_value"] < 0.01 < rows.loc["Right-Putamen", "q_unflagged"]
    assert rows.loc["Left-Hippocampus", "q_unflagged"] < 0.01


def test_what_cannot_be_answered_is_refused(frame):
    with pytest.raises(DesignError, match="cannot be told from one between sites"):
        compare(draw(Cohort("a", 30), Cohort("b", 30, ILL)))
    with pytest.raises(UsageError, match="Did you mean 'score'"):
        compare(frame, associate=["scor"])
    with pytest.raises(UsageError, match="needs numbers, and sex has"):
        compare(frame, associate=["sex"])
    with pytest.raises(UsageError, match="takes covariates"):
        compare(frame, interactions=["score"])
    assert list(compare(frame[frame["group"] == "control"], associate=["age"])) == [
        "associations",
        "association_points",
    ]


def test_a_slipped_decimal_point_hides_no_effect_and_is_named(frame):
    slipped, blank = frame.copy(), frame.copy()
    slipped.loc[3, "Right-Hippocampus"] *= 10
    blank.loc[3, "Right-Hippocampus"] = np.nan
    result = neuroharm.create("compare").run(Inputs(neuroharm.load(slipped)))
    pd.testing.assert_frame_equal(result.tables["differences"].frame, compare(blank)["differences"])
    assert [(entry.participant_id, entry.region) for entry in result.exclusions] == [
        (frame["participant_id"][3], "Right-Hippocampus")
    ]
    assert "1 value" in result.notes[0]


def test_each_sample_of_an_association_is_named_for_who_is_in_it(frame):
    only_ill = frame.assign(score=frame["score"].where(frame["group"] == "ill"))
    assert set(compare(only_ill, associate=["score"])["associations"]["group"]) == {"ill"}
    leukaemia = compare(frame.replace({"group": {"ill": "all"}}), associate=["score"])["associations"]
    assert set(leukaemia["group"]) == {"all", "control", "group all"}


def test_the_euler_number_is_not_adjusted_for_itself(frame):
    rows = compare(frame.assign(euler=(20 * frame["score"] - 400).round()), associate=["euler"])[
        "associations"
    ]
    assert (rows.query("region == 'Left-Thalamus'")["q_value"] < 0.01).tolist() == [True] * 3


def test_an_interaction_with_head_size_is_not_its_main_effect(frame):
    region = "lh_insula_thickness"
    sloped = frame.assign(**{region: frame[region] + frame["eTIV"] / 2e6})
    rows = compare(sloped, age_trend="linear", interactions=["eTIV"])["interactions"].set_index("region")
    for name in (region, "Left-Thalamus"):
        fit = smf.ols(f"Q('{name}') ~ site + age + sex + group * I(eTIV / 1e6)", sloped).fit()
        assert 1e6 * rows.loc[name, "d"] == pytest.approx(fit.params.filter(like=":").item() / fit.scale**0.5)


def test_controls_that_are_only_assumed_are_said_to_be(frame):
    def cautions(**options):
        stated, unsaid = frame[10:], frame[:10].drop(columns="group")
        study = neuroharm.load(stated, add_input=unsaid, **options)
        return [n for n in neuroharm.create("compare").run(Inputs(study)).notes if isinstance(n, Caution)]

    assert "counts 10 people as controls only because" in cautions()[0]
    assert not cautions(all_controls=True)
