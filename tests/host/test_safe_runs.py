"""A run loses nothing that it does not replace, and looks up nothing that it was not given."""

import json
import os
import subprocess
import sys

import pytest

import neuroharm
from neuroharm import cluster
from neuroharm.analyses.normative.analysis import Deviations
from neuroharm.cli import main
from neuroharm.errors import ClusterError, DataError, OutputError, UsageError
from neuroharm.pipeline.config import resolve
from neuroharm.simulate import Cohort, simulate_frame

FRAME = simulate_frame([Cohort("a", 12)], regions=4)
QUICK = {"nprocs": 1, "no_report": True}


def test_a_participant_run_replaces_only_its_own_sessions(tmp_path):
    two = FRAME.head(2)
    twice = two.loc[[0, 0]].assign(session_id=["2", "2b"])
    for visit in (two.assign(session_id="1"), twice, two.assign(session_id="2")):
        neuroharm.run(visit, tmp_path, "participant", **QUICK)
    sessions = {"/".join(path.parts[-4:-2]) for path in tmp_path.rglob("*_morph.tsv")}
    assert sessions == {"sub-0001/ses-2b", *(f"sub-000{n}/ses-{visit}" for n in "12" for visit in "12")}
    assert {"participant_sub-0001_ses-1.log", "participant_sub-0001_ses-2.log"} <= {
        path.name for path in (tmp_path / "logs").iterdir()
    }


def test_a_rerun_of_a_session_leaves_none_of_its_stale_files(tmp_path):
    neuroharm.save_model(neuroharm.create("gp").fit(FRAME), tmp_path / "model.npz")
    one = FRAME.head(1).assign(session_id="1")
    neuroharm.run(one, tmp_path / "out", "participant", model=tmp_path / "model.npz", **QUICK)
    assert list(tmp_path.rglob("*_zscores.tsv"))
    neuroharm.run(one, tmp_path / "out", "participant", **QUICK)
    assert not list(tmp_path.rglob("*_zscores.tsv"))


def test_a_rerun_keeps_a_file_that_was_edited(tmp_path):
    neuroharm.run(FRAME.head(1), tmp_path, "participant", **QUICK)
    (table,) = tmp_path.rglob("*_morph.tsv")
    written = table.read_text()
    table.write_text("my notes")
    for _ in range(2):
        neuroharm.run(FRAME.head(1), tmp_path, "participant", **QUICK)
        assert [path.read_text() for path in sorted(tmp_path.rglob("*_morph.tsv"))] == ["my notes", written]


@pytest.mark.parametrize("text", ["", '{"a', "[]", "3", "null", '{"../outside.txt": "0"}', "\udcff"])
@pytest.mark.parametrize("level", ["participant", "group"])
def test_a_damaged_record_gets_a_clear_error(tmp_path, text, level):
    (tmp_path / ".neuroharm").mkdir()
    (tmp_path / ".neuroharm" / "files.json").write_text(text, errors="surrogateescape")
    with pytest.raises(OutputError, match=r"files\.json is damaged.*Choose another OUTPUT"):
        neuroharm.run(FRAME, tmp_path, level, **QUICK)


@pytest.mark.parametrize(
    ("name", "error"), [(".neuroharm/run-1/journal.json", OutputError), ("code/results.json", DataError)]
)
def test_a_damaged_journal_or_index_gets_a_clear_error(tmp_path, name, error):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text('["half')
    with pytest.raises(error, match="damaged"):
        neuroharm.read_results(tmp_path)


@pytest.fixture
def dialled(monkeypatch):
    """The addresses that would have reached the network."""
    addresses = []

    async def greet(address):
        addresses.append(address)
        raise OSError("refused")

    monkeypatch.setattr(cluster, "_greet", greet)
    return addresses


@pytest.mark.parametrize(
    "address",
    ["local", "4", "", ":8786", "tcp://node", "node:", "node:port", "node:0", "node:99999", "a b:1"],
)
def test_a_scheduler_without_host_and_port_is_never_looked_up(tmp_path, dialled, address):
    with pytest.raises(UsageError, match="a host and a port"):
        neuroharm.run(FRAME, tmp_path / "out", scheduler=address, **QUICK)
    assert not dialled


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:8786", "node-1.example:8786", "tls://[::1]:8786"])
def test_a_scheduler_with_host_and_port_is_tried(tmp_path, dialled, address):
    with pytest.raises(ClusterError):
        neuroharm.run(FRAME, tmp_path / "out", scheduler=address, **QUICK)
    assert dialled == [address]


@pytest.mark.parametrize("flag", ["--list-plugins", "--bids-exec-spec", "--help"])
def test_a_closed_pipe_gives_no_traceback(flag):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([sys.executable, "-m", "neuroharm", flag], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_retired_option_is_passed_over_in_a_config_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(Deviations, "retired_options", ("gone",))
    (tmp_path / "old.toml").write_text('input = "in"\noutput = "out"\n[set.normative]\ngone = 1\nfolds = 3')
    assert resolve({"config": tmp_path / "old.toml"}).settings == {"normative": {"folds": 3}}
    with pytest.raises(UsageError, match="gone"):
        neuroharm.run(FRAME, tmp_path / "out", set="normative.gone=1")


def test_input_files_are_named_in_no_description_of_the_results(tmp_path):
    FRAME.to_csv(tmp_path / "surname.csv", index=False)
    command = [tmp_path / "surname.csv", tmp_path / "out", "group", "--analysis", "normative", "--no-report"]
    assert main([*map(str, command), "--quiet", "--nprocs", "1"]) == 0
    assert json.loads((tmp_path / "out" / "dataset_description.json").read_text())["SourceDatasets"] == []
    assert neuroharm.read_results(tmp_path / "out").provenance["Sources"] == []
