"""False positives, interval coverage and power of the heterogeneity analysis, on real controls.

Each study draws 300 "controls" and 100 "patients" from one table's controls. Patients come more often from
every other site, and are older. The true equal-N value of a group is its mean over all the null studies.

    python tests/benchmarks/study_heterogeneity.py [null studies] [planted studies] [table ...]
"""

import harness  # isort: skip

import sys
import warnings

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, heterogeneity
from neuroharm.execution import Context
from neuroharm.readers.audit import usable

N_CONTROLS, N_PATIENTS = 300, 100
PATTERN = ("Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala", "Right-Amygdala")


def draw(pool, rng):
    site_odds = np.where(pd.factorize(pool["site"], sort=True)[0] % 2, 4.0, 1.0)
    odds = site_odds * np.exp(2 * pool.groupby("site")["age"].rank(pct=True) + pool["age"].rank(pct=True))
    patients = pool.iloc[rng.choice(len(pool), N_PATIENTS, replace=False, p=odds / odds.sum())]
    controls = pool.drop(patients.index).sample(N_CONTROLS, random_state=rng)
    return pd.concat([controls, patients.assign(group="patient")], ignore_index=True)


def planted(frame, shift, rng):
    """Half of the patients lose ``shift`` within-site SDs in the pattern's regions."""
    frame = frame.astype(dict.fromkeys(PATTERN, float))
    carriers = rng.choice(frame.index[frame["group"] == "patient"], N_PATIENTS // 2, replace=False)
    for region in PATTERN:
        spread = (frame[region] - frame.groupby("site")[region].transform("mean")).std()
        frame.loc[carriers, region] -= shift * spread
    return frame


def analyse(frame, seed):
    with warnings.catch_warnings(action="ignore", category=neuroharm.errors.NeuroharmWarning):
        study = usable(neuroharm.load(frame))
        plugins = neuroharm.create("gp"), neuroharm.create("endevs")
        return heterogeneity(study, *plugins, Options(), Context(seed=seed)).tables


def null_studies(pool, count):
    rows, adjusted, gaps = [], [], []
    for seed in range(count):
        frame = draw(pool, np.random.default_rng([0, seed]))
        tables = analyse(frame, seed)
        rows.append(tables["heterogeneity"].frame)
        adjusted.append(tables["heterogeneity_tests"].frame["p_adjusted"].min())
        gaps.append(frame.groupby("group")["age"].mean().diff().iloc[-1])
    table = pd.concat(rows)
    # A patient whose site has too few controls is left out, so n varies a little, and the truth with it.
    for _, part in table.reset_index(drop=True).groupby(["group", "tail", "c"]):
        design = np.column_stack([np.ones(len(part)), part["n"] - part["n"].mean()])
        truth = design @ np.linalg.lstsq(design, part["value"])[0]
        rows.append(part.assign(covered=(part["ci_low"] <= truth) & (truth <= part["ci_high"])))
    table = pd.concat(rows[count:])
    default = table.query("tail == 'abs' and c == 0.01")
    rejected = (
        table.query("group == 'patient'").groupby(["tail", "c"])["p_value"].agg(lambda p: (p <= 0.05).mean())
    )
    coverage = table.groupby(["group", "tail", "c"])["covered"].mean()
    print(
        f"  {count} null studies, mean n {default['n'].mean():.0f}, patients {np.mean(gaps):.1f} years older"
    )
    print(f"  p <= 0.05 (target at most 7.5%): {rejected['abs', 0.01]:.1%}", end="; ")
    print(f"all settings {rejected.min():.1%} to {rejected.max():.1%}", end="; ")
    print(f"any adjusted p {np.mean(np.array(adjusted) <= 0.05):.1%}")
    for group in ("control", "patient"):
        print(f"  coverage, {group} (target at least 90%): {coverage[group, 'abs', 0.01]:.1%}", end="; ")
        print(f"all settings {coverage[group].min():.1%} to {coverage[group].max():.1%}")


def planted_studies(pool, count):
    for shift in (1.5, 2.0, 3.0):
        found = []
        for seed in range(count):
            rng = np.random.default_rng([1, seed])
            test = analyse(planted(draw(pool, rng), shift, rng), seed)["heterogeneity_tests"].frame.iloc[0]
            found.append(test["p_value"] <= 0.05 and test["difference"] < test["null_mean"])
        print(f"  {shift} SD in half of the patients: found less heterogeneous in {sum(found)} of {count}")


def seeds(table, count=40):
    """The table's real groups, with another half of the controls each time."""
    p = np.array([analyse(table, seed)["heterogeneity_tests"].frame["p_value"][0] for seed in range(count)])
    print(f"  real groups, {count} seeds: p from {p.min():.3f} to {p.max():.3f}", end=", ")
    print(f"median {np.median(p):.2f}, at most 0.05 in {np.sum(p <= 0.05)}; seed 0 gives {p[0]:.3f}")


if __name__ == "__main__":
    n_null, n_planted = map(int, sys.argv[1:3] or (400, 20))
    for name in sys.argv[3:] or ("abide1", "fcon1000"):
        table = pd.read_csv(harness.data_folder() / "tidy" / f"{name}.tsv", sep="\t")
        table = table.drop(columns="split", errors="ignore")
        pool = table[table["group"] == "control"]
        print(name, flush=True)
        null_studies(pool, n_null)
        planted_studies(pool, n_planted)
        if len(pool) < len(table):
            seeds(table)
