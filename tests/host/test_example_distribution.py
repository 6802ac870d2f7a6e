"""A third party's distribution works with no change to the host."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.errors import ModelFileError
from neuroharm.simulate import Cohort, Disease, simulate_frame

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "neuroharm-example"
PLUGINS = "--harmonizer median --classifier lda --normative-model single-case --metric dissimilarity"


def succeed(command, environment, folder):
    done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory, with_example):
    folder = tmp_path_factory.mktemp("example-run")
    disease = Disease("ill", {"Hippocampus": -2, "Left-Putamen": -0.7, "Right-Putamen": 0.7})
    cohorts = [cohort for site in "ab" for cohort in (Cohort(site, 60), Cohort(site, 40, disease))]
    frame = simulate_frame(cohorts, regions=24)
    frame.columns = [name.replace("-", "_") for name in frame]
    frame.to_stata(folder / "study.dta", write_index=False)
    succeed(f"neuroharm study.dta out group --resamples 19 {PLUGINS}".split(), with_example, folder)
    return folder


def test_each_plugin_reaches_the_tables_and_the_report(folder):
    results = neuroharm.read_results(folder / "out")
    assert set(results.skipped) == {"change"}
    headline = results["classification"].iloc[0]
    assert "lda" in headline["method"]
    assert headline["auc"] > 0.85
    strongest = results["pattern"].set_index("region")["weight"].abs().nlargest(2)
    assert set(strongest.index) == {"Left-Hippocampus", "Right-Hippocampus"}
    z = results["zscores"].groupby("group")["Left-Hippocampus"]
    assert z.mean()["ill"] < -1.3
    assert 0.85 < z.std()["control"] < 1.15
    values = results["heterogeneity"].query("metric == 'dissimilarity'").set_index("group")["value"]
    assert values["ill"] < values["control"]
    report = (folder / "out" / "report.html").read_text()
    for text in (
        "Median offsets of each site",
        "median among controls",
        "linear discriminant",
        "cosine distance",
    ):
        assert text in report


def test_its_analysis_adds_a_table_a_map_a_section_and_an_option(folder, with_example):
    tests = neuroharm.read_results(folder / "out")["asymmetry"].set_index("region")
    assert tests.index[tests["q_value"] < 0.05].tolist() == ["Left-Putamen"]
    assert tests.loc["Left-Putamen", "ci_high"] < 0
    assert list((folder / "out").glob("tpl-*/anat/*_desc-asymmetryIll_*.nii.gz"))
    report = (folder / "out" / "report.html").read_text()
    assert '<section id="asymmetry">' in report
    assert f"1 of {len(tests)} pairs differs" in report

    command = "neuroharm study.dta sizes group --analysis asymmetry --laterality absolute --no-report"
    succeed(command.split(), with_example, folder)
    sizes = neuroharm.read_results(folder / "sizes")
    assert list(sizes.analyses) == ["study", "asymmetry"]
    assert sizes["asymmetry"].set_index("region").loc["Left-Putamen", "ci_low"] > 0


def test_its_saved_model_scores_a_person(folder, with_example):
    command = (
        "neuroharm study.dta one participant --model out/group/normative_model.npz --participant-label 0061"
    )
    succeed(command.split(), with_example, folder)
    (table,) = (folder / "one" / "sub-0061").rglob("*_zscores.tsv")
    assert np.isfinite(pd.read_csv(table, sep="\t")["z"]).all()


def test_without_the_plugin_its_model_says_what_to_install(folder):
    with pytest.raises(ModelFileError, match=r"'single-case'\. Install the distribution 'neuroharm-example'"):
        neuroharm.load_model(folder / "out" / "group" / "normative_model.npz")


def test_its_own_conformance_tests_pass(with_example, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", EXAMPLE / "tests"]
    assert "35 passed" in succeed(command, with_example, tmp_path)
