"""The synthetic experiment of Nunes et al. (2020), Figs 1 to 3.

An affected group whose covariates are shifted deviates in fewer ways than an unaffected one. The generator is
not the paper's own: here each of 30 features is a smooth, non-linear function of 5 Gaussian covariates.
--full uses an exact Gaussian process and 1,000 bootstrap samples.
"""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _experiment import BLUE, GREEN, RED, parser, ribbon, save

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, compare_zscores
from neuroharm.execution import Context
from neuroharm_plugins.endevs import deviation_patterns, endevs

N, NOISE = 50, 0.15
COVARIATES = [f"x{index}" for index in range(1, 6)]
FEATURES = np.arange(1, 31)
AFFECTED_SHIFT = np.array([3.0, -3.0, 2.0, 0.0, 0.0])
COLOURS = {"unaffected": BLUE, "affected": RED, "pooled": GREEN}
THRESHOLDS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
SHOWN = (0.01, 0.1, 0.3, 1.0)


def cohort(groups, rng):
    """Each covariate raises one wave along the features, through a curve that bends."""
    group = np.repeat(groups, N)
    x = rng.standard_normal((len(group), 5)) + np.outer(group == "affected", AFFECTED_SHIFT)
    waves = np.sin(np.outer(np.arange(1, 6), FEATURES) * np.pi / 30 + np.arange(5)[:, None])
    y = (np.tanh(x) + 0.15 * x**2) @ waves / 2 + rng.normal(0, NOISE, (len(group), len(FEATURES)))
    scans = pd.DataFrame(x, columns=COVARIATES).assign(group=group)
    names = [f"feature{number:02}" for number in FEATURES]
    return neuroharm.Study.build(y, names, scans, covariates=COVARIATES, control_labels=["unaffected"])


def draw_profiles(axes, study, values, title):
    for profile, group in zip(values, study.group.labels, strict=True):
        axes.plot(FEATURES, profile, color=COLOURS[group], alpha=0.3, linewidth=0.8)
    axes.set(title=title, xlabel="Feature")


def figure1(normative, new, model):
    figure, panels = plt.subplot_mosaic("AABBCCDDEE;FFFFFGGGGG", figsize=(11, 6), layout="constrained")
    for letter, name in zip("ABCDE", COVARIATES, strict=True):
        panels[letter].hist(normative.numbers(name), bins=12, color=BLUE)
        panels[letter].set(title=letter, xlabel=name)
    draw_profiles(panels["F"], normative, normative.values, "F  Normative cohort")
    low, mean, high = (model.values_at(new, z).to_numpy() for z in (-1.96, 0.0, 1.96))
    for person in range(len(new)):
        (line,) = panels["G"].plot(FEATURES, mean[person])
        panels["G"].fill_between(FEATURES, low[person], high[person], color=line.get_color(), alpha=0.15)
        panels["G"].plot(FEATURES, new.values[person], ".", color=line.get_color())
    panels["G"].set(title="G  Six new people, and their 95% predictions", xlabel="Feature")
    return figure


def figure2(clinical, model, z):
    figure, panels = plt.subplots(2, 2, figsize=(10, 6), layout="constrained")
    covariates, measured, predicted, deviance = panels.flat
    x = np.column_stack([clinical.numbers(name) for name in COVARIATES])
    for offset, group in ((-0.1, "unaffected"), (0.1, "affected")):
        place = np.tile(np.arange(1, 6) + offset, N)
        covariates.scatter(place, x[clinical.group.is_in(group)], s=6, color=COLOURS[group], label=group)
    covariates.set(title="A  Covariates", xlabel="Covariate")
    covariates.legend(frameon=False)
    draw_profiles(measured, clinical, clinical.values, "B  Features")
    draw_profiles(predicted, clinical, model.unstandardize(clinical, np.zeros(z.shape)), "C  Predictions")
    draw_profiles(deviance, clinical, z, "D  Standardized deviance")
    return figure


def bootstrap(z, draws, rng):
    """Means and 95% intervals of γ, α and β at each threshold."""
    rows = []
    for c in THRESHOLDS:
        samples = [endevs(z[rng.integers(len(z), size=len(z))], c) for _ in range(draws)]
        for part in ("gamma", "alpha", "beta"):
            values = [getattr(sample, part) for sample in samples]
            rows.append((c, part, np.mean(values), *np.quantile(values, [0.025, 0.975])))
    return pd.DataFrame(rows, columns=["c", "part", "value", "ci_low", "ci_high"])


def figure3(groups, table):
    figure = plt.figure(figsize=(11, 9), layout="constrained")
    top, middle, bottom = figure.subfigures(3, height_ratios=[2, 1, 1.5])
    top.suptitle("A  Each person's distribution over deviant features")
    for row, group in zip(
        top.subplots(2, 4, sharex=True, sharey=True), ("unaffected", "affected"), strict=True
    ):
        row[0].set_ylabel(f"Person, {group}")
        for axes, c in zip(row, SHOWN, strict=True):
            axes.imshow(deviation_patterns(groups[group], c), aspect="auto", extent=(0.5, 30.5, N, 0))
            axes.set_title(f"c = {c:g}", fontsize="medium")
    middle.suptitle("B  Pooled distribution")
    for axes, c in zip(middle.subplots(1, 4, sharey=True), SHOWN, strict=True):
        axes.bar(FEATURES, endevs(groups["pooled"], c).pooled, color=GREEN)
        axes.set_xlabel(f"Feature, at c = {c:g}")
    titles = {"gamma": "C  γ: features overall", "alpha": "D  α: features per person", "beta": "E  β: ENDevs"}
    for axes, (part, title) in zip(bottom.subplots(1, 3), titles.items(), strict=True):
        for group, rows in table[table["part"] == part].groupby("group"):
            ribbon(axes, rows, "c", COLOURS[group], group)
        axes.set(title=title, xlabel="Threshold c")
    axes.legend(frameon=False)
    return figure


def main():
    options = parser(__doc__).parse_args()
    rng = np.random.default_rng(options.seed)
    normative, new, clinical = (
        cohort(g, rng) for g in (["unaffected"], ["unaffected"], ["unaffected", "affected"])
    )
    model = neuroharm.create("gp-exact" if options.full else "gp").fit(normative)
    # The affected group lies far beyond the normative cohort's covariates, where model.z would give no z.
    z = model.cells(model.standardize, clinical)
    groups = {"unaffected": z[clinical.is_control], "affected": z[~clinical.is_control], "pooled": z}
    draws = 1000 if options.full else 50
    table = pd.concat(bootstrap(rows, draws, rng).assign(group=group) for group, rows in groups.items())
    save(options.output, "fig1", figure1(normative, new.take(slice(6)), model))
    save(options.output, "fig2", figure2(clinical, model, z))
    save(options.output, "fig3", figure3(groups, table), table)

    metric = neuroharm.create("endevs", c=0.01, q=1, thresholds=THRESHOLDS, tails=["abs"])
    # Here the covariates are the disease, so the test must not match people on them.
    compared = compare_zscores(
        replace(clinical, values=z, covariates=()), metric, Options(), Context(options.seed)
    )
    save(options.output, "equal_n", table=compared.tables["heterogeneity"].frame)
    print(compared.tables["heterogeneity"].frame.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
