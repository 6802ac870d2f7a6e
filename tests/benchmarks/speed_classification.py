"""The solvers beside abess and a SciPy transcription of Algorithm 1, and whole runs beside the release."""

import sys
import tempfile
from itertools import product
from pathlib import Path

import harness
import numpy as np
from abess_bridge import abess

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.simulate import Cohort, Disease, simulate_frame
from neuroharm_plugins.group_sparse.problem import Problem
from tests.classification import designs
from tests.classification.algorithm1 import algorithm_1, as_problem, paper_arrays

KS, LAMS = range(1, 11), np.arange(1, 10) / 10
# SciPy's 450 fits take minutes, so every fifth one, in a pattern that covers each k and λ, stands for all.
SAMPLED = [
    (fold, k, lam) for fold in range(5) for k in KS for i, lam in enumerate(LAMS) if (k + i) % 5 == fold
]


def standardized(study):
    order = np.argsort(study.region_groups.codes, kind="stable")
    values = study.values[:, order]
    features = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0))
    return features, ~study.is_control, study.region_groups.codes[order]


def cases():
    def path(frame):
        return abess("path", *standardized(neuroharm.load(frame)))["seconds"]

    return [("group-sparse", "abess", path)]


def beside_abess(name, study):
    x, y, groups = standardized(study)
    seconds, fit = harness.best_time(lambda: Problem(x, y, groups).solve("swap", KS), 7)
    loss = np.logaddexp(0, -(2 * y - 1) * (fit.weights @ x.T + fit.intercepts[:, None])).mean()
    peer = abess("path", x, y, groups)
    print(
        f"{name}, k = 1..10: {seconds * 1e3:.1f} ms, abess {peer['seconds'] * 1e3:.1f} ms, "
        f"{peer['seconds'] / seconds:.1f} times as fast (target 5); "
        f"mean training loss {loss:.5f}, abess {np.mean(peer['losses']):.5f} (target: no higher)"
    )


def beside_scipy(pool):
    rng = np.random.default_rng(0)
    study, _ = designs.plant(designs.draw(pool, rng, designs.PAPER_SIZES), rng, ("B",))
    folds = [paper_arrays(study.take(np.arange(len(study)) % 5 != fold)) for fold in range(5)]
    problems = [as_problem(*arrays) for arrays in folds]

    def decompose():
        return [problems[fold].solve("penalty-decomposition", [k], lam) for fold, k, lam in SAMPLED]

    scipy, _ = harness.best_time(lambda: [algorithm_1(*folds[f], k, lam) for f, k, lam in SAMPLED], 1)
    printed, fits = harness.best_time(decompose)
    swap, _ = harness.best_time(lambda: [p.solve("swap", KS, lam) for p in problems for lam in LAMS])
    gaps = [
        np.abs(fit.weights[0] + algorithm_1(*folds[fold], k, lam, precise=True)[2]).max()
        for (fold, k, lam), fit in list(zip(SAMPLED, fits, strict=True))[::4]
    ]
    print(
        f"Algorithm 1, {len(SAMPLED)} fits: SciPy {scipy:.1f} s, penalty-decomposition {printed:.2f} s, "
        f"{scipy / printed:.0f} times as fast (target 25); "
        f"weights of {len(gaps)} differ by at most {max(gaps):.0e}"
    )
    whole = scipy * 450 / len(SAMPLED)
    print(
        f"450 fits: swap {swap:.3f} s, SciPy about {whole:.0f} s, "
        f"{whole / swap:.0f} times as fast (target 500)"
    )


def solvers():
    abide = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv")
    beside_abess("abide1", abide)
    beside_abess("autism_adhd", neuroharm.load(harness.data_folder() / "tidy" / "autism_adhd.tsv"))
    beside_scipy(abide)


def runs():
    """The command with ``--analysis classify`` and 199 resamples. logistic and svm must gain twofold."""
    ill, tidy = Disease("ill", {"Putamen": 1.5}), harness.data_folder() / "tidy"
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.tsv")
        cohorts = [Cohort(site, 20, who) for site in "ab" for who in (None, ill)]
        simulate_frame(cohorts).to_csv(small, sep="\t", index=False)
        for table, name in (
            *product((small, tidy / "abide1.tsv"), ("group-sparse", "logistic", "svm")),
            (tidy / "autism_adhd.tsv", "group-sparse"),
        ):
            options = "--analysis", "classify", "--classifier", name
            harness.beside_release(f"{table.stem}, {name}", table, Path(folder, table.stem + name), *options)


if __name__ == "__main__":
    for part in (solvers, runs):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
