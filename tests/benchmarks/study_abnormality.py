"""Whole-brain scores on real controls: calibration, power, and the group test where patients are older.

study_lifespan.py has their calibration at adapted sites.
"""

import harness  # isort: skip

import warnings
from itertools import product

import numpy as np
from scipy import stats

import neuroharm
from neuroharm.analyses.normative.norms import own_norms
from neuroharm.analyses.normative.whole_brain import whole_brain_tables
from neuroharm.plugin import Context
from neuroharm.plugin.abnormality import atrophy_signs
from neuroharm.plugin.stats import deal_folds

FOLDS, DEALS, NULL_STUDIES = 10, 3, 200
FEW_CONTROLS, FEW_DRAWS = (12, 25, 60), 8
# Sites whose ages vary widely.
NULL_SITES = {"abide1": ("NYU", "USM", "PITT", "MAX_MUN"), "fcon1000": ("ICBM", "NewYork_a", "Leiden_2200")}


def changes(study):
    """How many regions are lowered, and by how many SDs."""
    regions = len(study.regions)
    return {
        "nothing": (0, 0),
        "a tenth, by 2": (regions // 10, 2),
        "one, by 4": (1, 4),
        "all, by 1": (regions, 1),
        "all by 1, with the ventricles raised": (regions, atrophy_signs(study.regions)),
    }


def calibration_and_power(name, controls):
    """Each fold is scored by a plain fit to the others, as a Python caller would."""
    rng, planted = np.random.default_rng(0), changes(controls)
    p_values, conditional = {label: [] for label in planted}, []
    deals = [deal_folds(controls.family, controls.site.codes, FOLDS, rng) for _ in range(DEALS)]
    for held_out in (fold == index for fold in deals for index in range(FOLDS)):
        model, scans = neuroharm.create("gp").fit(controls.take(~held_out)), controls.take(held_out)
        conditional.append(model.conditional_zscores(scans))
        z = model.z(scans)
        for loss in (30, 40):
            shrunk = scans.values * (
                1 - loss / 100 * np.array(["Hippocampus" in x for x in scans.region_names])
            )
            found = model.abnormality(scans.with_values(shrunk))["p_value"].dropna().tolist()
            p_values.setdefault(f"both hippocampi, by {loss}%", []).extend(found)
        for label, (regions, size) in planted.items():
            lowered = z - size * (rng.random(z.shape).argsort(axis=1) < regions)
            changed = scans.with_values(model.values_at(scans, lowered).to_numpy())
            p_values[label] += model.abnormality(changed)["p_value"].dropna().tolist()
    bar = np.quantile(p_values["nothing"], 0.05)
    print(f"{name}: conditional z has an SD of {np.nanstd(np.vstack(conditional)):.3f}")
    for label, found in p_values.items():
        shares = (np.mean(np.less_equal(found, cut)) for cut in (0.05, bar))
        print(
            "  {}: p <= 0.05 in {:.1%}; among the lowest 5% of controls' p in {:.1%}".format(label, *shares)
        )


def few_controls(name, controls):
    """Norms from some of one site's controls score the rest of them, at each site of 80 or more."""
    sites = [
        controls.take(controls.site.is_in(site))
        for site, people in zip(controls.site.levels, controls.site.counts, strict=True)
        if people >= 80
    ]
    for people in FEW_CONTROLS:
        p_values = []
        for site, seed in product(sites, range(FEW_DRAWS)):
            fitted = np.random.default_rng(seed).permutation(len(site)) < people
            model = neuroharm.create("gp").fit(site.take(fitted))
            p_values += model.abnormality(site.take(~fitted))["p_value"].dropna().tolist()
        share = np.mean(np.less_equal(p_values, 0.05))
        print(f"{name}: with {people} controls, p <= 0.05 in {share:.1%} (sites: {len(sites)})")


def older_patients(name, controls):
    """The "patients" are healthy, and drawn with a chance that rises from 0 to 80% with age in a site."""
    rng, people = np.random.default_rng(1), controls.take(controls.site.is_in(*NULL_SITES[name]))
    age, rejected = people.numbers("age"), []
    rank = people.scan_table().assign(age=age).groupby("site")["age"].rank(pct=True).to_numpy()
    for seed in range(NULL_STUDIES):
        is_ill = rng.random(len(people)) < 0.8 * rank**1.5
        study = people.keep_regions(rng.permutation(len(people.regions)) < 30)
        study = study.with_groups(np.where(is_ill, "ill", "control"))
        norms = own_norms(study, neuroharm.create("gp"), 5, Context(seed))
        tables = whole_brain_tables(norms, np.ones(len(study), dtype=bool))[1]
        counts = np.sum(np.abs(norms.scores.z) > 1.96, axis=1)
        plain = stats.mannwhitneyu(counts[is_ill], counts[~is_ill]).pvalue
        gap = age[is_ill].mean() - age[~is_ill].mean()
        rejected.append((tables["abnormality_groups"].frame["p_value"].iloc[1] <= 0.05, plain <= 0.05, gap))
    ours, plain, gap = np.mean(rejected, axis=0)
    print(
        f"{name}: of {NULL_STUDIES} null studies of {len(people)} people, with patients {gap:.1f} years "
        f"older, the group test rejects {ours:.1%}, and a rank test of counts of extremes {plain:.1%}",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", neuroharm.errors.NeuroharmWarning)
    studies = {
        name: neuroharm.load(harness.data_folder() / f"tidy/{name}.tsv").controls() for name in NULL_SITES
    }
    for check in (calibration_and_power, few_controls, older_patients):
        for name, controls in studies.items():
            check(name, controls)
