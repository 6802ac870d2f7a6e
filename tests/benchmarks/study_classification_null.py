"""How often a default classification finds a difference that is not there, in studies built from real rows.

Usage: study_classification_null.py [STUDIES] [NAME ...]. The default, 400, takes about 45 minutes.
"""

import sys

import harness
import pandas as pd

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.execution import Context
from tests.classification import designs

# Name: the study and the harmonizer.
NULLS = {
    "same-disease": (designs.same_disease, "sequential"),
    "prevalence": (designs.unequal_prevalence, "sequential"),
    "older-noisier": (designs.older_and_noisier, "sequential"),
    "same-disease-joint": (designs.same_disease, "joint"),
    "older-noisier-two-diseases": (designs.older_and_noisier_diseases, "sequential"),
}


def main(studies=400, *names):
    pool = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv")
    print(
        "Targets: p <= 0.05 in at most 7.5%. Unless patients are older: AUC 0.48 to 0.52, cover 90% or more."
    )
    for name in names or NULLS:
        make, harmonizer = NULLS[name]
        rows = pd.DataFrame(
            designs.headline(make(pool, Context().rng(name, seed)), seed, harmonizer)
            for seed in range(int(studies))
        )
        covers = (rows.ci_low <= 0.5) & (rows.ci_high >= 0.5)
        print(
            f"{name}: {len(rows)} studies, p <= 0.05 in {(rows.p_value <= 0.05).mean():.1%}, mean AUC "
            f"{rows.auc.mean():.3f} (SE {rows.auc.sem():.3f}; reruns {rows.null_mean_auc.mean():.3f}), "
            f"interval covers 0.5 in {covers.mean():.1%}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
