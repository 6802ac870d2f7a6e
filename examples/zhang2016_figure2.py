"""Fig. 2 of Zhang et al. (2016): two synthetic data sets, harmonized sequentially and jointly.

Usage: python zhang2016_figure2.py [FIGURE.png]. As in the paper, nothing is scaled or held out.
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import neuroharm

COHORTS = {
    ("I", "control"): ((0.9, 1), "#009e73"),
    ("I", "A"): ((1.3, 2), "#0072b2"),
    ("II", "control"): ((1.2, 1), "black"),
    ("II", "B"): ((1.5, 2), "#d55e00"),
}
ALGORITHM_1 = {"solver": "penalty-decomposition", "k": None}


def draw(seed):
    means = np.repeat([mean for mean, _ in COHORTS.values()], 20, axis=0)
    scans = pd.DataFrame(np.repeat(list(COHORTS), 20, axis=0), columns=["site", "group"])
    return neuroharm.Study.build(np.random.default_rng(seed).normal(means, 0.1), ["first", "second"], scans)


def fits(study):
    """For each method: its residuals, weights and intercept."""
    harmonizer, patients = neuroharm.create("sequential").fit(study), ~study.is_control
    residuals = harmonizer.harmonized(study) - study.controls().values.mean(axis=0)
    classifier = neuroharm.create("group-sparse", **ALGORITHM_1)
    classifier.learn(residuals[patients], study.group.is_in("B")[patients], np.arange(2))
    yield "sequential", residuals, classifier.coef_, classifier.intercept_
    for lam in (0.8, 0.5):
        joint = neuroharm.create("joint", lam=lam, standardize=False, **ALGORITHM_1).fit(study)
        yield f"joint, λ = {lam}", joint.harmonized(study) - joint.centre_, joint.coef_, joint.intercept_


def summary(draws):
    rows = []
    for seed in range(draws):
        study = draw(seed)
        is_second, controls = study.site.is_in("II"), study.is_control
        for name, residuals, weights, intercept in fits(study):
            scores = residuals @ weights + intercept
            correct = ((scores > 0) == is_second)[~controls]
            rows.append(
                {
                    "method": name,
                    "every patient correct": correct.all(),
                    "disease accuracy": correct.mean(),
                    "control accuracy": balanced_accuracy_score(is_second[controls], scores[controls] > 0),
                    "control AUC": roc_auc_score(is_second[controls], scores[controls]),
                }
            )
    return pd.DataFrame(rows).groupby("method", sort=False).mean()


def figure(study):
    canvas = Figure(figsize=(12, 3.6), layout="constrained")
    panels = [("raw", study.values, None, None), *fits(study)]
    for axes, (name, points, weights, intercept) in zip(canvas.subplots(1, 4), panels, strict=True):
        for (site, group), (_, colour) in COHORTS.items():
            rows = study.site.is_in(site) & study.group.is_in(group)
            axes.scatter(*points[rows].T, s=12, color=colour, label=f"set {site}, {group}")
        axes.set(title=name, xlabel="first score", xlim=axes.get_xlim(), ylim=axes.get_ylim())
        if weights is not None:
            foot = -intercept * weights / (weights @ weights)
            axes.axline(foot, foot + np.array([-weights[1], weights[0]]), color="black", linewidth=1)
    canvas.axes[0].set_ylabel("second score")
    canvas.legend(*canvas.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return canvas


if __name__ == "__main__":
    print(summary(200).round(3).to_string())
    figure(draw(0)).savefig(sys.argv[1] if len(sys.argv) > 1 else "zhang2016_figure2.png", dpi=110)
