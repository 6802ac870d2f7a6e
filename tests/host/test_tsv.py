import csv

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from neuroharm.outputs.tsv import read_json, read_tsv, text_columns, write_json, write_tsv

labels = st.text("ab01=+-@'\" \t\n<>/.é", min_size=1, max_size=6)


@given(st.lists(st.tuples(labels, st.floats(allow_infinity=False)), min_size=1, max_size=5), labels)
def test_text_and_numbers_come_back_exactly(tmp_path, rows, header):
    frame = pd.DataFrame(rows, columns=[header, "value"])
    write_tsv(frame, tmp_path / "t.tsv")
    back = read_tsv(tmp_path / "t.tsv", text_columns(frame))
    assert list(back[header]) == list(frame[header])
    np.testing.assert_array_equal(back["value"], frame["value"])


def test_a_spreadsheet_finds_no_formula(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@SUM(A1)", "-A1", "-1", None], "z": [-1.5, 0, 1, 2, np.nan]})
    write_tsv(frame, tmp_path / "t.tsv")
    with (tmp_path / "t.tsv").open() as stream:
        columns = list(zip(*csv.reader(stream, delimiter="\t"), strict=True))
    assert columns[0] == ("'=name", "'=1+1", "'@SUM(A1)", "'-A1", "-1", "n/a")
    assert columns[1] == ("z", "-1.5", "0.0", "1.0", "2.0", "n/a")


def test_json_is_strict(tmp_path):
    write_json({"a": np.float32("nan"), "b": np.arange(2), "q": np.inf}, tmp_path / "s.json")
    assert read_json(tmp_path / "s.json") == {"a": None, "b": [0, 1], "q": "inf"}
