"""A run with a registered plugin that bends the API."""

import pandas as pd
import pytest

import neuroharm
from neuroharm.errors import PluginError
from neuroharm.plugin import NormativeModel, PluginSpec
from neuroharm.plugin.registry import Registration, installed
from neuroharm.simulate import Cohort, simulate_frame


class Careless(NormativeModel):
    """Holds what no model file can, and returns a DataFrame."""

    def learn(self, study):
        self.table_ = pd.DataFrame(study.values).agg(["mean", "std"])

    def standardize(self, study):
        return (pd.DataFrame(study.values) - self.table_.loc["mean"]) / self.table_.loc["std"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    spec = PluginSpec("careless", "", f"{__name__}:Careless")
    monkeypatch.setitem(
        installed().plugins, "careless", Registration(spec, ("normative model",), "neuroharm")
    )
    frame = simulate_frame([Cohort("a", 40)], regions=6)
    return lambda: neuroharm.run(frame, tmp_path, normative_model="careless", no_report=True)


def test_a_model_that_cannot_be_saved_still_gives_its_results(run, tmp_path):
    results = run()
    assert 0.9 < results["zscores"].iloc[:, -1].std() < 1.2
    assert any("cannot hold a DataFrame" in note for note in results.analyses["normative"].notes)
    assert not (tmp_path / "group" / "normative_model.npz").exists()


def test_methods_of_the_wrong_type_are_blamed_on_the_plugin(run, monkeypatch):
    monkeypatch.setattr(Careless, "methods", lambda self: "Plain text.")
    with pytest.raises(PluginError, match=r"'careless' failed.*Methods\(text\)"):
        run()
