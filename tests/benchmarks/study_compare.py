"""The comparison on real rows: agreement with statsmodels and metafor, null studies, and coverage.

python tests/benchmarks/study_compare.py [STUDIES]. The check against metafor needs it in Rscript.
"""

import harness

# isort: split
import io
import shutil
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.interpolate import CubicSpline

import neuroharm
from neuroharm.plugin import Inputs

METAFOR = (
    'suppressMessages(library(metafor)); x <- na.omit(read.delim(commandArgs(TRUE)[1], na.strings = "n/a")); '
    'for (r in unique(x$region)) { f <- rma(d, sei = se, data = x[x$region == r, ], method = "REML", '
    "control = list(threshold = 1e-10, maxiter = 5000, stepadj = 0.5)); "
    'writeLines(paste(r, sprintf("%.10f %.10f %.10f", f$beta, f$tau2, f$I2))) }'
)


def compare(study, **options):
    return {
        name: table.frame
        for name, table in neuroharm.create("compare", **options).run(Inputs(study)).tables.items()
    }


def outside_design(people, *terms):
    """Site, sex, a natural spline in age and the larger sites' age slopes, built apart from neuroharm."""
    knots = np.quantile(people["age"].unique(), np.linspace(0, 1, 4))
    sites = pd.get_dummies(people["site"], dtype=float)
    slopes = sites.loc[:, sites.sum() >= 10].mul(people["age"] - people["age"].mean(), axis=0)
    curve = CubicSpline(knots, np.eye(4)[:, 1:], bc_type="natural")(people["age"])
    return np.column_stack([sites, slopes, curve, people["sex"] == "M", *terms]).astype(float)


def agreement():
    codes = {"group": {1: "autism", 2: "control"}, "sex": {1: "M", 2: "F"}}
    study = neuroharm.load(
        harness.data_folder() / "studies/abide1", recode=codes, measure="all", covariates=["age", "sex"]
    )
    tables, frame = compare(study, associate=["FIQ"]), study.to_frame().assign(iq=study.numbers("FIQ"))
    differences = tables["differences"].set_index("region")
    related = tables["associations"].query("group == 'all'").set_index("region")
    sites = tables["differences_sites"].set_index(["region", "site"])
    tested = frame.dropna(subset="iq")
    designs = (
        outside_design(frame, frame["group"] == "autism"),
        outside_design(tested, tested["group"] == "autism", tested["iq"]),
    )
    gaps = []
    for region, row in differences.iterrows():
        fit, other = (
            sm.OLS(p[region].to_numpy(), x, missing="drop").fit()
            for p, x in zip((frame, tested), designs, strict=True)
        )
        d, t = fit.params[-1] / np.sqrt(fit.scale), other.tvalues[-1]
        se = np.sqrt(fit.HC3_se[-1] ** 2 / fit.scale + d**2 / (2 * fit.df_resid))
        worst = 0
        for site, own in frame.dropna(subset=region).groupby("site"):
            ill = own["group"] == "autism"
            one = sm.OLS(
                own[region].to_numpy(),
                np.column_stack([np.ones(len(own)), own["age"], own["sex"] == "M", ill]),
            ).fit()
            expected = one.tvalues[-1] * len(own) / np.sqrt(ill.sum() * (~ill).sum() * one.df_resid)
            worst = max(worst, abs(sites.loc[(region, site), "d"] - expected))
        gaps.append(
            [row.d - d, row.se - se, related.loc[region, "r"] - t / np.sqrt(t**2 + other.df_resid), worst]
        )
    print(
        f"Largest gap from statsmodels in {len(gaps)} regions: d, se, r, a site's d", np.abs(gaps).max(axis=0)
    )
    if not shutil.which("Rscript"):
        return print("metafor skipped: there is no Rscript.")
    with tempfile.NamedTemporaryFile(suffix=".tsv") as file:
        tables["differences_sites"].to_csv(file.name, sep="\t", index=False, na_rep="n/a")
        text = subprocess.run(
            ["Rscript", "-e", METAFOR, file.name],
            capture_output=True,
            text=True,
            check=True,
        ).stdout
    outside = pd.read_csv(io.StringIO(text), sep=r"\s+", names=["meta_d", "tau2", "i2"], index_col=0)
    return print("Largest gap from metafor:", (differences[outside.columns] - outside).abs().max().to_dict())


def confounded(controls, rng, n=240):
    """Healthy people of six sites. Being "ill" goes with site and age, and three sites are twice as noisy."""
    sites = rng.choice(
        controls.site.present,
        6,
        replace=False,
        p=(p := controls.site.counts[controls.site.counts > 0]) / p.sum(),
    )
    rows = np.flatnonzero(controls.site.is_in(*sites))
    study = controls.take(rng.permutation(rows)[:n])
    is_high, age = study.site.is_in(*sites[:3]), pd.Series(study.numbers("age"))
    older = age.groupby(study.site.codes).rank(pct=True).to_numpy() - 0.5
    is_ill = rng.random(len(study)) < 1 / (1 + np.exp(-np.where(is_high, 1.4, -1.4) - 2.5 * older))
    values = pd.DataFrame(study.values)
    deviations = (values - values.groupby(study.site.codes).transform("mean")).to_numpy()
    score = (is_ill + is_high + age / age.std()).to_numpy() + rng.normal(size=len(study)) * (1 + is_high)
    study = study.with_values(study.values + deviations * is_high[:, None]).with_columns(score=score)
    return study.with_groups(np.where(is_ill, "ill", "control"))


def nulls_and_coverage(name, n_studies):
    controls = neuroharm.load(harness.data_folder() / "tidy" / f"{name}.tsv").controls()
    discoveries, covered = [], []
    for seed in range(n_studies):
        study = confounded(controls, np.random.default_rng(seed))
        tables = compare(study, associate=["score"], interactions=["age", "sex"])
        measure = tables["differences"].set_index("region")["measure"]
        first = measure.index[measure == measure.iloc[0]]
        samples = {
            "differences": tables["differences"],
            "meta-analysis": tables["differences"].assign(q_value=lambda rows: rows["meta_q_value"]),
            **{f"association in {group}": rows for group, rows in tables["associations"].groupby("group")},
            **{f"interaction with {by}": rows for by, rows in tables["interactions"].groupby("variable")},
        }
        discoveries.append(
            {
                key: (rows.loc[rows["region"].isin(first), "q_value"] <= 0.05).any()
                for key, rows in samples.items()
            }
        )
        covered.append(coverage(study, tables["differences"], np.random.default_rng([seed, 1])))
    print(f"{name}: share of {n_studies} null studies with a discovery in {measure.iloc[0]}")
    print(pd.DataFrame(discoveries).mean().round(3).to_string())
    print("Coverage of the planted effects:", pd.DataFrame(covered).mean().round(3).to_dict())


def coverage(study, null, rng):
    """Half an SD for the group, a partial r of 0.3, and 0.4 SD more in men, each planted alone."""
    sd = (null["difference"] / null["d"]).to_numpy()
    is_ill, noise = ~study.is_control, rng.normal(size=len(study))
    slope = 0.3 / np.sqrt(1 - 0.3**2)
    plans = {
        "d": ("differences", "d", 0.5, 0.5 * is_ill, {}),
        "r": ("associations", "r", 0.3, slope * noise, {"associate": ["score"]}),
        "interaction": (
            "interactions",
            "d",
            0.4,
            0.4 * is_ill * study.factor("sex").is_in("M"),
            {"interactions": ["sex"]},
        ),
    }
    shares = {}
    for key, (table, column, truth, shift, options) in plans.items():
        planted = study.with_values(study.values + np.outer(shift, sd)).with_columns(score=noise)
        rows = compare(planted, **options)[table].head(len(sd)).dropna(subset=column)
        shares[key] = ((rows["ci_low"] <= truth) & (truth <= rows["ci_high"])).mean()
    return shares


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    agreement()
    for table in ("abide1", "fcon1000"):
        nulls_and_coverage(table, int(sys.argv[1]) if len(sys.argv) > 1 else 400)
