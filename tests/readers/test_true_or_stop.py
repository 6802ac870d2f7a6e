"""However a known study is rearranged, the reader gives that study or stops. It never gives another."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from neuroharm import NeuroharmError, load
from neuroharm.readers.audit import usable
from neuroharm.simulate import Cohort, Disease, simulate_frame

N, PEOPLE = 36, ["age", "sex", "site", "group"]
REGIONS = [f"{side}-{name}" for name in ("Putamen", "Hippocampus", "Amygdala") for side in ("Left", "Right")]
HEADINGS = {
    "participant_id": ["participant_id", "subject_id", "SubjID", "ID", "Subject", "PTID", "MRID"],
    "age": ["age", "Age", "AGE_AT_SCAN", "age_years", "age_bl"],
    "sex": ["sex", "Gender", "child_sex"],
    "site": ["site", "SITE_ID", "scanner", "mri_centre"],
    "group": ["group", "Diagnosis", "dx", "status", "arm", "asd"],
}
ENDINGS = [".csv", ".tsv", ".csv.gz", ".txt"]


def decoys(rng, n):
    """Columns that resemble ids, ages, groups and sites, and are none of them."""
    return {
        "record_id": np.arange(1, n + 1),
        "scan_number": rng.permutation(n) + 1,
        "Unnamed: 0": np.arange(n),
        "age_mo": rng.integers(0, 12, n),
        "age_of_onset": rng.integers(2, 9, n),
        "condition": rng.choice(["control", "active"], n),
        "medicated": rng.integers(0, 2, n),
        "batch": rng.integers(1, 3, n),
        "IQ": rng.integers(70, 130, n),
        "comment": rng.choice(["fine", "moved, a little", ""], n),
    }


def rearranged(truth, rng, folder, is_hard):
    """Writes the study, and returns the rows that lost an id."""
    truth = truth.assign(participant_id=rng.permutation(N) + 1) if rng.random() < 0.6 else truth
    names = {
        role: rng.choice(choices if is_hard or role == "participant_id" else choices[:2])
        for role, choices in HEADINGS.items()
    }
    if names["group"] == "asd":
        truth = truth.assign(group=(truth["group"] != "control") * 1)
    # A look-alike that stands alone under a usual heading cannot be told from the real thing.
    unfair = {"age_mo": "age_bl", "batch": "mri_centre", "condition": ("arm", "asd")}
    unfair = {name for name, real in unfair.items() if set(np.atleast_1d(real)) & set(names.values())}
    people = rng.choice(["participants", "demographics", "people/list"])
    layouts = [
        {"all": [*PEOPLE, "eTIV", *REGIONS]},
        {people: PEOPLE, "volumes": ["eTIV", *REGIONS]},
        {
            people: PEOPLE[:2],
            "clinic": PEOPLE[2:],
            "left": REGIONS[::2],
            "sub-cortical": ["eTIV", *REGIONS[1::2]],
        },
    ]
    lost = set()
    for stem, columns in layouts[rng.integers(3)].items():
        table = (
            truth[["participant_id", *columns]].iloc[rng.permutation(N)].astype({"participant_id": object})
        )
        if rng.random() < 0.25:
            lost.update(table.index[:2])
            table.iloc[:2, 0] = None
        table = table.assign(
            **{k: v for k, v in decoys(rng, N).items() if rng.random() < 0.12 * is_hard and k not in unfair}
        )
        own = names | (
            {"participant_id": rng.choice(HEADINGS["participant_id"])} if rng.random() < 0.3 else {}
        )
        table = table.iloc[:, rng.permutation(table.shape[1])].rename(columns=own)
        path = folder / (stem + rng.choice(ENDINGS))
        path.parent.mkdir(exist_ok=True)
        table.to_csv(
            path,
            sep="," if ".csv" in path.name else "\t",
            index=False,
            encoding=rng.choice(["utf-8", "utf-16", "cp1252"]),
        )
    if rng.random() < 0.3:
        (folder / "notes.txt").write_text("Scanned on Tuesdays, mostly.\n")
        pd.DataFrame({"id": truth["participant_id"], "grip": 30}).to_csv(folder / "strength.csv", index=False)
    return truth["participant_id"].astype(str), lost


def outcome(truth, seed):
    with tempfile.TemporaryDirectory() as folder:
        ids, lost = rearranged(truth, np.random.default_rng(seed), Path(folder), is_hard=seed % 3 > 0)
        try:
            study = usable(load(folder))
        except NeuroharmError:
            assert seed % 3, f"With usual headings and no look-alikes, seed {seed} has nothing to ask."
            return "stop"
    assert study.covariates == ("age", "sex", "eTIV"), seed
    assert set(study.region_names) == set(REGIONS), seed
    read = study.to_frame().set_index("participant_id")
    assert set(ids.drop(list(lost))) <= set(read.index) <= set(ids), seed
    expected = truth.set_index(ids).loc[read.index, read.columns]
    # Someone whose id is blank in one table lacks that table's regions.
    expected[REGIONS] = expected[REGIONS].mask(
        read[REGIONS].isna() & read.index.isin(ids[list(lost)])[:, None]
    )
    assert read.equals(expected.astype(read.dtypes)), seed
    assert (study.is_control == (expected["group"] == "control")).all(), seed
    return "true"


def known_study():
    cohorts = [Cohort("Zürich", 12), Cohort("Oslo", 12), Cohort("Oslo", 12, Disease("autism", {}))]
    return simulate_frame(cohorts, regions=REGIONS).round(1)


def test_every_outcome_is_the_true_study_or_a_stop():
    truth = known_study()
    outcomes = Counter(outcome(truth, seed) for seed in range(150))
    assert min(outcomes["true"], outcomes["stop"]) > 20
