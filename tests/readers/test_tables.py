import contextlib
import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neuroharm import NeuroharmError, load
from neuroharm.errors import DataError, NoInputError, UsageError
from neuroharm.outputs.tsv import write_tsv
from neuroharm.readers import limits
from neuroharm.readers.files.numbers import COMMA, POINT, number_of


def assert_same(study, frame):
    read = study.to_frame()
    pd.testing.assert_frame_equal(read, frame[read.columns], check_dtype=False, check_exact=True)
    assert len(read.columns) == len(frame.columns)


def reasons(study):
    return {(e.participant_id, e.region): e.reason for e in study.history.exclusions}


SAVED_AS = {
    "tsv": lambda f: f.to_csv(sep="\t", index=False),
    "spaces": lambda f: f.to_csv(sep=" ", index=False).replace(" ", "   "),
    "bom and crlf": lambda f: "\ufeff" + f.to_csv(index=False, lineterminator="\r\n"),
    "decimal commas": lambda f: f.to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": lambda f: f.to_csv(decimal=",", index=False),
    "upper case": lambda f: f.rename(columns=str.upper).to_csv(index=False),
    "stray spaces": lambda f: f.to_csv(index=False).replace(",", " , "),
    "empty rows": lambda f: f.to_csv(index=False).replace("\n", "\n,,,\n\n"),
    "title": lambda f: "Our study, second export\n\n" + f.to_csv(index=False),
    "row numbers": lambda f: f.to_csv(),
    "R row names": lambda f: f.set_index("participant_id").to_csv(sep=" ", index_label=False),
    "decomposed accents": lambda f: f.to_csv(index=False).replace("ü", "u\u0308"),
    "full-width": lambda f: f.to_csv(index=False).replace("1", "１").replace("control", "ｃontrol"),
    "repeated header": lambda f: f[:4].to_csv(index=False) + f[4:].to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_saved_any_way_reads_the_same(frame, write, form):
    assert_same(load(write("table.txt", SAVED_AS[form](frame))), frame)


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_participants_file_saved_any_way_reads_the_same(frame, measures, write, form):
    people = write("people.txt", SAVED_AS[form](frame.iloc[::-1, :6].reset_index(drop=True)))
    assert_same(load(measures, participants=people), frame)


def test_a_workbook_is_a_folder_of_tables(frame, measures, tmp_path):
    with pd.ExcelWriter(tmp_path / "study.xlsx") as workbook:
        frame.iloc[:, :6].to_excel(workbook, sheet_name="people", index=False, startrow=2)
        measures.to_excel(workbook, sheet_name="brain", index=False)
    assert_same(load(tmp_path / "study.xlsx"), frame)


def test_long_tables(frame, write):
    long = frame.melt(id_vars=list(frame.columns[:6]), var_name="region")
    assert_same(load(write("long.csv", long)), frame)
    with pytest.raises(DataError, match="two values for Left-Hippocampus"):
        load(pd.concat([long, long[:1].assign(value=1.5)]))
    text = "id,hemi,StructName,GrayVol,ThickAvg\na,lh,insula,7000,3.1\na,rh,insula,7100,3.2\n"
    study = load(write("stats.csv", text), measure="thickness")
    assert study.region_table().to_dict("records") == [
        {"lh_insula_thickness": 3.1, "rh_insula_thickness": 3.2}
    ]


def test_stats2table_files_are_known_by_their_headers(write, tmp_path):
    write("a.dat", "Measure:volume\tsub-2\tsub-1\nLeft-Thalamus-Proper\t7002\t7001\neTIV\t1.2e6\t1.1e6\n")
    write("deep/b", "lh.aparc.volume;lh_insula_volume;eTIV\n1;6001.0;1.1e6\n2;6002.0;1.2e6\n")
    write("c.txt", "lh.aparc.DKTatlas.volume lh_insula_volume\n1 5001\n2 5002\n")
    write("d.txt", "lh.aparc.meancurv lh_insula_meancurv\n1 0.1\n2 0.2\n")
    write("notes.txt", "Scanned on Tuesdays, mostly.\n")
    study = load(tmp_path)
    assert study.region_table().to_dict("list") == {
        "Left-Thalamus": [7002, 7001],
        "lh_insula_volume": [6002, 6001],
    }
    assert list(study.numbers("eTIV")) == [1.2e6, 1.1e6]
    assert list(load(tmp_path, atlas="dkt").values[:, 1]) == [5002, 5001]


def test_mixed_versions_in_one_table(write):
    study = load(
        write("t.csv", "Measure:volume,Left-Thalamus-Proper,Left-Thalamus\na,7001,0.0\nb,0.0,7002\n")
    )
    assert study.region_table().to_dict("list") == {"Left-Thalamus": [7001, 7002]}
    assert not study.history.exclusions


@pytest.mark.parametrize(
    ("name", "header", "regions"),
    [
        (
            "{0}/{0}_ses-1_seg-FreeSurfer_morph.tsv",
            "name\tvolume_mm3",
            ("left_hippocampus", "third_ventricle"),
        ),
        (
            "{0}/ses-1/t1/{0}_ses-1_segmentationVolumes.tsv",
            "label_name\tlabel_value",
            ("Left-Hippocampus", "3rd-Ventricle"),
        ),
    ],
)
def test_one_table_per_person(write, tmp_path, name, header, regions):
    for number in (1, 2):
        rows = f"{regions[0]}\t400{number}\n{regions[1]}\t90{number}\n"
        write(name.format(f"sub-0{number}"), f"{header}\n{rows}")
    write(name.format("sub-03"), f"{header}\n{regions[0]}\t40")
    write(name.format("sub-04"), "")
    study = load(tmp_path)
    assert study.region_table().to_dict("list") == {
        "Left-Hippocampus": [4001, 4002],
        "3rd-Ventricle": [901, 902],
    }
    assert study.factor("session_id").present == ("ses-1",)
    assert "truncated" in reasons(study)["sub-03", None]
    assert "empty" in reasons(study)["sub-04", None]
    assert load(tmp_path, participant_label="02").values.tolist() == [[4002, 902]]


def test_volumes_whose_points_may_stand_between_thousands_ask_and_thicknesses_do_not(tmp_path):
    table, rows = tmp_path / "table.tsv", "a\t4.123\t950\nb\t3.870\t1.020\n"
    table.write_text(f"participant_id\tLeft-Hippocampus\tLeft-Amygdala\n{rows}")
    with pytest.raises(DataError, match=r"Left-Hippocampus.*--decimal comma"):
        load(table)
    assert load(table, decimal="comma").values.tolist() == [[4123, 950], [3870, 1020]]
    table.write_text(f"participant_id\tlh_insula_thickness\trh_insula_thickness\n{rows.replace('950', '3')}")
    assert load(table).values.tolist() == [[4.123, 3], [3.87, 1.02]]


def test_doubtful_numbers_ask_for_the_decimal_mark(write):
    table = write("t.tsv", "id\tLeft-Putamen\na\t5,123\nb\t4,987\n")
    with pytest.raises(DataError, match=r"4,987.*--decimal"):
        load(table)
    assert list(load(table, decimal="point").values[:, 0]) == [5123, 4987]
    grouped = write("g.csv", "id;Left-Putamen;Left-Caudate\na;5.123;3.456,5\nb;4.987;987,25\n")
    assert load(grouped).values.tolist() == [[5123, 3456.5], [4987, 987.25]]


@given(st.floats(-1e7, 1e7), st.integers(0, 5), st.booleans())
def test_numbers_survive_either_convention(number, digits, grouped):
    text = f"{number:{',' if grouped else ''}.{digits}f}"
    assert number_of(text, POINT) == float(text.replace(",", ""))
    assert number_of(text.translate(str.maketrans(".,", ",.")), COMMA) == float(text.replace(",", ""))


def test_what_is_not_a_measurement_is_missing_and_listed(frame, write):
    frame = frame.astype({"3rd-Ventricle": object})
    frame.loc[:3, "3rd-Ventricle"] = [0, -9999, "failed", None]
    frame.loc[4, ["lh_insula_thickness", "Left-Hippocampus"]] = 999, 9999
    study = load(write("t.tsv", frame))
    assert np.isnan(study.values).sum() == 6
    assert [reasons(study)[f"sub-000{number}", "3rd-Ventricle"] for number in (1, 2, 3, 4)] == [
        "a zero, so a failed segmentation",
        "a missing-value code",
        "not a number",
        "no value in the input",
    ]


def test_real_values_that_look_like_codes_stay():
    volumes = pd.DataFrame({"lh_precuneus_volume": np.arange(9989.0, 10009), "Left-vessel": np.arange(20.0)})
    scores = pd.DataFrame({"Left-Putamen": np.arange(-10, 10) / 4})
    for frame in (volumes, scores):
        np.testing.assert_array_equal(load(frame).values, frame)


def test_duplicates(frame, write):
    study = load(write("t.tsv", pd.concat([frame, frame[:1]])))
    assert len(study) == 12
    assert "repeat" in reasons(study)["sub-0001", None]
    for change in ({"Left-Hippocampus": 1.0}, {"age": 99.0}):
        with pytest.raises(DataError, match=r"t\.tsv.*rows 2 and 14 are both sub-0001.*--session-column"):
            load(write("t.tsv", pd.concat([frame, frame[:1].assign(**change)])))


def test_a_dataframe_keeps_its_rows_and_is_not_changed(frame):
    resampled = frame.iloc[[5, 2, 5, 0]].assign(age=[30, np.nan, 30, 40], **{"3rd-Ventricle": 0.0})
    before = resampled.copy()
    study = load(resampled)
    assert list(study.factor("participant_id").labels) == list(resampled["participant_id"])
    np.testing.assert_array_equal(study.values[:, 0], resampled["Left-Hippocampus"])
    assert study.person[0] == study.person[2]
    pd.testing.assert_frame_equal(resampled, before)
    alone = load(frame[5:6].set_index("participant_id"))
    assert (alone.region_names, alone.covariates) == (study.region_names, ("age", "sex", "eTIV"))
    assert not alone.is_control.any()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\3\4\0\0", "not text"),
        (b"id,site,Lput\na,Ithaca, NY,5000\nb,x,5000\nc,x,5000\n", "row 2 has 4 cells"),
        (b'id,site,Lput\na,"x,5000\nb,x,5000\nc,x,5000\n', "stray quote"),
        (b"id,Lput,Rput\na,1,2\nid,Rput,Lput\nb,1,2\n", "second header"),
        (b"Measure:mean,Left-Putamen\na,80\n", "not volumes"),
        (b"", "empty"),
    ],
)
def test_damaged_tables_name_the_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        load(tmp_path / "t.csv")


def test_an_unreadable_table_in_a_folder_is_not_passed_over(frame, measures, write, tmp_path):
    write("volumes.csv", measures)
    write("intensity.csv", "Measure:mean,Left-Hippocampus\nsub-0001,80\n")
    assert len(load(tmp_path)) == 12
    (tmp_path / "people.csv").write_bytes(frame.iloc[:, :5].to_csv().encode("utf-16-le"))
    with pytest.raises(DataError, match=r"people\.csv is not text"):
        load(tmp_path)


def test_a_cut_row_and_a_summary_row_are_exclusions(write):
    study = load(write("t.csv", "id,Lput,Rput\na,5000,5100\nb,50\nMean,5000,5100\n"))
    assert len(study) == 1
    assert set(reasons(study)) == {("b", None), ("Mean", None)}


def test_limits(frame, write, monkeypatch, tmp_path):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(limits.MOST_TABLE_BYTES + 1)
    with pytest.raises(DataError, match="over the limit"):
        load(tmp_path / "huge.tsv")
    monkeypatch.setattr(limits, "MOST_SCANS", 10)
    with pytest.raises(DataError, match="12 scans"):
        load(frame)


def test_mistaken_calls(frame, tmp_path):
    with pytest.raises(NoInputError, match="does not exist"):
        load(tmp_path / "absent")
    with pytest.raises(UsageError, match="Did you mean 'site_column'"):
        load(frame, site_colum="x")
    with pytest.raises(UsageError, match="not ndarray"):
        load(frame.to_numpy())


def test_hostile_text_stays_text_through_our_own_tables(frame, tmp_path):
    frame.loc[:3, "participant_id"] = ["=1+1", "../../x", "<b>x</b>", "007"]
    frame.loc[:4, "site"] = "@SUM(A1)"
    write_tsv(load(frame).to_frame(), tmp_path / "measures.tsv")
    assert_same(load(tmp_path / "measures.tsv"), frame)


HEADINGS = st.sampled_from([
    "participant_id", "session", "age", "sex", "group", "site", "eTIV", "Lput", "Left-Putamen", "region",
    "value", "hemi", "measure", "dataset", "run", "Measure:volume", "lh.aparc.area", "lh_insula_area",
    "image", "f0", "SurfaceHoles", "dx", "",
])  # fmt: skip
CELLS = st.text(max_size=4) | st.sampled_from([
    "a", "sub-01_ses-1", "x.long.y", "0", "1", "2,5", "1,234", "-9999", "1e999", "nan", "n/a", "20-25", "89+",
    "control", "M", "Left-Putamen", "lh", "'", '"',
])  # fmt: skip


@pytest.mark.filterwarnings("error")
@given(
    st.lists(HEADINGS, max_size=6),
    st.lists(st.lists(CELLS, min_size=6, max_size=7), max_size=4),
    st.sampled_from(",;\t "),
)
def test_any_table_loads_or_is_refused(tmp_path, header, rows, delimiter):
    text = io.StringIO()
    header = [*header, "Rput"]
    csv.writer(text, delimiter=delimiter).writerows([header, *(row[: len(header)] for row in rows)])
    path = tmp_path / "t.txt"
    path.write_bytes(text.getvalue().encode())
    for source, options in (
        (path, {}),
        (tmp_path, {}),
        (pd.DataFrame({"id": ["a"], "Lput": [1.0]}), {"participants": path}),
    ):
        with contextlib.suppress(NeuroharmError):
            assert not np.isinf(load(source, **options).values).any()


@given(
    st.binary(max_size=60), st.sampled_from(["t.csv", "t.xlsx", "t.xls", "t.csv.gz", "t.sav", "t.parquet"])
)
def test_any_bytes_are_refused(tmp_path, content, name):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NeuroharmError):
        load(tmp_path / name)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.rename(
            columns={"Left-Hippocampus": "Left-Hippocampus (mm³)", "3rd-Ventricle": "3rd-Ventricle_mm3"}
        ),
        lambda t: t.rename(columns={"participant_id": "Measure:volume"}).iloc[
            :, [1, 0, *range(2, t.shape[1])]
        ],
        lambda t: t.rename(columns={"participant_id": "lh.aparc.thickness"}).iloc[
            :, [1, 0, *range(2, t.shape[1])]
        ],
        lambda t: t.assign(participant_id="./subjects/" + t["participant_id"]),
        lambda t: pd.concat([t[:1].assign(participant_id="fsaverage"), t]),
        lambda t: pd.concat([t, t[:5].assign(participant_id=["Mean", "Median", "Std", "Min", "Max"])]),
    ],
)
def test_tables_that_have_been_worked_on(frame, write, change):
    study = load(write("t.csv", change(frame)), name="study")
    pd.testing.assert_frame_equal(study.to_frame(), load(frame).to_frame())


def test_ids_in_an_unnamed_index_or_written_as_floats(frame, measures, write):
    study = load(frame.set_index("participant_id").rename_axis(None))
    pd.testing.assert_frame_equal(study.to_frame(), load(frame).to_frame())
    people = write("people.csv", frame.iloc[:, :5].assign(participant_id=np.arange(5.0, 17))[::-1])
    study = load(measures.assign(participant_id=range(5, 17)), participants=people)
    np.testing.assert_array_equal(study.numbers("age"), frame["age"])


def test_thicknesses_that_lost_their_decimal_point(frame):
    name = "lh_insula_thickness"
    one = load(frame.assign(**{name: frame[name].mask(frame.index == 3, 2354)}))
    assert np.argwhere(np.isnan(one.values)).tolist() == [[3, one.region_names.index(name)]]
    with pytest.raises(DataError, match="mixes thicknesses"):
        load(frame.assign(**{name: (1000 * frame[name]).mask(frame.index == 3, 2.35)}))
    assert not np.isnan(load(frame.assign(**{name: 8 * frame[name]})).values).any()


def test_a_code_in_a_covariate_is_missing(frame):
    study = load(frame.assign(school=[999, *range(8, 19)], iq=range(95, 107)), covariates=["school", "iq"])
    np.testing.assert_array_equal(study.numbers("school"), [np.nan, *range(8, 19)])
    np.testing.assert_array_equal(study.numbers("iq"), range(95, 107))
