"""What the protocol of Zhang et al. (2016) reports when both data sets have the same disease.

Takes about a minute.
"""

import sys

import harness
import pandas as pd

sys.path.insert(0, str(harness.ROOT))

import neuroharm
from neuroharm.analyses.classify import Options, classify
from neuroharm.execution import Context
from tests.classification import designs

if __name__ == "__main__":
    pool, tables = neuroharm.load(harness.data_folder() / "tidy" / "abide1.tsv"), []
    for seed in range(60):
        context = Context(seed, resamples=0)
        study = designs.same_disease(pool, context.rng("inflation"))
        result = classify(study, neuroharm.create("sequential"), None, None, Options(), context)
        tables.append(result.tables["classification"].frame.query("role == 'paper'"))
    rows = pd.concat(tables).eval("informative = disease_fisher_p < 0.05 and control_fisher_p >= 0.05")
    columns = ["disease_accuracy", "control_accuracy", "control_auc", "informative", "auc"]
    print(rows.groupby("method", sort=False)[columns].mean().round(3).to_string())
