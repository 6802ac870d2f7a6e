"""False positives, interval coverage, power and steadiness of the heterogeneity analysis, on real controls.

The usual study draws 300 "controls" and 100 "patients" from one table's controls. Patients come more often
from every other site, and are older. The true equal-N value of a group is its mean over the studies.

    python tests/benchmarks/study_heterogeneity.py [--studies N] [--resamples N] [design ...]

A design may be named by its beginning. The two nulls and the seeds run at the default settings. The other
designs leave out the metric's further settings, on which the chosen setting's result does not depend.
--chosen-setting does so for all, which is three times as quick.
"""

import harness  # isort: skip

import argparse
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, heterogeneity
from neuroharm.analyses.heterogeneity.verdict import is_shifted
from neuroharm.execution import Context
from neuroharm.readers.audit import usable

sys.path.append(str(Path(__file__).parents[2] / "examples" / "neuroharm-example"))
from neuroharm_example.dissimilarity import Dissimilarity
from neuroharm_example.single_case import SingleCase

PATTERN = ["Left-Hippocampus", "Right-Hippocampus", "Left-Amygdala", "Right-Amygdala"]
GP, ENDEVS = neuroharm.create("gp"), neuroharm.create("endevs")
CHOSEN_SETTING = neuroharm.create("endevs", thresholds=[], tails=[])


@cache
def table(name):
    if name == "holes":
        return table("qtim").groupby("family_id").head(1)
    frame = pd.read_csv(harness.data_folder() / "tidy" / f"{name}.tsv", sep="\t")
    frame = frame.drop_duplicates("participant_id")
    return frame.drop(columns=["split", "subsample", "session_id"], errors="ignore")


@cache
def controls_of(name):
    return table(name).query("group == 'control'")


def labelled(pool, odds, rng, n_controls=300, n_patients=100):
    patients = pool.iloc[rng.choice(len(pool), n_patients, replace=False, p=odds / odds.sum())]
    controls = pool.drop(patients.index).sample(n_controls, random_state=rng)
    return pd.concat([controls, patients.assign(group="patient")], ignore_index=True)


def usual(name, rng, **sizes):
    pool = controls_of(name)
    site_odds = np.where(pd.factorize(pool["site"], sort=True)[0] % 2, 4.0, 1.0)
    age_odds = np.exp(2 * pool.groupby("site")["age"].rank(pct=True) + pool["age"].rank(pct=True))
    return labelled(pool, site_odds * age_odds, rng, **sizes)


def small(rng):
    """40 controls and 30 older patients, from the two largest sites."""
    pool = controls_of("abide1")
    pool = pool[pool["site"].isin(pool["site"].value_counts().index[:2])]
    return labelled(pool, np.exp(2 * pool["age"].rank(pct=True)), rng, 40, 30)


def favouring(name, column, sign, rng):
    pool = controls_of(name).dropna(subset=column)
    return labelled(pool, np.exp(sign * 5 * pool.groupby("site")[column].rank(pct=True)), rng)


def twins(rng):
    """240 whole families, of which 80 are "patients"."""
    pool = controls_of("qtim")
    families = rng.permutation(pool["family_id"].unique())[:240]
    frame = pool[pool["family_id"].isin(families)]
    return frame.assign(group=np.where(frame["family_id"].isin(families[:80]), "patient", "control"))


def lowered(frame, losses):
    """``losses`` is people x regions, in within-site SDs."""
    values = frame[losses.columns]
    spread = (values - values.groupby(frame["site"]).transform("mean")).std()
    return frame.assign(**(values - losses.reindex(frame.index, fill_value=0) * spread))


def patients_of(frame):
    return frame.index[frame["group"] == "patient"]


def regions_of(frame):
    return frame.columns.drop(["participant_id", "age", "sex", "site", "group"])


def shared(frame, rng, shift=1.5):
    """Half of the patients lose ``shift`` SDs in both hippocampi and amygdalae."""
    patients = rng.permutation(patients_of(frame))
    return lowered(frame, pd.DataFrame(shift, patients[: len(patients) // 2], PATTERN))


def private(frame, rng):
    """Each patient loses 3 SDs in four regions of their own."""
    patients, regions = patients_of(frame), regions_of(frame)
    places = rng.random((len(patients), len(regions))).argsort(axis=1)
    return lowered(frame, pd.DataFrame(3.0 * (places < 4), patients, regions))


def everywhere(frame, rng):
    return lowered(frame, pd.DataFrame(0.5, patients_of(frame), regions_of(frame)))


def two_groups(rng):
    frame = usual("abide1", rng, n_patients=160)
    frame.loc[rng.permutation(patients_of(frame))[:60], "group"] = "other"
    return frame


def planting(plant, draw):
    return lambda rng: plant(draw(rng), rng)


@cache
def saved_model():
    """Norms from another study, of older people, for the volumes that the two tables share."""
    columns = table("abide1").columns.intersection(table("fcon1000").columns)
    return neuroharm.create("gp").fit(neuroharm.load(table("fcon1000")[columns]))


class Design(NamedTuple):
    draw: Callable
    studies: int = 200
    metric: object = CHOSEN_SETTING
    model: Callable = lambda: GP
    options: Options = Options()


abide, fcon = partial(usual, "abide1"), partial(usual, "fcon1000")
SET_ASIDE = Options(most_cells=0)
DESIGNS = {
    "null-abide": Design(abide, 400, ENDEVS),
    "null-fcon": Design(fcon, 400, ENDEVS),
    "shared-abide": Design(planting(shared, abide), 100),
    "private": Design(planting(private, abide), 100),
    "everywhere": Design(planting(everywhere, abide), 25),
    "small": Design(small),
    "head-size": Design(partial(favouring, "autism_adhd", "eTIV", -1)),
    "twins": Design(twins),
    "quality": Design(partial(favouring, "holes", "SurfaceHoles", 1)),
    "groups-null": Design(two_groups, 100),
    "groups-one-true": Design(planting(partial(shared, shift=2), two_groups), 100),
    "saved-null": Design(abide, 100, model=saved_model),
    "single-case-null": Design(abide, 100, model=SingleCase),
    "dissimilarity-null": Design(abide, 100, Dissimilarity()),
    "dissimilarity-shared": Design(planting(shared, abide), 25, Dissimilarity()),
    "aside-null": Design(abide, 100, options=SET_ASIDE),
    "aside-shared": Design(planting(shared, abide), 50, options=SET_ASIDE),
    "aside-private": Design(planting(private, abide), 50, options=SET_ASIDE),
}


def analyse(frame, design, context):
    with warnings.catch_warnings(action="ignore", category=neuroharm.errors.NeuroharmWarning):
        study = usable(neuroharm.load(frame))
        return heterogeneity(study, design.model(), design.metric, design.options, context).tables


def outcomes(design, count, resamples=199):
    """A row for each group of each study, at the chosen setting."""
    rows = []
    for seed in range(count):
        tables = analyse(design.draw(np.random.default_rng([0, seed])), design, Context(seed, resamples))
        values, tests, z = (tables[f"heterogeneity{end}"].frame for end in ("", "_tests", "_z"))
        first = values.drop_duplicates("group").set_index("group")
        tested = tests.drop_duplicates("group").set_index("group").filter(["effect", "p_without_quality"])
        first = first.join(
            [tested, z.set_index("group")[["mean_z"]].assign(shifted=is_shifted(z).to_numpy())]
        )
        least_p = tests.groupby("group")["p_adjusted"].min()
        rows.append(first.assign(gap=first["value"] - first["value"].iloc[0], least_p=least_p))
    return pd.concat(rows).reset_index()


def summarize(name, rows):
    for group, own in rows.groupby("group", sort=False):
        # A patient whose site has too few controls is left out, so n varies a little, and the truth with it.
        design = np.column_stack([np.ones(len(own)), own["n"] - own["n"].mean()])
        truth = design @ np.linalg.lstsq(design, own["value"])[0]
        covered = np.mean((own["ci_low"] <= truth) & (truth <= own["ci_high"]))
        widths = (own["ci_high"] - own["ci_low"]).mean() / np.std(own["value"] - truth) / 2
        parts = [f"value {own['value'].mean():.3g}", f"covered {covered:.1%} at ±{widths:.1f} SD"]
        if own["p_value"].notna().any():
            found = own["p_value"] <= 0.05
            less, more = (np.mean(found & (own["effect"] * sign > 0)) for sign in (-1, 1))
            parts += [
                f"p <= 0.05 in {found.mean():.1%} (less {less:.1%}, more {more:.1%})",
                f"any adjusted p {np.mean(own['least_p'] <= 0.05):.1%}",
                f"values point the other way in {np.sum(found & (own['gap'] * own['effect'] <= 0))}",
                f"mean z {own['mean_z'].mean():.2f}",
                f"called shifted in {own['shifted'].mean():.1%}",
            ]
        if "p_without_quality" in own and own["p_value"].notna().any():
            parts.append(
                f"without quality {np.mean(own['p_without_quality'].fillna(own['p_value']) <= 0.05):.1%}"
            )
        print(f"{name}, {len(own)} studies, {group}: {'; '.join(parts)}", flush=True)


def p_by_seed(design, seeds=10):
    """ABIDE's real groups."""
    runs = (analyse(table("abide1"), design, Context(seed, 999)) for seed in range(seeds))
    return np.array([tables["heterogeneity"].frame["p_value"][1] for tables in runs])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=[""])
    parser.add_argument("--studies", type=int)
    parser.add_argument("--resamples", type=int, default=199)
    parser.add_argument("--chosen-setting", action="store_true")
    arguments = parser.parse_args()
    designs = {**DESIGNS, "seeds": DESIGNS["null-abide"]}
    for name in (name for wanted in arguments.designs for name in designs if name.startswith(wanted)):
        design = designs[name]
        if arguments.chosen_setting and design.metric is ENDEVS:
            design = design._replace(metric=CHOSEN_SETTING)
        if name == "seeds":
            p = p_by_seed(design)
            print(f"seeds: p from {p.min():.3f} to {p.max():.3f} (target: within 0.1)", flush=True)
        else:
            summarize(name, outcomes(design, arguments.studies or design.studies, arguments.resamples))
