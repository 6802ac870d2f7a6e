"""A scanner that comes with a later visit must not take real change with it."""

import numpy as np
import pandas as pd
import pytest

import neuroharm
from neuroharm import Study
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.errors import DesignError
from neuroharm.execution import Context
from neuroharm.plugin import defaults

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::neuroharm.errors.NeuroharmWarning")

SCANNER = 6.0


def followed(*routes, years=3.0, loss=10.0, whole_years=False):
    """Each route is a number of people and their site at each visit. The scanner "new" reads high."""
    rng, rows, values = np.random.default_rng(0), [], []
    for route, (n, *sites) in enumerate(routes):
        for person in range(n):
            age, own = rng.uniform(40, 70), rng.normal(100, 8, 12)
            for visit, site in enumerate(sites):
                now = age + visit * years
                rows.append(
                    (f"{route}-{person}", str(visit + 1), site, np.floor(now) if whole_years else now)
                )
                values.append(
                    own - 0.1 * age - loss * visit + SCANNER * (site == "new") + rng.normal(0, 1, 12)
                )
    scans = pd.DataFrame(rows, columns=["participant_id", "session_id", "site", "age"])
    return Study.build(np.array(values), [f"r{index}" for index in range(12)], scans)


def run(study, name=defaults.HARMONIZER, **options):
    return harmonize(study, neuroharm.create(name), Options(**options), Context())


def change_of_movers(study, result):
    """The first route's mean change between its first two visits."""
    table = result.tables["harmonized"].frame
    means = table[table["participant_id"].str.startswith("0-")].groupby("session_id")[
        list(study.region_names)
    ]
    return means.mean().mean(axis=1).diff().iloc[1]


@pytest.mark.parametrize("name", [defaults.HARMONIZER, "sequential", "combat", "gp"])
def test_everyone_changed_scanner(name):
    with pytest.raises(DesignError, match=r"Scanner and visit cannot be told apart.* new "):
        run(followed((40, "old", "new")), name)


@pytest.mark.parametrize(
    "study",
    [
        followed((39, "old", "new"), (1, "old", "old")),
        followed((40, "old", "new"), years=0.7, whole_years=True),
        followed((40, "old", "new"), (40, "elsewhere")),
        followed((20, "a", "b"), (20, "old", "new")),
        followed((40, "old", "new"), years=0.0),
    ],
    ids=["one stayed", "whole years", "beside another site", "two upgrades", "baseline age repeated"],
)
def test_nearly_or_partly_aliased(study):
    for work in (run, neuroharm.create(defaults.HARMONIZER).fit):
        with pytest.raises(DesignError, match="cannot be told apart"):
            work(study)


@pytest.mark.parametrize(
    "others", [(10, "old", "old"), (10, "new", "old"), (10, "elsewhere", "elsewhere"), (10, "new", "new")]
)
def test_change_is_kept_where_other_controls_show_it(others):
    study = followed((40, "old", "new"), others)
    assert change_of_movers(study, run(study)) == pytest.approx(-10, abs=0.6)


def test_a_harmonizer_that_can_lose_change_is_marked():
    study = followed((40, "old", "new"), (10, "old", "old"))
    result = run(study, "sequential")
    assert change_of_movers(study, result) > -5
    assert result.tables["harmonization"].metadata["MayRemoveChange"]
    assert "MayRemoveChange" not in run(study).tables["harmonization"].metadata


def test_a_few_aliased_scans_are_left_out_and_the_rest_harmonized():
    result = run(followed((3, "old", "new"), (40, "old"), (40, "elsewhere")))
    assert set(result.tables["harmonized"].frame["site"]) == {"old", "elsewhere"}
    assert ["later visits" in entry.reason for entry in result.exclusions] == [True] * 3


def test_a_small_site_with_its_own_follow_up_is_not_aliased():
    assert not run(followed((3, "new", "new"), (40, "old"))).exclusions


@pytest.mark.parametrize(("years", "same_time"), [(0.0, True), (0.05, False), (0.5, True)])
def test_travelling_heads_in_a_fixed_order(years, same_time):
    study = followed((10, "old", "new"), years=years, loss=0)
    assert change_of_movers(study, run(study, same_time=same_time)) == pytest.approx(0, abs=0.2)


def test_travelling_heads_whose_sessions_are_named_after_the_scanners_need_no_option():
    frame = followed((10, "old", "new"), years=0.0, loss=0).to_frame()
    study = Study.build(
        frame.filter(regex=r"^r\d").to_numpy(),
        [f"r{n}" for n in range(12)],
        frame[["participant_id", "site", "age"]].assign(
            session_id="scanner " + frame["site"].map({"old": "x", "new": "y"})
        ),
    )
    assert neuroharm.create(defaults.HARMONIZER).fit(study).sites_ == ("new", "old")


def test_adapting_to_the_scanner_of_a_later_visit_is_refused():
    study = followed((40, "old", "new"))
    model = neuroharm.create(defaults.HARMONIZER).fit(study.take(study.site.is_in("old")))
    with pytest.raises(DesignError, match="later visits"):
        model.adapt(study)


def test_a_run_gives_the_reason_and_no_table(tmp_path):
    results = neuroharm.run(
        followed((40, "old", "new")).to_frame(), tmp_path, no_report=True, nprocs=1, resamples=0
    )
    assert "cannot be told apart" in results.skipped["harmonize"]
    assert not list(tmp_path.rglob("harmoniz*"))
