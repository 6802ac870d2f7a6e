import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, compare_zscores, heterogeneity
from neuroharm.analyses.heterogeneity.permutation import comparison
from neuroharm.errors import DesignError, PluginError, UsageError
from neuroharm.execution import Context
from neuroharm.plugin import Metric, NormativeModel
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.simulate.images import Lesion, simulate_images
from neuroharm.study import Factor, Study

SHARED = Disease("shared", {"Hippocampus": -3}, share=0.5)
NONE = Disease("none", {})
QUICK = Options(draws=20)
NEW_CONTROLS = Options(draws=20, new_controls=True, halves=1)
ONE_SETTING = {"thresholds": [], "tails": []}


class Spread(Metric):
    def measure(self, z):
        return float(np.nanvar(z, axis=0).mean())


class Spy(NormativeModel):
    """Refuses to score anyone it has learnt from."""

    def learn(self, study):
        self.seen_ = set(study.factor("participant_id").labels)

    def learn_sites(self, study):
        self.seen_ = self.seen_ | set(study.factor("participant_id").labels)

    def standardize(self, study):
        assert not self.seen_ & set(study.factor("participant_id").labels)
        return (study.values - self.moments_[0]) / self.moments_[1]


def run(study, model=None, metric=None, options=QUICK, **context):
    model, metric = model or neuroharm.create("gp"), metric or neuroharm.create("endevs", **ONE_SETTING)
    return heterogeneity(study, model, metric, options, Context(**context))


def table(result, name=""):
    return result.tables[f"heterogeneity{name}"].frame


@pytest.fixture(scope="module")
def study():
    groups = [(80, None), (40, SHARED), (30, NONE)]
    return simulate_study([Cohort(site, *group) for site in "ab" for group in groups])


@pytest.fixture(scope="module")
def result(study):
    return run(study, metric=neuroharm.create("endevs"), options=Options())


def test_layout(result):
    values = table(result)
    assert list(values) == ["metric", "group", "n", "value", "ci_low", "ci_high", "p_value", "tail", "c", "q"]
    assert values.loc[0, ["metric", "group", "tail", "c", "q"]].tolist() == [
        "endevs",
        "control",
        "abs",
        0.01,
        1,
    ]
    assert len(values.drop_duplicates(["group", "tail", "c"])) == len(values) == 45
    assert set(values["n"]) == {60}
    assert ((values["ci_low"] < values["value"]) & (values["value"] < values["ci_high"])).all()
    assert values["p_value"].isna().equals(values["group"] == "control")
    for written in result.tables.values():
        assert set(written.frame) - set(written.columns) <= {"participant_id", "site"}


def test_a_pattern_shared_by_half_of_the_patients_is_found_and_mapped(result):
    tests = table(result, "_tests").query("tail == 'abs' and c == 0.01").set_index("group")
    assert tests.loc["shared", "p_adjusted"] <= 0.05 < tests.loc["none", "p_value"]
    assert tests.loc["shared", "difference"] < tests.loc["shared", "null_mean"]
    shares = (
        table(result, "_regions").query("group == 'shared' and tail == 'low'").set_index("region")["share"]
    )
    assert set(shares.nlargest(2).index) == {"Left-Hippocampus", "Right-Hippocampus"}
    assert shares.sum() == pytest.approx(1)


def null_z(rng):
    """300 controls and 100 patients. A site's people and the old share a pattern, and patients are both."""
    patient = np.arange(400) >= 300
    site, age = rng.random(400) < np.where(patient, 0.8, 0.3), rng.normal(40 + 10 * patient, 10)
    z = rng.standard_normal((400, 40))
    z[:, 0] += 2.5 * site
    z[:, 1] += np.maximum(age - 40, 0) / 8
    scans = pd.DataFrame({"site": site, "age": age, "group": np.where(patient, "patient", "control")})
    return Study.build(z, [f"r{index}" for index in range(40)], scans)


def test_confounded_null_studies_keep_their_level_and_coverage():
    rng, metric = np.random.default_rng(0), neuroharm.create("endevs", **ONE_SETTING)
    rows = pd.concat(
        table(compare_zscores(null_z(rng), metric, QUICK, Context(seed, resamples=39))) for seed in range(60)
    )
    truth = rows.groupby("group")["value"].transform("mean")
    assert truth.iloc[1] < truth.iloc[0] - 5, "the confounding should fool an unstratified test"
    assert (rows["p_value"] <= 0.05).sum() <= 7
    assert ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean() >= 0.9


@pytest.mark.parametrize("due_to_the_half", [0.0, 0.2, 0.4, 0.8])
def test_the_mean_over_halves_keeps_its_level(due_to_the_half):
    rng, studies = np.random.default_rng(0), 4000
    differences = rng.standard_normal((5, 100, studies))
    differences[:, 0] *= np.sqrt(due_to_the_half)
    differences[:, 0] += np.sqrt(1 - due_to_the_half) * rng.standard_normal(studies)
    assert 0.005 < np.mean(comparison(10, differences).p_value <= 0.05) < 0.06


def test_several_halves_make_the_value_depend_less_on_the_seed(study):
    def spread(halves):
        options = Options(draws=20, halves=halves)
        return np.std(
            [table(run(study, Spy(), options=options, seed=s, resamples=0))["value"][0] for s in range(12)]
        )

    assert spread(5) < 0.7 * spread(1)


def test_people_who_all_differ_do_not_give_a_certain_value():
    z = Study.build(np.eye(10), list("abcdefghij"))
    row = table(compare_zscores(z, neuroharm.create("endevs", **ONE_SETTING))).iloc[0]
    assert row["ci_low"] < 9 and row["value"] == pytest.approx(10) and row["ci_high"] == 10


@pytest.mark.parametrize(("regions", "levelled"), [(4, True), (300, False)])
def test_curves_level_off_once_every_pattern_is_seen(regions, levelled):
    z = Study.build(
        np.random.default_rng(0).standard_normal((200, regions)), [f"r{i}" for i in range(regions)]
    )
    curve = table(compare_zscores(z, neuroharm.create("endevs", c=0.001, **ONE_SETTING)), "_curves")
    assert (curve["n"].min(), curve["n"].max()) == (5, 200)
    assert set(curve["levelled_off"]) == {levelled}


def test_nobody_is_scored_by_a_model_that_saw_them_and_a_minimal_metric_works(study):
    result = run(study, Spy(), Spread(), resamples=19)
    assert result.tables["heterogeneity"].metadata["GroupSizes"] == {"control": 80, "none": 60, "shared": 80}
    assert set(result.tables) == {"heterogeneity", "heterogeneity_tests", "heterogeneity_curves"}


def test_a_saved_model_is_adapted_on_half_of_a_new_sites_controls(study):
    saved = Spy().fit(study.take(study.site.is_in("a") & (np.arange(len(study)) < 40)))
    people = table(run(study.take(slice(40, None)), saved, options=NEW_CONTROLS, resamples=0), "_people")
    assert people.query("group == 'control'")["site"].value_counts().to_dict() == {"a": 40, "b": 40}
    assert saved.sites_ == ("a",)


@pytest.mark.parametrize(("skipped", "options"), [(0, NEW_CONTROLS), (1, QUICK)])
def test_a_model_that_may_have_seen_the_controls_is_fitted_again(study, skipped, options):
    result = run(study, Spy().fit(study.take(slice(skipped, None))), options=options, resamples=0)
    assert "fitted again" in result.notes[0]
    assert table(result).equals(table(run(study, Spy(), options=options, resamples=0)))


def test_what_is_left_out_is_listed():
    rare = Disease("rare", {})
    cohorts = [
        Cohort("a", 40),
        Cohort("a", 20, NONE),
        Cohort("a", 2, rare),
        Cohort("b", 7, NONE),
        Cohort("c", 1),
    ]
    study = simulate_study(cohorts, regions=12)
    ids, sex = study.factor("participant_id").labels, study.factor("sex").labels
    ids[1], sex[45] = ids[0], "X"
    study = study.with_columns(participant_id=Factor.of(ids), sex=Factor.of(sex))
    reasons = pd.Series([entry.reason for entry in run(study).exclusions])
    expected = {"first scan": 1, "site has no controls": 7, "'rare' has fewer": 2, "level of sex": 1}
    assert {reason: reasons.str.contains(reason).sum() for reason in expected} == expected


def test_without_patients_or_resamples_there_is_no_test(study):
    for result in (run(study.controls()), run(study, resamples=0)):
        assert table(result)["p_value"].isna().all() and table(result)["value"].notna().all()
        assert "heterogeneity_tests" not in result.tables


def test_groups_that_share_no_stratum_are_not_tested():
    scans = pd.DataFrame({"site": np.repeat(["a", "b"], 9), "group": np.repeat(["control", "ill"], 9)})
    z = Study.build(np.random.default_rng(0).standard_normal((18, 3)), list("xyz"), scans)
    result = compare_zscores(z, Spread())
    assert table(result)["p_value"].isna().all() and "not tested" in result.notes[0]


def test_results_depend_on_the_seed_but_not_on_row_order_or_workers(study):
    expected = table(run(study))
    shuffled = study.take(np.random.default_rng(0).permutation(len(study)))
    pd.testing.assert_frame_equal(table(run(shuffled, nprocs=2)), expected)
    assert not table(run(study, seed=1)).equals(expected)


def test_the_papers_recipe(study):
    result = run(study, options=Options("paper", draws=20, folds=3, least_explained=0.5))
    assert table(result).set_index("group")["n"].to_dict() == {"control": 160, "none": 60, "shared": 80}
    assert table(result)["p_value"].isna().all() and "no test" in result.notes[-1]
    dropped = {entry.region for entry in result.exclusions}
    assert dropped and set(table(result, "_regions")["region"]) == set(study.region_names) - dropped
    with pytest.raises(UsageError, match="fits its own models"):
        run(study, Spy().fit(study), options=Options("paper"))


def test_too_few_controls():
    with pytest.raises(DesignError, match="at least 5 controls"):
        run(simulate_study([Cohort("a", 8), Cohort("a", 20, NONE)], regions=6))


def test_a_metric_that_returns_nan_is_blamed(study):
    class Broken(Metric):
        def measure(self, z):
            return np.nan

    with pytest.raises(PluginError, match="'Broken' returned NaN"):
        run(study, Spy(), Broken())


def test_the_pooled_map_of_voxels_shows_the_lesion(monkeypatch):
    monkeypatch.setattr("neuroharm_plugins.endevs.patterns.BLOCK_CELLS", 20_000)
    study = simulate_images([Cohort("a", 60), Cohort("a", 20, NONE)])
    share = table(run(study, resamples=19), "_regions").query("group == 'none'")["share"].to_numpy()
    lesion = Lesion().voxels(study.grid)
    assert lesion[np.argsort(-share)[: lesion.sum()]].mean() > 0.8
