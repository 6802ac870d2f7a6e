"""How often the default solver finds the optimum, and what its quadratic model costs a large study.

Both use real rows. Takes about two minutes.
"""

import sys
from unittest.mock import patch

import harness
import numpy as np

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm_plugins.group_sparse import stacked
from tests.classification import designs
from tests.classification.exhaustive import finds_optimum

# Problems, then the choices of people, groups and k.
FAMILIES = {
    "small (target 95%)": (600, (28, 40, 80, 200), range(6, 13), range(1, 5)),
    "middling": (150, (28, 40, 80), range(13, 21), range(1, 5)),
    "the paper's size": (100, (28,), (52,), (2,)),
}


def optima():
    pool, rng = neuroharm.load(harness.data_folder() / "tidy" / "fcon1000.tsv"), np.random.default_rng(0)
    for name, (count, *choices) in FAMILIES.items():
        found = [finds_optimum(pool, rng, *map(rng.choice, choices)) for _ in range(count)]
        print(f"{name}: the optimum in {np.mean(found):.1%} of {count} problems")


def auc_and_recall(validation, planted):
    held_out = designs.cross_validated(validation, "sequential")
    recall = np.mean([fold.weights[planted] != 0 for fold in held_out.folds])
    return validation.split.auc(held_out.scores[None])[0], recall


def quadratic_model(studies=100):
    pool = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv")
    for share, size in ((0.26, 0.5), (0.26, 1.0), (0.42, 0.6), (0.9, 0.3)):
        rows = []
        for seed in range(studies):
            rng = np.random.default_rng(seed)
            study, planted = designs.plant(designs.older_at_every_site(pool, rng, share), rng, ("A",), size)
            validation = designs.validation_of(study, seed)
            planted = np.isin(validation.design.study.region_names, np.array(study.region_names)[planted])
            with patch.object(stacked, "suits", return_value=False):
                exact = auc_and_recall(validation, planted)
            rows.append([auc_and_recall(validation, planted), exact])
        ours, exact = np.swapaxes(rows, 0, 1)
        print(
            f"About {share * len(pool):.0f} people, {size} SD: AUC and recall {ours.mean(axis=0).round(3)}, "
            f"by the exact search {exact.mean(axis=0).round(3)}; "
            f"SE of the differences {((ours - exact).std(axis=0) / np.sqrt(studies)).round(4)}"
        )


if __name__ == "__main__":
    for part in (optima, quadratic_model):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
