"""Held-out fit of gp beside PCNtoolkit's warped BLR: the benchmark splits, other splits, and single sites."""

import harness  # noqa: F401  # isort: skip

import numpy as np
import pandas as pd
from blr_bridge import as_study, controls_of, warped_blr, with_few_regions
from scipy import stats

import neuroharm
from neuroharm.simulate import Cohort, simulate_frame

_TARGETS = {"abide1": -0.165, "fcon1000": -0.208}
_SINGLE_SITES = {
    "abide1": ("NYU", "UM_1"),
    "fcon1000": ("Beijing_Zang", "Cambridge_Buckner", "ICBM", "NewYork_a", "Oulu"),
    "autism_adhd": ("ADHD200_Peking_1", "ADHD200_Pittsburgh", "ADHD200_WashU"),
}


def split(table, test_share, seed=2024):
    """At random within each site, with about 30 regions, since the peer is slow."""
    draws = pd.Series(np.random.default_rng(seed).random(len(table)), table.index)
    rank = draws.groupby(table["site"]).rank(pct=True)
    return with_few_regions(table.assign(split=np.where(rank <= test_share, "test", "train")), 30)


def tables():
    real = {name: controls_of(name) for name in _SINGLE_SITES}
    for name, target in _TARGETS.items():
        yield f"{name} (target: {target}, 85%)", real[name]
    for name, table in real.items():
        yield f"{name}, another split", split(table, 0.2)
    yield "simulated, 5 sites", split(simulate_frame([Cohort(site, 100) for site in "abcde"]), 0.3)
    for name, sites in _SINGLE_SITES.items():
        for site in sites:
            yield f"{site} alone", split(real[name][real[name]["site"] == site], 0.3)


def compare(label, table):
    train, test = (as_study(table[table["split"] == part]) for part in ("train", "test"))
    model = neuroharm.create("gp").fit(train)
    # Both densities are φ(z) dz/dy, with dz/dy by finite differences.
    z, step = model.z(test), 1e-4 * train.values.std(axis=0)
    scores = (z, (model.z(test.with_values(test.values + step)) - z) / step), warped_blr(table, score=True)
    baseline = stats.norm.logpdf(test.values, train.values.mean(axis=0), train.values.std(axis=0))
    msll = [np.mean(baseline - stats.norm.logpdf(z) - np.log(slope), axis=0) for z, slope in scores]
    shapes = [
        " / ".join(f"{np.abs(f(z)).mean():.2f}" for z, _ in scores) for f in (stats.skew, stats.kurtosis)
    ]
    print(
        f"| {label} | {len(train)} + {len(test)} x {len(train.regions)} | {msll[0].mean():.3f} / "
        f"{msll[1].mean():.3f} | {np.mean(msll[0] < msll[1]):.0%} | {' | '.join(shapes)} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| gp / warped BLR | train + test x regions | MSLL | regions won | abs. skew | abs. kurtosis |")
    for label, table in tables():
        compare(label, table)
