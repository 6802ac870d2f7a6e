"""Held-out fit of gp beside PCNtoolkit's warped BLR and R's gamlss. Name blr or gamlss to run only that."""

import harness  # noqa: F401  # isort: skip

import sys

import gamlss_bridge
import numpy as np
import pandas as pd
from blr_bridge import as_study, controls_of, warped_blr, with_few_regions
from scipy import stats

import neuroharm
from neuroharm.simulate import Cohort, simulate_frame

_GAMLSS_REGIONS = 20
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
    # gp gives no z far beyond the training ages, so neither is judged there.
    scored = ~np.isnan(z).all(axis=1)
    scores, test = [(z[scored], slope[scored]) for z, slope in scores], test.take(scored)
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


def gamlss_tables():
    yield from ((name, controls_of(name)) for name in _TARGETS)
    yield "autism_adhd", split(controls_of("autism_adhd"), 0.2)
    yield "ICBM alone", split(controls_of("fcon1000").query("site == 'ICBM'"), 0.3)
    yield "NYU alone", split(controls_of("abide1").query("site == 'NYU'"), 0.3)


def compare_gamlss(label, table):
    """Over the regions that gamlss could fit. gp gets the same few regions, and so has fewer to pool over."""
    table = gamlss_bridge.with_sampled_regions(table, _GAMLSS_REGIONS)
    train, test = (as_study(table[table["split"] == part]) for part in ("train", "test"))
    model, (_, z, density) = neuroharm.create("gp").fit(train), gamlss_bridge.gamlss(table)
    densities = np.stack([model.log_density(test).to_numpy(), density])
    is_fitted = np.isfinite(density).all(axis=0)
    cells = np.isfinite(densities[0]).any(axis=1)[:, None] & is_fitted
    baseline = stats.norm.logpdf(test.values, train.values.mean(axis=0), train.values.std(axis=0))
    ours, theirs = ((baseline - own)[cells].reshape(-1, is_fitted.sum()) for own in densities)
    gaps = np.mean(ours - theirs, axis=1)
    tails = (np.mean(np.abs(own[cells]) > 1.96) for own in (model.z(test), z))
    print(
        f"| {label} | {len(train)} + {len(gaps)} | {is_fitted.sum()} of {len(is_fitted)} | "
        f"{ours.mean():.3f} / {theirs.mean():.3f} | {gaps.mean():+.3f} ± {1.96 * stats.sem(gaps):.3f} | "
        f"{np.mean(ours.mean(axis=0) < theirs.mean(axis=0)):.0%} | {' / '.join(f'{x:.1%}' for x in tails)} |",
        flush=True,
    )


if __name__ == "__main__":
    peers = sys.argv[1:] or ["blr", "gamlss"]
    if "blr" in peers:
        print("| gp / warped BLR | train + test x regions | MSLL | regions won | abs. skew | abs. kurtosis |")
        for label, table in tables():
            compare(label, table)
    if "gamlss" in peers and gamlss_bridge.is_installed():
        print(
            "| gp / gamlss | train + test | regions fitted | MSLL | difference | regions won | beyond 1.96 |"
        )
        for label, table in gamlss_tables():
            compare_gamlss(label, table)
