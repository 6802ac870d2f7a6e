"""``--meta``: sites that share only their effects get the meta-analysis of the pooled study."""

import shutil

import pandas as pd
import pytest

import neuroharm
from neuroharm.cli import main
from neuroharm.errors import DataError
from neuroharm.simulate import Cohort, Disease, simulate_frame

ILL = Disease("ill", {"Hippocampus": -1.0})
SITES = {"1": (30, 20), "2": (15, 40), "north": (25, 25)}
META = ["meta_d", "meta_se", "meta_q_value", "tau2", "i2", "leave_one_out_low", "leave_one_out_high"]
QUICK = {"analysis": ["compare"], "no_report": True, "nprocs": 1}


@pytest.fixture(scope="module")
def frame():
    cohorts = [
        Cohort(site, n, who) for site, own in SITES.items() for n, who in zip(own, (None, ILL), strict=True)
    ]
    return simulate_frame(cohorts, regions=20)


@pytest.fixture(scope="module")
def runs(frame, tmp_path_factory):
    """Each site's table has no site column, so every site has the same default name."""
    folders = [tmp_path_factory.mktemp("consortium") / "results" for _ in SITES]
    for folder, (_, own) in zip(folders, frame.groupby("site"), strict=True):
        neuroharm.run(own.drop(columns="site"), folder, **QUICK)
    return folders


def test_one_run_for_each_site_gives_the_single_runs_meta_analysis(frame, runs):
    whole, pooled = neuroharm.analyse(frame, "compare")["differences"], neuroharm.meta(runs)["differences"]
    pd.testing.assert_frame_equal(pooled[["region", "n", *META]], whole[["region", "n", *META]], atol=1e-9)
    assert set(pooled.query("q_value < 0.01")["region"]) == set(frame.filter(like="Hippocampus"))


def test_the_command_needs_two_files_of_each_site_and_writes_a_report(runs, tmp_path, capsys):
    for name, run in zip("abc", runs, strict=True):
        for ending in (".tsv", ".json"):
            shutil.copy(run / "group" / f"differences_sites{ending}", tmp_path / f"{name}{ending}")
            assert "sub-" not in (tmp_path / f"{name}{ending}").read_text()
    assert main(["--meta", str(tmp_path / "out"), *map(str, sorted(tmp_path.glob("*.tsv")))]) == 0
    assert "ill differs from control" in capsys.readouterr().out
    page = (tmp_path / "out" / "report.html").read_text()
    assert "3 sites (85 ill against 70 control)" in page and "site by site" in page
    saved = neuroharm.read_results(tmp_path / "out")["differences"]
    pd.testing.assert_frame_equal(saved[META], neuroharm.meta(runs)["differences"][META])
    assert main(["--rebuild-report", str(tmp_path / "out")]) == 0
    assert (tmp_path / "out" / "report.html").read_text() == page


def test_a_forgotten_output_replaces_no_run(runs, capsys):
    before = (runs[0] / "group" / "differences.tsv").read_bytes()
    assert main(["--meta", *map(str, runs)]) == 64
    assert "takes a new folder" in capsys.readouterr().err
    assert (runs[0] / "group" / "differences.tsv").read_bytes() == before


def test_a_site_is_not_counted_twice(runs, tmp_path):
    shutil.copytree(runs[0], tmp_path / "copy")
    with pytest.raises(DataError, match="Give each site once"):
        neuroharm.meta([*runs, tmp_path / "copy"])


def test_a_site_that_names_the_disease_otherwise_is_asked_about(frame, runs, tmp_path):
    neuroharm.run(frame, tmp_path, recode={"group": {"ill": "sick"}}, **QUICK)
    with pytest.raises(DataError, match="sick, which no other run has"):
        neuroharm.meta([*runs, tmp_path])


@pytest.mark.parametrize(
    "damage", [lambda text: text.replace(".", ","), lambda text: text.replace("\t", ";"), lambda text: ""]
)
def test_an_edited_table_is_refused(runs, tmp_path, damage):
    shutil.copytree(runs[0] / "group", tmp_path / "site")
    table = tmp_path / "site" / "differences_sites.tsv"
    table.write_text(damage(table.read_text()))
    with pytest.raises(DataError, match="as neuroharm wrote it"):
        neuroharm.meta([*runs[1:], tmp_path / "site"])


def site_run(folder, *sizes, seed=5, **options):
    """``sizes`` are of controls, ill and other."""
    groups = None, ILL, Disease("other", {})
    cohorts = [Cohort(folder.name, n, who) for n, who in zip(sizes, groups, strict=False)]
    neuroharm.run(simulate_frame(cohorts, regions=20, seed=seed), folder, **QUICK, **options)
    return folder


@pytest.mark.parametrize(
    "options", [{"regions": ["*Hippocampus", "*Putamen"]}, {"covariates": ["age", "eTIV"]}]
)
def test_a_site_run_again_with_other_options_is_not_counted_twice(frame, runs, tmp_path, options):
    neuroharm.run(frame.query("site == '1'").drop(columns="site"), tmp_path, **QUICK, **options)
    with pytest.raises(DataError, match="Give each site once"):
        neuroharm.meta([*runs, tmp_path])


def test_a_contrast_is_pooled_whichever_way_round_it_was_run(tmp_path):
    first, second = site_run(tmp_path / "a", 20, 25, 30, seed=1), site_run(tmp_path / "b", 20, 25, 30)
    expected = neuroharm.meta([first, second])["differences"]
    site_run(second, 20, 25, 30, contrast=["other", "ill"])
    pd.testing.assert_frame_equal(neuroharm.meta([first, second])["differences"], expected)


@pytest.mark.parametrize("n", [3, 4])
def test_a_tiny_group_neither_fails_nor_is_counted_in_the_overview(frame, runs, tmp_path, n):
    tiny = simulate_frame([Cohort("t", n), Cohort("t", n, Disease("rare", {}))], regions=20)
    large = simulate_frame([Cohort("u", 20), Cohort("u", 20, ILL)], regions=20, seed=7)
    tiny["participant_id"] += "t"
    neuroharm.run(pd.concat([large, tiny]), tmp_path, covariates=["age"], **QUICK)
    assert "rare" not in neuroharm.meta([*runs, tmp_path]).provenance["Overview"]


def test_how_the_runs_differ_is_said_and_one_sex_is_no_difference(runs, tmp_path):
    men = simulate_frame([Cohort("m", 20), Cohort("m", 20, ILL)], regions=20, seed=7).assign(sex="M")
    own = men.drop(columns="Left-Hippocampus").replace({"group": {"control": "mci"}})
    neuroharm.run(own, tmp_path, control_label=["mci"], **QUICK)
    pooled = neuroharm.meta([*runs, tmp_path])
    notes = " ".join(pooled.analyses["compare"].notes)
    assert "against control and mci" in notes and "lack 1 region" in notes and "covariates:" not in notes
    assert "90 control or mci" in pooled.provenance["Overview"]


def test_a_group_that_is_the_reference_elsewhere_is_refused(runs, tmp_path):
    flipped = [site_run(tmp_path / str(n), 20, 20, seed=n, control_label=["ill"]) for n in (1, 2)]
    with pytest.raises(DataError, match="do not agree on the group"):
        neuroharm.meta([*runs, *flipped])
