"""``combat_peers.py METHOD IN.npz OUT.npy``: harmonize with a peer, and print its seconds as JSON.

IN holds ``values``, ``site``, ``age``, ``male`` and ``fold``. With several folds, each is harmonized by a
model of the others.
"""

import json
import sys
import time
import warnings

import numpy as np
import pandas as pd
from combatlearn import ComBat
from neuroCombat import neuroCombat
from neuroHarmonize import harmonizationApply, harmonizationLearn
from sklearn.decomposition import PCA


def neuroharmonize(values, scans, fold, **options):
    if not fold.any():
        return harmonizationLearn(values, scans, seed=0, **options)[1]
    harmonized = np.empty(values.shape)
    for held_out in (fold == number for number in np.unique(fold)):
        model = harmonizationLearn(values[~held_out], scans[~held_out], seed=0, **options)[0]
        harmonized[held_out] = harmonizationApply(values[held_out], scans[held_out], model)
    return harmonized


def neuroharmonize_gam(values, scans, fold):
    return neuroharmonize(values, scans, fold, smooth_terms=["age"])


def neurocombat(values, scans, fold):
    return neuroCombat(values.T, scans, "SITE", ["male"], ["age"])["data"].T


def combatlearn(values, scans, method, **options):
    covariates = {"discrete_covariates": scans[["male"]], "continuous_covariates": scans[["age"]]}
    model = ComBat(scans["SITE"], method=method, **covariates, **options)
    return np.asarray(model.fit_transform(pd.DataFrame(values)))


def combatlearn_gam(values, scans, fold):
    return combatlearn(values, scans, "gam", smooth_terms=["age"])


def combatlearn_covbat(values, scans, fold):
    return combatlearn(values, scans, "chen", covbat_cov_thresh=0.95)


def covbat_recipe(values, scans, fold):
    """The steps of Chen et al. (2022), each by another's code: ComBat, PCA of its residuals, plain ComBat."""
    model, harmonized = harmonizationLearn(values, scans)
    kept = scans[["age", "male"]].to_numpy() @ model["B_hat"][-2:]
    residuals = harmonized - kept
    mean, sd = residuals.mean(axis=0), residuals.std(axis=0)
    pca = PCA(0.95, svd_solver="full")
    scores = pca.fit_transform((residuals - mean) / sd)
    adjusted = neuroCombat(scores.T, scans[["SITE"]], "SITE", eb=False)["data"].T
    return harmonized + (adjusted - scores) @ pca.components_ * sd


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    method, source, target = sys.argv[1:]
    data = dict(np.load(source))
    scans = pd.DataFrame({"SITE": data["site"], "age": data["age"], "male": data["male"]})
    times = []
    while len(times) < 3 and sum(times) < 5:
        start = time.perf_counter()
        harmonized = globals()[method](data["values"], scans, data["fold"])
        times.append(time.perf_counter() - start)
    np.save(target, harmonized)
    print(json.dumps({"seconds": min(times)}))
