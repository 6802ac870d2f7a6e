"""The held-out evidence, on studies whose truth is known and on harmonizers made to fail."""

import json

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm import Study
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.errors import PluginError
from neuroharm.execution import Context
from neuroharm.plugin import Harmonizer
from neuroharm.simulate import Cohort, simulate_study

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class SiteMeans(Harmonizer):
    """A minimal harmonizer, which wrongly takes the sites' age differences for scanner effects."""

    def learn(self, study):
        self.means_ = pd.DataFrame(study.values).groupby(study.site.labels).mean().to_numpy()

    def harmonize(self, study):
        return study.values - (self.means_ - self.means_.mean(axis=0))[self.site_rows(study)]


class Memorizer(SiteMeans):
    """Perfect on the people it was fitted to, and useless on anyone else."""

    def learn(self, study):
        super().learn(study)
        self.people_ = study.factor("participant_id").present

    def harmonize(self, study):
        seen = study.factor("participant_id").is_in(*self.people_)
        return np.where(seen[:, None], super().harmonize(study), study.values)


def run(study, harmonizer, **options):
    harmonizer = neuroharm.create(harmonizer) if isinstance(harmonizer, str) else harmonizer
    return harmonize(study, harmonizer, Options(**options), Context())


def summary(study, harmonizer):
    return run(study, harmonizer).tables["harmonization"].frame.set_index("statistic")


def gaussian_sites(rng, sizes, offsets, spreads=1.0):
    site = np.repeat(np.arange(len(sizes)), sizes)
    age = rng.uniform(20, 50, len(site)) + 5 * site
    noise = rng.normal(size=(len(site), offsets.shape[1])) * np.broadcast_to(spreads, len(sizes))[site, None]
    values = 50 - 0.05 * age[:, None] + offsets[site] + noise
    return Study.build(
        values, [f"r{i}" for i in range(offsets.shape[1])], pd.DataFrame({"site": site, "age": age})
    )


def test_the_table_has_the_layout_of_the_measures_and_the_advice(study):
    result = run(study, "combat")
    table = result.tables["harmonized"]
    pd.testing.assert_frame_equal(table.frame, study.to_frame(result.model.harmonized(study)))
    assert table.metadata["Harmonizer"] == "combat"
    assert "Keep site in the model" in table.metadata["GroupTests"]
    assert "ComBat" in result.methods[0].text
    for name, other in result.tables.items():
        json.dumps(other.metadata)
        assert name == "harmonized" or set(other.columns) == set(other.frame)


def test_site_variance_is_the_planted_share_before_and_gone_after():
    rng, offsets = np.random.default_rng(0), np.outer([-1, 1], np.ones(40))
    tables = [summary(gaussian_sites(rng, [150, 150], offsets), "sequential") for _ in range(8)]
    rows = pd.concat(tables).groupby("statistic")[["before", "after"]].mean()
    assert rows.loc["site_variance", "before"] == pytest.approx(0.5, abs=0.03)
    assert rows.loc["site_variance", "after"] < 0.02
    assert rows.loc["site_accuracy", "before"] > 0.99
    assert rows.loc["site_accuracy", "after"] == pytest.approx(0.5, abs=0.05)


def test_without_site_effects_there_is_no_evidence_of_any():
    rows = summary(gaussian_sites(np.random.default_rng(0), [30, 60, 200, 100], np.zeros((4, 40))), "none")
    assert rows.loc["site_variance", "before"] < 0.01
    assert rows.loc["site_accuracy", "before"] == pytest.approx(0.25, abs=0.07)


def test_site_prediction_sees_a_difference_in_spread():
    study = gaussian_sites(np.random.default_rng(0), [150, 150], np.zeros((2, 30)), [1.0, 1.6])
    assert summary(study, "sequential").loc["site_accuracy", "after"] > 0.85
    assert summary(study, "combat").loc["site_accuracy", "after"] < 0.6


def test_the_evidence_is_held_out(study):
    rows = summary(study, Memorizer())
    assert rows.loc["site_variance", "after"] > 0.9 * rows.loc["site_variance", "before"] > 0.4


def test_a_lost_age_effect_shows():
    cohorts = [Cohort(site, 150, ages=(low, low + 25)) for site, low in zip("abc", (20, 40, 60), strict=True)]
    study = simulate_study(cohorts, regions=30)
    assert summary(study, "combat").loc["age_effect", "after"] == pytest.approx(1, abs=0.1)
    assert summary(study, SiteMeans()).loc["age_effect", "after"] < 0.4


def test_offset_intervals_cover_the_truth():
    rng, sizes = np.random.default_rng(0), np.array([5, 20, 100])
    offsets = rng.normal(size=(3, 1500))
    offsets -= sizes @ offsets / sizes.sum()
    table = (
        run(gaussian_sites(rng, sizes, offsets, [1.0, 1.3, 0.9]), "none", folds=0)
        .tables["harmonization_offsets"]
        .frame
    )
    covered = (table["ci_low"] < offsets.ravel()) & (offsets.ravel() < table["ci_high"])
    assert covered.groupby(table["site"]).mean().between(0.925, 0.98).all()


def test_impossible_values_are_counted_in_regions_that_cannot_be_negative():
    values = np.array([[1, 2, 9, 101, 102, 109, 0.5], [-1, 2, 9, 101, 102, 109, 0.5]]).T
    scans = pd.DataFrame({"site": list("aaabbbb"), "group": ["control"] * 6 + ["patient"]})
    result = run(Study.build(values, ["size", "signed"], scans), "sequential")
    assert list(result.tables["harmonization_regions"].frame["impossible_values"]) == [1, 0]
    assert "1 value negative, in size" in " ".join(result.notes)


def test_a_study_too_small_to_check_is_still_harmonized():
    scans = pd.DataFrame({"site": list("aabb")})
    result = run(Study.build(np.array([[1.0], [3], [11], [13]]), ["size"], scans), "sequential")
    assert list(result.tables["harmonized"].frame["size"]) == [6, 8, 6, 8]
    assert "could not be checked" in result.notes[0]


def test_a_protected_diagnosis_is_declared(study):
    lacking = study.take(~(study.site.is_in("c") & study.is_control))
    result = run(lacking, neuroharm.create("combat", protect_diagnosis=True))
    assert len(result.tables["harmonized"].frame) == len(lacking)
    assert "group statistics only" in result.tables["harmonized"].metadata["Classifiers"]


def test_nan_is_blamed_on_the_plugin(study):
    class Broken(SiteMeans):
        def harmonize(self, study):
            return study.values * np.nan

    with pytest.raises(PluginError, match="Broken"):
        run(study, Broken())


@pytest.mark.parametrize("name", ["sequential", "combat", "gp"])
def test_travelling_heads_agree_better_across_scanners(shared_data, name):
    rows = summary(neuroharm.load(shared_data / "tidy" / "travelling_heads.tsv"), name)
    assert rows.loc["between_site_cv", "after"] < rows.loc["between_site_cv", "before"]


def test_a_real_site_of_one_person_is_left_out(shared_data):
    study = neuroharm.load(shared_data / "tidy" / "autism_adhd.tsv")
    result = run(study, "sequential")
    assert len(result.exclusions) == 1
    assert len(result.tables["harmonized"].frame) == len(study) - 1
