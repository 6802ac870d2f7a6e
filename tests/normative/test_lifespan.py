"""The norms that ship with the package, on scans drawn from them and on real ones."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neuroharm
from neuroharm.cli import main
from neuroharm.errors import DataError, DesignError, NeuroharmWarning, NoInputError, PluginError, UsageError
from neuroharm.plugin import PretrainedSpec, hookimpl
from neuroharm.plugin.registry import Registry, installed
from neuroharm.study import Factor
from neuroharm_plugins.gp.versions import Versions

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:The model has seen no controls")
HIPPOCAMPUS, INSULA = "Left-Hippocampus", "lh_insula_thickness"


@pytest.fixture(scope="module")
def norms():
    return neuroharm.load_model("lifespan")


def clinic(norms, n, seed=0, pattern="_thickness|Hippocampus|Amygdala|Caudate", **columns):
    rng = np.random.default_rng(seed)
    people = {"participant_id": [f"p{seed}x{i}" for i in range(n)], "site": "clinic", "group": "control"}
    people |= {
        "age": rng.uniform(20, 60, n),
        "sex": rng.choice(["F", "M"], n),
        "eTIV": rng.normal(1.55e6, 1e5, n),
    }
    people = pd.DataFrame(people | columns)
    z = 0.5 * rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, len(norms.schema_.regions)))
    return people.join(norms.values_at(people, z).filter(regex=pattern))


def test_the_file_is_small_and_names_no_site(norms):
    path = installed().pretrained["lifespan"].path()
    assert path.stat().st_size < 5e6 and b"ds00" not in path.read_bytes()
    assert norms.sites_ == () and norms.reference_sample_.people > 4000


def test_the_medians_are_those_of_the_textbooks(norms):
    medians = norms.values_at(pd.DataFrame({"age": [8, 25, 75], "sex": "F"}), 0.0)
    assert 3500 < medians[HIPPOCAMPUS][1] < 4500 and 2.4 < medians["lh_MeanThickness_thickness"][1] < 2.7
    assert medians["lh_MeanThickness_thickness"].is_monotonic_decreasing
    assert medians["Left-Lateral-Ventricle"][2] > 2 * medians["Left-Lateral-Ventricle"][1]


def test_it_scores_just_the_regions_that_scans_have_and_adapts_to_those(norms, recwarn):
    scans = clinic(norms, 20, pattern="Hippocampus|insula_th")
    adapted = norms.adapt(scans)
    z = adapted.zscores(scans)
    assert not recwarn.list
    assert set(z.columns) == set(scans.columns[6:]) == set(norms.zscores(scans).columns)
    assert norms.z(scans).shape == z.shape == adapted.conditional_zscores(scans).shape
    assert len(adapted.schema_.regions) == 4 and len(norms.schema_.regions) == 251


def test_without_controls_the_scores_are_marked_and_have_no_p_value(norms):
    with pytest.warns(NeuroharmWarning, match="include the scanner's effect"):
        norms.zscores(clinic(norms, 3))
    assert norms.abnormality(clinic(norms, 3))["p_value"].isna().all()


@pytest.mark.parametrize("is_adapted", [False, True])
def test_head_size_is_used_scan_by_scan_where_it_is_plausible(norms, is_adapted):
    model = norms.adapt(clinic(norms, 30, 1)) if is_adapted else norms
    same = (
        clinic(norms, 1).iloc[[0] * 4].assign(participant_id=list("abcd"), eTIV=[1.3e6, 1.8e6, np.nan, 3.9e6])
    )
    z, without = model.zscores(same), model.zscores(same.drop(columns="eTIV"))
    assert z[HIPPOCAMPUS].iloc[0] > z[HIPPOCAMPUS].iloc[1] + 1
    assert_allclose(z[2:], without[2:])
    assert_allclose(z[INSULA], without[INSULA])


def test_a_site_whose_controls_had_no_head_size_never_uses_one(norms):
    adapted, scans = norms.adapt(clinic(norms, 30, 1).drop(columns="eTIV")), clinic(norms, 5)
    assert_allclose(adapted.zscores(scans), adapted.zscores(scans.drop(columns="eTIV")))


def test_the_version_moves_the_norm_until_controls_take_its_place(norms):
    scans = clinic(norms, 40, pattern="_thickness")
    six, seven = (scans.assign(freesurfer_version=version) for version in ("6.0", "7.4.1"))
    assert np.abs(norms.z(six) - norms.z(seven)).mean() > 0.1
    assert_allclose(norms.z(scans.assign(freesurfer_version="8.0")), norms.z(scans))
    stated, unstated = norms.adapt(seven), norms.adapt(scans)
    assert_allclose(stated.z(scans), stated.z(seven))
    assert_allclose(unstated.z(six), unstated.z(scans))
    assert np.abs(stated.z(six) - stated.z(seven)).mean() > 0.1


def test_version_offsets_are_recovered_and_a_rare_version_stays_unsure():
    rng, versions = np.random.default_rng(0), Factor.of(["5"] + ["6"] * 40 + ["7"] * 40)
    truth = rng.normal(size=(50, 3))
    offsets = truth[:, versions.codes] + rng.normal(0, 0.5, (50, 81))
    found = Versions.learnt(
        offsets, np.full(offsets.shape, 0.01), offsets.var(axis=1, keepdims=True), versions
    )
    assert_allclose(found.offsets[:, 1:3], truth[:, 1:], atol=0.3)
    assert found.between[:, 1:3].mean() == pytest.approx(0.25, abs=0.03)
    assert found.between[:, 0].mean() > 0.38


def test_one_person_of_another_sex_stops_no_one_else(norms):
    scans = clinic(norms, 3).assign(sex=["F", "O", "M"])
    with pytest.warns(NeuroharmWarning, match="left empty: 1 scan"):
        assert norms.zscores(scans)[INSULA].isna().tolist() == [False, True, False]


def small_study(norms, controls, **columns):
    return clinic(
        norms,
        controls + 8,
        pattern="Hippocampus|_volume",
        group=["control"] * controls + ["ill"] * 8,
        **columns,
    )


def run(frame, folder, **options):
    return neuroharm.run(frame, folder, analysis=["normative"], no_report=True, nprocs=1, **options)


def test_a_study_with_few_controls_gets_it_by_default_and_is_told(norms, tmp_path):
    results = run(small_study(norms, 7), tmp_path)
    assert "So it was scored with the lifespan norms" in results.analyses["normative"].notes[0]
    assert results["abnormality"]["p_value"].notna().all()
    saved = neuroharm.load_model(tmp_path / "group" / "normative_model.npz")
    assert saved.sites_ == ("clinic",) and len(saved.schema_.regions) == 70


def test_a_study_without_controls_gets_no_statement_of_chance(norms, tmp_path):
    results = run(small_study(norms, 0), tmp_path, model="lifespan")
    summary = results["deviation_summary"]
    assert summary["unseen_site"].all() and results["zscores"][HIPPOCAMPUS].notna().all()
    assert summary[["n_expected", "extreme_value_p"]].isna().all(axis=None)
    assert results["abnormality"]["p_value"].isna().all()


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda frame: frame.assign(age=np.linspace(0.5, 1.5, len(frame))), "For most scans, age is too far"),
        (lambda frame: frame.drop(columns="sex"), "needs the covariate 'sex'"),
    ],
)
def test_it_does_not_stand_in_for_a_study_that_it_does_not_cover(norms, tmp_path, change, why):
    with pytest.raises(DesignError, match=f"at least 10 controls.*cannot stand in.*{why}"):
        run(change(small_study(norms, 7)), tmp_path)


def test_residuals_and_scores_are_refused(norms, tmp_path):
    frame = small_study(norms, 7)
    regions = frame.columns[6:]
    frame[regions] -= frame[regions].mean()
    with pytest.raises(DataError, match="look like z-scores or residuals"):
        norms.zscores(frame)
    with pytest.raises(DesignError, match="look like z-scores or residuals"):
        run(frame, tmp_path)


def test_a_run_judges_and_draws_the_norms_on_the_studys_own_terms(norms, tmp_path):
    frame = clinic(norms, 40, age=np.linspace(41, 44, 40), eTIV=1.5e6)
    results = run(frame, tmp_path, model="lifespan")
    # No covariate varies much, so nothing can do much better than these controls' mean.
    assert abs(results["normative_fit"]["msll"].mean()) < 0.08
    assert results["centiles"]["age"].between(40, 45).all()
    assert results.provenance["SavedModelCovariates"] == ["age", "sex", "eTIV"]


def test_another_atlas_costs_only_its_own_regions(norms):
    study = neuroharm.load(clinic(norms, 3, pattern="Hippocampus|insula_vol"))
    regions = tuple(replace(r, atlas="dkt") if "insula" in r.name else r for r in study.regions)
    with pytest.warns(NeuroharmWarning, match="not the same region"):
        assert list(norms.zscores(replace(study, regions=regions))) == [HIPPOCAMPUS, "Right-Hippocampus"]


def test_a_saved_config_finds_it_by_name_from_anywhere(norms, tmp_path):
    small_study(norms, 7).to_csv(tmp_path / "study.csv", index=False)
    first, config = (
        run(tmp_path / "study.csv", tmp_path / "a", model="lifespan"),
        tmp_path / "a/code/config.toml",
    )
    assert tomllib.loads(config.read_text())["model"] == "lifespan"
    assert neuroharm.run(output=tmp_path / "b", config=config)["zscores"].equals(first["zscores"])


def test_a_name_that_is_also_a_file_is_not_guessed_at(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NoInputError, match="by name: lifespan"):
        neuroharm.load_model("lifespam")
    (tmp_path / "lifespan").touch()
    with pytest.raises(UsageError, match="both an installed model and a file"):
        neuroharm.load_model("lifespan")


def test_any_distribution_can_offer_a_model_but_not_take_anothers_name():
    class Offer:
        @hookimpl
        def neuroharm_pretrained_models(self):
            return [PretrainedSpec("infants", "Norms for infants", "json:absent.npz")]

    registry = Registry()
    registry.add(Offer(), "first")
    registry.add(Offer(), "second")
    assert "first already uses that name" in registry.problems[0]
    with pytest.raises(PluginError, match="Install first again"):
        registry.pretrained["infants"].path()


def test_one_freesurfer_folder_gets_its_page(shared_data, tmp_path):
    (tmp_path / "people.csv").write_text("participant_id,age,sex\nbert,40,M\n")
    folder = shared_data / "freesurfer" / "fs72_bert" / "bert"
    options = ["--model", "lifespan", "--participants", tmp_path / "people.csv", "--nprocs", "1", "--quiet"]
    assert main(list(map(str, [folder, tmp_path / "out", "participant", *options]))) == 0
    (page,) = (tmp_path / "out").glob("sub-bert/**/*_report.html")
    assert "the lifespan norms" in page.read_text() and "include the scanner" in page.read_text()
    (table,) = (tmp_path / "out").glob("sub-bert/**/*_zscores.tsv")
    z = pd.read_csv(table, sep="\t")["z"]
    assert z.count() > 230 and z.std() < 1.5
    assert json.loads(table.with_suffix(".json").read_text())["Abnormality"]["p_value"] is None
