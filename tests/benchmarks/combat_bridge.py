"""Gives neuroharm and the ComBat peers the same complete table, with age and sex as covariates."""

import tempfile
from pathlib import Path

import harness
import numpy as np
import pandas as pd

from neuroharm import Study

_SCAN_COLUMNS = ("participant_id", "session_id", "site", "group", "age", "sex", "eTIV", "split")


def plain_study(frame):
    """Everyone counts as a control, since the peers fit on all rows."""
    measures = frame[[name for name in frame if name not in _SCAN_COLUMNS]].dropna(axis=1)
    scans = frame[[name for name in ("participant_id", "session_id", "site", "age", "sex") if name in frame]]
    return Study.build(measures.to_numpy(float), list(measures), scans.reset_index(drop=True))


def real_study(name):
    return plain_study(pd.read_csv(harness.data_folder() / "tidy" / f"{name}.tsv", sep="\t"))


def peer(method, study, fold=None):
    """The peer's seconds, without imports or files, and its harmonized values."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in.npz"), Path(folder, "out.npy")
        np.savez(
            source,
            values=study.values,
            site=study.site.labels.astype(str),
            age=study.numbers("age"),
            male=study.factor("sex").codes,
            fold=np.zeros(len(study), dtype=int) if fold is None else fold,
        )
        seconds = harness.run_peer("combat", "combat_peers.py", method, source, target)["seconds"]
        return seconds, np.load(target)
