"""Gives gp and R's gamlss the same rows, with age, sex and site."""

import harness  # isort: skip

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from blr_bridge import COVARIATES, regions_of

RSCRIPT = harness.PEERS / "gamlss" / "bin" / "Rscript"


def is_installed():
    if not RSCRIPT.exists():
        print("Skipped: R's gamlss is not installed. Install micromamba, and run `make peers` afresh.")
    return RSCRIPT.exists()


def with_sampled_regions(table, n, seed=0):
    """gamlss is slow, and its Box-Cox t takes only regions whose values are all positive."""
    regions = regions_of(table)
    positive = [name for name in regions if (table[name] > 0).all()]
    chosen = np.random.default_rng(seed).permutation(positive)[:n]
    return table.drop(columns=list(set(regions) - set(chosen)))


def gamlss(table):
    """Each region's seconds to fit the training rows, and test rows x regions of z and of log density."""
    regions = regions_of(table)
    with tempfile.TemporaryDirectory() as folder:
        rows, scores = Path(folder, "table.tsv"), Path(folder, "scores.tsv")
        table[["split", *COVARIATES, *regions]].to_csv(rows, sep="\t", index=False)
        command = [RSCRIPT, harness.HERE / "peers" / "gamlss.R", rows, scores]
        if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
            sys.exit(f"gamlss.R failed:\n{done.stderr[-3000:]}")
        found = pd.read_csv(scores, sep="\t")
    seconds, z, density = (
        found[name].to_numpy(float).reshape(len(regions), -1).T for name in ("seconds", "z", "log_density")
    )
    return seconds[0], z, density
