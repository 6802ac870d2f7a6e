import numpy as np
import pandas as pd
import pytest

from neuroharm import load
from neuroharm.errors import DataError, NoInputError
from neuroharm.readers.audit import audit, usable

ABIDE_CODES = {"DX_GROUP": {1: "autism", 2: "control"}, "SEX": {1: "M", 2: "F"}}


def table(path, **options):
    return pd.read_csv(path, sep="," if path.suffix == ".csv" else "\t", **options)


def assert_values(study, expected):
    """``expected`` is indexed by id, under the files' own names. Failed segmentations are missing."""
    expected = expected.rename(columns=lambda name: name.replace("-Proper", "").replace("&", "_and_"))
    expected = expected.loc[study.factor("participant_id").labels, list(study.region_names)]
    is_failed = (expected == 0) & ~expected.columns.str.contains("vessel|hypointensities")
    np.testing.assert_array_equal(study.values, expected.mask(is_failed))


@pytest.mark.parametrize(
    ("options", "files", "regions"),
    [
        ({}, "?h.aparc_table_volume.tsv", 107),
        ({"measure": "thickness"}, "?h.aparc_table_thickness.tsv", 68),
        ({"atlas": "destrieux", "id_column": "FILE_ID"}, "?h.aparc.a2009s*", 187),
    ],
)
def test_abide(shared_data, options, files, regions):
    folder = shared_data / "studies/abide1"
    study = load(folder, recode=ABIDE_CODES, **options)
    assert study.values.shape == (1035, regions)
    paths = [folder / "aseg_table.tsv", *folder.glob(files)]
    assert_values(study, pd.concat([table(path, index_col=0) for path in paths], axis=1))
    assert (study.is_control.sum(), len(study.site.present), study.covariates) == (530, 20, ("age", "sex"))
    people = table(next(folder.glob("Pheno*")), index_col="FILE_ID").loc[
        study.factor("participant_id").labels
    ]
    np.testing.assert_array_equal(study.numbers("age"), people["AGE_AT_SCAN"])
    assert options or np.isnan(study.numbers("eTIV")).sum() == 343


def test_fcon1000(shared_data):
    study = load(shared_data / "studies/fcon1000", recode={"sex": {1: "M", 0: "F"}})
    assert (study.values.shape, len(study.site.present)) == ((1078, 187), 23)
    assert_values(study, table(shared_data / "studies/fcon1000/fcon1000.csv", index_col=0))


def test_openneuro(shared_data):
    folders = sorted((shared_data / "studies/openneuro").iterdir())
    patients = {
        "ds000115": 58,
        "ds000171": 19,
        "ds002748": 51,
        "ds000208": 56,
        "ds003500": 12,
        "ds001734": 108,
    }
    together = load(folders[0], add_input=folders[1:])
    assert (len(set(together.person)), len(together.site.present)) == (945, 13)
    for folder in folders:
        for study in (load(folder), together.take(together.site.is_in(folder.name))):
            assert_values(study, table(folder / "derivatives/freesurfer/measures.tsv", index_col=0))
            assert (~study.is_control).sum() == patients.get(folder.name, 0)
    with pytest.raises(DataError, match=r"(?s)ds000228.*Scanlog.*ds000245.*--group-from-id"):
        usable(together)
    answered = load(folders[0], add_input=folders[1:], site_column="none", group_column="none")
    with pytest.raises(DataError, match=r"birthdate_shifted.*--age-column none"):
        usable(load(shared_data / "studies/openneuro/ds003500"))
    assert any("every scan of ds003500" in note for note in audit(usable(answered)).notes)


def stats_values(folder, file, measure):
    """Read by pandas alone."""
    values = {}
    for side in ("lh", "rh") if file.startswith("aparc") else ("",):
        path = folder / f"{side}.{file}".lstrip(".")
        header = next(line for line in path.read_text().splitlines() if line.startswith("# ColHeaders"))
        rows = pd.read_csv(path, sep=r"\s+", comment="#", names=header.split()[2:], index_col="StructName")
        column = {"volume": "GrayVol", "thickness": "ThickAvg", "area": "SurfArea"}[measure]
        values |= dict(rows[column].rename(f"{side}_{{}}_{measure}".format) if side else rows["Volume_mm3"])
    return {
        name.replace("ctx-lh-", "lh_").replace("ctx-rh-", "rh_") + "_volume" * name.startswith("ctx"): x
        for name, x in values.items()
    }


@pytest.mark.parametrize(
    ("name", "atlas", "file", "measure", "shape"),
    [
        ("fs741_ds004604", None, "aparc.stats", None, (50, 107)),
        ("fs53_ds000114", "dkt", "aparc.DKTatlas40.stats", "thickness", (2, 62)),
        ("fs53_ds000114", None, "aparc.stats", None, (2, 107)),
        ("fs6_brainload", "destrieux", "aparc.a2009s.stats", "area", (1, 148)),
        ("fs6_ggseg_bert", None, "aparc.stats", None, (1, 107)),
        ("fs72_bert", "wmparc", "wmparc.stats", None, (1, 109)),
        ("fastsurfer_bert", None, "aseg+DKT.stats", None, (1, 98)),
    ],
)
def test_stats_files(shared_data, name, atlas, file, measure, shape):
    root = shared_data / "freesurfer" / name
    study = load(root, atlas=atlas, measure=measure)
    expected = {}
    for folder in root.rglob("stats"):
        aseg = stats_values(folder, "aseg.stats", "volume") if (folder / "aseg.stats").exists() else {}
        expected[folder.parent.name] = aseg | stats_values(folder, file, measure or "volume")
    assert study.values.shape == shape
    assert_values(study, pd.DataFrame(expected).T)


def test_tables(shared_data):
    folder = shared_data / "tables"
    with pytest.raises(DataError, match="--control-label"):
        load(folder / "enigma_toolbox")
    enigma = load(folder / "enigma_toolbox", control_label=0)
    files = [table(folder / "enigma_toolbox" / name) for name in ("metr1_SubVol.csv", "metr2_CortThick.csv")]
    np.testing.assert_array_equal(enigma.values, np.hstack([files[0].iloc[:, 1:17], files[1].iloc[:, 1:69]]))
    ggseg = [table(folder / "ggseg" / f"{name}.volume.table", index_col=0) for name in ("aseg", "aparc")]
    assert_values(load(folder / "ggseg"), pd.concat(ggseg, axis=1))
    synthseg, volumes = load(folder / "synthseg"), table(folder / "synthseg/volumes.csv")
    is_total = volumes.columns.str.contains("subject|total|cerebral|csf")
    np.testing.assert_array_equal(synthseg.values, volumes.loc[:, ~is_total])
    assert synthseg.numbers("eTIV")[0] == volumes["total intracranial"][0]
    with pytest.raises(NoInputError, match="holds no measures"):
        load(folder / "fmriprep_dseg")


def with_participants(path, **options):
    ids = table(path, dtype=str).filter(["participant_id", "session_id"])
    return load(ids.assign(Lput=5000.0), participants=path, **options)


@pytest.mark.parametrize(
    ("name", "male", "female", "age_column", "controls", "groups"),
    [
        ("bids-examples/ds000246", 1, 0, "age", 2, 1),
        ("bids-examples/ds000248", 0, 0, "age", 2, 1),
        ("bids-examples/eeg_rishikesh", 12, 12, "age", 0, 2),
        ("bids-examples/pheno004", 1, 2, "age", 3, 1),
        ("bids-examples/synthetic", 3, 2, "age", 5, 1),
        ("ds000030", 155, 117, "age", 130, 4),
        ("ds000171", 17, 22, "age", 20, 2),
        ("ds000228", 71, 84, "Age", 155, 1),
        ("ds002748", 19, 53, "age", 21, 2),
        ("ds003416", 104, 65, "age", 169, 1),
        ("ds003500", 17, 21, None, 26, 2),
        ("ds003592", 132, 168, "age", 301, 1),
        ("ds004856", 177, 287, None, 464, 1),
        ("spine-generic", 142, 125, "age", 203, 3),
    ],
)
def test_participants_files(shared_data, name, male, female, age_column, controls, groups):
    path = shared_data / "participants" / name / "participants.tsv"
    study = with_participants(path)
    assert [study.factor("sex").is_in(sex).sum() for sex in "MF"] == [male, female]
    assert (study.is_control.sum(), len(study.group.present)) == (controls, groups)
    if age_column:
        ages = table(path, dtype=str)[age_column].replace("89+", "89").astype(float)
        np.testing.assert_array_equal(study.numbers("age"), ages)
    else:
        assert "age" not in study.columns


@pytest.mark.parametrize(
    ("name", "recode", "male", "controls"),
    [
        ("ds000221", "age", 189, 318),
        ("bids-examples/mrs_fmrs", "age", 8, 15),
        ("bids-examples/ds102", "sex", 16, 26),
    ],
)
def test_participants_files_that_need_an_option(shared_data, name, recode, male, controls):
    path = shared_data / "participants" / name / "participants.tsv"
    with pytest.raises(DataError, match=f"--recode {recode}"):
        with_participants(path)
    levels = {"D": "F"} if recode == "sex" else {f"{low}-{low + 5}": low + 2.5 for low in range(0, 100, 5)}
    study = with_participants(path, recode={recode: levels})
    assert (study.factor("sex").is_in("M").sum(), study.is_control.sum()) == (male, controls)
    assert 18 < np.nanmin(study.numbers("age")) < 23


def test_ages_in_a_column_per_wave(shared_data):
    path = shared_data / "participants/ds004856/participants.tsv"
    people = table(path)
    study = load(people[["participant_id"]].assign(session="ses-wave2", Lput=5000.0), participants=path)
    np.testing.assert_array_equal(study.numbers("age"), people["AgeMRI_W2"])


def test_sri24_names(shared_data):
    lines = (shared_data / "atlases/sri24/SRI24-tzo116plus.txt").read_text().splitlines()
    names = list(dict.fromkeys(line.split()[1] for line in lines[1:] if line.strip()))
    assert load(pd.DataFrame(1.5, index=[0], columns=["IQ", *names])).region_names == tuple(names)
