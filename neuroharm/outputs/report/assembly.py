"""Puts the sections together into one page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from neuroharm.execution import Context
from neuroharm.outputs.labels import bids_label
from neuroharm.outputs.pages import render
from neuroharm.outputs.region_maps import region_maps
from neuroharm.outputs.report.anonymity import anonymizer
from neuroharm.outputs.report.study import covariates_used, overview, study_section
from neuroharm.plotting.interactive import Page
from neuroharm.plugin.analysis import Analysis, analyses_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.report.blocks import Finding, Notes, Paragraph, ReportFigure, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import number
from neuroharm.plugin.report.wording import joined
from neuroharm.regions.geometry import UserAtlas
from neuroharm.results import STUDY, Results


class _Answer(NamedTuple):
    title: str
    question: str
    section: Section


@dataclass(frozen=True, repr=False)
class Report(Page):
    """``html`` is the page, and ``save(path)`` writes it. It shows inline in Jupyter."""

    figures: Mapping[str, str] = field(default_factory=dict)
    """The SVG of each figure, by name."""


def write_report(results: Results, folder: Path, context: Context, atlas: UserAtlas | None = None) -> Report:
    """Write ``report.html`` and ``figures/*.svg`` into ``folder``."""
    report = build_report(results, context, atlas)
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    for name, svg in report.figures.items():
        (folder / "figures" / f"{_file_name(name)}.svg").write_text(svg, encoding="utf-8", errors="replace")
    report.save(folder / "report.html")
    return report


def build_report(results: Results, context: Context | None = None, atlas: UserAtlas | None = None) -> Report:
    """The report of a run, or of ``read_results(OUTPUT)``. Nothing is fitted or written."""
    brains, anonymous = Brains(results, region_maps(results), atlas), anonymizer(results)
    # Another process would spend longer on imports and atlases than this one does on every figure.
    here, topics = replace(context or Context(), nprocs=1, cluster=None), list(analyses_of(results).items())
    answers = list(here.map(partial(_answer, results, brains, anonymous), topics, "Drawing the report"))

    study = study_section(results, anonymous)
    study.blocks.extend(brains.undrawn())
    study.blocks.append(Notes([anonymous(note) for note in results.analyses[STUDY].notes]))
    sections = {"Study": study, **{title: section for title, _, section in answers if section.blocks}}
    if viewer := brains.viewer():
        sections["Explore"] = Section(viewer)
    figures = [
        block for section in sections.values() for block in section.blocks if isinstance(block, ReportFigure)
    ]
    leading = next((f for f in figures if brains.leading and f.name == f"map_{brains.leading.desc}"), None)

    html = render(
        "group.html",
        overview=overview(results),
        simulation=_simulation(results.provenance.get("Simulation")),
        answers=answers,
        leading=leading,
        sections=sections,
        n_notes=sum(len(result.notes) for result in results.analyses.values()),
        provenance=results.provenance,
        **_methods(results),
    )
    return Report(html, figures={figure.name: figure.svg for figure in figures})


def _answer(
    results: Results, brains: Brains, anonymous: Callable[[str], str], topic: tuple[str, Analysis | None]
) -> _Answer:
    name, analysis = topic
    title, question = (analysis.title, analysis.question) if analysis else (name.capitalize(),) * 2
    if (result := results.analyses.get(name)) is None:
        return _Answer(
            title, question, Section([], [Finding("Not run.", anonymous(results.skipped[name]), "none")])
        )
    where = f"Its plugin is not installed here. Its tables under group/ are {joined(result.tables)}."
    with blamed_on(analysis):
        section = (
            analysis.section(results, brains) if analysis else Section([], [Finding("Not shown.", where)])
        )
        summary = Paragraph(" ".join(f"{finding.verdict} {finding.detail}" for finding in section.findings))
    extras = [
        ReportFigure(f"{name}_plugin_{index}", caption.rstrip("."), "", svg)
        for index, (caption, svg) in enumerate(result.figures, 1)
    ]
    notes = Notes([anonymous(note) for note in result.notes])
    return _Answer(title, question, Section([summary, notes, *section.blocks, *extras], section.findings))


def _file_name(figure: str) -> str:
    return "_".join(map(bids_label, figure.split("_")))


def _simulation(simulation: Mapping[str, Any] | None) -> str:
    if not simulation:
        return ""
    planted = [
        f"in {disease}, "
        + joined(f"{structure} {number(shift, 1)} SD" for structure, shift in shifts.items())
        for disease, shifts in simulation["Diseases"].items()
        if shifts
    ]
    return f"{simulation['Description']} Planted: {'; '.join(planted) or 'nothing'}."


def _methods(results: Results) -> dict[str, list[str]]:
    """One paragraph for each analysis. A plugin that served two is described once."""
    version = results.provenance.get("Versions", {}).get("neuroharm", "")
    opening = f"We analysed {overview(results)} Analyses used neuroharm {version}".strip()
    paragraphs = [f"{opening}. {covariates_used(results)}"]
    said: dict[str, None] = {}
    references: dict[str, None] = {}
    for result in results.analyses.values():
        new = dict.fromkeys(methods.text for methods in result.methods if methods.text not in said)
        paragraphs += [" ".join(new)] if new else []
        said |= new
        references |= dict.fromkeys(cited for methods in result.methods for cited in methods.references)
    return {"methods": paragraphs, "references": sorted(references)}
