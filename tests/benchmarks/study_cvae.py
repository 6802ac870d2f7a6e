"""cvae beside gp: calibration on held-out controls, planted asymmetry, and a lesion in 3-D maps."""

import harness  # isort: skip

import numpy as np
from sklearn.metrics import roc_auc_score

import neuroharm
from neuroharm.simulate import Cohort, Disease
from neuroharm.simulate.images import Lesion, simulate_images
from neuroharm.stats.folds import deal_folds

FOLDS, NORMAL_RANGE = 5, 1.96
MODELS = ("gp", "cvae")


def pairs_of(study):
    groups = study.region_groups
    return [np.flatnonzero(groups.codes == code) for code in np.flatnonzero(groups.counts == 2)]


def asymmetry(name):
    """One pair at a time, a side of each held-out control falls by one of gp's SDs and the other rises.

    A model's score is the larger |z| of the pair. Who counts as in the normal range is decided by gp, which
    truncates gp's scores, so the AUC is given for three ways of choosing the people.
    """
    controls = neuroharm.load(harness.data_folder() / "tidy" / f"{name}.tsv").controls()
    fold = deal_folds(controls.family, controls.site.codes, FOLDS, np.random.default_rng(0))
    pairs = np.array(pairs_of(controls))
    z = {model: np.empty(controls.values.shape) for model in MODELS}
    after = {model: np.empty((len(controls), len(pairs))) for model in MODELS}
    for held in range(FOLDS):
        rows = fold == held
        new = controls.take(rows)
        fitted = {model: neuroharm.create(model).fit(controls.take(~rows)) for model in MODELS}
        for model in MODELS:
            z[model][rows] = fitted[model].z(new)
        for index, pair in enumerate(pairs):
            target = z["gp"][rows]
            target[:, pair] += (-1, 1)
            changed = new.with_values(fitted["gp"].values_at(new, target).to_numpy())
            for model in MODELS:
                after[model][rows, index] = np.abs(fitted[model].z(changed)[:, pair]).max(axis=1)

    before = {model: np.abs(z[model][:, pairs]).max(axis=2) for model in MODELS}
    everyone, normal = np.isfinite(before["gp"]), after["gp"] < NORMAL_RANGE
    always_normal = normal & (before["gp"] < NORMAL_RANGE)
    designs = {
        "planted and in the normal range, against all controls": (everyone, normal),
        "everyone, before and after": (everyone, everyone),
        "only those in the normal range both before and after": (always_normal, always_normal),
    }
    print(f"{name}: {len(controls)} controls, {len(pairs)} left/right pairs")
    for model in MODELS:
        spread = np.nanstd(z[model], axis=0)
        print(
            f"  {model}: SD of z {np.nanstd(z[model]):.3f} (target for cvae: 0.9 to 1.1), by region "
            f"{spread.min():.2f} to {spread.max():.2f}; of those always in the normal range it flags "
            f"{np.mean(before[model][always_normal] > NORMAL_RANGE):.0%} before and "
            f"{np.mean(after[model][always_normal] > NORMAL_RANGE):.0%} after"
        )
    for design, (plain, planted) in designs.items():
        gp, cvae = (
            np.array([auc(before[m][plain[:, i], i], after[m][planted[:, i], i]) for i in range(len(pairs))])
            for m in MODELS
        )
        print(
            f"  AUC, {design}: gp {gp.mean():.3f}, cvae {cvae.mean():.3f}, higher in {sum(cvae > gp)} pairs"
        )


def auc(before, after):
    return roc_auc_score(np.repeat([0, 1], [len(before), len(after)]), np.concatenate([before, after]))


def lesion():
    training = simulate_images([Cohort(site, 100) for site in "ab"])
    new = simulate_images([Cohort("a", 50), Cohort("b", 50, Disease("patient", {}))], seed=1)
    inside = Lesion().voxels(new.grid)
    for likelihood in ("bernoulli", "gaussian"):
        z = neuroharm.create("cvae", likelihood=likelihood).fit(training).z(new)
        mean = z[~new.is_control].mean(axis=0)
        found = inside[np.argsort(mean)[: inside.sum()]].sum()
        print(
            f"3-D {likelihood} cvae, {len(inside)} voxels of 8 mm: {found} of the {inside.sum()} lowest "
            f"voxels lie in the lesion of 3 SD; mean z {mean[inside].mean():.2f} there "
            f"and {mean[~inside].mean():.2f} elsewhere; controls' SD {z[new.is_control].std():.2f}"
        )


if __name__ == "__main__":
    asymmetry("abide1")
    asymmetry("fcon1000")
    lesion()
