"""Ordinary files, and the account of what became of each."""

import gzip
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt
from bids import BIDSLayout
from hypothesis import given
from hypothesis import strategies as st

from neuroharm import load, run
from neuroharm.errors import DataError, UsageError
from neuroharm.readers import limits
from neuroharm.readers.audit import audit
from neuroharm.readers.files.tables import read_tables
from neuroharm.simulate import Cohort, simulate_frame, write_bids
from tests.readers.test_tables import assert_same


def save_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([frame.columns, *frame.itertuples(index=False)]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def save_with_a_formatted_corner(frame, path):
    frame.to_excel(path, index=False)
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)


def save_spss(frame, path):
    coded = frame.assign(sex=(frame["sex"] == "M") + 1).rename(
        columns=lambda x: x.replace("-", "_").replace("3rd", "X3rd")
    )
    pyreadstat.write_sav(coded, path, variable_value_labels={"sex": {1: "female", 2: "male"}})


def save_stata(frame, path):
    named = frame.rename(columns=lambda x: x.replace("-", "_").replace("3rd", "X3rd"))
    named.astype({"sex": "category"}).to_stata(path, write_index=False, version=118)


def save_ods(frame, path):
    def cell(x):
        if isinstance(x, str):
            return f'<table:table-cell office:value-type="string"><text:p>{x}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{x}"></table:table-cell>'

    rows = (frame.columns, *frame.itertuples(index=False))
    body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
    urn = "urn:oasis:names:tc:opendocument:xmlns"
    spaces = " ".join(f'xmlns:{x}="{urn}:{x}:1.0"' for x in ("office", "table", "text"))
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", f'<manifest:manifest xmlns:manifest="{urn}:manifest:1.0"/>')
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )


def save_as_nda(frame, path):
    described = pd.DataFrame(
        [["participant_id", *(f"The {x}" for x in frame.columns[1:])]], columns=frame.columns
    )
    pd.concat([described, frame]).to_csv(path, sep="\t", index=False, quoting=1)


SAVERS = {
    "t.csv.gz": lambda f, path: f.to_csv(path, index=False),
    "t.tsv.xz": lambda f, path: f.to_csv(path, sep="\t", index=False),
    "windows.csv": lambda f, path: f.to_csv(path, index=False, encoding="cp1252"),
    "unicode.txt": lambda f, path: f.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "mac.csv": lambda f, path: f.to_csv(path, index=False, lineterminator="\r"),
    "sub-cortical.csv": lambda f, path: f.to_csv(path, index=False),
    "sub-cortical_volumes.csv": lambda f, path: f.to_csv(path, index=False),
    "t.parquet": lambda f, path: pl.DataFrame(f.to_dict("list")).write_parquet(path),
    "nda.txt": save_as_nda,
    "t.xls": save_xls,
    "t.xlsx": save_with_a_formatted_corner,
    "t.sav": save_spss,
    "t.dta": save_stata,
    "t.ods": save_ods,
}


@pytest.mark.parametrize("name", SAVERS)
def test_each_format_is_read_alone_and_in_a_folder(frame, write, tmp_path, name):
    SAVERS[name](frame, tmp_path / name)
    assert_same(load(tmp_path / name), frame)
    SAVERS[name](frame[3:], tmp_path / name)
    write("a.csv", frame[:3])
    assert_same(load(tmp_path), frame)


@given(
    st.text("aéüß°±µ³–€Œ", min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_survives_each_encoding(tmp_path, word, encoding):
    (tmp_path / "t.csv").write_bytes(f"id,site\na,ü{word}\n".encode(encoding))
    assert read_tables(tmp_path / "t.csv")[0].text(1).levels == (f"ü{word}",)


def test_packed_files_that_are_cut_or_huge(frame, write, tmp_path):
    packed = gzip.compress(frame.to_csv().encode() * 100)
    (tmp_path / "t.csv.gz").write_bytes(packed)
    with pytest.raises(DataError, match="over the limit"):
        read_tables(tmp_path / "t.csv.gz", most_bytes=2 * len(packed))
    (tmp_path / "t.csv.gz").write_bytes(packed[:-30])
    with pytest.raises(DataError, match=r"t\.csv\.gz cannot be read"):
        load(write("a.csv", frame).parent)


def test_a_very_wide_table(write):
    width = limits.MOST_COLUMNS // 20
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3, width))).add_prefix("roi_")
    np.testing.assert_array_equal(load(write("t.csv", frame)).values, frame)


def test_redcap_follow_ups_keep_site_sex_and_group(frame, write):
    later = frame.assign(site=None, sex=None, group=None, age=frame["age"] + 1)
    table = pd.concat([frame, later]).rename(columns={"participant_id": "record_id"})
    study = load(
        write("t.csv", table.assign(redcap_event_name=np.repeat(["baseline_arm_1", "fu_arm_1"], 12)))
    )
    for name in ("site", "sex", "group"):
        assert list(study.factor(name).labels) == 2 * list(frame[name])
    assert study.visit.tolist() == [0] * 12 + [1] * 12


@pytest.mark.parametrize("header", ["", "code,name\n"])
def test_column_names(frame, write, header):
    codes = {name: f"{100 + number}-2.0" for number, name in enumerate(frame.columns)}
    names = write("names.csv", header + "".join(f"{code},{name}\n" for name, code in codes.items()))
    write("people.csv", frame.iloc[:, :5].rename(columns=codes))
    write("volumes.csv", frame.drop(columns=frame.columns[1:5]).rename(columns=codes))
    for source in (names.parent, frame.rename(columns=codes)):
        assert_same(load(source, column_names=names), frame)
    with pytest.raises(UsageError, match="none of the headings"):
        load(frame, column_names=names)
    with pytest.raises(UsageError, match="row 2: give each old heading once"):
        load(frame, column_names=write("twice.csv", "a,age\na,sex\n"))


def test_transpose(frame, measures, write):
    write("people.csv", frame.iloc[:, :6])
    turned = measures.set_index("participant_id").T
    assert_same(load(write("t.csv", turned.to_csv()).parent, transpose=True), frame)
    study = load(write("t.csv", turned), transpose=True)
    assert (study.region_names[:2], study.values.tolist()) == (
        ("roi_1", "roi_2"),
        turned.T.to_numpy().tolist(),
    )


def test_people_in_a_folder_of_their_own(frame, write, tmp_path):
    write("participants/participants.csv", frame.iloc[:, :5])
    write("volumes/t.csv", frame.drop(columns=frame.columns[1:5]))
    assert_same(load(tmp_path), frame)


def test_a_layout_with_derivatives_elsewhere(tmp_path):
    root = write_bids(simulate_frame([Cohort("a", 3)]), tmp_path / "raw")
    expected = load(root).to_frame()
    pd.testing.assert_frame_equal(load(BIDSLayout(root, validate=False)).to_frame(), expected)
    moved = (root / "derivatives" / "freesurfer").rename(tmp_path / "freesurfer")
    about = {
        "Name": "fs",
        "BIDSVersion": "1.8.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "fs"}],
    }
    (moved / "dataset_description.json").write_text(json.dumps(about))
    layout = BIDSLayout(root, validate=False, derivatives=moved)
    pd.testing.assert_frame_equal(load(layout).to_frame(), expected)
    assert load(layout, participant_label="0002").history.n_unselected == 2


def test_clinical_columns_come_from_every_table(frame, measures, write, tmp_path):
    write("t.csv", frame)
    write("tests.csv", measures.iloc[:, :1].assign(IQ=["refused", *range(100, 111)], rater="OK"))
    write("phenotype/ados.tsv", measures.iloc[:, :1].assign(ADOS=[-9999, 999, *range(10)]))
    clinical = load(tmp_path).clinical
    np.testing.assert_array_equal(clinical["IQ"], [np.nan, *range(100, 111)])
    np.testing.assert_array_equal(clinical["ADOS"], [np.nan, np.nan, *range(10)])
    assert clinical["rater"].present == ("OK",)


def test_every_file_and_column_is_accounted_for(frame, write, tmp_path):
    write("in/t.csv", "An export\n" + frame.assign(IQ=100, lh_insula_area=2000.0).to_csv())
    write("in/strangers.csv", "id,score\nx1,3\nx2,4\n")
    write("in/notes.txt", "Scanned on Tuesdays.\n")
    write("in/code/convert.py", "")
    for who in range(20):
        write(f"in/sub-{who}/anat/sub-{who}_T1w.nii.gz", "")
    study = load(tmp_path / "in", measure=["thickness", "volume"])
    table = audit(study).tables["audit_inputs"].frame
    table["file"] = table["file"].str.removeprefix(f"{tmp_path}/in/")
    files = table[table["column"].isna()].set_index("file")
    assert files["used"].to_dict() == {
        "*/anat/*.gz": False, "code": False, "notes.txt": False, "strangers.csv": False, "t.csv": True,
    }  # fmt: skip
    assert files.loc["*/anat/*.gz", "count"] == 20
    columns = table[table["file"] == "t.csv"].set_index("column")
    assert set(columns.index) >= {"", *frame.columns, "(1 row by the header)"}
    roles = columns.loc[["participant_id", "age", "site", "IQ", "Left-Hippocampus"], "role"]
    assert list(roles) == ["id", "age", "site", "clinical", "region"]
    assert not columns.loc["lh_insula_area", "used"]
    assert table.loc[~table["used"], "reason"].notna().all()
    assert ".csv" not in " ".join((*study.history.notes, *(x.reason for x in study.history.exclusions)))


def test_the_account_is_saved_with_the_results(frame, write, tmp_path):
    run(write("in/t.csv", frame), tmp_path / "out", analysis=["harmonize"], no_report=True, nprocs=1)
    assert "t.csv\tage" in (tmp_path / "out/group/audit_inputs.tsv").read_text()
