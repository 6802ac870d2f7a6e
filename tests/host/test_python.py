"""What a notebook's user meets."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neuroharm
from neuroharm import keywords
from neuroharm.cli import main
from neuroharm.errors import Caution, UsageError
from neuroharm.plugin.analysis import installed_analyses
from neuroharm.simulate import Cohort, Disease, simulate_frame

pytestmark = pytest.mark.keywords


@pytest.fixture(scope="module")
def frame():
    ill = Disease("<b>ill</b>", {"Hippocampus": -1.5})
    return simulate_frame([Cohort(site, 30, who) for site in "AB" for who in (None, ill)], regions=20)


@pytest.fixture(scope="module")
def study(frame):
    return neuroharm.load(frame)


@pytest.fixture(scope="module")
def results(study):
    return neuroharm.run(study, resamples=0, nprocs=1)


def test_run_takes_a_study_and_writes_only_where_told(frame, study, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    quick = {"analysis": ["normative"], "nprocs": 1, "no_report": True}
    pd.testing.assert_frame_equal(neuroharm.run(frame, **quick)["zscores"], results["zscores"])
    assert not any(tmp_path.iterdir())
    neuroharm.run(study, "out", **quick)
    pd.testing.assert_frame_equal(neuroharm.read_results("out")["zscores"], results["zscores"])
    neuroharm.run(
        study.take(slice(2)), "out", "participant", model="out/group/normative_model.npz", no_report=True
    )
    assert len(list(tmp_path.glob("out/sub-*/anat"))) == 2
    with pytest.raises(UsageError, match=r"Give covariates to neuroharm\.load"):
        neuroharm.run(study, covariates=["age"])


def test_each_analysis_runs_alone_and_gives_a_whole_runs_tables(study, results):
    ran = results.analyses.keys() & installed_analyses().keys()
    assert len(ran) >= 4
    for name in ran:
        alone = neuroharm.analyse(study, name, resamples=0, nprocs=1)
        for table in results.analyses[name]:
            pd.testing.assert_frame_equal(alone[table], results[table])


def test_an_analysis_alone_takes_its_own_options(study):
    straight, curved = (neuroharm.analyse(study, "compare", age_trend=kind) for kind in ("linear", "curved"))
    assert not straight["differences"]["d"].equals(curved["differences"]["d"])
    with pytest.raises(UsageError, match="Did you mean 'compare'"):
        neuroharm.analyse(study, "comapre")


def test_results_studies_and_models_show_briefly_and_text_stays_text(study, results):
    model = neuroharm.create("gp").fit(study.controls())
    for shown in (results, results.analyses["compare"], results.tables["zscores"], study, model):
        assert len(repr(shown)) < 1500 and len(shown._repr_html_()) < 4000
        assert "<b>ill" not in shown._repr_html_()
    assert "zscores" in repr(results) and "&lt;b&gt;ill" in study._repr_html_()
    assert "20 regions" in repr(model) and "20 regions" in model._repr_html_()


def test_results_have_keys_and_suggest_one(results):
    assert "zscores" in results and list(results) == list(results.keys()) == list(dict(results))
    with pytest.raises(KeyError, match="Did you mean 'zscores'"):
        results["z_scores"]
    with pytest.raises(KeyError, match="an analysis, with the tables differences"):
        results["compare"]


def test_dir_shows_the_api():
    assert {"run", "analyse", "meta", "load", "create", "Study", "plotting"} <= set(dir(neuroharm))
    assert all(hasattr(neuroharm, name) for name in dir(neuroharm))
    assert "TYPE_CHECKING" not in dir(neuroharm)


def test_a_column_compares_with_a_label_or_refuses(frame, study):
    assert ((study.group == "control") == (frame["group"] == "control")).all()
    assert len(study.take(study.site != "A")) == 60
    with pytest.raises(UsageError, match="Did you mean 'control'"):
        study.take(study.group == "Controls")


def test_centile_and_forest_plots_are_public_and_show_the_patients(results):
    (chart,) = neuroharm.plotting.plot_centiles(results, "Left-Hippocampus").axes
    heights = {
        marker: np.concatenate([line.get_ydata() for line in chart.lines if line.get_marker() == marker])
        for marker in "oD"
    }
    assert len(heights["o"]) == len(heights["D"]) == 60
    assert 0.75 < heights["D"].mean() / heights["o"].mean() < 0.95
    tables = results["differences_sites"], results["differences"]
    assert len(neuroharm.plotting.plot_forest(*tables, ["Left-Hippocampus", "Left-Putamen"]).axes) == 2


def test_errors_name_keywords(frame):
    with pytest.raises(UsageError, match="group_column") as caught:
        neuroharm.load(frame, group_column="diagnosis")
    assert "--" not in str(caught.value)
    with pytest.raises(UsageError, match="both atlas_image and atlas_labels"):
        neuroharm.run(frame, atlas_image="a.nii")


def test_meta_asks_for_paths(results):
    with pytest.raises(UsageError, match="takes the paths"):
        neuroharm.meta([results, results])


def test_the_command_keeps_its_flags(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "study.csv", index=False)
    assert main([str(tmp_path / "study.csv"), str(tmp_path / "out"), "group", "--group-column", "dx"]) == 64
    assert "--group-column" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("Give --group-column none.", "Give group_column='none'."),
        ("Try --recode sex 1=M 2=F, or not.", "Try recode={'sex': {'1': 'M', '2': 'F'}}, or not."),
        ("Give --covariates age sex to adjust.", "Give covariates=['age', 'sex'] to adjust."),
        ("(--site-column 'Scan site' --all-controls)", "(site_column='Scan site' all_controls=True)"),
        ("--exclude leaves none.", "exclude leaves none."),
        ("Use --set gp.knots=3 if so.", "Use set={'gp.knots': '3'} if so."),
        ("Give --atlas one of: dk.", "Give atlas one of: dk."),
        ("--session-order omits b.", "session_order omits b."),
        ("Run asegstats2table with --meas volume.", "Run asegstats2table with --meas volume."),
        ("Try neuroharm --config a.toml.", "Try neuroharm --config a.toml."),
        ("--recode dx CODE=control CODE=NAME", "recode={'dx': {'CODE1': 'control', 'CODE2': 'NAME'}}"),
        ("In /data/a--b.csv, row 3", "In /data/a--b.csv, row 3"),
    ],
)
def test_a_flag_becomes_a_keyword(flags, expected):
    assert keywords.with_keywords(flags) == expected


@given(
    st.lists(st.sampled_from(["--recode", "--set", "--seed", " ", "a=b", "'", '"', "x", ".", ",", "\\", "1"]))
)
def test_any_message_can_be_put_in_keywords(words):
    assert isinstance(keywords.with_keywords("".join(words)), str)


def test_a_caution_is_still_one_when_read_back(frame, tmp_path):
    older = frame.assign(age=frame["age"] + 20 * (frame["group"] != "control"))
    ran = neuroharm.run(older, tmp_path, analysis=["compare"], no_report=True).analyses["study"].notes
    saved = neuroharm.read_results(tmp_path).analyses["study"].notes
    assert [type(note) for note in saved] == [type(note) for note in ran]
    assert any(isinstance(note, Caution) and "age" in note for note in saved)
