"""The MNIST experiment of Nunes et al. (2020), Fig. 4: ENDevs peaks at the digit that the model learnt.

By default each digit's convolutional VAE trains briefly on 2,000 images, and 500 other images of every digit
are compared at equal N. --full is the paper's recipe: every image, 10-fold cross-validation of the normative
digit, 200 epochs and the bootstrap. Its 110 fits take many hours on a CPU.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _experiment import parser, ribbon, save
from sklearn.base import clone
from sklearn.model_selection import KFold

import neuroharm
from neuroharm.analyses.heterogeneity.analysis import Options, compare_zscores
from neuroharm.execution import Context
from neuroharm.study import VoxelGrid

THRESHOLDS = (0.01, 0.02, 0.05, 0.1)
TRAINING, COMPARED = 2000, 500


def quick_z(study, model, rng):
    """Every compared image is new to the model. At most a third of a digit's images are compared."""
    by_digit = [rng.permutation(np.flatnonzero(study.group.is_in(digit))) for digit in study.group.present]
    n = min(COMPARED, min(map(len, by_digit)) // 3)
    spare = np.concatenate([rows[n : n + TRAINING] for rows in by_digit])
    compared = study.take(np.concatenate([rows[:n] for rows in by_digit]))
    return compared.with_values(clone(model).fit(study.take(spare)).z(compared))


def paper_z(study, model, rng):
    z = clone(model).fit(study).z(study)
    normative = rng.permutation(np.flatnonzero(study.is_control))
    for training, held_out in KFold(10).split(normative):
        fitted = clone(model).fit(study.take(normative[training]))
        z[normative[held_out]] = fitted.z(study.take(normative[held_out]))
    return study.with_values(z)


def figure4(table):
    digits = table["normative"].unique()
    columns = min(5, len(digits))
    rows = -(-len(digits) // columns)
    figure = plt.figure(figsize=(2.6 * columns + 1.5, 2.8 * rows), layout="constrained")
    for place, digit in enumerate(digits, 1):
        axes = figure.add_subplot(rows, columns, place)
        for colour, (c, part) in zip(
            plt.cm.viridis([0, 0.3, 0.6, 0.85]), table[table["normative"] == digit].groupby("c"), strict=True
        ):
            ribbon(axes, part, "group", colour, f"c = {c:g}")
            axes.axvline(
                part["group"].iloc[part["value"].argmax()], color=colour, linestyle="--", linewidth=1
            )
        axes.set(title=f"Normative digit {digit}", xticks=range(10))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.supxlabel("Clinical digit")
    figure.supylabel("ENDevs")
    return figure


def main():
    arguments = parser(__doc__, data="the images (mnist.npz)")
    arguments.add_argument("--digits", type=int, nargs="+", choices=range(10), default=range(10))
    arguments.add_argument("--epochs", type=int, help="default: 15, or 200 with --full")
    arguments.add_argument("--device", default="cpu")
    options = arguments.parse_args()

    images, labels = neuroharm.datasets.mnist(options.data)
    pixels = neuroharm.Study.build(images.reshape(len(images), -1) / 255, VoxelGrid(np.ones((28, 28), bool)))
    epochs = options.epochs or (200 if options.full else 15)
    size = {} if options.full else {"width": 8, "learning_rate": 3e-3, "samples": 8}
    model = neuroharm.create(
        "cvae", epochs=epochs, patience=epochs, seed=options.seed, device=options.device, **size
    )
    metric = neuroharm.create("endevs", c=0.01, q=1, thresholds=THRESHOLDS, tails=["abs"])
    score, recipe = (paper_z, Options("paper", draws=1000)) if options.full else (quick_z, Options())

    tables = []
    for digit in options.digits:
        z = score(pixels.with_groups(labels, [str(digit)]), model, np.random.default_rng(options.seed))
        result = compare_zscores(z, metric, recipe, Context(options.seed, resamples=0))
        tables.append(result.tables["heterogeneity"].frame.astype({"group": int}).assign(normative=digit))
        print(f"Digit {digit} is done.", flush=True)
    table = pd.concat(tables, ignore_index=True).drop(columns="p_value")
    save(options.output, "fig4", figure4(table), table)

    peaks = table.loc[table.groupby(["normative", "c"])["value"].idxmax()]
    hits = (peaks["group"] == peaks["normative"]).groupby(peaks["c"]).sum()
    for c, count in hits.items():
        print(f"c = {c:g}: ENDevs peaks at the normative digit for {count} of {len(options.digits)} digits")
    print(f"In all: {hits.sum()} of {len(peaks)}")


if __name__ == "__main__":
    main()
