import contextlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm import NeuroharmError, load
from neuroharm.errors import DataError, NothingSelectedError
from neuroharm.simulate import Cohort, simulate_frame, write_bids

HEAD = "EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, 1500000.5, mm^3"


def segmentation(rows, header=(f"Measure {HEAD}",)):
    lines = [*header, f"NRows {len(rows)}", "ColHeaders Index SegId NVoxels Volume_mm3 StructName normMean"]
    table = [f"{index} {index} 1 {volume} {name} 80.0" for index, (name, volume) in enumerate(rows.items())]
    return "\n".join([*(f"# {line}" for line in lines), *table, ""])


def surface(volume, rows=("cuneus", "insula")):
    table = "".join(f"{name} 1 {volume / 2} {volume} 2.5 0.1\n" for name in rows)
    return f"# ColHeaders StructName NumVert SurfArea GrayVol ThickAvg ThickStd\n{table}"


@pytest.fixture
def subject(write):
    def written(folder, volume=7000):
        write(f"{folder}/stats/aseg.stats", segmentation({"Left-Thalamus": volume}))
        for side in ("lh", "rh"):
            write(f"{folder}/stats/{side}.aparc.stats", surface(volume + 1))
            write(f"{folder}/stats/{side}.aparc.pial.stats", surface(1))

    return written


def who(study):
    return list(zip(study.factor("participant_id").labels, study.factor("session_id").labels, strict=True))


def test_a_simulated_data_set_reads_back(tmp_path):
    frame = simulate_frame([Cohort("a", 3), Cohort("b", 3)])
    write_bids(frame, tmp_path)
    for source in (tmp_path, tmp_path / "derivatives" / "freesurfer"):
        study = load(source)
        np.testing.assert_allclose(study.values, frame[list(study.region_names)], atol=0.5)
        assert study.values.shape == (6, 100)
        assert list(study.site.labels) == list(frame["site"])
        assert study.factor("dataset").present == (tmp_path.name,)


@pytest.mark.parametrize(
    ("layout", "session"),
    [
        ("derivatives/freesurfer-7.4/sub-{0}", None),
        ("derivatives/freesurfer/subjects/sub-{0}", None),
        ("derivatives/freesurfer/sub-{0}_ses-1_run-2", "ses-1_run-2"),
        ("derivatives/fmriprep/sourcedata/freesurfer/sub-{0}", None),
        ("derivatives/freesurfer/7.3.2/output/ses-1/sub-{0}", "ses-1"),
        ("subjects/sub-{0}/ses-1/t1/freesurfer_cross_sectional/sub-{0}_ses-1", "ses-1"),
    ],
)
def test_layouts(subject, write, tmp_path, layout, session):
    for label in ("01", "02"):
        subject(layout.format(label), 7000 + int(label))
    subject(layout.format("01").rpartition("/")[0] + "/fsaverage5")
    write("participants.tsv", "participant_id\tage\n02\t32\n01\t31\n")
    study = load(tmp_path)
    assert who(study) == [("sub-01", session), ("sub-02", session)]
    assert study.values[:, :2].tolist() == [[7001, 7002], [7002, 7003]]
    assert list(study.numbers("age")) == [31, 32]
    assert not study.history.exclusions


@pytest.mark.parametrize(
    ("template", "scans", "sessions"),
    [
        ("sub-01", ("sub-01_ses-1", "sub-01_ses-2"), ("ses-1", "ses-2")),
        ("base", ("tp1", "tp2"), ("tp1", "tp2")),
    ],
)
def test_a_longitudinal_time_point_is_one_scan(subject, tmp_path, template, scans, sessions):
    subject(template, 1)
    for scan in scans:
        subject(scan, 2)
        subject(f"{scan}.long.{template}", 3)
    study = load(tmp_path)
    assert who(study) == [(template, session) for session in sessions]
    assert list(study.values[:, 0]) == [3, 3]


def test_two_freesurfer_folders_are_never_guessed_between(subject, tmp_path):
    subject("derivatives/freesurfer-6/sub-01", 6000)
    subject("derivatives/freesurfer-7/sub-01", 7000)
    with pytest.raises(DataError, match=r"freesurfer-6.*freesurfer-7.*--freesurfer-dir"):
        load(tmp_path)
    assert load(tmp_path, freesurfer_dir=tmp_path / "derivatives/freesurfer-6").values[0, 0] == 6000


def test_versions_share_one_vocabulary(write, tmp_path):
    old = (
        "cvs_version $Id: mri_segstats.c,v 1.75.2.2 2011/04/27 22:18:58 x Exp $",
        "Measure IntraCranialVol, ICV, Intracranial Volume, 1400000, mm^3",
    )
    six = (
        "cvs_version $Id: mri_segstats.c,v 1.121 2016/05/31 17:27:11 x Exp $",
        "Measure Cortex, CortexVol Total cortical volume, 500000, mm^3",
        f"Measure {HEAD}",
    )
    new = (
        "cvs_version 8.0.0",
        f"Measure {HEAD}",
        "Measure SegmentedTotalIntraCranialVol, sTIV, Segmented Total Intracranial Volume, 1600000, mm^3",
    )
    for name, header, thalamus, gyrus, dkt in (
        ("a", old, "Left-Thalamus-Proper", "G_and_S_subcentral", "DKTatlas40"),
        ("b", six, "Left-Thalamus-Proper", "G&S_subcentral", "DKTatlas"),
        ("c", new, "Left-Thalamus", "G_and_S_subcentral", "DKTatlas"),
    ):
        write(f"{name}/stats/aseg.stats", segmentation({thalamus: 7000, "5th-Ventricle": 0}, header))
        write(f"{name}/stats/lh.aparc.a2009s.stats", surface(3000, [gyrus]))
        write(f"{name}/stats/lh.aparc.{dkt}.stats", surface(4000, ["insula"]))
        write(f"{name}/stats/lh.Schaefer100.stats", surface(5000, ["7Networks_LH_Vis_1"]))
    study = load(tmp_path, atlas="destrieux")
    assert study.region_names == ("Left-Thalamus", "lh_G_and_S_subcentral_volume")
    assert study.values.tolist() == [[7000, 3000]] * 3
    assert list(study.numbers("eTIV")) == [1400000, 1500000.5, 1500000.5]
    assert list(study.factor("freesurfer_version").labels) == ["5.1", "6.0", "8.0.0"]
    assert study.numbers("CortexVol")[1] == 500000
    dkt = load(tmp_path, measure="area")
    assert (dkt.regions[0].atlas, dkt.values.tolist()) == ("dkt", [[2000]] * 3)
    assert load(tmp_path, atlas="Schaefer100").values.tolist() == [[7000, 5000]] * 3


def test_fastsurfer_without_surfaces(write, tmp_path):
    rows = {"Left-Cerebral-White-Matter": 250000, "Left-Thalamus": 7000, "ctx-lh-insula": 6000}
    write("s/stats/aseg+DKT.VINN.stats", segmentation(rows, ()))
    study = load(tmp_path)
    assert [(r.name, r.atlas) for r in study.regions] == [
        ("Left-Thalamus", "aseg"),
        ("lh_insula_volume", "dkt"),
    ]
    assert study.covariates == ()


def test_one_persons_damaged_file_is_an_exclusion(subject, write, tmp_path):
    for number in range(1, 10):
        subject(f"sub-{number}")
    write("sub-3/stats/aseg.stats", "")
    write("sub-4/stats/aseg.stats", segmentation({"Left-Thalamus": 7000})[:-20])
    write("sub-5/stats/rh.aparc.stats", surface(7001, ["cuneus"]))
    (tmp_path / "sub-6/stats/lh.aparc.stats").unlink()
    (tmp_path / "sub-7/stats/aseg.stats").unlink()
    (tmp_path / "sub-7/stats/aseg.stats").symlink_to("not-fetched")
    write("sub-x/mri/orig.mgz", "")
    study = load(tmp_path)
    assert study.factor("participant_id").present == ("sub-1", "sub-2", "sub-8", "sub-9")
    assert {entry.participant_id: entry.reason.split(" (")[0] for entry in study.history.exclusions} == {
        "sub-3": "aseg.stats is empty",
        "sub-4": "aseg.stats is truncated or damaged",
        "sub-5": "rh.aparc.stats is truncated",
        "sub-6": "lh.aparc.stats is missing",
        "sub-7": "aseg.stats is a dangling link",
        "sub-x": "aseg.stats is missing",
    }
    with pytest.raises(DataError, match="datalad get"):
        load(tmp_path, participant_label="7")


def test_participant_label(subject, tmp_path):
    for label in ("01", "1", "02"):
        subject(f"sub-{label}")
    assert who(load(tmp_path, participant_label=["01", "sub-02"])) == [("sub-01", None), ("sub-02", None)]
    for labels in (["3"], ["1", "3"]):
        with pytest.raises(NothingSelectedError, match="3"):
            load(tmp_path, participant_label=labels)


def test_our_own_output_inside_the_input_is_not_read(measures, write, tmp_path):
    write("derivatives/freesurfer/table.tsv", measures)
    write("derivatives/neuroharm/group/harmonized.tsv", measures.assign(**{"3rd-Ventricle": 1.5}))
    write(
        "derivatives/neuroharm/dataset_description.json", json.dumps({"GeneratedBy": [{"Name": "neuroharm"}]})
    )
    np.testing.assert_array_equal(load(tmp_path).values, measures.iloc[:, 1:])


@given(st.data())
def test_a_cut_file_never_gives_a_wrong_number(subject, write, tmp_path, data):
    for name in ("a", "b", "c"):
        subject(name)
    path = tmp_path / "b/stats" / data.draw(st.sampled_from(["aseg.stats", "lh.aparc.stats"]))
    path.write_bytes(path.read_bytes()[: -data.draw(st.integers(1, 80))])
    study = load(tmp_path)
    assert (study.values == study.values[0]).all()
    assert len(study) + len(study.history.exclusions) == 3


@given(
    st.integers(0, 200),
    st.integers(0, 9),
    st.binary(max_size=6) | st.sampled_from([b"nan", b"inf", b"-1e999", b"\n# ColHeaders "]),
)
def test_a_garbled_file_loads_or_is_refused(subject, tmp_path, start, length, garbage):
    subject("a")
    path = tmp_path / "a/stats/aseg.stats"
    content = path.read_bytes()
    path.write_bytes(content[:start] + garbage + content[start + length :])
    with contextlib.suppress(NeuroharmError):
        assert not np.isinf(load(tmp_path).values).any()


@pytest.mark.parametrize("file", ["aseg+DKT.stats", "aseg.stats"])
def test_fastsurfers_template_lists_its_time_points(write, tmp_path, file):
    for name, volume in {"p": 1, "scan1": 7001, "scan2": 7002, "q": 7003}.items():
        write(f"{name}/stats/{file}", segmentation({"Left-Thalamus": volume, "ctx-lh-insula": 6000}))
    write("p/base-tps.fastsurfer", "scan1\nscan2\nscan3\n")
    study = load(tmp_path)
    assert sorted(zip(study.values[:, 0], who(study), strict=True)) == [
        (7001, ("p", "scan1")),
        (7002, ("p", "scan2")),
        (7003, ("q", None)),
    ]
    assert [entry.session_id for entry in study.history.exclusions if "missing" in entry.reason] == ["scan3"]


def test_recon_all_clinical_has_synthsegs_volumes(write, tmp_path):
    for name, volume in (("a", 7001), ("b", 7002)):
        heading = "subject,total intracranial,left thalamus,csf,ctx-lh-insula"
        write(f"{name}/stats/synthseg.vol.csv", f"{heading}\nnative,1500000.5,{volume},300000,5000\n")
        write(f"{name}/stats/lh.aparc.stats", surface(6000, ["insula"]))
    study = load(tmp_path)
    assert study.region_table().to_dict("list") == {
        "Left-Thalamus": [7001, 7002],
        "lh_insula_volume": [6000] * 2,
    }
    assert study.size_covariate == "eTIV"


def test_subfields_and_nuclei(subject, write, tmp_path):
    files = {
        "hipposubfields.{}.T1.v22": ("subiculum-body", "Whole_hippocampus"),
        "thalamic-nuclei.{}.v13.T1": ("L-Sg", "MDm", "VLa"),
        "brainstem.v13": ("Midbrain", "Whole_brainstem"),
    }
    subject("a")
    for file, names in files.items():
        for side, volume in (("lh", 300), ("rh", 400)):
            rows = "".join(f"{n} {n}  0 {volume}.5 {name}\n" for n, name in enumerate(names, 1))
            write(f"a/stats/{file.format(side)}.stats", f"# Volumes\n{rows}")
    row = load(tmp_path, atlas="subfields").region_table().iloc[0].to_dict()
    paired = {
        f"{s}-{x}": v
        for x in ("subiculum-body", "L-Sg", "MDm", "VLa")
        for s, v in (("Left", 300.5), ("Right", 400.5))
    }
    assert row == {"Left-Thalamus": 7000, "Midbrain": 400.5, **paired}
    assert "Left-Whole_hippocampus" in load(tmp_path, atlas="subfields", totals=True).region_names


def test_each_hemispheres_totals_come_from_its_own_file(subject, write, tmp_path):
    subject("a")
    for side, thickness in (("lh", 2.4), ("rh", 2.6)):
        header = f"# Measure Cortex, MeanThickness, Mean Thickness, {thickness}, mm\n"
        write(f"a/stats/{side}.aparc.stats", header + surface(7001))
    row = load(tmp_path, measure="all", totals=True).region_table().iloc[0]
    assert (len(row), row["lh_MeanThickness_thickness"], row["rh_MeanThickness_thickness"]) == (15, 2.4, 2.6)


def test_clinica_lists_the_left_side_and_then_the_right(write, tmp_path):
    for number in (1, 2):
        start = f"subjects/sub-{number}/ses-M000/t1/regional_measures/sub-{number}_ses-M000"
        rows = f"Cortex\t90000\ncuneus\t150{number}\ninsula\t2400\ncuneus\t160{number}\ninsula\t2500\n"
        write(f"{start}_parcellation-desikan_area.tsv", f"label_name\tlabel_value\n{rows}")
        rows = "Left-Thalamus\t7000\nEstimatedTotalIntraCranialVol\t1500000\n"
        write(f"{start}_segmentationVolumes.tsv", f"label_name\tlabel_value\n{rows}")
    study = load(tmp_path, measure="area")
    assert study.region_names == ("lh_cuneus_area", "lh_insula_area", "rh_cuneus_area", "rh_insula_area")
    assert study.values.tolist() == [[1501, 2400, 1601, 2500], [1502, 2400, 1602, 2500]]
    assert study.size_covariate == "eTIV"


def test_freesurfer_post_has_three_kinds_of_file(write, tmp_path):
    for number in (1, 2):
        start = f"sub-{number}/sub-{number}"
        write(f"{start}_seg-FreeSurfer_morph.tsv", f"name\tvolume_mm3\nleft_thalamus\t700{number}\n")
        rows = "aparc\tlh\tinsula\t6000\t3.1\naparc\trh\tinsula\t6100\t3.2\n"
        write(
            f"{start}_seg-aparc_surfacestats.tsv", f"atlas\themisphere\tstructname\tgrayvol\tthickavg\n{rows}"
        )
        heading = "participant_id\tsurfaceholes\testimatedtotalintracranialvol_etiv"
        write(f"{start}_desc-FreeSurfer_qc.tsv", f"{heading}\nsub-{number}\t1{number}\t150000{number}\n")
    study = load(tmp_path)
    assert study.values.tolist() == [[7001, 6000, 6100], [7002, 6000, 6100]]
    assert (list(study.numbers("eTIV")), list(study.numbers("euler"))) == ([1500001, 1500002], [-9, -10])
