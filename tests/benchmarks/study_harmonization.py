"""Which harmonizer when: small sites, negative sizes, travelling heads, real tables and planted effects."""

import harness  # isort: skip

import sys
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
from neuroharm.study import Factor

VARIANTS = {
    "none": ("none", {}),
    "partial-pooling": ("partial-pooling", {}),
    "sequential": ("sequential", {}),
    "combat": ("combat", {}),
    "combat, no empirical Bayes": ("combat", {"empirical_bayes": False}),
    "combat, non-parametric": ("combat", {"parametric": False}),
    "combat, mean only": ("combat", {"mean_only": True}),
    "combat, smooth age": ("combat", {"smooth_age": True}),
    "combat, covariance": ("combat", {"covariance": True}),
    "gp": ("gp", {}),
}
MAIN = ("partial-pooling", "sequential", "combat")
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
    if "--no-peers" not in sys.argv:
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


def small_sites(name, sites, controls, studies):
    """Real controls are dealt to sites at random, so sites do not differ. Six more a site are patients."""
    pool, rng = (
        neuroharm.load(harness.data_folder() / "tidy" / f"{name}.tsv").controls(),
        np.random.default_rng(0),
    )
    site, is_patient = (
        np.repeat(np.arange(sites), controls + 6),
        np.tile(np.arange(controls + 6) >= controls, sites),
    )
    changes = []
    for seed in range(studies):
        if len(site) <= len(pool):
            study = pool.take(rng.permutation(len(pool))[: len(site)])
        else:
            name, study = "simulated", simulate_study([Cohort("one", len(site))], seed=seed)
        study = study.with_columns(site=Factor.of(site)).with_groups(np.where(is_patient, "ill", "control"))
        raw = np.nanstd(study.values[is_patient], axis=0)
        tables = (create(variant).fit(study).harmonized(study)[is_patient] for variant in MAIN)
        changes.append([100 * np.mean(np.nanstd(table, axis=0) / raw - 1) for table in tables])
    print(f"{name}, {sites} alike sites of {controls} controls, {studies} studies")
    print("Change in patients' SD, in percent: the mean over regions")
    print(pd.DataFrame(changes, columns=MAIN).agg(["mean", "min", "max"]).round(2).to_string())


def multi_site_tables():
    data = harness.data_folder()
    for name in ("abide1", "autism_adhd", "fcon1000", "qtim", "travelling_heads"):
        yield name, neuroharm.load(data / "tidy" / f"{name}.tsv", measure="all")
    yield "fcon1000.csv", neuroharm.load(data / "studies" / "fcon1000" / "fcon1000.csv", measure="all")
    scans = pd.read_csv(data / "lifespan" / "scans.tsv.gz", sep="\t", low_memory=False)
    measures = scans.select_dtypes("number").drop(columns=["age", "eTIV", "freesurfer"], errors="ignore")
    known = scans[["site", "group", "age", "sex", "eTIV"]]
    yield "lifespan", neuroharm.Study.build(measures.to_numpy(float), list(measures), known)


def negative_sizes():
    for name, study in multi_site_tables():
        study = study.take(study.has_covariates)
        found = {}
        for variant in MAIN:
            table = harmonize(study, create(variant), Options(folds=0), Context()).tables["harmonization"]
            found[variant] = int(table.frame.set_index("statistic").loc["impossible_values", "after"])
        print(f"Negative values in {name} ({len(study)} x {len(study.regions)}): {found}")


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
        for variant in (*MAIN, "gp"):
            values = create(variant).fit(sick).harmonized(sick)
            for with_site in (False, True):
                effect, p = group_test(sick, values, with_site)
                rows.append((variant, with_site, effect[hit].mean() / truth, np.mean(p[~hit] < 0.05)))
    results = pd.DataFrame(rows, columns=["harmonizer", "site in the test", "recovered", "false positives"])
    print(results.groupby(["harmonizer", "site in the test"]).agg(["mean", "sem"]).round(3).to_string())
    print("Target: partial-pooling recovers 0.9 to 1.1 of the effect")


if __name__ == "__main__":
    warnings.simplefilter("ignore", NeuroharmWarning)
    for name in ("abide1", "fcon1000"):
        small_sites(name, 16, 6, _STUDIES)
    small_sites("abide1", 300, 5, 20)
    print("Target: partial-pooling changes it by under 3% either way")
    negative_sizes()
    heads = real_study("travelling_heads")
    travelling_heads(heads.take(heads.first_scans(per_site=True)), "first scans")
    travelling_heads(heads, "all scans")
    for name in ("abide1", "fcon1000"):
        held_out_evidence(name)
    planted_effect()
