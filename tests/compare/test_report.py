"""What the report says of the comparison is what its tables hold."""

import numpy as np
import pytest

import neuroharm
from neuroharm.analyses.compare import report
from neuroharm.errors import UsageError
from neuroharm.plotting import plot_forest
from neuroharm.plugin.report.blocks import ReportFigure, ReportTable
from neuroharm.plugin.report.brains import Brains
from neuroharm.simulate import Cohort, Disease, simulate_frame


def draw(**effects):
    cohorts = [Cohort(site, 30, who) for site in "AB" for who in (None, Disease("ill", effects))]
    return simulate_frame(cohorts, regions=20, seed=2)


def reported(frame, **options):
    results = neuroharm.analyse(frame, "compare", nprocs=1, **options)
    return results, report.section(results, Brains(results, list(report.maps(results)), None))


@pytest.fixture(scope="module")
def frame():
    return draw(Hippocampus=-1.5)


def test_the_findings_count_the_tables_rows(frame):
    score = frame["Left-Putamen"] / 500 + np.random.default_rng(0).normal(size=len(frame))
    results, section = reported(frame.assign(score=score), associate=["score"], flag=["age>60"])
    rows, (difference, relation) = results["differences"], section.findings
    found, top = rows.query("q_value <= 0.05"), rows.loc[rows["p_value"].idxmin()]
    assert difference.verdict == f"In {len(found)} of 20 regions, ill differs from control."
    assert f"{-top.percent_difference:.1f}% lower in ill (d = −{-top.d:.2f}," in difference.detail
    assert f"{(found['q_unflagged'] <= 0.05).sum()} of the {len(found)} still pass" in difference.detail
    related = results["associations"].query("group == 'all' and q_value <= 0.05")
    assert f"{len(related)} of 20 regions in everyone" in relation.detail
    assert next(report.maps(results)).significant.sum() == len(found) > 0


def test_a_null_study_draws_no_map():
    _, section = reported(draw())
    assert [finding.verdict for finding in section.findings] == ["No evidence that ill differs from control."]
    (forest,) = [block for block in section.blocks if isinstance(block, ReportFigure)]
    assert "3 of these regions did not pass" in forest.caption


def test_a_check_that_could_not_be_made_is_not_passed_over(frame):
    results, section = reported(frame, flag=["group=ill", "age>200", "flagged"])
    assert "Too few people remain without the flagged scans" in section.findings[0].detail
    assert any("--flag matches no scan" in note for note in results.analyses["compare"].notes)


def test_no_mean_of_under_five_people_is_shown(frame):
    is_kept = (frame["group"] == "ill") | (frame.index < 3)
    _, section = reported(frame.assign(**{"Left-Putamen": frame["Left-Putamen"].where(is_kept)}))
    columns = [block for block in section.blocks if isinstance(block, ReportTable)][-1].columns
    means = dict(zip(columns["Region"], columns["Reference mean"], strict=True))
    assert "mm³" in means["Right putamen"] and not any(map(str.isdigit, means["Left putamen"]))


def test_a_forest_plot_has_each_sites_d_and_the_pooled_interval(frame):
    results = neuroharm.analyse(frame, "compare", nprocs=1)
    sites, pooled = results["differences_sites"], results["differences"]
    (axes,) = plot_forest(sites, pooled, "Left-Hippocampus").axes
    own, mean = (table.query("region == 'Left-Hippocampus'") for table in (sites, pooled))
    assert sorted(line.get_xdata()[0] for line in axes.lines if line.get_marker() == "s") == sorted(own["d"])
    diamond = axes.patches[0].get_xy()[:, 0]
    assert [diamond.min(), diamond.max()] == mean[["meta_ci_low", "meta_ci_high"]].iloc[0].tolist()
    with pytest.raises(UsageError, match="Did you mean 'Left-Hippocampus'"):
        plot_forest(sites, pooled, "Left-Hipocampus")
