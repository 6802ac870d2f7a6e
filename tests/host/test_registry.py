import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace
from typing import Annotated, Literal

import numpy as np
import pytest
from pydantic import Field

import neuroharm
from neuroharm.errors import PluginError, UsageError
from neuroharm.options import checked_options
from neuroharm.plugin import Harmonizer, Metric, PluginSpec, hookimpl
from neuroharm.plugin.registry import Registration, Registry, installed
from neuroharm.simulate import Cohort, simulate_study

GOOD = PluginSpec("good", "", "neuroharm_plugins.sequential.identity:NoHarmonization")


def offering(*specs, hook="neuroharm_harmonizers"):
    return type("Hooks", (), {hook: hookimpl(lambda self: specs)})()


def entry_point(name, hooks):
    return SimpleNamespace(name=name, dist=SimpleNamespace(name=f"{name}-dist"), load=lambda: hooks)


def test_every_documented_built_in_is_there():
    registry = installed()
    assert set(registry.names("harmonizer")) >= {"sequential", "joint", "combat", "gp", "none"}
    assert set(registry.names("classifier")) >= {"group-sparse", "logistic", "svm"}
    assert set(registry.names("normative model")) >= {"gp", "gp-exact", "cvae"}
    assert "endevs" in registry.names("metric")


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (EntryPoint("bad", "no_such_module", "neuroharm"), "ModuleNotFoundError"),
        (entry_point("bad", offering(GOOD, hook="neuroharm_harmonisers")), "unknown hook"),
        (entry_point("bad", offering("not a spec")), "a list of PluginSpec"),
        (entry_point("bad", type("Hooks", (), {"neuroharm_metrics": lambda self: [GOOD]})()), "@hookimpl"),
        (
            entry_point("bad", offering(GOOD._replace(target="other:Class"))),
            "first-dist already uses that name",
        ),
        (entry_point("bad", offering(GOOD._replace(name="new", api_version=99))), "plugin API 99"),
    ],
)
def test_a_bad_plugin_is_named_and_stops_no_other(bad, complaint):
    registry = Registry()
    for found in (
        entry_point("first", offering(GOOD)),
        bad,
        entry_point("z", offering(GOOD._replace(name="z"))),
    ):
        registry.add_entry_point(found)
    assert registry.names() == ["good", "z"]
    assert registry.find("good").spec == GOOD
    (problem,) = registry.problems
    assert complaint in problem
    assert "bad" in problem


@pytest.mark.parametrize(
    ("target", "complaint"),
    [("nowhere:Class", "cannot be imported"), ("pathlib:Path", "subclass Harmonizer")],
)
def test_a_bad_class_is_blamed_when_it_is_used(target, complaint):
    registry = Registry()
    registry.add(offering(PluginSpec("late", "", target)), "late-dist")
    with pytest.raises(PluginError, match=f"'late' .from late-dist.*{complaint}"):
        registry.find("late").load()


class Unfinished(Metric):
    pass


class Finished(Metric):
    def measure(self, z):
        return 0.0


class Forgetful(Finished):
    def __init__(self, depth: int = 1):
        pass


class TypeNotImported(Finished):
    def __init__(self, depth: "Nowhere" = 1):  # noqa: F821
        self.depth = depth


@pytest.mark.parametrize(
    ("kind", "complaint"), [(Unfinished, "abstract"), (Forgetful, "depth"), (TypeNotImported, "Nowhere")]
)
def test_a_class_that_cannot_be_made_is_blamed(monkeypatch, kind, complaint):
    spec = PluginSpec("late", "", f"{__name__}:{kind.__name__}")
    monkeypatch.setitem(installed().plugins, "late", Registration(spec, ("metric",), "late-dist"))
    with pytest.raises(PluginError, match=f"'late' .from late-dist.*{complaint}"):
        neuroharm.create("late")


def test_a_broken_class_does_not_stop_its_namesake():
    registry = Registry()
    specs = PluginSpec("broken", "", "neuroharm_plugins.gone:NoHarmonization"), GOOD
    registry.add(offering(*specs), "both")
    assert registry.registration_of(neuroharm.create("none")).spec == GOOD


def test_misspelt_names_get_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean 'combat'"):
        neuroharm.create("comabt")
    with pytest.raises(UsageError, match="Did you mean 'tail'"):
        neuroharm.create("endevs", tial="abs")


@pytest.mark.parametrize(
    ("harmonize", "complaint"),
    [
        (lambda study: study.values.T, r"returned shape \(3, 5\) where \(5, 3\)"),
        (lambda study: study.values * [1, np.nan, 1], "returned NaN.*Left-Inf-Lat-Vent"),
        (lambda study: 1 / 0, "failed: ZeroDivisionError"),
        (lambda study: sys.exit(), "failed: SystemExit"),
    ],
)
def test_impossible_output_is_blamed_on_its_plugin(harmonize, complaint):
    kind = type("Faulty", (Harmonizer,), {"learn": lambda *_: None, "harmonize": staticmethod(harmonize)})
    study = simulate_study([Cohort("a", 5)], regions=3)
    with pytest.raises(PluginError, match=f"'Faulty' {complaint}"):
        kind().fit(study).transform(study)


class Typed:
    def __init__(
        self,
        k: Annotated[int, Field(ge=1)] | tuple[int, ...] = 1,
        q: float = 1.0,
        site: str | None = None,
        smooth_age: bool = False,
        names: tuple[str, ...] = (),
        tail: Literal["abs", "low"] = "abs",
    ): ...


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("k", "3", 3),
        ("k", "1,2", (1, 2)),
        ("k", "[4]", (4,)),
        ("q", "inf", np.inf),
        ("q", ".5", 0.5),
        ("site", "01", "01"),
        ("site", "1", "1"),
        ("site", "null", None),
        ("smooth-age", "True", True),
        ("smooth_age", "no", False),
        ("names", "age,iq", ("age", "iq")),
        ("tail", "low", "low"),
    ],
)
def test_text_becomes_the_options_type(key, text, value):
    assert checked_options(Typed, {key: text}, "typed") == {key.replace("-", "_"): value}


def test_a_wrong_value_names_the_option_and_what_is_allowed():
    with pytest.raises(UsageError, match=r"typed\.tail cannot be 'up'.*'abs' or 'low'"):
        checked_options(Typed, {"tail": "up"}, "typed")
