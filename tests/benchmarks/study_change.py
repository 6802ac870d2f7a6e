"""Change scores and the test of rates: calibration, planted loss beside z-diff, and null studies.

Name parts (scores, simulated, nulls) to run only those.
"""

import harness  # isort: skip

import sys
import warnings

import numpy as np
from sklearn.metrics import roc_auc_score

import neuroharm
from neuroharm.analyses.change.rates import Rates
from neuroharm.analyses.change.timing import years_followed
from neuroharm.plugin.analysis import Inputs
from neuroharm.plugin.linear import measure_families
from neuroharm.plugin.repeats import repeated, steps_of
from neuroharm.readers.audit import usable
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_study
from neuroharm.stats.folds import deal_folds

_NULL_STUDIES = 400
_MONTH = 1 / 12


def controls(name):
    return usable(neuroharm.load(harness.data_folder() / "tidy" / f"{name}.tsv")).controls()


def spread(z):
    z = z[~np.isnan(z)]
    return f"SD {z.std():.3f}, {np.mean(np.abs(z) > 1.96):.1%} beyond 1.96"


def calibration(name, study):
    """As a run gives it."""
    normative = neuroharm.create("normative").run(Inputs(study))
    tables = neuroharm.create("change").run(Inputs(study, results={"normative": normative})).tables
    summary, regions = tables["change_summary"].frame, list(study.region_names)
    z, conditional = (
        tables[x].frame[regions].to_numpy() for x in ("change_zscores", "change_conditional_zscores")
    )
    print(f"{name}, {len(z)} later scans: {spread(z)} (targets: 0.9 to 1.1, and 4 to 6.5%)")
    print(f"  given the other regions: {spread(conditional)}")
    print(f"  whole-brain p at most 0.05: {np.mean(summary['p_value'] <= 0.05):.1%}")
    if "subsample" in study.columns:
        kind, moved = study.factor("subsample").labels[~study.is_first_scan], summary["changed_scanner"]
        parts = {
            "short": kind == "retest",
            "long": kind == "longitudinal",
            "same scanner": ~moved,
            "changed": moved,
        }
        for label, rows in parts.items():
            print(f"  {label}, {rows.sum()} scans: {spread(z[rows])}")


def planted_loss(name, study):
    """Each region in turn loses 1 SD of z at the second visit. Every fit is without the person's family."""
    later, earlier, _ = steps_of(study, study.is_control)
    fold = deal_folds(study.family, 1 - repeated(study, study.is_control), 10, np.random.default_rng(0))
    scores = np.full((3, 2, len(later), len(study.regions)), np.nan)
    for index in range(10):
        own, test = fold[later] == index, study.take(fold == index)
        model, rows = (
            neuroharm.create("gp").fit(study.take(fold != index)),
            np.cumsum(fold == index)[later[own]] - 1,
        )
        z, (norms,) = model.z(study), model.change_norms_
        # z-diff: the change over its root mean square in the training controls (Rehak Buckova et al. 2025).
        difference = z[later] - z[earlier]
        scale = np.sqrt(np.nanmean(difference[~own] ** 2, axis=0))
        scores[0][:, own] = difference[own] / scale, (difference[own] - 1) / scale
        scans, change = model.scored_scans(test), model.change(test)
        scores[1:, 0, own] = change.z[rows], change.conditional[rows]
        for region in range(len(study.regions)):
            lowered = scans.z.copy()
            lowered[rows, region] -= 1
            change = norms.score(scans._replace(z=lowered))
            scores[1:, 1, own, region] = change.z[rows, region], change.conditional[rows, region]
    aucs = [np.mean([auc(*pair) for pair in method.transpose(2, 0, 1)]) for method in scores]
    print(
        f"{name}, mean AUC over regions: z-diff {aucs[0]:.4f}; change z {aucs[1]:.4f} (target: no lower); "
        f"with the other regions {aucs[2]:.4f} (target: 0.01 above z-diff)"
    )


def auc(intact, lowered):
    both = np.concatenate([intact, lowered])
    return roc_auc_score((np.arange(len(both)) < len(intact))[~np.isnan(both)], both[~np.isnan(both)])


def simulated():
    """Fitted to 200 controls with three to six visits, and tried on 2,000 more."""
    plans = {
        "slow drift": {},
        "fast drift": {"drift": 0.5, "drift_years": 1.5},
        "steady rates of one's own": {"drift": 0, "rate_sd": 0.5},
        "a third change scanner": {"moved_to": "b", "moved_share": 0.3},
    }
    for label, plan in plans.items():

        def cohorts(n, plan=plan):
            follow_ups = (FollowUp(visits, (_MONTH, 10), **plan) for visits in range(3, 7))
            return [Cohort("a", n // 4, ages=(20, 50), follow_up=each) for each in follow_ups]

        model = neuroharm.create("gp").fit(simulate_study([*cohorts(200), Cohort("a", 100, ages=(20, 95))]))
        study = simulate_study(cohorts(2000), seed=1)
        z, (later, _, years) = model.change(study).z, steps_of(study, study.is_control)
        edges = (_MONTH, 0.25, 0.5, 1, 2, 5, 10)
        print(label)
        for index in range(1, len(edges)):
            rows = later[np.digitize(years, edges[1:-1]) == index - 1]
            print(f"  {edges[index - 1]:.2f} to {edges[index]:g} years: {spread(z[rows])}")


def discoveries(label, studies):
    """The share of studies with a discovery, in each measure's family of tests."""
    found = []
    for study in studies:
        years = years_followed(study, repeated(study, np.ones(len(study), dtype=bool)))
        q = Rates(study, years, "year").against_controls(~study.is_control)[0]["q_value"]
        found.append((q <= 0.05).groupby(measure_families(study.regions)).any())
    shares = ", ".join(f"{share:.2%}" for share in np.mean(found, axis=0))
    print(f"{label}: a discovery in {shares} of {len(found)} (target: at most 7.5%)", flush=True)


def relabelled(study, share):
    study, rng = study.take(repeated(study, study.is_control)), np.random.default_rng(0)
    families = np.unique(study.family)
    for _ in range(_NULL_STUDIES):
        ill = np.isin(study.family, rng.permutation(families)[: round(share * len(families))])
        yield study.with_groups(np.where(ill, "patient", "control"))


def nulls():
    for name, shares in (("eso_psychosis", (0.5, 0.1, 0.9)), ("qtim", (0.5,))):
        for share in shares:
            discoveries(f"{name}, {share:.0%} labelled patients", relabelled(controls(name), share))
    ill, slow, fast = (
        Disease("patient", {"Hippocampus": -1.5}),
        FollowUp(3, (2, 6), 0.1),
        FollowUp(5, (_MONTH, 2), 0.35),
    )
    noisy = FollowUp(3, (0.5, 3), 0.3, noise=0.25, rate_sd=1.5)
    designs = {
        "other intervals and drop-out": [
            *(Cohort(site, 40, follow_up=slow) for site in "ab"),
            *(Cohort(site, 40, ill, (40, 80), follow_up=fast) for site in "ab"),
        ],
        "6 controls": [Cohort("a", 6, follow_up=FollowUp(2, (1, 4))), Cohort("a", 60, ill, follow_up=fast)],
        "12 noisier patients, in families": [
            Cohort("a", 80, follow_up=slow, family_size=2),
            Cohort("a", 12, ill, follow_up=noisy, family_size=2),
        ],
    }
    for label, cohorts in designs.items():
        discoveries(label, (simulate_study(cohorts, regions=40, seed=seed) for seed in range(_NULL_STUDIES)))


def scores():
    for name in ("eso_psychosis", "qtim"):
        calibration(name, controls(name))
        planted_loss(name, controls(name))


if __name__ == "__main__":
    warnings.simplefilter("ignore", neuroharm.errors.NeuroharmWarning)
    for part in sys.argv[1:] or ("scores", "simulated", "nulls"):
        {"scores": scores, "simulated": simulated, "nulls": nulls}[part]()
