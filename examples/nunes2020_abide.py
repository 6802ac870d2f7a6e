"""The ABIDE experiment of Nunes et al. (2020), Fig. 5 and Table 1, beside the comparison at equal N.

The paper's recipe runs on 199 controls and 199 people with autism, drawn from those whose site, sex,
handedness and age are known. By default it uses the fast Gaussian process; --full uses an exact one, and
1,000 bootstrap samples.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _experiment import BLUE, RED, parser, ribbon, save

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, heterogeneity
from neuroharm.execution import Context

COVARIATES = ["age", "sex", "handedness"]
MEASURES = ("volume", "thickness", "area")
PER_GROUP = 199
COLOURS = {"control": BLUE, "autism": RED}
TAILS = {"abs": "Largest |z|", "low": "Lowest z", "high": "Highest z"}
# At c = 0.01, as printed in the paper's text.
PUBLISHED = {
    ("abs", "control"): "46.4 [44.4, 48.4]",
    ("abs", "autism"): "41.1 [38.8, 43.4]",
    ("high", "control"): "46.8 [43.6, 49.4]",
    ("high", "autism"): "39.9 [37.8, 42.1]",
    ("low", "control"): "43.9 [40.8, 46.0]",
    ("low", "autism"): "41.7 [38.0, 44.2]",
}


def read(folder):
    """``neuroharm.load`` gives each region one measure, so each measure is read by itself."""
    frame = neuroharm.datasets.abide1(folder, MEASURES).dropna(subset=COVARIATES)
    studies = [neuroharm.load(frame, covariates=COVARIATES, measure=measure) for measure in MEASURES]
    values, regions = np.hstack([s.values for s in studies]), [r for s in studies for r in s.regions]
    return neuroharm.Study.build(
        values, regions, studies[0].scan_table(covariates=True), covariates=COVARIATES
    )


def drawn(study, rng):
    rows = [rng.permutation(np.flatnonzero(study.group.is_in(group)))[:PER_GROUP] for group in COLOURS]
    return study.take(np.concatenate(rows))


def figure5(values, curves):
    figure, (top, bottom) = plt.subplots(2, 3, figsize=(11, 6.5), sharey="row", layout="constrained")
    for by_threshold, by_size, (tail, title) in zip(top, bottom, TAILS.items(), strict=True):
        for group, colour in COLOURS.items():
            chosen = f"tail == '{tail}' and group == '{group}'"
            ribbon(by_threshold, values.query(chosen), "c", colour, group)
            ribbon(by_size, curves.query(chosen), "n", colour)
        by_threshold.set(title=title, xlabel="Threshold c")
        by_size.set_xlabel("Sample size, at c = 0.01")
    top[0].legend(frameon=False)
    figure.supylabel("ENDevs")
    return figure


def summary(values):
    rows = values.query("c == 0.01").set_index(["tail", "group"])
    return rows.apply("{0.value:.1f} [{0.ci_low:.1f}, {0.ci_high:.1f}]".format, axis=1), rows


def main():
    arguments = parser(__doc__, data="ABIDE's phenotypes and FreeSurfer tables")
    arguments.add_argument(
        "--shuffles", type=int, default=0, help="also run the recipe on this many random labellings"
    )
    options = arguments.parse_args()
    everyone = read(options.data)
    rng = np.random.default_rng(options.seed)
    model = neuroharm.create("gp-exact" if options.full else "gp")
    metric, context = neuroharm.create("endevs", c=0.01, q=1), Context(options.seed)

    recipe = Options("paper", draws=1000 if options.full else 200)
    paper = heterogeneity(drawn(everyone, rng), model, metric, recipe, context)
    equal = heterogeneity(everyone, model, metric, Options(), context)
    for name, result in {"": paper, "_equal_n": equal}.items():
        values, curves = (result.tables[table].frame for table in ("heterogeneity", "heterogeneity_curves"))
        save(options.output, f"fig5{name}", figure5(values, curves))
        save(options.output, f"table1{name}", table=values)
        print(result.methods[-1].text, *result.notes, sep="\n", end="\n\n")

    (ours, _), (at_equal_n, rows) = (
        summary(result.tables["heterogeneity"].frame) for result in (paper, equal)
    )
    columns = {"published": pd.Series(PUBLISHED), "paper's recipe": ours, "equal N": at_equal_n}
    print(pd.DataFrame({**columns, "n": rows["n"], "p": rows["p_value"]}).to_string(na_rep=""))

    gaps = []
    for _ in range(options.shuffles):
        shuffled = drawn(everyone.with_groups(rng.permutation(everyone.group.labels)), rng)
        values = (
            heterogeneity(shuffled, model, metric, recipe, context).tables["heterogeneity"].frame["value"]
        )
        gaps.append(values[0] - values[1])
    if gaps:
        print(f"With random labels, controls score {np.mean(gaps):.1f} higher (SD {np.std(gaps):.1f}).")


if __name__ == "__main__":
    main()
