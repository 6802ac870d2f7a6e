"""Whole runs, from the tables to what a reader sees."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from html import unescape
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from bids import BIDSLayout

import neuroharm
from neuroharm.analyses.classify.report import section as classification_section
from neuroharm.analyses.heterogeneity.report import section as heterogeneity_section
from neuroharm.cli import main
from neuroharm.outputs.derivatives import read_results
from neuroharm.outputs.region_maps import region_maps
from neuroharm.outputs.report import build_report
from neuroharm.outputs.report.anonymity import anonymizer
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import probability
from neuroharm.results import PluginFigure
from neuroharm.simulate import Cohort, Disease, simulate_frame
from neuroharm.simulate.images import Lesion, simulate_images, write_images
from tests.report.browser import faults_of

MARKUP = "<script>alert(1)</script> $\\x$"
FAR = "a site with a very long name, as some consortia give them"
QUICK = {"nprocs": 1, "resamples": 19}
REGIONS = ["Left-Hippocampus", "Right-Hippocampus", "Left-Putamen", "Right-Putamen"] + [
    f"{side}_{name}_thickness" for side in ("lh", "rh") for name in ("insula", "precentral", "cuneus")
]


def prose(html):
    return re.sub(r"\s+", " ", unescape(re.sub(r"<(style|script).*?</\1>|<[^>]*>", " ", html, flags=re.S)))


def with_table(results, analysis, name, **columns):
    result = results.analyses[analysis]
    table = replace(result.tables[name], frame=results[name].assign(**columns))
    changed = replace(result, tables={**result.tables, name: table})
    return replace(results, analyses={**results.analyses, analysis: changed})


@pytest.fixture(scope="module")
def frame():
    disease = Disease(MARKUP, {"Left-Hippocampus": -2.5})
    cohorts = [Cohort(site, 30, which) for site in ("north", FAR) for which in (None, disease)]
    frame = simulate_frame(cohorts, regions=[*REGIONS, "lh_mystery_thickness"], site_shift=1)
    frame.loc[40, "age"] = np.nan
    return frame


@pytest.fixture(scope="module")
def output(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    neuroharm.run(frame, folder, **QUICK)
    return folder


@pytest.fixture(scope="module")
def results(output):
    return read_results(output)


@pytest.fixture(scope="module")
def html(output):
    return (output / "report.html").read_text(encoding="utf-8")


def test_the_findings_state_the_tables_numbers(html, results):
    findings = prose(html[html.index('id="findings"') : html.index('id="study"')])
    chosen = results["classification"].iloc[0]
    assert f"The measures separate {MARKUP} from control" in findings
    assert f"AUC {chosen.auc:.2f} (95% CI {chosen.ci_low:.2f} to {chosen.ci_high:.2f}" in findings
    assert "The clearest is the left hippocampus" in findings
    assert "119 people (60 control and 59" in prose(html)


def test_the_report_names_no_one_and_escapes_users_text(html):
    assert "sub-0" not in html and "<script>alert" not in html
    assert "1 region cannot be drawn on the brain, though analysed like any other: lh_mystery" in prose(html)


def test_ids_are_removed_from_notes_and_reasons(results):
    ids = ["Pitt_0050003", "007", "a b", *map(str, range(10, 7 + len(results["measures"])))]
    anonymous = anonymizer(with_table(results, "study", "measures", participant_id=ids))
    text = "12 scans (Pitt_0050003, 007, a b) lack /data/sub-9/stats/aseg.stats or Pitt_0050003.nii."
    assert anonymous(text) == "12 scans ([id], [id], [id]) lack [file] or [file]."


def test_methods_figures_and_provenance_are_there(html, results, output):
    for result in results.analyses.values():
        for methods in result.methods:
            assert all(part in unescape(html) for part in (methods.text, *methods.references))
    assert "neuroharm --config code/config.toml" in prose(html)
    assert html.count("<figure>") == len(list((output / "figures").glob("*.svg"))) >= 10


def test_saved_results_rebuild_the_same_page(html, results):
    report = build_report(results)
    assert report.html == html
    assert report._repr_html_().startswith("<iframe")


def test_a_plugins_figure_and_a_simulation_are_shown(results):
    svg = '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>'
    harmonize = replace(results.analyses["harmonize"], figures=(PluginFigure("A plugin's view", svg),))
    planted = {"Description": "Made up.", "Diseases": {"flu": {"insula": -1.5}}}
    analyses = {"study": results.analyses["study"], "harmonize": harmonize}
    report = build_report(replace(results, analyses=analyses, provenance={"Simulation": planted}))
    assert "These data are simulated. Made up. Planted: in flu, insula −1.5 SD." in prose(report.html)
    assert "A plugin's view" in prose(report.html) and "<script>alert" not in report.html
    assert svg in report.figures.values()


@pytest.mark.parametrize(("p", "verdict"), [(0.06, "No evidence"), (np.nan, "was not tested")])
def test_a_high_auc_is_no_finding_without_its_test(results, p, verdict):
    changed = with_table(results, "classify", "classification", p_value=p)
    assert (
        verdict
        in classification_section(changed, Brains(changed, region_maps(changed), None)).findings[0].verdict
    )


@pytest.mark.parametrize(
    ("p", "difference", "verdict"), [(0.5, -3, "No evidence"), (0.01, -3, "are less"), (0.01, -1, "are more")]
)
def test_heterogeneity_is_judged_against_its_null(results, p, difference, verdict):
    is_patient = results["heterogeneity"]["group"] == MARKUP
    changed = with_table(results, "heterogeneity", "heterogeneity", p_value=np.where(is_patient, p, np.nan))
    tests = {"difference": difference, "null_mean": -2, "p_adjusted": 1}
    changed = with_table(changed, "heterogeneity", "heterogeneity_tests", **tests)
    assert (
        verdict
        in heterogeneity_section(changed, Brains(changed, region_maps(changed), None)).findings[0].verdict
    )


def test_p_values_are_not_rounded_into_significance():
    assert [probability(p) for p in (0.05, 0.0502, 0.00004, 0.456)] == ["0.050", "0.0502", "<0.001", "0.46"]


def test_maps_hold_the_tables_values(output, results):
    path = "tpl-MNI152NLin6Asym/anat/tpl-MNI152NLin6Asym_desc-effectAsegVolume_statmap.nii.gz"
    image = nib.load(output / path)
    voxel = np.linalg.solve(image.affine, [-26, -21, -14, 1])[:3].round().astype(int)
    effect = results["pattern"].set_index("region")["effect_size"]["Left-Hippocampus"]
    assert image.dataobj[tuple(voxel)] == pytest.approx(effect) and effect < -1


def test_the_report_works_offline_at_both_widths(output, browser):
    assert (output / "report.html").stat().st_size < 10e6
    assert faults_of(browser, output / "report.html") == []
    page = browser.new_page()
    page.goto((output / "report.html").as_uri())
    assert len(page.frames) == 2
    with page.expect_download() as download:
        page.get_by_role("link", name="SVG").first.click()
    saved = output / "figures" / download.value.suggested_filename
    assert download.value.path().read_bytes() == saved.read_bytes()


def test_the_browser_check_sees_faults(browser, tmp_path):
    (tmp_path / "bad.html").write_text(
        '<main><p>one</p><p style="margin-top:-34px">two</p><p style="white-space:pre">'
        f"{'wide ' * 99}</p><script>undefined_name</script></main>"
    )
    kinds = re.findall("overlap|cut off|error", " ".join(faults_of(browser, tmp_path / "bad.html")))
    assert set(kinds) == {"overlap", "cut off", "error"}


def test_both_levels_pass_the_bids_validator_and_pybids_finds_no_anatomy(frame, output, tmp_path):
    validator = shutil.which("bids-validator-deno", path=Path(sys.executable).parent)
    if not validator:
        pytest.skip("bids-validator-deno is not installed")
    people = frame[:2].assign(participant_id=["sub-01", "Pitt_0050003"], session_id=["1", "follow-up"])
    both = shutil.copytree(output, tmp_path / "both")
    neuroharm.run(people, both, "participant", model=output / "group/normative_model.npz", nprocs=1)
    assert list(both.glob("sub-*/ses-*/anat/*.nii.gz"))
    layout = BIDSLayout(both, is_derivative=True)
    assert not layout.get(suffix="T1w")
    for suffix, extension in (("morph", ".tsv"), ("zscores", ".tsv"), ("report", ".html")):
        assert len(layout.get(subject="01", session="1", suffix=suffix, extension=extension)) == 1
    (z_map, *_) = layout.get(subject="01", suffix="statmap", space="MNI152NLin6Asym", extension=".nii.gz")
    assert z_map.get_metadata()["Description"].startswith("z-scores")
    checked = subprocess.run([validator, both], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_patients_of_an_unseen_site_are_scored_but_not_summarized(frame, output, tmp_path):
    patients = frame[frame["group"] == MARKUP][:5].assign(site="elsewhere")
    neuroharm.run(patients, tmp_path, model=output / "group/normative_model.npz", **QUICK)
    assert "their z include the scanner" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_voxel_studys_map_shows_the_lesion(tmp_path):
    study = simulate_images([Cohort("a", 30), Cohort("a", 15, Disease("stroke", {}))], voxel_mm=14)
    images = write_images(study, tmp_path / "in")
    neuroharm.run(images, tmp_path / "out", image_pattern="*_probseg.nii.gz", nprocs=1, resamples=0)
    image = nib.load(tmp_path / "out/tpl-study/anat/tpl-study_desc-differenceStroke_statmap.nii.gz")
    lowest = nib.affines.apply_affine(image.affine, np.unravel_index(np.argmin(image.dataobj), image.shape))
    assert np.linalg.norm(lowest - Lesion().centre_mm) <= Lesion().radius_mm
    named = re.search(
        r"clearest is voxel\S+ \(at (.+?) mm\)", (tmp_path / "out/report.html").read_text("utf-8")
    )
    clearest = np.array(named[1].replace("−", "-").split(", "), dtype=float)
    assert np.linalg.norm(clearest - Lesion().centre_mm) <= Lesion().radius_mm
    assert "Through the strongest voxel" in (tmp_path / "out/figures/map_differenceStroke.svg").read_text(
        "utf-8"
    )


def test_one_site_of_controls_with_unknown_regions(tmp_path, browser):
    frame = simulate_frame([Cohort("north", 50)], regions=[f"lh_parcel{n}_volume" for n in range(5)])
    results = neuroharm.run(frame.drop(columns=["age", "group"]), tmp_path, nprocs=1, resamples=0)
    text = prose((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "no patients to compare" in text and "5 regions cannot be drawn" in text
    assert all(f"Not run. {prose(reason)}" in text for reason in results.skipped.values()) and results.skipped
    assert faults_of(browser, tmp_path / "report.html") == []


def test_the_report_claims_only_the_covariates_and_checks_that_applied(html):
    assert prose(html).count("eTIV (for volumes and areas only)") == 2
    assert "Euler outliers" not in html


def test_a_few_scans_under_a_saved_model_are_described_truly_and_not_named(frame, output, tmp_path):
    frame.to_csv(tmp_path / "study.csv", index=False)
    options = ["--participant_label", "0001", "sub-0002", "--model", output / "group/normative_model.npz"]
    options += ["--covariates", "age"]
    assert main(list(map(str, [tmp_path / "study.csv", tmp_path / "out", "group", *options]))) == 0
    text = prose((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert not any(word in text for word in ("0001", "0002", "study.csv", "normative_model.npz"))
    assert (
        "The normative model had been fitted before, and used its own covariates: age, sex and eTIV." in text
    )
    assert "The model explained" not in text


def test_a_rebuilt_report_keeps_the_runs_own_atlas(own_atlas, tmp_path):
    frame = simulate_frame([Cohort("north", 30)], regions=["Blob_L", "Blob_R"])
    atlas = {"atlas_image": own_atlas.image, "atlas_labels": own_atlas.labels}
    neuroharm.run(
        frame, tmp_path, regions=["Blob_*"], measure="volume", nprocs=1, resamples=0, no_report=True, **atlas
    )
    maps = set(tmp_path.glob("tpl-custom/anat/*.nii.gz"))
    assert main(["--rebuild-report", str(tmp_path)]) == 0
    assert maps and maps == set(tmp_path.glob("tpl-custom/anat/*.nii.gz"))
