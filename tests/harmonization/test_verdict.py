"""What the first screen says of studies whose truth is known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm import Study
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.analyses.harmonize.report import section
from neuroharm.analyses.harmonize.verdict import finding
from neuroharm.execution import Context
from neuroharm.plugin import defaults

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ADDED_SINCE_FORMAT_1 = ["site_spread", "site_variance_within_people"]


def build(values, **scans):
    return Study.build(values, [f"r{index}" for index in range(values.shape[1])], pd.DataFrame(scans))


def tables_of(study, name=defaults.HARMONIZER):
    return harmonize(study, neuroharm.create(name), Options(), Context()).tables


def judged(tables, without=()):
    table = tables["harmonization"]
    evidence = table.frame.set_index("statistic").drop(list(without), errors="ignore")
    return finding(evidence, tables["harmonization_sites"].frame, table.metadata, "region")


def spread_sites(factor, sites=4, n=60, regions=20):
    site = np.repeat(np.arange(sites), n)
    noise = np.random.default_rng(0).normal(size=(len(site), regions))
    return build(noise * np.where(site == 0, factor, 1)[:, None], site=site)


def travellers():
    """Scanner is half of the variance within a person, and under 1% of that between people."""
    rng, person, site = np.random.default_rng(0), np.repeat(np.arange(20), 6), np.tile(np.arange(6), 20)
    values = (
        rng.normal(100, 12, (20, 30))[person] + rng.normal(size=(6, 30))[site] + rng.normal(size=(120, 30))
    )
    return build(
        values, site=site, participant_id=person, session_id=[f"at{'abcdef'[s]}" for s in site], age=30.0
    )


def test_alike_sites_are_said_to_be():
    assert "explained little" in judged(tables_of(spread_sites(1))).verdict


@pytest.mark.parametrize(("sites", "n", "regions"), [(4, 60, 20), (20, 15, 10), (2, 150, 1)])
def test_a_doubled_spread_is_seen_and_its_fate_told(sites, n, regions):
    study = spread_sites(2, sites, n, regions)
    shifted, pooled = tables_of(study, "sequential"), tables_of(study)
    spread = shifted["harmonization"].frame.set_index("statistic").loc["site_spread"]
    assert spread.before == pytest.approx(1, abs=0.35)
    assert (judged(shifted).verdict, judged(shifted).tone) == ("Sites still differ in spread.", "caution")
    assert judged(pooled).tone == "found"
    assert "little" not in judged(shifted, ADDED_SINCE_FORMAT_1).verdict


def test_travelling_heads_are_judged_within_people():
    tables = tables_of(travellers())
    rows = tables["harmonization"].frame.set_index("statistic")
    assert rows.loc["site_variance", "before"] < 0.01
    assert rows.loc["site_variance_within_people", "before"] == pytest.approx(0.47, abs=0.1)
    assert "removed most" in judged(tables).verdict
    assert "did not reduce" in judged(tables_of(travellers(), "none")).verdict
    assert "brought each person's scans closer" in judged(tables, ADDED_SINCE_FORMAT_1).verdict


def test_the_real_travelling_heads(shared_data):
    tables = tables_of(neuroharm.load(shared_data / "tidy" / "travelling_heads.tsv"))
    rows = tables["harmonization"].frame.set_index("statistic")
    assert rows.loc["site_variance_within_people", "before"] == pytest.approx(0.45, abs=0.05)
    assert "removed most" in judged(tables).verdict


def test_added_site_variance_is_called_so():
    assert "added differences" in judged(tables_of(spread_sites(1, 100, 5), "sequential")).verdict


def test_twins_are_not_evidence_of_site():
    rng, site, family = np.random.default_rng(0), np.repeat(np.arange(10), 40), np.arange(400) // 2
    values = 0.9 * rng.normal(size=(200, 300))[family] + 0.44 * rng.normal(size=(400, 300))
    tables = tables_of(build(values, site=site, family_id=family), "none")
    offsets = tables["harmonization_offsets"].frame
    assert tables["harmonization"].frame.set_index("statistic").loc["site_variance", "before"] < 0.02
    assert np.mean((offsets["ci_low"] < 0) & (offsets["ci_high"] > 0)) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("sizes", [(30, 30, 4), (4, 4, 4)])
def test_a_site_of_under_five_controls_is_only_counted(sizes):
    site = np.repeat(["first", "second", "tiny"], sizes)
    tables = tables_of(build(np.random.default_rng(0).normal(size=(len(site), 5)), site=site))
    results = type("Saved", (dict,), {"tables": tables})({name: t.frame for name, t in tables.items()})
    shown = repr(section(results, SimpleNamespace(unit="region")).blocks)
    assert "tiny" not in shown
    assert ("first" in shown) == (sizes[0] >= 5)
    assert "with fewer than 5 controls" in shown
