"""Flags, config files and exit codes."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import neuroharm
from neuroharm.cli import main
from neuroharm.cli.parser import build_parser, parse
from neuroharm.errors import NeuroharmWarning, UsageError
from neuroharm.options import options_of
from neuroharm.pipeline.config import RunOptions, resolve
from neuroharm.plugin.registry import installed
from neuroharm.readers.options import ReadOptions
from neuroharm.simulate import Cohort, Disease, simulate_frame

DISEASE = Disease("ill", {"Putamen": -1})
FRAME = simulate_frame(
    [Cohort(site, 25, disease) for site in "ab" for disease in (None, DISEASE)], regions=24
)
QUICK = ["--resamples", "0", "--no-report", "--quiet"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("study.csv", index=False)
    return "study.csv"


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("flag", ["--help", "--version", "--list-plugins", "--bids-exec-spec"])
def test_asking_about_the_command_imports_nothing_heavy(flag):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "neuroharm", flag], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "argparse" in imported
    assert not imported & {"torch", "sklearn", "nilearn", "pandas", "numpy", "pydantic"}


def test_every_option_has_a_flag_and_every_flag_an_option():
    commands = {
        "help",
        "version",
        "demo",
        "rebuild_report",
        "list_plugins",
        "bids_exec_spec",
        "quiet",
        "debug",
        "verbose",
        "meta",
        "input_dataset",
        "skip_bids_validator",
    }
    flags = {action.dest for action in build_parser()._actions} - commands
    flags -= {flag.option for _, flag in installed().flags} - set(options_of(RunOptions))
    assert flags == {*options_of(RunOptions), *options_of(ReadOptions), "input", "add_input", "set", "config"}


def test_flags_take_either_spelling_and_values_keep_theirs():
    given = parse(["in", "out", "group", "--participant_label", "a_1", "02", "--site_column=scan_site"])
    assert given["participant_label"] == ["a_1", "02"]
    assert given["site_column"] == "scan_site"


def test_boutiques_accepts_the_descriptor(tmp_path, capsys):
    assert main(["--bids-exec-spec"]) == 0
    descriptor = capsys.readouterr().out
    (tmp_path / "spec.json").write_text(descriptor)
    bosh = Path(sys.executable).with_name("bosh")
    done = subprocess.run([bosh, "validate", tmp_path / "spec.json"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "OK")
    ids = {entry["id"] for entry in json.loads(descriptor)["inputs"]}
    assert ids >= {"InputDataset", "OutputLocation", "AnalysisLevel", "SubjectLabel", "seed"}


def test_the_descriptors_command_reads_several_data_sets(table, capsys):
    main(["--bids-exec-spec"])
    Path("spec.json").write_text(capsys.readouterr().out)
    FRAME.assign(site="c").to_csv("more.csv", index=False)
    call = {"InputDataset": [table, "more.csv"], "OutputLocation": "out", "AnalysisLevel": "dataset"}
    Path("call.json").write_text(json.dumps({**call, "dry_run": True}))
    bosh = [Path(sys.executable).with_name("bosh"), "exec", "simulate", "spec.json", "-i", "call.json"]
    command = subprocess.run(bosh, capture_output=True, text=True, check=True).stdout.partition("neuroharm ")[
        2
    ]
    assert main(command.split()) == 0
    assert "Read 200 scans" in capsys.readouterr().out


def test_the_flags_and_levels_of_other_bids_apps_work(table, capsys):
    Path("labels.txt").write_text("participant_id\n" + "\n".join(FRAME["participant_id"][:3]))
    usual = "--participant_label labels.txt --n_cpus 1 --mem_mb 4000 --skip_bids_validator -v"
    assert main([table, "out", "subject", *usual.split()]) == 0
    assert len(list(Path("out").glob("sub-*/anat/*_morph.tsv"))) == 3
    assert RunOptions(nprocs=8, mem_mb=2500).context.nprocs == 2
    with pytest.raises(SystemExit):
        main(["-v"])
    assert capsys.readouterr().out.endswith(f"neuroharm {neuroharm.__version__}\n")


def test_the_terminal_gives_what_was_read_and_the_findings_in_a_screen(table, capsys):
    assert main([table, "out", "group", "--analysis", "compare", "harmonize"]) == 0
    printed, logged = capsys.readouterr().out, Path("out/logs/group.log").read_text()
    assert len(printed.splitlines()) < 20
    assert "50 control (reference), 50 ill" in printed and "ill differs from control" in printed
    assert "People by site and group" in logged and "People by site and group" not in printed


def test_a_plugins_options_are_listed(capsys):
    assert main(["--list-plugins", "endevs"]) == 0
    assert "tail = 'abs', one of: abs, high, low" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ("", 64, "Give INPUT OUTPUT LEVEL"),
        ("study.csv out", 64, "Give INPUT OUTPUT LEVEL"),
        ("study.csv out grup", 17, "Did you mean 'group'"),
        ("study.csv out group --resample 3", 64, "Did you mean '--resamples'"),
        ("study.csv out group --resamples -1", 64, "greater than or equal to 0"),
        ("study.csv out group --harmonizer svm", 64, "no harmonizer named 'svm'"),
        ("study.csv out group --harmonizer joint --classifier svm", 64, "brings its own classifier"),
        ("study.csv out group --set endevs.tial=low", 64, "Did you mean 'tail'"),
        ("study.csv out group --set endves.c=0.1", 64, "Did you mean 'endevs'"),
        ("study.csv out group --set c=0.1", 64, "before the option"),
        ("study.csv out group --set gp-exact.device=cpu", 64, "no effect without --normative-model gp-exact"),
        ("study.csv out group --analysis harmonize --contrast ill control", 64, "Add compare to --analysis"),
        ("study.csv out group --analysis harmonize --model m.npz", 64, "Add normative to --analysis"),
        ("study.csv out group --recode sex", 64, "COLUMN OLD=NEW"),
        ("study.csv out group --atlas-image study.csv", 64, "--atlas-labels"),
        (". . group", 64, "OUTPUT is the input"),
        ("study.csv out group --participant-label nobody", 18, "nobody"),
        ("study.csv out group --model study.csv", 65, "not a neuroharm model file"),
        ("absent out group", 66, "absent"),
        ("study.csv out group --config absent.toml", 66, "absent.toml"),
        ("--rebuild-report out", 66, "Run it first"),
        ("study.csv study.csv/out group", 73, "Cannot write"),
    ],
)
def test_a_mistake_gets_its_code_and_a_remedy_and_writes_nothing(table, capsys, arguments, code, complaint):
    assert main(arguments.split()) == code
    assert complaint in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == [table]


def test_a_dry_run_prints_the_audit_and_writes_nothing(table, capsys):
    assert (
        main([table, "out", "group", "--dry-run", "--recode", "site", "a=Zürich", "group", "ill=sick"]) == 0
    )
    printed = capsys.readouterr().out
    assert "Read 100 scans of 100 people" in printed
    assert "Zürich" in printed
    assert "sick" in printed
    assert not Path("out").exists()


def test_the_saved_config_repeats_the_run_exactly(table):
    options = ["--seed", "3", "--set", "endevs.c=0.1", "group-sparse.k=2", "--harmonizer", "combat"]
    assert main([table, "first", "group", *options, *QUICK]) == 0
    saved = tomllib.loads(Path("first/code/config.toml").read_text())
    assert (saved["seed"], saved["set"]["endevs"]["c"]) == (3, 0.1)
    assert main([table, "second", "group", "--config", "first/code/config.toml", "--quiet"]) == 0
    tables = sorted(Path("first/group").glob("*.tsv"))
    assert len(tables) > 20
    for path in tables:
        assert path.read_bytes() == Path("second/group", path.name).read_bytes(), path.name


def test_a_narrower_rerun_leaves_no_stale_results_and_a_failed_one_changes_nothing(table):
    assert main([table, "out", "group", *QUICK]) == 0
    before = files_in("out")
    assert main([table, "out", "group", "--contrast", "ill", "absent", *QUICK]) in (64, 65)
    assert main(["out/group/harmonized.tsv", "out", "group", *QUICK]) == 64
    assert main([table, "out", "group", "--model", "out/group/normative_model.npz", *QUICK]) == 64
    assert files_in("out") == before

    assert main([table, "out", "group", "--analysis", "harmonize", *QUICK]) == 0
    left = {path.name for path in files_in("out")}
    assert "harmonized.tsv" in left
    assert not left & {"zscores.tsv", "classification.tsv", "normative_model.npz"}
    assert not list(Path("out").glob("tpl-*/anat/*weight*"))


def test_input_blocks_take_their_own_reading_options(tmp_path):
    (tmp_path / "run.toml").write_text(
        'output = "out"\nseed = 4\nage-column = "years"\n'
        '[[input]]\npath = "a.csv"\ngroup_column = "dx"\n'
        '[[input]]\npath = "b.csv"\nage_column = "age"\nrecode = { sex = { 1 = "M" } }\n'
    )
    config = resolve({"config": tmp_path / "run.toml", "seed": 5})
    (first, a), (second, b) = config.inputs
    assert (first, second, config.options.output) == (
        tmp_path / "a.csv",
        tmp_path / "b.csv",
        tmp_path / "out",
    )
    assert (a.group_column, a.age_column, a.recode) == ("dx", "years", {})
    assert (b.group_column, b.age_column, b.recode) == (None, "age", {"sex": {"1": "M"}})
    assert config.options.seed == 5
    assert resolve({"config": tmp_path / "run.toml", "input": tmp_path / "a.csv"}).inputs == config.inputs


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("resample = 3", "Did you mean 'resamples'"),
        ('[[input]]\npath = "a"\nsite_colum = "s"', "Did you mean 'site_column'"),
        ("[[input]]\nname = 'a'", "path ="),
        ("seed = ", "not valid TOML"),
    ],
)
def test_a_faulty_config_file_is_explained(tmp_path, text, complaint):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(UsageError, match=complaint):
        neuroharm.run("in", "out", config=tmp_path / "run.toml")


def test_results_read_back_as_they_were_returned(tmp_path):
    returned = neuroharm.run(FRAME, tmp_path, resamples=9, no_report=True, set={"endevs.q": float("inf")})
    read = neuroharm.read_results(tmp_path)
    assert (read.regions, read.skipped) == (returned.regions, returned.skipped)
    assert {name: result.methods for name, result in read.analyses.items()} == {
        name: result.methods for name, result in returned.analyses.items()
    }
    for name, table in returned.tables.items():
        frames = (frame.astype(object).where(frame.notna(), None) for frame in (read[name], table.frame))
        pd.testing.assert_frame_equal(*(frame.reset_index(drop=True) for frame in frames), check_dtype=False)


def test_every_column_is_explained_in_its_sidecar(tmp_path):
    results = neuroharm.run(FRAME, tmp_path, resamples=9, no_report=True)
    self_evident = {region.name for region in results.regions} | {"age", "sex", "eTIV"}
    for name in results.tables:
        sidecar = json.loads((tmp_path / "group" / f"{name}.json").read_text())
        assert not set(results[name]) - self_evident - set(sidecar), name


def test_a_model_with_participants_data_is_saved_only_on_request(tmp_path):
    options = {"normative_model": "gp-exact", "analysis": "normative", "resamples": 0, "no_report": True}
    options["set"] = {"normative.folds": 2}
    small = FRAME.iloc[:, :9]
    results = neuroharm.run(small, tmp_path, **options)
    assert not (tmp_path / "group" / "normative_model.npz").exists()
    assert any("--save-training-data" in note for note in results.analyses["normative"].notes)
    neuroharm.run(small, tmp_path, save_training_data=True, **options)
    assert neuroharm.load_model(tmp_path / "group" / "normative_model.npz").holds_participant_data


def test_a_saved_model_scores_scans_that_no_model_could_be_fitted_to(tmp_path):
    model = neuroharm.create("gp").fit(FRAME)
    neuroharm.save_model(model, tmp_path / "norms.npz")
    clinic = simulate_frame([Cohort("a", 30)], regions=24, seed=5).assign(sex=["F"] + ["M"] * 29)
    clinic.loc[1, "group"], clinic.loc[2, "age"] = None, None
    results = neuroharm.run(clinic, tmp_path / "out", model=tmp_path / "norms.npz", resamples=0)
    with pytest.warns(NeuroharmWarning, match="1 scan"):
        expected = model.zscores(clinic)
    pd.testing.assert_frame_equal(results["zscores"][expected.columns], expected)


def test_a_closed_pipe_is_no_error(table):
    command = [sys.executable, "-m", "neuroharm", table, "out", "group", "--dry-run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
