"""Freezes what a release stores and documents, from simulated data: python freeze.py WORK_FOLDER ARCHIVE.

Run it once per release, in that release's checkout, with the example distribution installed. The saved config
holds WORK_FOLDER's path, so choose a neutral one. An archive is never made again.
"""

import inspect
import json
import re
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.simulate import Cohort, Disease, simulate_frame, simulate_images, write_images

STRUCTURES = ("Lateral-Ventricle", "Thalamus", "Putamen", "Hippocampus", "Amygdala")
REGIONS = [f"{side}-{name}" for name in STRUCTURES for side in ("Left", "Right")]
REGIONS += ["lh_insula_thickness", "rh_insula_thickness"]
FIRST, SECOND = Disease("first", {"Hippocampus": -1.5}), Disease("second", {"Putamen": -1.5})

# Each model's plugin and options, and the methods whose numbers are kept.
MODELS = {
    "none": ("none", {}, ["transform"]),
    "sequential": ("sequential", {}, ["transform"]),
    "combat": ("combat", {}, ["transform"]),
    "combat-smooth-covariance": ("combat", {"smooth_age": True, "covariance": True}, ["transform"]),
    "combat-reference": ("combat", {"reference_site": "a", "protect_diagnosis": True}, ["transform"]),
    "joint": ("joint", {"k": 2, "lam": 0.5}, ["transform", "decision_function"]),
    "gp": ("gp", {}, ["zscores", "log_density", "transform"]),
    "gp-exact": ("gp-exact", {"steps": 5}, ["zscores"]),
    "cvae": ("cvae", {"epochs": 5, "width": 8}, ["zscores"]),
    "group-sparse": ("group-sparse", {}, ["decision_function"]),
    "logistic": ("logistic", {}, ["decision_function"]),
    "svm": ("svm", {}, ["decision_function"]),
    "median": ("median", {}, ["transform"]),
    "lda": ("lda", {}, ["decision_function"]),
    "single-case": ("single-case", {}, ["zscores"]),
}
ADAPTED = ("sequential", "combat", "combat-smooth-covariance", "gp", "gp-exact", "cvae")


def table(path, sites, controls, patients, seed):
    cohorts = [c for site in sites for c in (Cohort(site, controls), Cohort(site, patients, FIRST))]
    frame = simulate_frame(cohorts, regions=REGIONS, seed=seed)
    frame.loc[1, "Left-Thalamus"] = np.nan
    frame.to_csv(path, sep="\t", index=False, float_format="%.7g")
    return pd.read_csv(path, sep="\t")


def keep(folder, name, model, scans, methods):
    neuroharm.save_model(model, folder / f"{name}.npz")
    np.savez(folder / f"{name}.expected.npz", **{m: np.asarray(getattr(model, m)(scans)) for m in methods})


def freeze_models(work):
    folder = work / "models"
    folder.mkdir()
    training = table(work / "training.tsv", "abc", 30, 15, seed=1)
    scans = table(work / "scans.tsv", "abc", 3, 2, seed=2)
    new_site = table(work / "new_site.tsv", "d", 12, 3, seed=3)
    for name, (plugin, options, methods) in MODELS.items():
        model = neuroharm.create(plugin, **options).fit(training)
        keep(folder, name, model, scans, methods)
        if name in ADAPTED:
            keep(folder, f"adapted-{name}", model.adapt(new_site), new_site, methods)
    maps = neuroharm.load(work / "maps", mask=work / "maps" / "mask.nii.gz")
    for name, options in (("gp", {}), ("cvae", {"epochs": 2, "width": 2, "latent": 2})):
        keep(folder, f"voxels-{name}", neuroharm.create(name, **options).fit(maps), maps, ["z"])


def freeze_runs(work):
    cohorts = [Cohort("a", 30), Cohort("a", 20, FIRST), Cohort("b", 30), Cohort("b", 20, SECOND)]
    study = simulate_frame(cohorts, regions=REGIONS, seed=4)
    study.to_csv(work / "study.tsv", sep="\t", index=False, float_format="%.7g")
    quick = {"resamples": 19, "nprocs": 1, "no_report": True}
    neuroharm.run(work / "study.tsv", work / "results", **quick)
    mask = work / "maps" / "mask.nii.gz"
    neuroharm.run(work / "maps", work / "voxel-results", mask=mask, **quick)


def freeze_manual(work, docs):
    """Each page's runnable blocks, and every name that the API page shows."""
    block = re.compile(r"^```(?:python|bash)\n.*?^```$", re.MULTILINE | re.DOTALL)
    (work / "manual").mkdir()
    for page in docs.glob("*.md"):
        if blocks := block.findall(page.read_text()):
            (work / "manual" / page.name).write_text("\n\n".join(blocks) + "\n")
    names = []
    for kind, name in re.findall(r"^\.\. auto(\w+):: (\S+)", (docs / "api.md").read_text(), re.MULTILINE):
        owner, members = resolve_name(name), []
        if kind == "class":
            members = [*vars(owner), *getattr(owner, "__dataclass_fields__", ())]
        elif kind == "module":
            own = [key for key, value in vars(owner).items() if inspect.getmodule(value) is owner]
            members = getattr(owner, "__all__", own)
        names += [
            name,
            *(f"{name}.{member}" for member in members if not re.match(r"_|set_\w+_request", member)),
        ]
    (work / "manual" / "names.json").write_text(json.dumps(sorted(set(names)), indent=0))


if __name__ == "__main__":
    work, archive = Path(sys.argv[1]), Path(sys.argv[2])
    work.mkdir()
    cohorts = [Cohort("a", 16), Cohort("b", 16), Cohort("b", 8, FIRST)]
    write_images(simulate_images(cohorts, voxel_mm=24), work / "maps")
    freeze_models(work)
    freeze_runs(work)
    freeze_manual(work, Path("docs"))
    shutil.make_archive(str(archive.with_suffix("")), "zip", work)
