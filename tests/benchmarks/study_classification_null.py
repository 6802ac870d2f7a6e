"""How often a default classification finds a difference that is not there, in studies built from real rows.

Usage: study_classification_null.py [STUDIES] [NAME ...]. The default, 400, takes about 25 minutes.
"""

import sys

import harness
import pandas as pd

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.execution import Context
from tests.classification import designs

# Name: the study, the harmonizer, and the share of STUDIES to run.
NULLS = {
    "same-disease": (designs.same_disease, "sequential", 1),
    "prevalence": (designs.unequal_prevalence, "sequential", 1),
    "older-noisier": (designs.older_and_noisier, "sequential", 1),
    "same-disease-joint": (designs.same_disease, "joint", 1 / 4),
    "older-noisier-two-diseases": (designs.older_and_noisier_diseases, "sequential", 1),
}


def main(studies=400, *names):
    pool = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv")
    print(
        "Targets: p <= 0.05 in at most 7.5%. Unless patients are older: AUC 0.48 to 0.52, cover 90% or more."
    )
    for name in names or NULLS:
        make, harmonizer, share = NULLS[name]
        rows = pd.DataFrame(
            designs.headline(make(pool, Context().rng(name, seed)), seed, harmonizer)
            for seed in range(round(int(studies) * share))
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
