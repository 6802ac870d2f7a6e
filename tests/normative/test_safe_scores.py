"""Where a z would hide atrophy or make some up, there is none, and the reason is given."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm.analyses.normative.norms import cross_validate
from neuroharm.errors import DataError, DesignError, NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_frame
from neuroharm.stats.gross import gross_cells

HIPPOCAMPI = ["Left-Hippocampus", "Right-Hippocampus"]
REGIONS = [*HIPPOCAMPI, "Left-Putamen", "Right-Putamen", "lh_insula_thickness"]
ATROPHY = Disease("ill", {"Hippocampus": -4})
QUICK = {"analysis": ["normative"], "nprocs": 1, "no_report": True}
MODELS = {"gp": {}, "gp-exact": {"steps": 2}, "cvae": {"epochs": 1}}


def people(*cohorts, seed=0):
    return simulate_frame(cohorts, regions=REGIONS, seed=seed)


def young(site, n, disease=None):
    return Cohort(site, n, disease, ages=(18, 30))


@pytest.fixture(scope="module")
def reference():
    return people(young("north", 60), young("south", 60))


@pytest.fixture(scope="module")
def path(reference, tmp_path_factory):
    path = tmp_path_factory.mktemp("norms") / "model.npz"
    neuroharm.save_model(neuroharm.create("gp").fit(reference), path)
    return path


def test_a_run_adapts_only_on_people_who_are_said_to_be_controls(path, tmp_path):
    patients = people(young("clinic", 30, ATROPHY), seed=1).drop(columns="group")
    results = neuroharm.run(patients, tmp_path, model=path, **QUICK)
    assert results["zscores"][HIPPOCAMPI].mean().max() < -2
    assert "normative_calibration" not in results.tables
    assert "--all-controls" in results.analyses["normative"].notes[0]
    assert "clinic" not in neuroharm.load_model(tmp_path / "group" / "normative_model.npz").sites_
    said = neuroharm.run(patients, tmp_path, model=path, all_controls=True, **QUICK)
    assert said["zscores"][HIPPOCAMPI].mean().abs().max() < 0.5


def test_a_models_own_controls_do_not_pass_for_held_out(path, reference, tmp_path):
    results = neuroharm.run(reference, tmp_path, model=path, **QUICK)
    assert results["zscores"][REGIONS].notna().all(axis=None)
    assert results["normative_fit"]["msll"].isna().all() and "normative_calibration" not in results.tables


@pytest.mark.filterwarnings("error::neuroharm.errors.NeuroharmWarning")
@pytest.mark.parametrize("name", ["gp", "sequential"])
def test_adapting_without_groups_says_so(reference, name):
    model, new = (
        neuroharm.create(name).fit(reference),
        people(young("clinic", 9), seed=1).drop(columns="group"),
    )
    with pytest.warns(NeuroharmWarning, match="takes them all for controls"):
        assert "clinic" in model.adapt(new).sites_
    model.adapt(neuroharm.load(new, all_controls=True))


@pytest.mark.filterwarnings("ignore:These scans lack")
@pytest.mark.parametrize("kept", [HIPPOCAMPI[:1], HIPPOCAMPI, REGIONS])
def test_millilitres_are_refused_in_any_number_of_regions(path, reference, kept):
    new = people(young("clinic", 9), seed=1)
    new[HIPPOCAMPI[0]] /= 1000
    new[HIPPOCAMPI[1]] /= 1000 if kept == HIPPOCAMPI else 1
    new = new.drop(columns=[name for name in REGIONS if name not in kept])
    with pytest.raises(DataError, match="1,000 times smaller"):
        neuroharm.load_model(path).zscores(new)
    pooled = pd.concat([reference[new.columns], new.assign(participant_id=list("abcdefghi"))])
    with pytest.raises(DataError, match="one unit"):
        neuroharm.load(pooled)


@pytest.mark.parametrize("name", MODELS)
def test_far_beyond_the_training_ages_there_is_no_z(reference, name):
    model = neuroharm.create(name, **MODELS[name]).fit(reference)
    scans = reference.head(5).assign(age=[25, 34, 15, 75, 12])
    with pytest.warns(NeuroharmWarning, match=r"No z for 2 scans: age .* reach from 14\.\d to 3[45]"):
        z = model.zscores(scans)
    assert z.notna().sum(axis=1).tolist() == [5, 5, 5, 0, 0]


def test_a_head_size_in_another_unit_costs_the_volumes_alone(path, reference):
    study = neuroharm.load(reference.head(3))
    with pytest.warns(NeuroharmWarning, match="No z for 3 scans: eTIV"):
        z = neuroharm.load_model(path).zscores(study.with_columns(eTIV=study.numbers("eTIV") / 1000))
    assert z.columns[z.notna().any()].tolist() == ["lh_insula_thickness"]


def test_controls_beyond_the_limits_do_not_adapt_a_site(reference):
    model = neuroharm.create("gp-exact", steps=2).fit(reference)
    clinic = people(young("clinic", 8), Cohort("clinic", 20, ages=(70, 80)), seed=1)
    with pytest.warns(NeuroharmWarning, match="Not adapted on 20 scans"):
        adapted = model.adapt(clinic)
    np.testing.assert_array_equal(adapted.z(clinic[:8]), model.adapt(clinic[:8]).z(clinic[:8]))
    with pytest.raises(DesignError, match="No control here"):
        model.adapt(clinic[8:])


def test_a_run_keeps_patients_a_little_older_and_lists_those_far_older(tmp_path):
    older = (Cohort("a", 10, ATROPHY, ages=ages) for ages in ((31, 33), (60, 75)))
    results = neuroharm.run(people(young("a", 40), *older), tmp_path, **QUICK)
    z = results["zscores"]["Left-Hippocampus"]
    assert z[:50].notna().all() and z[40:50].mean() < -2 and z[50:].isna().all()
    assert results["exclusions"]["reason"].str.startswith("No z: age is too far").sum() == 10
    assert results["deviation_groups"]["n"].tolist() == [40, 10]


def test_the_oldest_control_keeps_a_z_unless_far_from_all_others(tmp_path):
    frame = people(young("a", 40))
    for age, has_z in ((38, True), (48, False)):
        frame.loc[0, "age"] = age
        results = neuroharm.run(frame, tmp_path, **QUICK)
        assert results["zscores"]["Left-Hippocampus"].notna().tolist() == [has_z] + [True] * 39
    assert "other folds" in results["exclusions"]["reason"].item()


def test_a_participants_files_say_why_there_is_no_z(path, tmp_path):
    old = people(Cohort("north", 1, ATROPHY, ages=(74, 76)))
    neuroharm.run(old, tmp_path, "participant", model=path, nprocs=1, no_report=True)
    (table,) = tmp_path.rglob("*_zscores.tsv")
    assert pd.read_csv(table, sep="\t")["z"].isna().all()
    assert json.loads(table.with_suffix(".json").read_text())["Cautions"][0].startswith("No z: age")


@pytest.mark.parametrize("level", ["group", "participant"])
def test_a_saved_model_reads_its_own_measure(tmp_path, level):
    names = [
        f"{side}_{name}_{kind}"
        for kind in ("thickness", "area")
        for side in ("lh", "rh")
        for name in ("insula", "cuneus")
    ]
    frame = people(young("north", 30)).drop(columns=REGIONS)
    frame[names] = np.random.default_rng(0).normal(1, 0.05, (30, 8)) * np.repeat([2.5, 2000], 4)
    neuroharm.save_model(
        neuroharm.create("gp").fit(neuroharm.load(frame, measure="area")), tmp_path / "m.npz"
    )
    assert neuroharm.load_model(tmp_path / "m.npz").zscores(frame).notna().sum(axis=1).eq(4).all()
    results = neuroharm.run(frame.head(2), tmp_path / "out", level, model=tmp_path / "m.npz", **QUICK)
    if results:
        scored = results["zscores"].dropna(axis=1).columns[3:]
    else:
        scored = pd.read_csv(next(tmp_path.rglob("*_zscores.tsv")), sep="\t").dropna()["region"]
    assert set(scored) == set(names[4:])


@pytest.mark.parametrize("factor", [100, 10, 0.001])
def test_fit_statistics_withstand_a_gross_cell_and_name_it(reference, tmp_path, factor):
    sound = neuroharm.run(reference, tmp_path, **QUICK)["normative_fit"]
    spoilt = reference.copy()
    spoilt.loc[7, "Left-Putamen"] *= factor
    results = neuroharm.run(spoilt, tmp_path, **QUICK)
    for statistic in ("msll", "explained_variance", "z_sd"):
        np.testing.assert_allclose(results["normative_fit"][statistic], sound[statistic], atol=0.05)
    named = results["exclusions"].dropna(subset=["participant_id", "region"])
    assert named[["participant_id", "region"]].to_numpy().tolist() == [["sub-0008", "Left-Putamen"]]
    notes = " ".join(results.analyses["normative"].notes)
    assert "1 value in Left-Putamen" in notes and "0008" not in notes
    assert abs(results["zscores"].loc[7, "Left-Putamen"]) > 4


@given(st.integers(20, 500), st.integers(1, 3), st.sampled_from([1e-3, 1e3, 1e200]), st.integers(0, 99))
def test_gross_cells_are_the_planted_ones(n, planted, factor, seed):
    values = np.random.default_rng(seed).lognormal(8, 0.1, (n, 3))
    values[:planted, 1] *= factor
    values[-1, 2] = np.nan
    assert np.argwhere(gross_cells(values)).tolist() == [[row, 1] for row in range(planted)]


def test_a_scan_with_many_gross_cells_is_gross_as_a_whole():
    values = np.random.default_rng(0).lognormal(8, [0.05] * 4 + [0.5] * 4, (50, 8))
    values[9] *= 3
    assert gross_cells(values).sum(axis=1).tolist() == [0] * 9 + [8] + [0] * 40


def test_relatives_are_never_scored_by_a_model_of_each_other(reference):
    study = neuroharm.load(reference.assign(family_id=[f"f{row % 40}" for row in range(len(reference))]))
    learnt = []

    def train(controls):
        learnt.append(controls.factor("family_id"))
        return neuroharm.create("gp").fit(controls)

    cross_validate(study, study.is_control, np.zeros(study.values.shape, dtype=bool), train, 5, Context())
    assert [len(families.present) for families in learnt] == [32] * 5
    assert all(set(families.counts) == {0, 3} for families in learnt)
