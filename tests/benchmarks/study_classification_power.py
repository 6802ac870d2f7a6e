"""Power and pattern recovery, with 1.5 SD planted in three random groups of real rows at the paper's sizes.

Usage: study_classification_power.py [STUDIES [RESAMPLES]]. The defaults, 100 and 39, take about 4 minutes.
"""

import sys

import harness
import numpy as np
import pandas as pd
from abess_bridge import abess
from sklearn.linear_model import LogisticRegression

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.analyses.classify import Options
from neuroharm.analyses.classify.design import design_of
from neuroharm.analyses.classify.splits import nested_split
from neuroharm.analyses.classify.validation import Validation
from neuroharm.execution import Context
from tests.classification import designs


def lasso(x, y):
    """At the strongest penalty, on a fine grid, that keeps six regions: as many as three pairs have."""
    for strength in np.geomspace(0.05, 20, 30):
        model = LogisticRegression(C=strength, l1_ratio=1, solver="liblinear", random_state=0).fit(x, y)
        if np.count_nonzero(model.coef_) >= 6:
            break
    return model.coef_[0]


def recovery(weights, planted, groups):
    """From folds x regions: the planted share of the three strongest groups, and the folds' own record."""
    truth = np.bincount(groups, planted) > 0
    strength = np.bincount(groups, np.mean(weights, axis=0) ** 2)
    chosen = np.array([np.bincount(groups, np.abs(fold)) > 0 for fold in weights])
    hits = (chosen & truth).sum(axis=1)
    return {
        "top three": (truth & (strength > 0))[np.argsort(-strength)[:3]].mean(),
        "recall": hits.mean() / 3,
        "precision": np.mean(hits / np.maximum(chosen.sum(axis=1), 1)),
    }


def planted_study(pool, seed, sizes=designs.PAPER_SIZES, by=None):
    rng = Context().rng("power", seed)
    return designs.plant(designs.draw(pool, rng, sizes, by), rng, list(sizes[-1])[-1:])


def power(name, studies, resamples, pool, *design):
    rows = pd.DataFrame(
        designs.headline(planted_study(pool, seed, *design)[0], seed, resamples=resamples)
        for seed in range(studies)
    )
    print(
        f"{name}: p <= 0.05 in {rows.claimed.mean():.1%} of {studies}, mean AUC {rows.auc.mean():.3f}",
        flush=True,
    )


def main(studies=100, resamples=39):
    pool = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv")
    power("Two diseases (target 80%)", studies, resamples, pool)
    power("One disease", studies // 2, resamples, pool, designs.ONE_DISEASE)
    power(
        "One disease, older patients", studies // 2, resamples, pool, designs.ONE_DISEASE, pool.numbers("age")
    )

    sequential, rows, problems, truths = neuroharm.create("sequential"), [], [], []
    for seed in range(studies):
        study, planted = planted_study(pool, seed)
        # Nobody is left out for a rare level of sex, so that all the training sets have one size.
        design = design_of(study, None)
        validation = Validation.of(design, nested_split(design, Options(), Context(seed)))
        groups = design.study.region_groups.codes
        planted = np.isin(design.study.region_names, np.array(study.region_names)[planted])
        for name in ("sequential", "joint"):
            held_out = designs.cross_validated(validation, name)
            auc = validation.split.auc(held_out.scores[None])[0]
            rows.append(
                {"method": name, "auc": auc, **recovery([f.weights for f in held_out.folds], planted, groups)}
            )
        # The peers get the same harmonized training sets.
        folds = []
        for preparation in validation.preparations:
            training = preparation.is_training & (design.labels >= 0)
            folds.append(
                (preparation.features(sequential, design.study.values)[training], design.labels[training])
            )
        rows.append({"method": "L1 logistic", **recovery([lasso(*fold) for fold in folds], planted, groups)})
        problems += folds
        truths.append(planted)

    # 15 and 20 patients divide evenly into five folds, so the training sets stack.
    selected = np.reshape(
        abess("select", *map(np.array, zip(*problems, strict=True)), groups), (studies, 5, -1)
    )
    rows += [
        {"method": "abess", **recovery(w, truth, groups)} for w, truth in zip(selected, truths, strict=True)
    ]
    print(pd.DataFrame(rows).groupby("method", sort=False).mean().round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
