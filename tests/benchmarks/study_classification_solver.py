"""How often the default solver finds the exhaustive optimum, on real rows. Takes about a minute."""

import sys

import harness
import numpy as np

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from tests.classification.exhaustive import finds_optimum

# Problems, then the choices of people, groups and k.
FAMILIES = {
    "small (target 95%)": (600, (28, 40, 80, 200), range(6, 13), range(1, 5)),
    "middling": (150, (28, 40, 80), range(13, 21), range(1, 5)),
    "the paper's size": (100, (28,), (52,), (2,)),
}

if __name__ == "__main__":
    pool, rng = neuroharm.load(harness.data_folder() / "tidy" / "fcon1000.tsv"), np.random.default_rng(0)
    for name, (count, *choices) in FAMILIES.items():
        found = [finds_optimum(pool, rng, *map(rng.choice, choices)) for _ in range(count)]
        print(f"{name}: the optimum in {np.mean(found):.1%} of {count} problems")
