"""The group report shows no id, no input file, and only a count for any cell of under five people."""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm.analyses.normative import report as deviations
from neuroharm.cli import main
from neuroharm.outputs.report.anonymity import anonymizer
from neuroharm.outputs.report.study import study_section
from neuroharm.plotting import group_centiles
from neuroharm.plugin.report.blocks import ReportTable
from neuroharm.simulate import Cohort, Disease, simulate_frame

COMMON, RARE = Disease("common", {"Caudate": -1}), Disease("rare", {"Putamen": -6})


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """Two people have a file of their own, one has a group of their own, and a site has three controls."""
    cohorts = [Cohort("large", 40), Cohort("middle", 20), Cohort("tiny", 3), Cohort("large", 12, COMMON)]
    frame = simulate_frame([*cohorts, Cohort("large", 1, RARE, ages=(40, 50))], regions=8)
    frame["participant_id"] = 50001 + np.arange(len(frame))
    folder, people = tmp_path_factory.mktemp("in"), ["site", "group", "age", "sex"]
    frame[["participant_id", *people]].to_csv(folder / "participants.csv", index=False)
    for name, rows in (("50001_volumes", [0]), ("50002_surname_volumes", [1]), ("volumes", frame.index[2:])):
        frame.drop(columns=people).loc[rows].to_csv(folder / f"{name}.csv", index=False)
    output = tmp_path_factory.mktemp("out")
    assert (
        main([str(folder), str(output), "group", "--analysis", "normative", "--nprocs", "1", "--quiet"]) == 0
    )
    return output


@pytest.fixture(scope="module")
def results(output):
    return neuroharm.read_results(output)


def test_no_id_and_no_input_file_is_shown(output):
    page = re.sub(r'(src|srcdoc|href)="[^"]*"', "", (output / "report.html").read_text())
    shown = unescape(page) + (output / "dataset_description.json").read_text()
    assert not re.findall(r"5000\d|surname|volumes\.csv|pytest", shown)


def test_file_names_are_taken_out_of_any_note(results):
    text = "From /my data/Jo Smith.xlsx, 17_b.csv.gz and C:\\x\\y.tsv. See participants.tsv, zscores.tsv."
    assert anonymizer(results)(text) == "From [files] and [file]. See participants.tsv, zscores.tsv."


def test_a_small_cell_shows_its_count_alone_and_cannot_be_had_by_subtraction(results):
    tables = {
        b.title: pd.DataFrame(b.columns)
        for b in study_section(results, str).blocks
        if isinstance(b, ReportTable)
    }
    described = ["Female", "Age, mean (SD)", "Age range"]
    groups, sites = tables["Participants"].set_index("Group"), tables["Participants by site"]
    assert groups.loc["rare", ["People", *described]].tolist() == ["1", "–", "–", "–"]
    assert sites.loc[(sites[described] == "–").all(axis=1), "People"].tolist() == ["1", "20", "3"]
    assert re.fullmatch(r"\d+ to \d+", groups.loc["common", "Age range"])
    assert "rare" not in set(tables["Confounding"]["Group"])


def test_a_small_group_or_site_is_in_no_map_and_no_figure(output, results):
    assert results["deviation_regions"].query("group == 'rare'")["mean_z"].min() < -3
    assert {entry.of for entry in deviations.maps(results)} == {"", "control", "common"}
    assert not list(output.rglob("*Rare*"))
    calibration = (output / "figures" / "calibration.svg").read_text()
    assert "middle" in calibration and "tiny" not in calibration
    assert not re.search(r"Age \d+\.\d", calibration)


def test_centile_charts_show_means_of_ten_or_more(results, monkeypatch):
    drawn, draw = [], group_centiles.draw_centiles
    monkeypatch.setattr(group_centiles, "draw_centiles", lambda charts: drawn.extend(charts) or draw(charts))
    deviations._centiles(results)
    points = np.vstack([curves.points for curves in drawn[0].curves])
    assert 4 <= len(points) <= 6
    assert not np.isin(points[:, 0], results["measures"]["age"]).all()
    assert not any("rare" in group.lower() for curves in drawn[0].curves for group in curves.groups)
