from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, compare_zscores, heterogeneity
from neuroharm.analyses.heterogeneity.sampling import Families
from neuroharm.analyses.heterogeneity.shuffling import Shuffler
from neuroharm.errors import DesignError, PluginError, UsageError
from neuroharm.execution import Context
from neuroharm.plugin import Metric, NormativeModel
from neuroharm.simulate import Cohort, Disease, simulate_study
from neuroharm.simulate.images import Lesion, simulate_images
from neuroharm.study import Factor, Study

SHARED = Disease("shared", {"Hippocampus": -3}, share=0.5)
NONE = Disease("none", {})
QUICK = Options(draws=20)
NEW_CONTROLS = Options(draws=20, new_controls=True)
ONE_SETTING = {"thresholds": [], "tails": []}


class Spread(Metric):
    def measure(self, z):
        return float(np.nanvar(z, axis=0).mean())


class Spy(NormativeModel):
    """Refuses to learn anyone's group, and takes no account of site or covariates."""

    def learn(self, study):
        assert study.group.present == ("control",)

    def learn_sites(self, study):
        self.learn(study)

    def standardize(self, study):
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
        0.1,
        2,
    ]
    assert len(values.drop_duplicates(["group", "tail", "c"])) == len(values) == 54
    assert set(values["n"]) == {60}
    assert ((values["ci_low"] < values["value"]) & (values["value"] < values["ci_high"])).all()
    assert values["p_value"].isna().equals(values["group"] == "control")
    for written in result.tables.values():
        assert set(written.frame) - set(written.columns) <= {"participant_id", "site"}


def test_the_chosen_settings_result_does_not_depend_on_the_further_settings(study, result):
    pd.testing.assert_frame_equal(table(run(study, options=Options())), table(result).head(3))


def test_a_pattern_shared_by_half_of_the_patients_is_found_and_mapped(result):
    tests = table(result, "_tests").query("tail == 'abs' and c == 0.1").set_index("group")
    assert tests.loc["shared", "p_adjusted"] <= 0.05 < tests.loc["none", "p_value"]
    assert tests.loc["shared", "difference"] < tests.loc["shared", "null_mean"]
    values = table(result).drop_duplicates("group").set_index("group")
    assert values.loc["shared", "p_value"] == tests.loc["shared", "p_value"]
    assert values.loc["shared", "ci_high"] < values.loc["control", "value"]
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
    assert truth.iloc[1] < truth.iloc[0] - 0.5, "the confounding should fool an unstratified test"
    assert (rows["p_value"] <= 0.05).sum() <= 7
    assert ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean() >= 0.9


def people(values, is_patient, **columns):
    scans = pd.DataFrame({"group": np.where(is_patient, "patient", "control"), **columns})
    return Study.build(values, [f"r{index}" for index in range(values.shape[1])], scans)


@pytest.mark.parametrize("most_cells", [0, 10**6])
def test_small_null_studies_have_even_p_values_and_equal_values(most_cells):
    rng, options = np.random.default_rng(0), Options(draws=20, most_cells=most_cells)
    studies = (people(rng.standard_normal((40, 30)), np.arange(40) >= 25) for _ in range(40))
    rows = [
        table(run(study, Spy(), options=options, seed=s, resamples=39)) for s, study in enumerate(studies)
    ]
    p, gaps = np.array([(row["p_value"][1], row["value"].diff()[1]) for row in rows]).T
    assert 0.38 < p.mean() < 0.65 and np.sum(p <= 0.05) <= 5
    # Uncorrected, controls who set their own norm would score about one of these SDs higher.
    assert abs(gaps.mean()) < 0.4 * gaps.std()


@pytest.mark.parametrize("most_cells", [0, 10**6])
def test_private_lesions_are_more_heterogeneous(most_cells):
    rng, is_patient = np.random.default_rng(0), np.arange(300) >= 200
    z = rng.standard_normal((300, 60)) - 5 * is_patient[:, None] * (rng.random((300, 60)).argsort() < 2)
    values = table(run(people(z, is_patient), Spy(), options=Options(draws=20, most_cells=most_cells)))
    assert values["p_value"][1] <= 0.05 and values["value"][1] > values["value"][0]


def test_a_pattern_that_every_patient_has_is_found_when_the_groups_are_equal():
    """Around the mean of everyone, such patients and their controls are mirror images."""
    z, is_patient = np.random.default_rng(0).standard_normal((120, 40)), np.arange(120) >= 60
    z[is_patient, :3] -= 2
    values = table(run(people(z, is_patient), Spy()))
    assert values["p_value"][1] <= 0.01 and values["value"][1] < values["value"][0]


def test_p_hardly_moves_with_the_seed():
    study = people(np.random.default_rng(0).standard_normal((90, 20)), np.arange(90) >= 60)
    p = [table(run(study, Spy(), seed=seed, resamples=999))["p_value"][1] for seed in range(4)]
    assert 0 < np.ptp(p) <= 0.1


def test_a_saved_models_error_in_a_covariate_is_no_pattern():
    rng, is_patient = np.random.default_rng(0), np.arange(200) >= 130
    age = rng.normal(40 + 15 * is_patient, 8)
    values = rng.standard_normal((200, 30)) + np.outer(age - 40, np.arange(30) < 3) / 3
    saved = Spy().fit(people(values[:60], np.zeros(60), age=np.linspace(15, 85, 60), site="elsewhere"))
    result = run(people(values, is_patient, age=age), saved)
    assert table(result)["p_value"][1] > 0.05
    assert table(result, "_regions").query("group == 'patient'")["share"][:3].sum() < 0.15


def test_twins_among_the_patients_are_no_shared_pattern():
    """Unless they move together, a shuffle parts the twins, and the true labels always look alike."""
    rng, p = np.random.default_rng(0), {True: [], False: []}
    family = np.arange(96) // 4
    for seed in range(12):
        z = rng.standard_normal((24, 40))[family] + 0.3 * rng.standard_normal((96, 40))
        for known, found in p.items():
            study = people(z, family >= 16, **({"family_id": family} if known else {}))
            found.append(table(run(study, Spy(), seed=seed, resamples=39))["p_value"][1])
    assert np.sum(np.array(p[True]) <= 0.05) <= 2 < 8 <= np.sum(np.array(p[False]) <= 0.05)


@given(st.lists(st.tuples(st.integers(0, 7), st.booleans(), st.booleans()), min_size=2, max_size=30))
def test_a_shuffle_keeps_each_groups_families_and_sexes(members):
    family, is_male, is_patient = np.array(members).T
    study = people(np.zeros((len(family), 1)), is_patient, family_id=family, sex=np.where(is_male, "M", "F"))
    shuffler = Shuffler.of(study)
    true, shuffled = shuffler.groups(None), shuffler.groups(np.random.default_rng(0))
    assert study.is_control[true[0]].all() and not study.is_control[true[1]].any()
    assert sorted(np.concatenate(shuffled)) == list(range(len(study)))
    for before, after in zip(true, shuffled, strict=True):
        assert is_male[before].sum() == is_male[after].sum()
        assert sorted(np.bincount(family[before], minlength=8)) == sorted(
            np.bincount(family[after], minlength=8)
        )


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12), st.floats(0, 1))
def test_a_sample_cuts_no_family_but_at_its_ends(sizes, share):
    family, rng = np.repeat(np.arange(len(sizes)), sizes), np.random.default_rng(0)
    group, n = Families.of(np.arange(len(family)), family), max(1, round(share * len(family)))
    for rows in group.subsamples(n, 7, rng):
        assert len(set(rows)) == n
        assert np.count_nonzero(np.bincount(family[rows], minlength=len(sizes)) % sizes) <= 2
    for rows in group.bootstrap(n, 7, rng):
        assert len(rows) == n
        assert np.count_nonzero(np.bincount(family[rows], minlength=len(sizes)) % sizes) <= 1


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


def test_everyone_is_compared_and_a_minimal_metric_works(study):
    result = run(study, Spy(), Spread(), resamples=19)
    assert result.tables["heterogeneity"].metadata["GroupSizes"] == {"control": 160, "none": 60, "shared": 80}
    assert set(result.tables) == {f"heterogeneity{end}" for end in ("", "_tests", "_z", "_curves")}


def test_a_large_study_sets_aside_whole_families_of_controls_whatever_the_seed():
    family, is_patient = np.arange(90) // 2, np.arange(90) >= 61
    study = people(np.random.default_rng(0).standard_normal((90, 9)), is_patient, family_id=family)
    options = Options(draws=20, most_cells=800)
    first, second = (
        table(run(study, Spy(), options=options, seed=s, resamples=0), "_people") for s in (0, 1)
    )
    is_compared = study.factor("participant_id").is_in(*first["participant_id"])
    assert is_compared[60:].all() and is_compared[:60].sum() == 30
    assert (is_compared[::2] == is_compared[1::2]).all() and first.equals(second)


def test_a_model_that_refuses_so_many_learns_from_a_part(study):
    class Slow(Spy):
        def learn(self, study):
            if len(study) > 100:
                raise DesignError("Too many.")

    result = run(study, Slow(), resamples=39)
    assert "of the people" in result.methods[-1].text and table(result)["p_value"][2] <= 0.05


def test_a_saved_model_is_adapted_to_a_new_site_and_left_as_it_was(study):
    saved = Spy().fit(study.take(study.site.is_in("a") & (np.arange(len(study)) < 40)))
    result = run(study.take(slice(40, None)), saved, options=NEW_CONTROLS, resamples=0)
    compared = table(result, "_people").query("group == 'control'")
    assert compared["site"].value_counts().to_dict() == {"a": 40, "b": 80}
    assert saved.sites_ == ("a",) and "adapted" in result.methods[-1].text


def test_a_saved_model_takes_no_unlabelled_people_for_controls(study):
    unlabelled = replace(study.controls(), is_assumed_control=np.ones(160, dtype=bool))
    with pytest.raises(DesignError, match="--all-controls"):
        run(unlabelled, Spy().fit(study))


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
    expected = {"first scan": 1, "fewer than two controls": 8, "'rare' has fewer": 2, "level of sex": 1}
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
    assert table(result).loc[0, ["c", "q"]].tolist() == [0.01, 1]
    assert table(result)["p_value"].isna().all() and "no test" in result.notes[-1]
    dropped = {entry.region for entry in result.exclusions}
    assert dropped and set(table(result, "_regions")["region"]) == set(study.region_names) - dropped
    with pytest.raises(UsageError, match="fits its own models"):
        run(study, Spy().fit(study), options=Options("paper"))


def test_too_few_controls():
    with pytest.raises(DesignError, match="at least 5 controls"):
        run(simulate_study([Cohort("a", 4), Cohort("a", 20, NONE)], regions=6))


def test_a_metric_that_returns_nan_is_blamed(study):
    class Broken(Metric):
        def measure(self, z):
            return np.nan

    with pytest.raises(PluginError, match="'Broken' returned NaN"):
        run(study, Spy(), Broken())


def test_the_pooled_map_of_voxels_shows_the_lesion():
    study = simulate_images([Cohort("a", 60), Cohort("a", 20, NONE)])
    share = table(run(study, resamples=19), "_regions").query("group == 'none'")["share"].to_numpy()
    lesion = Lesion().voxels(study.grid)
    assert lesion[np.argsort(-share)[: lesion.sum()]].mean() > 0.8
