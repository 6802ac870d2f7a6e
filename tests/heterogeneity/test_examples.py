import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from neuroharm import datasets

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Runs a script as from the command line, and returns a reader of its tables."""

    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, (tmp_path, *arguments))])
        runpy.run_path(str(EXAMPLES / f"nunes2020_{name}.py"), run_name="__main__")
        return lambda table: pd.read_csv(tmp_path / f"{table}.tsv", sep="\t")

    return run


def test_synthetic_affected_group_has_fewer_patterns(example, tmp_path):
    read = example("synthetic")
    for table in (read("fig3").query("part == 'beta'"), read("equal_n")):
        values = table.pivot(index="c", columns="group", values="value")
        assert (values["affected"] < values["unaffected"]).all()
    assert {path.name for path in tmp_path.glob("*.png")} == {"fig1.png", "fig2.png", "fig3.png"}


@pytest.mark.parametrize("settings", [["--epochs", 5], ["--full", "--epochs", 1]])
def test_mnist_peaks_at_the_normative_digit(example, shared_data, tmp_path, settings):
    images, digits = datasets.mnist(shared_data / "reference")
    rows = np.concatenate([np.flatnonzero(digits == digit)[:120] for digit in (0, 4, 7)])
    x, y = images[rows], digits[rows]
    np.savez(tmp_path / "mnist.npz", x_train=x[:-1], y_train=y[:-1], x_test=x[-1:], y_test=y[-1:])
    table = example("mnist", "--data", tmp_path, "--digits", 4, *settings)("fig4")
    assert table.query("c == 0.01").set_index("group")["value"].idxmax() == 4


def test_abide_follows_the_papers_design(example, shared_data):
    read = example("abide", "--data", shared_data / "studies" / "abide1")
    assert read("table1")["n"].between(195, 199).all()
    assert read("table1_equal_n").query("group == 'autism'")["p_value"].notna().all()
