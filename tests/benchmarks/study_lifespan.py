"""The lifespan norms at sites that they never saw: against a local fit and the first release's adapt.

Each target's study is left out of training, with any study that probably shares people with it.
"""

import harness  # isort: skip

import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.study import Study
from neuroharm_plugins.gp.pretraining import pretrained

sys.path.append(str(harness.ROOT / "scripts"))
from build_lifespan import as_study, read_scans, unrelated_controls

SIZES, DRAWS, SPARE = (10, 25, 50, 100), 6, 20
ABIDE_SITES = ("NYU", "UM_1", "UCLA_1", "KKI", "YALE")
# Each site, with the studies that probably share people with it.
LIFESPAN_SITES = {
    "ds000228": (),
    "ds002886": (),
    "ds004228_dataset2": (),
    "ds002382": ("ds003717",),
    "ds002422": (),
    "ds003831": (),
    "ds004215": (),
    "ds004604": (),
    "ds001734": ("ds001417",),
    "ds004169_sagittal": (),
}
ABOUT = ["participant_id", "site", "age", "sex"]


def table_of(study):
    table = study.to_frame()
    for name in ("eTIV", "freesurfer_version"):
        table[name] = getattr(study.columns.get(name), "labels", study.columns.get(name))
    return table


def abide_controls():
    """Without their head sizes, which are wrong."""
    codes = {"group": {1: "autism", 2: "control"}, "sex": {1: "M", 2: "F"}}
    folder = harness.data_folder() / "studies/abide1"
    study = neuroharm.load(folder, recode=codes, measure="all", covariates=["age", "sex"])
    return table_of(study.controls()).assign(eTIV=np.nan, freesurfer_version="5.1")


def targets():
    """Norms without the target, their training table, and the target's sites."""
    everyone = as_study(unrelated_controls(read_scans(harness.data_folder() / "lifespan")))
    table, abide = table_of(everyone), abide_controls()
    yield neuroharm.load_model("lifespan"), table, [abide[abide["site"] == site] for site in ABIDE_SITES]
    for site, sharing in LIFESPAN_SITES.items():
        kept = ~everyone.factor("dataset").is_in(site.partition("_")[0], *sharing)
        yield pretrained(everyone.take(kept), "lifespan"), table[kept], [table[table["site"] == site]]


def measures(model):
    regions = [region for region in model.schema_.regions if not region.is_total]
    return {name: [r.name for r in regions if r.measure == name] for name in ("thickness", "volume")}


def study_of(table, regions):
    return Study.build(
        table[regions].to_numpy(), regions, table.drop(columns=regions).assign(group="control")
    )


def splits_of(site, rng):
    """A local fit can score only the sexes that it has seen."""
    for size in SIZES:
        for _ in range(DRAWS if len(site) >= size + (10 if size == 10 else SPARE) else 0):
            order = rng.permutation(len(site))
            given, rest = site.iloc[order[:size]], site.iloc[order[size:]]
            yield given, rest[rest["sex"].isin(given["sex"])]


def released_densities(jobs):
    with tempfile.TemporaryDirectory() as folder:
        path, script = Path(folder, "jobs.pickle"), harness.HERE / "peers" / "released_adapt.py"
        path.write_bytes(pickle.dumps(jobs))
        subprocess.run([harness.peer_program("release", "python"), script, path], cwd=folder, check=True)
        return pickle.loads(path.read_bytes())


def trial(model, regions, given, held_out, released):
    given, held_out = study_of(given, regions), study_of(held_out, regions)
    adapted, local = model.adapt(given), neuroharm.create("gp").fit(given)
    densities = np.stack([*(each.log_density(held_out)[regions] for each in (adapted, local)), released])
    losses = -densities[:, ~np.isnan(densities).any(axis=0)].mean(axis=1)
    z, age = adapted.zscores(held_out).to_numpy(), held_out.numbers("age")
    person, age = (x - x.mean() for x in (np.nanmean(z, axis=1), age))
    hippocampi = np.array(["Hippocampus" in name for name in regions])
    shrunk = adapted.abnormality(held_out.with_values(held_out.values * (1 - 0.4 * hippocampi)))["p_value"]
    return dict(zip(("adapted", "local", "released"), losses, strict=True)) | {
        "z²": np.nanmean(z**2),
        "conditional²": np.nanmean(adapted.conditional_zscores(held_out) ** 2),
        "alarms": np.mean(adapted.abnormality(held_out)["p_value"] <= 0.05),
        "hippocampi": np.mean(shrunk <= 0.05) if hippocampi.any() else np.nan,
        "scans": len(held_out),
        "covariance": np.sum(person * age / age.std()),
        "variance": np.sum(person**2),
    }


def trials(cases):
    rows, unadapted, rng = [], [], np.random.default_rng(0)
    for model, training, sites in cases:
        jobs, labels = [], []
        for measure, regions in measures(model).items():
            is_sized = measure == "volume" and all(site["eTIV"].notna().mean() > 0.9 for site in sites)
            columns = [*ABOUT, *["eTIV"] * is_sized, *regions]
            usable = [site.dropna(subset=columns[: -len(regions)]) for site in sites]
            usable = [
                site[[*columns, "freesurfer_version"]].dropna(subset=regions, how="all") for site in usable
            ]
            splits = [split for site in usable for split in splits_of(site, rng)]
            jobs.append((training[columns].dropna(subset=columns[: -len(regions)]), regions, splits))
            labels.append(measure)
            unadapted += [calibration(model, site, regions) | {"measure": measure} for site in usable]
        for measure, (_, regions, splits), answers in zip(
            labels, jobs, released_densities(jobs), strict=True
        ):
            for (given, held_out), released in zip(splits, answers, strict=True):
                about = {"measure": measure, "controls": len(given), "site": given["site"].iloc[0]}
                rows.append(about | trial(model, regions, given, held_out, released))
    return pd.DataFrame(rows), pd.DataFrame(unadapted)


def calibration(model, site, regions):
    known, unknown = (model.z(study_of(t, regions)) for t in (site, site.drop(columns="freesurfer_version")))
    return {
        "version": site["freesurfer_version"].iloc[0][0],
        "site": site["site"].iloc[0],
        "mean z": np.nanmean(known),
        "RMS z": np.sqrt(np.nanmean(known**2)),
        "beyond 1.96": np.sum(np.abs(known) > 1.96) / np.sum(~np.isnan(known)),
        "mean z, no version": np.nanmean(unknown),
        "RMS z, no version": np.sqrt(np.nanmean(unknown**2)),
    }


def summary(trials):
    """Sites count alike."""
    sites = trials.groupby("site").mean(numeric_only=True)
    excess = sites["adapted"] - sites[["local", "released"]].min(axis=1)
    return pd.Series(
        {
            "sites": len(sites),
            "less local": (sites["adapted"] - sites["local"]).mean(),
            "less released": (sites["adapted"] - sites["released"]).mean(),
            "less the better": excess.mean(),
            "worst site": f"{excess.idxmax()} {excess.max():+.3f}",
            "SD of z": np.sqrt(sites["z²"].mean()),
            "r with age": trials["covariance"].sum()
            / np.sqrt(trials["variance"].sum() * trials["scans"].sum()),
            "SD of conditional z": np.sqrt(sites["conditional²"].mean()),
            "p <= 0.05": sites["alarms"].mean(),
            "with 40% less hippocampus": sites["hippocampi"].mean(),
        }
    )


def report(results, unadapted):
    show = {"float_format": "{:.3f}".format}
    print("Held-out log loss of the adapted norms, and their calibration")
    print(results.groupby(["measure", "controls"]).apply(summary).infer_objects().to_string(**show))
    print("\nUnadapted, by FreeSurfer version and by site")
    print(unadapted.groupby(["measure", "version"]).mean(numeric_only=True).to_string(**show))
    print(unadapted.sort_values(["measure", "version"]).to_string(index=False, **show))


if __name__ == "__main__":
    warnings.simplefilter("ignore", neuroharm.errors.NeuroharmWarning)
    report(*trials(targets()))
