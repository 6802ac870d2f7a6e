"""The studies on which every feature is timed: a tidy one that the peers can take, and two untidy ones."""

import harness  # noqa: F401  # isort: skip

import numpy as np
import pandas as pd
import polars as pl
from speed_readers import subject_folders

import neuroharm
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame

# Scans and sites. Every study has 100 regions, and a quarter of its people are patients.
SIZES = [(100, 2), (1_000, 20), (10_000, 40)]
ILL = Disease("patient", {"Hippocampus": -0.5}, rates={"Hippocampus": -1.0})
_BLANK_SHARE, _FEWEST_AT_A_SITE = 0.01, 12
_FOLLOW_UP = FollowUp(4, (0.5, 4), dropout=0.3)
_VISITS_A_PERSON = 2.53


def cohorts(sizes, **plan):
    return [
        Cohort(f"site{index}", n, who, **{name: choose(index) for name, choose in plan.items()})
        for index, size in enumerate(sizes)
        for n, who in [(size - size // 4, None), (size // 4, ILL)]
    ]


def uneven_sizes(people, n_sites, rng):
    shares = rng.lognormal(size=n_sites)
    return _FEWEST_AT_A_SITE + rng.multinomial(people - _FEWEST_AT_A_SITE * n_sites, shares / shares.sum())


def with_blanks(frame, rng):
    is_region = np.arange(frame.shape[1]) > frame.columns.get_loc("eTIV")
    return frame.round(1).mask(rng.random(frame.shape) < _BLANK_SHARE * is_region)


def tidy(n_scans, n_sites):
    return simulate_frame(cohorts([n_scans // n_sites] * n_sites), seed=n_scans).round(1)


def uneven(n_scans, n_sites):
    """Sites of very different sizes and ages, siblings at a third of them, blank cells and an IQ."""
    rng = np.random.default_rng(n_scans)
    plan = {
        "ages": lambda site: (20 + site % 4 * 8, 50 + site % 4 * 8),
        "family_size": lambda site: 1 + (site % 3 == 1),
    }
    frame = with_blanks(
        simulate_frame(cohorts(uneven_sizes(n_scans, n_sites, rng), **plan), seed=n_scans), rng
    )
    frame.insert(3, "IQ", rng.normal(100, 15, len(frame)).round())
    return frame


def visits(n_scans, n_sites):
    """About as many scans, from up to four irregular visits a person."""
    rng = np.random.default_rng(n_scans)
    sizes = uneven_sizes(round(n_scans / _VISITS_A_PERSON), n_sites, rng)
    return with_blanks(simulate_frame(cohorts(sizes, follow_up=lambda site: _FOLLOW_UP), seed=n_scans), rng)


def write_inputs(folder, n_scans, n_sites):
    """Write all that the features read, and return the tidy study."""
    frame, untidy = tidy(n_scans, n_sites), uneven(n_scans, n_sites)
    for name, table in {"study": frame, "uneven": untidy, "visits": visits(n_scans, n_sites)}.items():
        table.to_csv(folder / f"{name}.tsv", sep="\t", index=False)
    untidy.to_csv(folder / "uneven.csv.gz", sep=";", decimal=",", index=False, encoding="utf-16")
    pl.read_csv(folder / "uneven.tsv", separator="\t", infer_schema_length=None).write_parquet(
        folder / "uneven.parquet"
    )
    untidy.to_excel(folder / "uneven.xlsx", index=False)
    subject_folders(frame, folder / "bids")
    quietly = {"resamples": 19, "no_report": True, "nprocs": 1}
    neuroharm.run(folder / "study.tsv", folder / "saved", **quietly)
    for site, people in untidy.groupby("site"):
        neuroharm.analyse(people, "compare", output=folder / "sites" / site, **quietly)
    if n_scans <= 1_000:
        neuroharm.run(folder / "visits.tsv", folder / "saved_visits", analysis=["change"], **quietly)
    return frame


def read(folder, name="study"):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t")
