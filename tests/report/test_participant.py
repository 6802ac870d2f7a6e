import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm.errors import NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.outputs.participant import write_participants
from neuroharm.outputs.participant.finding import finding
from neuroharm.outputs.participant.naming import file_stems
from neuroharm.outputs.participant.scans import Scores
from neuroharm.outputs.tsv import read_tsv
from neuroharm.pipeline.scoring import scored
from neuroharm.plotting import UserAtlas
from neuroharm.plotting.brain import shared_brain
from neuroharm.plugin.normative import NormativeModel
from neuroharm.regions.geometry import surfaces, volumes
from neuroharm.regions.names import describe_regions
from neuroharm.simulate import Cohort, simulate_frame, simulate_study
from neuroharm.study import Study
from tests.report.browser import faults_of


def study_of(frame):
    return Study.build(frame.iloc[:, 6:].to_numpy(), list(frame)[6:], frame.iloc[:, :6])


def scans(**columns):
    frame = pd.DataFrame(columns)
    return Study.build(np.ones((len(frame), 1)), ["Left-Putamen"], frame)


@pytest.fixture(scope="module")
def model():
    return neuroharm.create("gp").fit(simulate_study([Cohort("north", 150)]))


@pytest.fixture(scope="module")
def people():
    frame = simulate_frame([Cohort("north", 3), Cohort("<i>new</i>", 1)], seed=1)
    frame.loc[0, "Left-Hippocampus"] *= 0.5
    frame.loc[1, "age"] = 99
    frame.loc[2, "age"] = np.nan
    return study_of(frame)


@pytest.fixture(scope="module")
def folder(model, people, tmp_path_factory):
    folder = tmp_path_factory.mktemp("participants")
    with pytest.warns(NeuroharmWarning) as caught:
        write_participants(people, scored(people, model, True), folder, Context(), report=True)
    said = " ".join(str(warning.message) for warning in caught)
    assert "lack a site or a covariate" in said and "no controls from this site" in said
    return folder


def file_of(folder, number, ending):
    return folder / f"sub-000{number}/anat/sub-000{number}_{ending}"


def test_tables_and_map_hold_the_persons_numbers(folder, model, people):
    z = model.zscores(people.take(slice(1))).iloc[0]
    measures, scores = (read_tsv(file_of(folder, 1, name)) for name in ("morph.tsv", "zscores.tsv"))
    assert measures["name"].tolist() == scores["region"].tolist() == list(people.region_names)
    np.testing.assert_allclose(measures["volume"], people.values[0])
    np.testing.assert_allclose(scores["z"], z)
    image = nib.load(file_of(folder, 1, "space-MNI152NLin6Asym_desc-z_statmap.nii.gz"))
    voxel = np.linalg.solve(image.affine, [-26, -21, -14, 1])[:3].round().astype(int)
    assert image.dataobj[tuple(voxel)] == pytest.approx(z["Left-Hippocampus"])


def test_the_page_leads_with_the_whole_brain_and_lists_every_extreme(folder, model, people):
    scores = read_tsv(file_of(folder, 1, "zscores.tsv"))
    page, z = file_of(folder, 1, "report.html").read_text(), scores["z"]
    saved = json.loads(file_of(folder, 1, "zscores.json").read_text())["Abnormality"]
    assert saved["p_value"] == pytest.approx(model.abnormality(people.take(slice(1)))["p_value"][0])
    np.testing.assert_allclose(
        scores["conditional_z"], model.conditional_zscores(people.take(slice(1))).iloc[0]
    )
    assert "As a whole, this brain is unusual" in page and "chance" not in page.split("</header>")[1]
    assert f"Of 100 regions, {(z < -1.96).sum()} " in page and "For research use only" in page
    assert model.reference_sample_.description in page
    assert re.search(r"<tbody>\s*<tr><td>Left hippocampus<.*?mm³.*?mm³.*?−\d+%", page)
    listed = (z.abs() > 1.96) | scores["region"].str.contains("Hippocampus|Lateral-Ventricle")
    assert page.count("<tr><td>") >= listed.sum() and "Right lateral ventricle" in page
    assert page.count("<figure>") == 2


def test_a_scan_that_the_audit_doubts_says_so_first(model):
    study = simulate_study([Cohort(model.sites_[0], 12)], seed=3)
    values = study.values.copy()
    values[0, :30] *= 0.1
    bad, good = scored(study.with_values(values), model, with_charts=False).scores[:2]
    labels = {region.name: region.label for region in study.regions}
    assert finding(bad, labels, "region").verdict == "This scan's quality is in doubt."
    assert finding(good, labels, "region").verdict.count("a whole") == 1


def test_a_scan_that_is_chosen_alone_is_still_judged_by_its_site(model, tmp_path):
    frame = simulate_frame([Cohort(model.sites_[0], 12)], seed=3)
    frame.iloc[0, -30:] *= 0.1
    neuroharm.save_model(model, tmp_path / "model.npz")
    options = {"model": tmp_path / "model.npz", "participant_label": ["0001", "0002"], "nprocs": 1}
    neuroharm.run(frame, tmp_path / "out", "participant", **options)
    pages = [path.read_text() for path in sorted(tmp_path.glob("out/sub-*/anat/*_report.html"))]
    assert ["quality is in doubt" in page for page in pages] == [True, False]


def test_centile_charts_put_the_person_where_their_z_says(model, people):
    scores = scored(people.take(slice(1)), model, with_charts=True).scores[0]
    assert scores.charts[0].title == "Left hippocampus (mm³)"
    titles = [f"{region.label} (mm³)" for region in people.regions]
    for chart in scores.charts:
        (curves,) = chart.curves
        ((age, value),) = curves.points
        below = sum(np.interp(age, curves.ages, line) < value for line in curves.centiles)
        z = scores.z[titles.index(chart.title)]
        assert below == np.searchsorted([-1.96, -0.674, 0, 0.674, 1.96], z)


def test_doubtful_scores_say_why(folder):
    pages = {number: file_of(folder, number, "report.html").read_text() for number in (2, 3, 4)}
    assert "could not be scored" in pages[2] and "No z: age is too far" in pages[2]
    assert "could not be scored" in pages[3]
    assert "no controls from this scanner" in pages[4] and "<i>" not in pages[4]
    assert "These scores include the scanner" in pages[4] and "a whole" not in pages[4]
    assert json.loads(file_of(folder, 4, "zscores.json").read_text())["Cautions"]


def test_pages_load_offline_and_print_on_two_sheets_at_most(folder, browser):
    path = file_of(folder, 4, "report.html")
    assert faults_of(browser, path) == []
    page = browser.new_page()
    page.goto(path.as_uri())
    assert re.search(rb"/Count [12]\n", page.pdf(format="Letter"))


def test_more_people_load_no_atlas_again(folder, model, people, tmp_path):
    caches = (volumes.freesurfer_volume, surfaces.mesh, surfaces.vertex_labels)
    before = [cache.cache_info().misses for cache in caches]
    write_participants(
        people.take(slice(1)), scored(people.take(slice(1)), model, True), tmp_path, Context(), report=True
    )
    assert [cache.cache_info().misses for cache in caches] == before
    assert file_of(tmp_path, 1, "report.html").read_bytes() == file_of(folder, 1, "report.html").read_bytes()


def test_without_a_model_only_measures_are_written(tmp_path):
    frame = simulate_frame([Cohort("north", 1)], regions=["Left-Putamen", "lh_insula_thickness"])
    write_participants(study_of(frame), None, tmp_path, Context(), report=True)
    assert sorted(path.suffix for path in tmp_path.rglob("*.*")) == [".json", ".tsv"]
    table = read_tsv(file_of(tmp_path, 1, "morph.tsv"))
    assert table[["volume", "thickness"]].notna().to_numpy().tolist() == [[True, False], [False, True]]


class Centred(NormativeModel):
    def learn(self, study):
        self.mean_ = study.values.mean(axis=0)

    def standardize(self, study):
        return study.values - self.mean_


def test_a_minimal_model_without_age_or_atlas_still_gets_a_page(tmp_path):
    study = Study.build(np.random.default_rng(0).normal(size=(20, 2)), ["$x_1$", "y"])
    write_participants(
        study.take(slice(1)),
        scored(study.take(slice(1)), Centred().fit(study), True),
        tmp_path,
        Context(),
        report=True,
    )
    (page,) = tmp_path.rglob("*.html")
    assert "No atlas holds" in page.read_text() and not list(tmp_path.rglob("*.gz"))


@pytest.mark.filterwarnings("ignore::neuroharm.errors.NeuroharmWarning")
@given(st.sets(st.tuples(st.sampled_from(["a", "a1", "b/"]), st.text("aA1_-./é\\ ", max_size=3)), min_size=1))
def test_file_names_are_valid_distinct_and_independent_of_who_is_selected(people):
    datasets, ids = zip(*people, strict=True)
    study = scans(dataset=datasets, participant_id=ids)
    stems = file_stems(study, qualify_by_dataset=True)
    assert all(re.fullmatch(r"(sub-[A-Za-z0-9]+)/anat/\1", stem.as_posix()) for stem in stems)
    assert len({str(stem).lower() for stem in stems}) == len(stems)
    assert file_stems(study.take(slice(1)), qualify_by_dataset=True) == stems[:1]


def test_bids_ids_are_kept_and_repeat_scans_get_their_own_files():
    study = scans(participant_id=["sub-CON01"] * 3 + ["02"], session_id=["ses-a", "b", "b", None])
    assert file_stems(study, qualify_by_dataset=False) == [
        Path("sub-CON01/ses-a/anat/sub-CON01_ses-a"),
        Path("sub-CON01/ses-b/anat/sub-CON01_ses-b_run-1"),
        Path("sub-CON01/ses-b/anat/sub-CON01_ses-b_run-2"),
        Path("sub-02/anat/sub-02"),
    ]


def test_ids_that_differ_only_in_case_do_not_share_a_folder():
    with pytest.warns(NeuroharmWarning, match="differ only in case"):
        stems = file_stems(scans(participant_id=["ab", "AB", "sub-ab"]), qualify_by_dataset=False)
    assert len({stem.parts[0].lower() for stem in stems}) == 3


def test_a_page_needs_none_of_the_slow_libraries(tmp_path):
    simulate_frame([Cohort("north", 1)]).to_csv(tmp_path / "scan.csv", index=False)
    arguments = ["scan.csv", "out", "participant", "--model", "lifespan"]
    command = [sys.executable, "-X", "importtime", "-m", "neuroharm", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert next(tmp_path.glob("out/sub-*/anat/*.html")).read_text().count("<figure>") == 2
    assert "jinja2" in imported
    assert not imported & {"sklearn", "matplotlib", "nilearn", "bids", "numba", "torch", "scipy.stats"}


def test_an_atlas_that_is_edited_between_runs_is_read_again(own_atlas, tmp_path):
    atlas, regions = UserAtlas(own_atlas.image, tmp_path / "labels.tsv"), describe_regions(["Blob"])
    for stamp, (number, side) in enumerate(((7, -1), (900_000_000, 1))):
        atlas.labels.write_text(f"index\tname\n{number}\tBlob\n")
        os.utime(atlas.labels, (stamp, stamp))
        (painting,) = shared_brain(regions, atlas, None, None).paintings(pd.Series({"Blob": 1.0}))
        image = painting.image()
        assert np.sign(nib.affines.apply_affine(image.affine, np.argwhere(image.dataobj))[0, 0]) == side


def test_a_site_that_the_file_left_out_is_warned_of_once_and_not_called_adapted(tmp_path):
    clinic = simulate_study([Cohort("clinic", 3)], regions=8)
    with pytest.warns(NeuroharmWarning):
        neuroharm.save_model(neuroharm.load_model("lifespan").adapt(clinic), tmp_path / "model.npz")
    with pytest.warns(NeuroharmWarning) as raised:
        result = scored(clinic, neuroharm.load_model(tmp_path / "model.npz"), with_charts=True)
    assert sum("leaves out site" in str(warning.message) for warning in raised) == 1
    assert "adapted to" not in result.reference and "five or more" in result.scores[0].cautions[0]


def test_the_page_says_when_the_controls_are_too_few_for_an_exact_p_value():
    for controls in (30, 100):
        study = simulate_study([Cohort("north", controls)], regions=4)
        result = scored(study.take(slice(1)), neuroharm.create("gp").fit(study), with_charts=False)
        assert ("errs on the high side" in result.reference) == (controls == 30)


@pytest.mark.parametrize(("z", "is_named"), [(-5.0, True), (-2.1, False)])
def test_a_far_region_is_named_though_the_whole_brain_passes(z, is_named):
    scores = Scores(np.ones(3), np.array([np.nan, 0.3, z]), [], [], brain={"p_value": 0.2})
    detail = finding(
        scores, {"a": "Left pallidum", "b": "Left putamen", "c": "Left hippocampus"}, "region"
    ).detail
    assert ("Left hippocampus, taken alone, lies far from the norm" in detail) == is_named
