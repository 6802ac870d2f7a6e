"""The protocol behind Table 1 of Zhang et al. (2016), on simulated studies of the paper's sizes.

The first study has two different diseases. In the second both data sets have the same one, so whatever
accuracy remains there comes from the sites.
Usage: python zhang2016_table1.py [swap|penalty-decomposition]. The second, Algorithm 1, takes a minute.
"""

import sys

import neuroharm
from neuroharm.analyses.classify import Options, classify
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_study

FIRST = {"precentral": -1.5, "Cerebellum-Cortex": -1.5}
SECOND = {"Lateral-Ventricle": 1.5}
COLUMNS = ["disease_accuracy", "control_accuracy", "disease_fisher_p", "control_fisher_p", "auc", "p_value"]


def table_1(first, second, solver):
    cohorts = [
        Cohort("I", 21),
        Cohort("I", 15, Disease("A", first)),
        Cohort("II", 18),
        Cohort("II", 20, Disease("B", second)),
    ]
    study, classifier = simulate_study(cohorts, regions=102), neuroharm.create("group-sparse", solver=solver)
    result = classify(
        study, neuroharm.create("sequential"), classifier, None, Options(), Context(resamples=39)
    )
    selections = result.tables["pattern_folds"].frame.query("method == 'JointGroup'")
    print(result.tables["classification"].frame.set_index("method")[COLUMNS].round(3).to_string(na_rep=""))
    group_of = {region.name: region.structure for region in study.regions}
    for fold, regions in selections.groupby("fold")["region"]:
        print(f"JointGroup, fold {fold}: {', '.join(regions.map(group_of).unique())}")


if __name__ == "__main__":
    solver = sys.argv[1] if len(sys.argv) > 1 else "swap"
    print("Two diseases")
    table_1(FIRST, SECOND, solver)
    print("\nOne disease under two names")
    table_1(FIRST, FIRST, solver)
