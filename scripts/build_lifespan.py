"""Rebuilds the lifespan norms that ship with the package, and the credits at the end of their page.

Usage: python scripts/build_lifespan.py FOLDER, where FOLDER holds scans.tsv.gz and studies.tsv.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.study import Factor, Study
from neuroharm_plugins.gp.pretraining import pretrained

ROOT = Path(__file__).resolve().parent.parent
MODEL = ROOT / "plugins" / "neuroharm_plugins" / "gp" / "shipped" / "lifespan.npz"
PAGE, CREDITS_HEADING = ROOT / "docs" / "lifespan.md", "## The studies\n"
# Head size fails site by site. Where it often fails plainly, it also fails in ways that no rule catches.
_MOST_SUSPECT = 1 / 3


def read_scans(folder: Path) -> pd.DataFrame:
    scans = pd.read_csv(folder / "scans.tsv.gz", sep="\t", dtype={"freesurfer": str}, low_memory=False)
    suspect = scans["etiv_suspect"] | (
        scans.groupby("site")["etiv_suspect"].transform("mean") > _MOST_SUSPECT
    )
    ids = scans["study"] + "_" + scans["participant_id"]
    return scans.assign(participant_id=ids, eTIV=scans["eTIV"].mask(suspect))


def unrelated_controls(scans: pd.DataFrame) -> pd.DataFrame:
    """The most complete of each family, or QTIM's twins would count as a quarter of the sample."""
    controls = scans[scans["train"]]
    controls = controls.iloc[np.argsort(controls.isna().sum(axis=1).to_numpy(), kind="stable")]
    is_relative = controls["family_id"].notna() & controls.duplicated(["study", "family_id"])
    return controls[~is_relative].sort_index()


def as_study(scans: pd.DataFrame) -> Study:
    """Every region but aseg's minor labels. Head size and version are columns, and not covariates."""
    about = ["study", "session_id", "family_id", "control_evidence", "failed", "etiv_suspect", "train"]
    table = scans.drop(columns=[*about, "group"]).rename(columns={"freesurfer": "freesurfer_version"})
    study = neuroharm.load(table, measure="all", totals=True, covariates=["age", "sex"], all_controls=True)
    source = scans.set_index("participant_id").loc[study.factor("participant_id").labels]
    study = study.with_columns(dataset=Factor.of(source["study"])).with_groups(source["group"])
    study = replace(study, size_covariate=None)
    return study.keep_regions(np.array([not region.is_minor for region in study.regions]))


def credits(studies: pd.DataFrame, controls: pd.DataFrame) -> str:
    used = studies.assign(
        controls=controls["study"].value_counts().reindex(studies["study"], fill_value=0).array
    )
    lines = [
        "",
        "The norms rest on the work of the people who collected and shared these OpenNeuro studies, and of "
        "ReproNim, who published their FreeSurfer measures (OpenNeuroDerivatives-NIDM).",
        "",
        "| Study | Title | Authors | Licence | Controls used | The authors ask |",
        "|---|---|---|---|---|---|",
    ]
    for row in used.fillna("").itertuples():
        address = (
            f"https://doi.org/{row.doi}"
            if row.doi.startswith("10.")
            else f"https://openneuro.org/datasets/{row.study}"
        )
        text = (row.title, row.authors, row.licence, row.controls, row.how_to_acknowledge)
        cells = (
            " ".join(str(cell).split()).translate({ord(c): f"\\{c}" for c in "|*_[]<>`"}) for cell in text
        )
        lines.append(f"| [{row.study}]({address}) | {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    controls = unrelated_controls(read_scans(folder))
    model = pretrained(as_study(controls), "lifespan")
    neuroharm.save_model(model, MODEL)
    text = PAGE.read_text(encoding="utf-8").partition(CREDITS_HEADING)[0] + CREDITS_HEADING
    PAGE.write_text(text + credits(pd.read_csv(folder / "studies.tsv", sep="\t"), controls), encoding="utf-8")
    print(f"{model.reference_sample_.description}: {MODEL.stat().st_size / 1e6:.1f} MB")
