"""Puts the sections together into one page."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from neuroharm.errors import Caution
from neuroharm.execution import Context
from neuroharm.outputs.labels import bids_label
from neuroharm.outputs.pages import render
from neuroharm.outputs.region_maps import region_maps
from neuroharm.outputs.report.anonymity import anonymizer
from neuroharm.outputs.report.methods import methods_text
from neuroharm.outputs.report.study import overview, study_section
from neuroharm.plotting.interactive import Page
from neuroharm.plugin.analysis import Analysis, analyses_of
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.report.blocks import Finding, Notes, Paragraph, ReportFigure, Section
from neuroharm.plugin.report.brains import Brains
from neuroharm.plugin.report.numbers import number
from neuroharm.plugin.report.wording import joined
from neuroharm.regions.geometry import UserAtlas
from neuroharm.results import STUDY, Result, Results


class _Answer(NamedTuple):
    title: str
    question: str
    section: Section


@dataclass(frozen=True, repr=False)
class Report(Page):
    """``html`` is the page, and ``save(path)`` writes it. It shows inline in Jupyter."""

    figures: Mapping[str, str] = field(default_factory=dict)
    """The SVG of each figure, by name."""
    findings: Mapping[str, Sequence[Finding]] = field(default_factory=dict)
    """The answers of the first screen, by question."""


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

    is_pooled, notes = "Overview" in results.provenance, _anonymous_notes(results.analyses[STUDY], anonymous)
    study = Section() if is_pooled else study_section(results, anonymous)
    plain = [note for note in notes if not isinstance(note, Caution)]
    study.blocks.extend([*brains.undrawn(), *[Notes(plain)] * bool(plain)])
    sections = {"Study": study, **{title: section for title, _, section in answers}}
    sections = {title: section for title, section in sections.items() if section.blocks}
    if viewer := brains.viewer():
        sections["Explore"] = Section(viewer)
    figures = [
        block for section in sections.values() for block in section.blocks if isinstance(block, ReportFigure)
    ]
    leading = next((f for f in figures if brains.leading and f.name == f"map_{brains.leading.desc}"), None)

    methods, references = methods_text(results)
    html = render(
        "group.html",
        overview=results.provenance["Overview"] if is_pooled else overview(results),
        simulation=_simulation(results.provenance.get("Simulation")),
        answers=answers,
        cautions=[note for note in notes if isinstance(note, Caution)],
        n_cautions=sum(
            isinstance(note, Caution)
            for name in results.analyses.keys() - {STUDY}
            for note in results.analyses[name].notes
        ),
        leading=leading,
        sections=sections,
        provenance=results.provenance,
        is_pooled=is_pooled,
        methods=methods,
        references=references,
    )
    findings = {question: section.findings for _, question, section in answers if section.blocks}
    return Report(html, figures={figure.name: figure.svg for figure in figures}, findings=findings)


def _anonymous_notes(result: Result, anonymous: Callable[[str], str]) -> list[str]:
    return [type(note)(anonymous(note)) for note in result.notes]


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
        # The first screen has the details of the first finding and of each caution. The others are here.
        brief = [
            finding
            if not index or finding.tone == "caution" or finding.verdict[-1:] == ":"
            else replace(finding, detail="")
            for index, finding in enumerate(section.findings)
        ]
        rest = [Paragraph(f"{own.verdict} {own.detail}") for own in section.findings if own not in brief]
    extras = [
        ReportFigure(f"{name}_plugin_{index}", caption.rstrip("."), "", svg)
        for index, (caption, svg) in enumerate(result.figures, 1)
    ]
    notes = Notes(_anonymous_notes(result, anonymous))
    return _Answer(title, question, Section([*rest, notes, *section.blocks, *extras], brief))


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
