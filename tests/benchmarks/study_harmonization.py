"""Which harmonizer when: travelling heads, held-out evidence on real tables, and planted patient effects."""

import harness  # isort: skip

import warnings

import numpy as np
import pandas as pd
from combat_bridge import peer, real_study
from scipy import stats

import neuroharm
from neuroharm.analyses.harmonize.analysis import Options, harmonize
from neuroharm.errors import NeuroharmWarning
from neuroharm.execution import Context
from neuroharm.simulate import Cohort, Disease, simulate_study

VARIANTS = {
    "none": ("none", {}),
    "sequential": ("sequential", {}),
    "combat": ("combat", {}),
    "combat, no empirical Bayes": ("combat", {"empirical_bayes": False}),
    "combat, non-parametric": ("combat", {"parametric": False}),
    "combat, mean only": ("combat", {"mean_only": True}),
    "combat, smooth age": ("combat", {"smooth_age": True}),
    "combat, covariance": ("combat", {"covariance": True}),
    "gp": ("gp", {}),
}
_STUDIES = 400


def create(variant):
    name, options = VARIANTS[variant]
    return neuroharm.create(name, **options)


def travelling_heads(study, label):
    first = study.first_scans(per_site=True)

    def report(name, values):
        people, raw = (pd.DataFrame(v[first]).groupby(study.person[first]) for v in (values, study.values))
        variation = (people.std() / people.mean()).mean().median()
        kept = (people.mean().std() / raw.mean().std()).median()
        print(f"  {name}: CV {variation:.4%}; SD between people {kept:.2f} of raw")

    print(f"Travelling heads, one person left out, fitted on {label}: CV between scanners of first scans")
    for variant in VARIANTS:
        values = np.empty(study.values.shape)
        for own in (study.person == person for person in np.unique(study.person)):
            values[own] = create(variant).fit(study.take(~own)).harmonized(study.take(own))
        report(variant, values)
    report("neuroHarmonize", peer("neuroharmonize", study, study.person)[1])


def held_out_evidence(name):
    study = neuroharm.load(harness.data_folder() / "tidy" / f"{name}.tsv")
    rows = {
        variant: harmonize(study, create(variant), Options(), Context()).tables["harmonization"].frame
        for variant in VARIANTS
    }
    table = pd.DataFrame({variant: frame.set_index("statistic")["after"] for variant, frame in rows.items()})
    table["ideal"] = rows["none"].set_index("statistic")["ideal"]
    print(f"{name}, held-out controls\n{table.T.round(3).to_string()}")


def group_test(study, values, with_site):
    """The patients' coefficient and its p-value in each region."""
    columns = [~study.is_control, np.ones(len(study)), study.factor("sex").codes]
    columns += [study.numbers("age"), study.numbers("eTIV") / 1e6, *[study.site.codes] * with_site]
    design = np.column_stack(columns)
    effects, squares, *_ = np.linalg.lstsq(design, values)
    freedom = len(study) - design.shape[1]
    error = np.sqrt(squares / freedom * np.linalg.inv(design.T @ design)[0, 0])
    return effects[0], 2 * stats.t.sf(np.abs(effects[0] / error), freedom)


def planted_effect():
    """Prevalence is 20% at one site and 80% at the other. The truth comes from the same people, healthy."""
    print(f"A loss of 0.5 SD in the hippocampi, prevalence 20% against 80%, {_STUDIES} studies of 200")
    rows = []
    for seed in range(_STUDIES):
        first, second = f"a{seed}", f"b{seed}"
        sick, well = (
            simulate_study(
                [
                    Cohort(first, 80),
                    Cohort(first, 20, disease),
                    Cohort(second, 20),
                    Cohort(second, 80, disease),
                ],
                regions=32,
                seed=seed,
            )
            for disease in (Disease("d", {"Hippocampus": -0.5}), Disease("d", {}))
        )
        hit = np.array(["Hippocampus" in name for name in sick.region_names])
        truth = (sick.values - well.values)[~sick.is_control][:, hit].mean()
        for variant in ("none", "sequential", "combat", "gp"):
            values = create(variant).fit(sick).harmonized(sick)
            for with_site in (False, True):
                effect, p = group_test(sick, values, with_site)
                rows.append((variant, with_site, effect[hit].mean() / truth, np.mean(p[~hit] < 0.05)))
    results = pd.DataFrame(rows, columns=["harmonizer", "site in the test", "recovered", "false positives"])
    print(results.groupby(["harmonizer", "site in the test"]).agg(["mean", "sem"]).round(3).to_string())
    print("Target: sequential recovers 0.9 to 1.1 of the effect")


if __name__ == "__main__":
    warnings.simplefilter("ignore", NeuroharmWarning)
    heads = real_study("travelling_heads")
    travelling_heads(heads.take(heads.first_scans(per_site=True)), "first scans")
    travelling_heads(heads, "all scans")
    for name in ("abide1", "fcon1000"):
        held_out_evidence(name)
    planted_effect()
