"""What a release stored opens whole. If one of these fails, users' saved files have changed their meaning."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.cli import main
from neuroharm.plugin.registry import installed
from tests.released.freeze import ADAPTED, MODELS

EXAMPLES = ("median", "lda", "single-case")
BUILT_IN = [name for name in MODELS if name not in EXAMPLES]
pytestmark = pytest.mark.filterwarnings("ignore:joint chose its offsets")


def scans_for(release, name):
    if name.startswith("voxels-"):
        return neuroharm.load(release / "maps", mask=release / "maps" / "mask.nii.gz")
    return pd.read_csv(release / ("new_site.tsv" if name.startswith("adapted-") else "scans.tsv"), sep="\t")


def assert_same_numbers(model, release, name):
    # The autoencoder computes in single precision, whose rounding depends on the processor.
    tolerance = 1e-4 if "cvae" in name else 1e-8
    with np.load(release / "models" / f"{name}.expected.npz") as expected:
        for method in expected:
            found = getattr(model, method)(scans_for(release, name))
            np.testing.assert_allclose(found, expected[method], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "name", [*BUILT_IN, *(f"adapted-{name}" for name in ADAPTED), "voxels-gp", "voxels-cvae"]
)
def test_a_model_gives_the_same_numbers_also_when_saved_again(release, tmp_path, name):
    model = neuroharm.load_model(release / "models" / f"{name}.npz")
    assert_same_numbers(model, release, name)
    neuroharm.save_model(model, tmp_path / "again.npz")
    assert_same_numbers(neuroharm.load_model(tmp_path / "again.npz"), release, name)


@pytest.mark.parametrize("name", ["sequential", "combat", "gp"])
def test_a_model_still_adapts_and_keeps_its_own_sites(release, name):
    model = neuroharm.load_model(release / "models" / f"{name}.npz")
    adapted = model.adapt(pd.read_csv(release / "new_site.tsv", sep="\t"))
    assert "d" in adapted.sites_
    assert_same_numbers(adapted, release, name)


def test_another_distributions_models_give_the_same_numbers(release, with_example):
    script = (
        "import sys, pathlib, neuroharm; from tests.released.test_stored import *\n"
        "release = pathlib.Path(sys.argv[1])\n"
        "for name in EXAMPLES:\n"
        "    assert_same_numbers(neuroharm.load_model(release / 'models' / f'{name}.npz'), release, name)"
    )
    root = __file__.rpartition("tests")[0]
    subprocess.run([sys.executable, "-c", script, release], env=with_example, cwd=root, check=True)


def test_the_frozen_plugins_are_all_still_installed():
    assert {MODELS[name][0] for name in BUILT_IN} <= set(installed().plugins)


@pytest.mark.parametrize("run", ["results", "voxel-results"])
def test_results_open_whole(release, run):
    results = neuroharm.read_results(release / run)
    index = json.loads((release / run / "code" / "results.json").read_text())
    assert set(results.tables) == {path.stem for path in (release / run / "group").glob("*.tsv")}
    for name, entry in index["Analyses"].items():
        assert list(results.analyses[name].notes) == entry["Notes"]
        assert len(results.analyses[name].methods) == len(entry["Methods"])
    assert set(results["zscores"].columns) > {region.name for region in results.regions}


def test_results_keep_their_numbers(release):
    results = neuroharm.read_results(release / "results")
    for path in (release / "results" / "group").glob("*.tsv"):
        saved = pd.read_csv(path, sep="\t").select_dtypes("number").dropna(axis=1, how="all")
        np.testing.assert_array_equal(results[path.stem][saved.columns], saved)


@pytest.mark.parametrize(
    ("run", "sections"),
    [
        ("results", ["harmonization", "classification", "deviations", "heterogeneity"]),
        ("voxel-results", ["harmonization", "deviations", "heterogeneity"]),
    ],
)
def test_the_report_is_drawn_from_results(release, tmp_path, run, sections):
    output = shutil.copytree(release / run, tmp_path / run)
    maps = {path.name for path in output.glob("tpl-*/anat/*.nii.gz")}
    assert main(["--rebuild-report", str(output), "--quiet"]) == 0
    page = (output / "report.html").read_text()
    assert all(f'<section id="{section}">' in page for section in sections)
    assert "ENDevs" in page
    assert len(list(output.glob("tpl-*/anat/*.nii.gz"))) >= len(maps) > 0


def test_a_saved_config_runs_and_gives_the_same_tables(release, tmp_path):
    config = release / "results" / "code" / "config.toml"
    command = [release / "study.tsv", tmp_path / "out", "group", "--config", config, "--quiet"]
    assert main(list(map(str, command))) == 0
    then, now = neuroharm.read_results(release / "results"), neuroharm.read_results(tmp_path / "out")
    assert set(now.analyses) >= set(then.analyses)
    for name in ("measures", "harmonized"):
        pd.testing.assert_frame_equal(now[name], then[name], rtol=1e-6)
    # gp no longer keeps the median, which is one person's value. That moves z beyond its warp's hinges alone.
    pd.testing.assert_frame_equal(now["zscores"], then["zscores"], rtol=0, atol=0.02)
    z_now, z_then = (results["zscores"].select_dtypes("float") for results in (now, then))
    assert np.isclose(z_now, z_then, rtol=1e-6, equal_nan=True).mean() > 0.995
    assert list(now["classification"]["method"]) == list(then["classification"]["method"])
