"""On real controls: calibration, planted atrophy, new sites, and false discoveries in null studies."""

import harness  # isort: skip

import numpy as np

import neuroharm
from neuroharm.analyses.normative.analysis import Options, normative
from neuroharm.execution import Context
from neuroharm.readers.audit import usable
from neuroharm.stats.folds import deal_folds

_NULL_STUDIES = 400


def controls(name):
    return usable(neuroharm.load(harness.data_folder() / name)).controls()


def gp():
    return neuroharm.create("gp")


def calibration(name, study):
    overall = normative(study, gp(), Options(), Context()).tables["normative_calibration"].frame.iloc[0]
    print(
        f"{name}: SD {overall['z_sd']:.3f}; beyond 1.96 {overall['share_beyond_1.96']:.2%} (target: 4.5 to "
        f"5.5%); beyond 3.29 {overall['share_beyond_3.29']:.2%}, all scans kept (target: at most 0.3%)"
    )


def planted_atrophy(name, study):
    columns = [study.region_names.index(f"{side}-Hippocampus") for side in ("Left", "Right")]
    fold = deal_folds(study.family, study.site.codes, 10, np.random.default_rng(0))
    found = {"raw": [], "residual": []}
    for index in range(10):
        train, test = study.take(fold != index), study.take(fold == index)
        model = gp().fit(train)
        residuals = train.values - model.values_at(train, 0).to_numpy()
        for kind, cells in {"raw": train.values, "residual": residuals}.items():
            z = model.z(test.with_values(test.values - 5 * np.nanstd(cells, axis=0)))
            found[kind].append(z[:, columns] < -3)
    shares = "; ".join(f"{kind} SDs {np.vstack(hits).mean():.1%}" for kind, hits in found.items())
    print(f"{name}: z below -3 for a hippocampus lowered by 5 {shares} (target: at least 90%)")


def new_sites(study, draws=10):
    rng, adapted, bare = np.random.default_rng(0), [], []
    for site in np.array(study.site.levels)[study.site.counts >= 40]:
        model, new = gp().fit(study.take(~study.site.is_in(site))), study.take(study.site.is_in(site))
        bare.append(model.z(new))
        for order in (rng.permutation(len(new)) for _ in range(draws)):
            adapted.append(model.adapt(new.take(order[:10])).z(new.take(order[10:])))
    print(
        f"fcon1000, {len(bare)} sites left out in turn: SD {np.nanstd(np.vstack(adapted)):.3f} after "
        f"adapting on 10 controls (target: 0.9 to 1.1); {np.nanstd(np.vstack(bare)):.3f} with none "
        "(target: 0.85 to 1.15)"
    )


def null_study(study, rng, older):
    """Six sites, with 20% patients in three and 80% in the others. If ``older``, age makes it likelier."""
    sites = rng.choice(np.flatnonzero(study.site.counts >= 20), 6, replace=False)
    rows, patient = [], []
    for site, share in zip(sites, [0.2, 0.8] * 3, strict=True):
        people = rng.permutation(np.flatnonzero(study.site.codes == site))[:40]
        age = study.numbers("age")[people]
        liability = rng.normal(size=len(people)) + older * age / age.std()
        rows.append(people)
        patient.append(liability > np.quantile(liability, 1 - share))
    return study.take(np.concatenate(rows)).with_groups(
        np.where(np.concatenate(patient), "patient", "control")
    )


def false_discoveries(study):
    outcomes = []
    for seed in range(_NULL_STUDIES):
        null = null_study(study, np.random.default_rng(seed), older=seed % 2)
        tests = normative(null, gp(), Options(), Context(seed)).tables["deviation_regions"].frame
        tests = tests[tests["group"] == "patient"]
        outcomes.append(((tests["q_value"] < 0.05).any(), (tests["p_value"] < 0.05).mean()))
    any_discovery, rejected = np.array(outcomes).T
    print(
        f"{_NULL_STUDIES} null studies from abide1: {any_discovery.mean():.1%} have an FDR discovery "
        f"(target: at most 7.5%), {any_discovery[1::2].mean():.1%} of those with older patients; "
        f"p < 0.05 in {rejected.mean():.1%} of regions"
    )


if __name__ == "__main__":
    studies = {name: controls(f"tidy/{name}.tsv") for name in ("abide1", "fcon1000", "autism_adhd")}
    for name, study in studies.items():
        calibration(name, study)
        planted_atrophy(name, study)
    calibration("ds004604", controls("freesurfer/fs741_ds004604"))
    new_sites(studies["fcon1000"])
    false_discoveries(studies["abide1"])
