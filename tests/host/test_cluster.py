"""A real Dask scheduler and two worker processes, all on loopback."""

import logging
import os
import signal
import socket
import warnings

import pandas as pd
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin

import neuroharm
from neuroharm import cluster as cluster_module
from neuroharm.cli import main
from neuroharm.errors import NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_frame

DISEASE = Disease("ill", {"Hippocampus": -1})
FRAME = simulate_frame(
    [Cohort(site, 40, disease) for site in "ab" for disease in (None, DISEASE)], regions=24
)
OPTIONS = {"resamples": 19, "no_report": True}


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture(scope="module")
def local_results(tmp_path_factory):
    return neuroharm.run(FRAME, tmp_path_factory.mktemp("local"), nprocs=1, **OPTIONS)


class Saboteur(SchedulerPlugin):
    """Counts finished tasks, and kills the worker that finishes the chosen one."""

    def __init__(self, pids, kill_at):
        self.pids, self.kill_at, self.finished, self.lost = pids, kill_at, 0, 0

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if (start, finish) == ("processing", "memory"):
            self.finished += 1
            if self.finished == self.kill_at:
                os.kill(self.pids[worker], signal.SIGKILL)

    def remove_worker(self, scheduler, worker, **kwargs):
        self.lost += 1


@pytest.mark.parametrize("kill_at", [None, 4])
def test_a_cluster_gives_the_local_results(cluster, local_results, tmp_path, kill_at):
    with Client(cluster, set_as_default=False) as client:
        saboteur = Saboteur(client.run(os.getpid), kill_at)
    cluster.scheduler.add_plugin(saboteur, name=f"saboteur-{kill_at}")
    results = neuroharm.run(FRAME, tmp_path, scheduler=cluster.scheduler_address, **OPTIONS)
    assert saboteur.finished > 10
    assert saboteur.lost == (kill_at is not None)
    assert set(results.skipped) == {"change"}
    for name, table in local_results.tables.items():
        pd.testing.assert_frame_equal(results[name], table.frame, check_exact=True)


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_scheduler_gets_a_clear_error(tmp_path, capsys, monkeypatch, listening):
    monkeypatch.setattr(cluster_module, "_CONNECT_SECONDS", 0.3)
    FRAME.to_csv(tmp_path / "study.csv", index=False)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            main([str(tmp_path / "study.csv"), str(tmp_path / "out"), "group", "--scheduler", address]) == 69
        )
    assert f"No Dask scheduler answers at {address}" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_local_workers_keep_order_and_pass_warnings_on():
    def work(item):
        warnings.warn(f"about {item}", NeuroharmWarning, stacklevel=1)
        return item, os.getpid()

    with pytest.warns(NeuroharmWarning) as caught:
        items, pids = zip(*Context(nprocs=2).map(work, range(5), "test"), strict=True)
    assert items == (0, 1, 2, 3, 4)
    assert os.getpid() not in pids
    assert [str(entry.message) for entry in caught] == [f"about {item}" for item in items]


def test_quick_work_starts_no_process():
    assert set(Context(nprocs=2, patience=60).map(lambda _: os.getpid(), range(5), "test")) == {os.getpid()}
