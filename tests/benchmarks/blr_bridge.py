"""Gives gp and PCNtoolkit's warped BLR the same rows, with age, sex and site."""

import harness  # isort: skip

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from neuroharm.study import Study

COVARIATES = ["age", "sex", "site"]
_NOT_REGIONS = {"participant_id", "group", "split", "eTIV", *COVARIATES}


def controls_of(name):
    table = pd.read_csv(harness.data_folder() / "tidy" / f"{name}.tsv", sep="\t")
    return table[table["group"] == "control"].reset_index(drop=True)


def regions_of(table):
    return [name for name in table if name not in _NOT_REGIONS]


def with_few_regions(table, about):
    regions = regions_of(table)
    return table.drop(columns=list(set(regions) - set(regions[:: max(1, len(regions) // about)])))


def as_study(table):
    """The values as they are, failed segmentations included, since the peer gets those too."""
    return Study.build(table[regions_of(table)].to_numpy(float), regions_of(table), table[COVARIATES])


def warped_blr(table, *, score=False):
    """The seconds that it takes to fit the training rows or, with ``score``, the test rows' z and dz/dy."""
    with tempfile.TemporaryDirectory() as folder:
        rows, scores = Path(folder, "table.tsv"), Path(folder, "scores.npz")
        table[["split", *COVARIATES, *regions_of(table)]].to_csv(rows, sep="\t", index=False)
        timing = harness.run_peer("models", "warped_blr.py", rows, *[scores] * score)
        if not score:
            return timing["seconds"]
        with np.load(scores) as arrays:
            return arrays["z"], arrays["slope"]
