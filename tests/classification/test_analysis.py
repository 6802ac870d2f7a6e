from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.analyses.classify import Options, classify
from neuroharm.analyses.classify.methods import chosen_method, other_methods
from neuroharm.analyses.classify.validation import Validation
from neuroharm.errors import DesignError, PluginError, UsageError
from neuroharm.execution import Context
from neuroharm.plugin import Classifier, Factor, Harmonizer
from neuroharm.simulate import Cohort, Disease, simulate_study
from tests.classification.designs import validation_of

A, B, C = Disease("A", {"Hippocampus": -2}), Disease("B", {"Putamen": 2}), Disease("C", {})
ONE_DISEASE = [Cohort("x", 30), Cohort("x", 15, A), Cohort("y", 14), Cohort("y", 25, A)]
TWO_DISEASES = [Cohort("x", 25), Cohort("x", 30, A), Cohort("y", 22), Cohort("y", 28, B)]


def study_of(cohorts):
    return simulate_study(cohorts, regions=32)


def run(study, harmonizer="sequential", classifier=None, contrast=None, resamples=0, nprocs=1, **options):
    harmonizer, classifier = (
        neuroharm.create(p) if isinstance(p, str) else p for p in (harmonizer, classifier)
    )
    study = study_of(study) if isinstance(study, list) else study
    return classify(
        study, harmonizer, classifier, contrast, Options(**options), Context(0, resamples, nprocs)
    )


def headline(result):
    return result.tables["classification"].frame.iloc[0]


class MeanDifference(Classifier):
    def learn(self, features, labels, groups):
        self.direction_ = features[labels].mean(axis=0) - features[~labels].mean(axis=0)

    def scores(self, features):
        return features @ self.direction_


@pytest.mark.parametrize(
    ("harmonizer", "classifier"),
    [
        ("sequential", None),
        ("joint", None),
        ("combat", "logistic"),
        ("none", "svm"),
        ("gp", MeanDifference()),
    ],
)
def test_every_pairing_finds_a_planted_disease_despite_gaps(harmonizer, classifier):
    study = study_of(ONE_DISEASE)
    gaps = np.random.default_rng(0).random(study.values.shape) < 0.01
    result = run(study.with_values(np.where(gaps, np.nan, study.values)), harmonizer, classifier)
    assert headline(result).method.startswith(harmonizer)
    assert headline(result).auc > 0.75
    strongest = result.tables["pattern"].frame.head(2)
    assert set(strongest.region) == {"Left-Hippocampus", "Right-Hippocampus"}
    assert set(strongest.larger_in) == {"control"}
    assert any(f"{gaps.sum()} missing" in note for note in result.notes)


def test_two_diseases_give_table_1_and_both_patterns():
    result = run(TWO_DISEASES, resamples=19)
    rows = result.tables["classification"].frame.set_index("method")
    assert list(rows.index) == [
        *("sequential + group-sparse", "joint", "SeqNoGroup", "SeqGroup", "JointNoGroup", "JointGroup"),
        *("demographics alone", "site alone"),
    ]
    assert rows.p_value.iloc[0] == 0.05
    assert rows.loc["site alone", ["auc", "disease_accuracy", "control_auc"]].tolist() == [0.5, 1, 1]
    assert rows.auc.iloc[:6].min() > 0.85
    for name in ("pattern", "pattern_joint"):
        strongest = result.tables[name].frame.head(4)
        assert set(strongest.region.str.split("-").str[1]) == {"Hippocampus", "Putamen"}
        assert (strongest.weight > 0).all()
    for table in result.tables.values():
        assert set(table.frame) - set(table.columns) <= {"participant_id", "site", "group"}


@pytest.mark.parametrize("cohorts", [ONE_DISEASE, TWO_DISEASES])
def test_held_out_diagnoses_change_no_held_out_score(cohorts):
    honest = validation_of(study_of(cohorts))
    design, held = honest.design, honest.split.fold == 0
    donors = np.arange(len(held))
    donors[held] = np.roll(donors[held], 5)
    study = design.study.with_groups(design.study.group.labels[donors])
    altered = Validation.of(replace(design, study=study, labels=design.labels[donors]), honest.split)
    chosen, _ = chosen_method(honest, neuroharm.create("combat"), None)
    for method in (chosen, *other_methods(chosen, None, design.separate_sites)):
        before, after = (validation.run(method, study.values).scores for validation in (honest, altered))
        np.testing.assert_array_equal(before[held], after[held])
        assert not np.allclose(before[~held], after[~held])


def test_workers_and_the_order_of_rows_and_columns_change_nothing():
    study, rng = study_of(ONE_DISEASE), np.random.default_rng(0)
    order = rng.permutation(32)
    shuffled = replace(study, values=study.values[:, order], regions=tuple(study.regions[i] for i in order))
    shuffled = shuffled.take(rng.permutation(len(study)))
    first, second = run(study, resamples=12), run(shuffled, resamples=12, nprocs=2)
    for name in ("classification", "classification_null", "pattern", "pattern_folds"):
        one, other = first.tables[name].frame, second.tables[name].frame
        # The comparison, which gives the effects, sums in the order of the rows.
        own = [column for column in one if not column.startswith("effect_")]
        pd.testing.assert_frame_equal(one[own], other[own], check_exact=True)
        pd.testing.assert_frame_equal(one, other, rtol=1e-10)
    ids = second.tables["predictions"].frame.participant_id
    assert ids.tolist() == shuffled.scan_table().participant_id.tolist()


def test_repeat_scans_add_no_evidence():
    study = study_of(ONE_DISEASE)
    twice = study.take(np.tile(np.arange(84), 2)).with_columns(session_id=Factor.of(["1"] * 84 + ["2"] * 84))
    result = run(twice, resamples=3)
    pd.testing.assert_series_equal(headline(result), headline(run(study, resamples=3)))
    assert [entry.session_id for entry in result.exclusions] == ["2"] * 84


@pytest.mark.parametrize("harmonizer", ["sequential", "joint"])
@pytest.mark.parametrize("diseases", [(A, A, A, A), (A, A, B, B)])
def test_leaving_one_site_out(harmonizer, diseases):
    cohorts = [
        Cohort(site, 15, who)
        for site, disease in zip("wxyz", diseases, strict=True)
        for who in (None, disease)
    ]
    result = run(cohorts, neuroharm.create(harmonizer), leave_one_site_out=True)
    predictions = result.tables["predictions"].frame
    assert len(predictions[["site", "fold"]].drop_duplicates()) == predictions.fold.nunique() == 4
    assert headline(result).auc > 0.8


def test_sites_without_two_controls_are_listed():
    result = run(
        [*ONE_DISEASE, Cohort("bare", 6, A), Cohort("single", 1), Cohort("pair", 2), Cohort("pair", 3, A)]
    )
    assert len(result.exclusions) == 7
    assert set(result.tables["predictions"].frame.site) == {"x", "y", "pair"}
    assert any("bare, single" in note for note in result.notes)


@pytest.mark.parametrize("controls", [[], [Cohort("x", 20)]])
def test_two_diseases_at_one_site_are_compared_directly(controls):
    result = run([*controls, Cohort("x", 20, A), Cohort("x", 20, B)])
    assert result.tables["classification"].metadata["Design"] == "one-site"
    assert headline(result).auc > 0.85


def test_a_contrast_picks_two_groups_and_puts_controls_first():
    result = run([*ONE_DISEASE, Cohort("x", 9, B), Cohort("x", 8, C)], contrast=("A", "control"))
    assert result.tables["classification"].metadata["Groups"] == ["control", "A"]
    assert len(result.exclusions) == 17


def test_a_covariate_level_that_no_control_has_is_left_out():
    result = run([Cohort("x", 25, male_share=1), Cohort("x", 25, A)])
    assert any("level of sex" in note for note in result.notes)
    assert 25 - len(result.exclusions) == result.tables["classification"].metadata["GroupSizes"][1] < 20


def test_a_study_needs_no_covariates():
    rows = run(replace(study_of(ONE_DISEASE), covariates=())).tables["classification"].frame
    assert rows.method.tolist() == ["sequential + group-sparse", "site alone"]


@pytest.mark.parametrize(
    ("cohorts", "options", "message"),
    [
        ([Cohort("x", 20)], {}, "no patients"),
        ([Cohort("x", 20, A)], {}, "no controls"),
        ([Cohort("x", 20), Cohort("y", 20, A)], {}, r"No site with A \(y\)"),
        ([*TWO_DISEASES[:2], TWO_DISEASES[3]], {}, r"No site with B \(y\)"),
        ([Cohort("x", 20), Cohort("x", 3, A)], {}, "A has only 3.*classify.folds=3"),
        ([Cohort("x", 4), *TWO_DISEASES[1:]], {}, "controls beside A"),
        ([*TWO_DISEASES, Cohort("x", 9, C)], {}, "--contrast"),
        (TWO_DISEASES, {"leave_one_site_out": True}, "A is at one"),
    ],
)
def test_a_design_that_cannot_answer_says_what_would(cohorts, options, message):
    with pytest.raises(DesignError, match=message):
        run(cohorts, **options)


def test_the_smallest_study_runs():
    result = run([Cohort("x", 2, male_share=1), Cohort("x", 2, A, male_share=1)], folds=2, resamples=3)
    assert headline(result).p_value >= 0.25


def test_mistaken_options_are_usage_errors():
    with pytest.raises(UsageError, match="brings its own classifier"):
        run(ONE_DISEASE, "joint", "svm")
    with pytest.raises(UsageError, match="Did you mean 'control'"):
        run(ONE_DISEASE, contrast=("controls", "A"))


def test_a_harmonizer_that_reads_diagnoses_is_shown_only_controls():
    class Reader(Harmonizer):
        uses_diagnosis = True

        def learn(self, study):
            assert study.is_control.all()

        def harmonize(self, study):
            return study.values

    class Insistent(Reader):
        def learn(self, study):
            raise DesignError("There are no patients.")

    assert "training controls alone" in run(ONE_DISEASE, Reader()).notes[0]
    assert headline(run(ONE_DISEASE, Insistent())).method == "sequential + group-sparse"


def test_a_score_that_is_not_a_number_is_blamed_on_the_plugin():
    class Broken(MeanDifference):
        def scores(self, features):
            return np.full(len(features), np.nan)

    with pytest.raises(PluginError, match=r"Broken.*NaN"):
        run(ONE_DISEASE, classifier=Broken())


def test_autism_in_abide_is_weakly_separable(shared_data):
    result = run(neuroharm.load(shared_data / "tidy" / "abide1.tsv"))
    assert 0.55 < headline(result).auc < 0.66


def test_a_mistyped_value_does_not_hide_the_effect():
    study = study_of(ONE_DISEASE)
    values = study.values.copy()
    for row, side in enumerate(("Left", "Right")):
        values[row, study.region_names.index(f"{side}-Hippocampus")] *= 100
    result = run(study.with_values(values))
    assert headline(result)["auc"] > headline(run(study))["auc"] - 0.1
    assert "Hippocampus" in result.tables["pattern"].frame["region"].iloc[0]
    assert any("were capped" in note for note in result.notes)
