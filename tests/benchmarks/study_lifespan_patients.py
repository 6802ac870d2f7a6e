"""What the lifespan norms find in each real patient group of their own data, with its study left out."""

import harness  # isort: skip

import sys
import warnings

import numpy as np

import neuroharm
from neuroharm.analyses.normative.analysis import normative
from neuroharm.analyses.normative.options import Options
from neuroharm.plugin import Context
from neuroharm_plugins.gp.pretraining import pretrained

sys.path.append(str(harness.ROOT / "scripts"))
from build_lifespan import as_study, read_scans, unrelated_controls

SHARING_PEOPLE = {"ds000220": ("ds001386",), "ds003007": ("ds002748",)}


def rows_of(name, result):
    scans = result.tables["abnormality"].frame
    if "abnormality_groups" not in result.tables:
        for group, own in scans.groupby("group"):
            yield f"{group} | {name} | {len(own)} / 0 | | | mean z {own['mean_z'].mean():.2f}"
        return
    groups, regions = (result.tables[table].frame for table in ("abnormality_groups", "deviation_regions"))
    controls = groups[groups["is_control"]].iloc[0]
    for row in groups[~groups["is_control"]].itertuples():
        passing = regions[(regions["group"] == row.group) & (regions["q_value"] <= 0.05)]
        top = passing.nsmallest(1, "p_value")
        largest = "".join(f", first {r.region} ({r.difference:+.1f})" for r in top.itertuples())
        yield (
            f"{row.group} | {name} | {row.n} / {controls['n']} | {row.share_abnormal:.0%} / "
            f"{controls['share_abnormal']:.0%} | {row.difference:.2f} ({row.ci_low:.2f} to "
            f"{row.ci_high:.2f}), p = {row.p_value:.2g} | {len(passing)}{largest}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", neuroharm.errors.NeuroharmWarning)
    scans = read_scans(harness.data_folder() / "lifespan")
    training = as_study(unrelated_controls(scans))
    sound = scans[scans["failed"].isna() & scans["sex"].isin(["F", "M"])]
    print("| Group | Study | Patients / controls | p <= 0.05 | Difference (95% CI) | Regions, q <= 0.05 |")
    for name in np.unique(sound.loc[sound["group"] != "control", "study"]):
        left_out = training.factor("dataset").is_in(name, *SHARING_PEOPLE.get(name, ()))
        model = (
            pretrained(training.take(~left_out), "lifespan")
            if left_out.any()
            else neuroharm.load_model("lifespan")
        )
        study = as_study(sound[sound["study"] == name])
        for row in rows_of(name, normative(study, model, Options(), Context())):
            print(f"| {row} |", flush=True)
