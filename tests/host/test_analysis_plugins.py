"""What an analysis declares decides when it runs, and the host knows none by name."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

import neuroharm
from neuroharm.cli import main
from neuroharm.errors import DesignError, PluginError, UsageError
from neuroharm.plugin import Analysis, Flag, Inputs, PluginSpec, Result, Table, needs
from neuroharm.plugin.registry import Registration, installed
from neuroharm.plugin.report.blocks import Finding, Section
from neuroharm.simulate import Cohort, simulate_frame

FRAME = simulate_frame([Cohort("only", 30)], regions=6)
QUICK = {"resamples": 0, "nprocs": 1, "set": {"normative.folds": 2}}


@dataclass(eq=False, repr=False)
class Extremes(Analysis):
    beyond: float = 2.0

    title, question, order = "Extreme <b>scores</b>", "How many?", 0
    tables, builds_on = ("extremes",), ("normative",)

    def run(self, inputs):
        z = inputs.results["normative"].tables["zscores"].frame[list(inputs.study.region_names)]
        return Result(
            {"extremes": Table(pd.DataFrame({"n": [(z.abs() > self.beyond).sum().sum()]}), "Count.")}
        )

    def section(self, results, brains):
        return Section([], [Finding(f"There are {results['extremes']['n'][0]} extremes.", "")])


class OfSites(Extremes):
    needs, builds_on = (needs.several_sites,), ()


class AfterHarmonizing(Extremes):
    builds_on = ("harmonize",)


class Circular(Extremes):
    builds_on = ("extremes",)


class Undeclared(Extremes):
    tables = ()


class Overwriting(Extremes):
    tables = ("zscores",)

    def run(self, inputs):
        return Result({"zscores": Table(pd.DataFrame({"n": [1]}), "Not z.")})


@pytest.fixture
def install(monkeypatch):
    def install(kind):
        monkeypatch.setattr(f"{__name__}.Installed", kind, raising=False)
        spec = PluginSpec(
            "extremes", "Counts", f"{__name__}:Installed", flags=(Flag("beyond", "Z", "5% of"),)
        )
        monkeypatch.setitem(installed().plugins, "extremes", Registration(spec, ("analysis",), "pytest"))

    return install


def test_an_analysis_brings_what_it_builds_on_and_its_flag_survives_in_the_config(install, tmp_path):
    install(Extremes)
    FRAME.to_csv(study := tmp_path / "study.csv", index=False)
    out = tmp_path / "out"
    assert main([str(study), str(out), "group", "--analysis", "extremes", "--beyond", "1", "--quiet"]) == 0
    results = neuroharm.read_results(out)
    assert list(results.analyses) == ["study", "normative", "extremes"]
    count = (results["zscores"].select_dtypes("number").abs() > 1).sum().sum()
    assert results["extremes"]["n"][0] == count > 20
    page = (out / "report.html").read_text()
    assert page.index(f"There are {count} extremes.") < page.index("Was site removed?")
    assert "<b>scores</b>" not in page
    assert neuroharm.run(config=out / "code" / "config.toml", no_report=True)["extremes"]["n"][0] == count


@pytest.mark.parametrize(
    ("kind", "why"), [(OfSites, "one site"), (AfterHarmonizing, "builds on the analysis")]
)
def test_an_unmet_need_skips_an_analysis_unless_it_was_asked_for(install, tmp_path, kind, why):
    install(kind)
    assert why in neuroharm.run(FRAME, tmp_path, no_report=True, **QUICK).skipped["extremes"]
    for asking in ({"analysis": ["extremes"]}, {"beyond": 1}):
        with pytest.raises(DesignError, match=why):
            neuroharm.run(FRAME, tmp_path, **asking, **QUICK)


def test_a_flag_of_an_analysis_that_is_left_out_is_refused(install, tmp_path):
    install(Extremes)
    with pytest.raises(UsageError, match=r"--beyond would have no effect\. Add extremes"):
        neuroharm.run(FRAME, tmp_path, analysis=["normative"], beyond=1)


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [(Circular, "circle"), (Undeclared, "`tables` declares"), (Overwriting, "already has")],
)
def test_a_careless_analysis_is_named(install, tmp_path, kind, complaint):
    install(kind)
    with pytest.raises(PluginError, match=f"extremes.*{complaint}"):
        neuroharm.run(FRAME, tmp_path, analysis=["extremes"], **QUICK)


def test_an_analysis_that_cannot_be_imported_stops_only_a_run_that_names_it(install, tmp_path):
    install(None)
    results = neuroharm.run(FRAME, tmp_path, analysis=["normative"], no_report=True, **QUICK)
    assert any("'extremes'" in note and "passed over" in note for note in results.analyses["study"].notes)
    with pytest.raises(PluginError, match="extremes"):
        neuroharm.run(FRAME, tmp_path, analysis=["extremes"])


def test_results_are_drawn_without_the_plugin_that_made_them(tmp_path):
    results = neuroharm.run(FRAME, tmp_path, analysis=["normative"], no_report=True, **QUICK)
    gone = Result({"extremes": Table(pd.DataFrame({"n": [1]}), "Count.")}, notes=("Mind this.",))
    page = neuroharm.build_report(replace(results, analyses={**results.analyses, "gone": gone})).html
    assert "Its plugin is not installed here" in page
    assert "Mind this." in page


def test_an_analysis_runs_alone_with_the_defaults():
    result = neuroharm.create("normative", folds=2).run(Inputs(neuroharm.load(FRAME)))
    assert len(result.tables["zscores"].frame) == len(FRAME)


def test_outside_its_defaults_the_host_names_no_built_in():
    """An analysis may name itself, and ``none`` is also the word that turns a column off."""
    names = {name for name, known in installed().plugins.items() if known.distribution == "neuroharm"} - {
        "none"
    }
    analyses = set(installed().names("analysis"))
    in_prose = re.compile(rf"(?i)\b({'|'.join(names - analyses - {'joint', 'sequential', 'logistic'})})\b")
    root, found = Path(neuroharm.__file__).parent, []
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and path.name != "defaults.py":
                # The conformance checks call a harmonizer's method of that name.
                is_own = node.value in analyses and parts[0] in ("analyses", "testing")
                if (node.value in names and not is_own) or in_prose.search(node.value):
                    found.append(f"{'/'.join(parts)}:{node.lineno}")
    assert found == []
