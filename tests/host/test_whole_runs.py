"""The main job, from files to report."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import neuroharm
from neuroharm.cli import main
from neuroharm.pipeline.demo_run import DISEASES
from neuroharm.simulate import Cohort, Disease, simulate_frame

TABLES = (
    "measures exclusions harmonized classification predictions pattern zscores normative_fit heterogeneity"
)
BIN = Path(sys.executable).parent


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    assert main(["--demo", str(folder), "--resamples", "19", "--nprocs", "1", "--quiet"]) == 0
    return folder


def test_the_demo_finds_what_was_planted_and_says_that_it_is_simulated(demo):
    results = neuroharm.read_results(demo)
    structures = {structure for disease in DISEASES.values() for structure in disease.effects}
    planted = {region.name for region in results.regions if region.structure in structures}
    assert set(results["pattern"]["region"][: len(planted)]) == planted
    assert results["classification"]["p_value"][0] <= 0.05
    report = (demo / "report.html").read_text()
    assert "simulated" in report.lower()
    assert all(structure in report for structure in structures)


def test_the_report_is_rebuilt_from_the_saved_results_alone(demo):
    tables = {path: path.stat().st_mtime_ns for path in (demo / "group").iterdir()}
    report = (demo / "report.html").read_text()
    (demo / "report.html").unlink()
    assert main(["--rebuild-report", str(demo), "--quiet"]) == 0
    assert (demo / "report.html").read_text() == report
    assert {path: path.stat().st_mtime_ns for path in (demo / "group").iterdir()} == tables


def test_participant_jobs_run_side_by_side_and_both_levels_are_valid_bids(demo, tmp_path):
    model = demo / "group" / "normative_model.npz"
    command = [BIN / "neuroharm", demo / "inputs" / "north", tmp_path, "participant", "--model", model]
    jobs = [
        subprocess.Popen([*command, "--quiet", "--participant_label", label]) for label in ("0001", "0199")
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    assert sorted(path.name for path in tmp_path.glob("sub-*/")) == ["sub-0001", "sub-0199"]
    assert len(list(tmp_path.rglob("*_report.html"))) == 2

    for output in (demo, tmp_path):
        done = subprocess.run([BIN / "bids-validator-deno", "--json", output], capture_output=True, text=True)
        verdict = json.loads(done.stdout)
        assert not [issue for issue in verdict["issues"]["issues"] if issue["severity"] == "error"]
        assert list(output.rglob("*.nii.gz"))
        assert not {"tpl", "nii"} & set((output / ".bidsignore").read_text().replace("-", " ").split())


def test_hostile_text_stays_text_and_inside_the_output(tmp_path):
    disease = Disease("<script>alert(1)</script>", {"Putamen": -1})
    sites = ("=SUM(A1)", "../../$x^$")
    frame = simulate_frame([Cohort(site, 25, ill) for site in sites for ill in (None, disease)], regions=24)
    frame.loc[:2, "participant_id"] = ["../../escape", "=1+1", "<img src=x onerror=alert(2)>"]
    output = tmp_path / "deep" / "down" / "out"
    neuroharm.run(frame, output, resamples=0, nprocs=1)
    neuroharm.run(frame[:3], output, "participant", model=output / "group" / "normative_model.npz")

    assert all(path.is_relative_to(output) for path in tmp_path.rglob("*") if path.is_file())
    assert len(list(output.glob("sub-*/"))) == 3
    for page in (*output.rglob("*.html"), *output.rglob("*.svg")):
        assert "<script>alert" not in page.read_text()
        assert "<img src=x" not in page.read_text()
    for table in output.rglob("*.tsv"):
        cells = pd.read_csv(table, sep="\t", dtype=str, header=None, keep_default_na=False).to_numpy().ravel()
        assert not any(cell.startswith("=") for cell in cells), table.name
    again = neuroharm.load(output / "group" / "measures.tsv")
    assert again.factor("participant_id").labels.tolist() == frame["participant_id"].tolist()
    assert set(again.site.present) == set(sites)


def test_a_real_one_site_study_is_read_exactly_and_scored(shared_data, tmp_path):
    study = shared_data / "freesurfer" / "fs741_ds004604"
    results = neuroharm.run(study, tmp_path, nprocs=1)
    measures = pd.read_csv(tmp_path / "group" / "measures.tsv", sep="\t", index_col="participant_id")
    assert len(measures) == 50
    layouts = {"aseg": ("{}", 4), "lh.aparc": ("lh_{}_volume", 0), "rh.aparc": ("rh_{}_volume", 0)}
    for person, row in measures.iterrows():
        expected = {}
        for file, (pattern, name_column) in layouts.items():
            path = study / "derivatives" / "freesurfer" / person / "stats" / f"{file}.stats"
            cells = [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]
            expected |= {pattern.format(line[name_column]): float(line[3]) for line in cells}
        assert all(row[region.name] == expected[region.name] for region in results.regions)
    z = results["zscores"][[region.name for region in results.regions]]
    assert z.shape[1] >= 100
    assert 0.9 < z.stack().std() < 1.1
    assert set(results.skipped) >= {"harmonize", "classify"}
    assert "does not apply" in (tmp_path / "report.html").read_text().lower()


@pytest.mark.parametrize(("name", "has_joint"), [("abide1", False), ("autism_adhd", True)])
def test_a_real_table_gives_every_output(shared_data, tmp_path, name, has_joint):
    table = shared_data / "tidy" / f"{name}.tsv"
    assert main([str(table), str(tmp_path), "group", "--resamples", "9", "--nprocs", "1", "--quiet"]) == 0
    for file in (
        *(f"group/{name}.tsv" for name in TABLES.split()),
        "group/normative_model.npz",
        "report.html",
    ):
        assert (tmp_path / file).stat().st_size
    methods = pd.read_csv(tmp_path / "group" / "classification.tsv", sep="\t")["method"].str.lower()
    assert "sequential" in methods[0]
    assert methods.str.contains("joint").any() == has_joint
