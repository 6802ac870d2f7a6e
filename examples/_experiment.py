"""What the three experiments of Nunes et al. (2020) share: their options, and how they draw and save."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"


def parser(description, data=None):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("output", type=Path, help="folder for the figures and tables")
    options.add_argument("--full", action="store_true", help="use the paper's full settings")
    options.add_argument("--seed", type=int, default=0)
    if data:
        options.add_argument(
            "--data", type=Path, help=f"a folder with {data}; without it they are downloaded"
        )
    return options


def ribbon(axes, table, x, colour, label=None):
    """A line through ``value``, in a band from ``ci_low`` to ``ci_high``."""
    table = table.sort_values(x)
    axes.plot(table[x], table["value"], color=colour, label=label)
    axes.fill_between(table[x], table["ci_low"], table["ci_high"], color=colour, alpha=0.2, linewidth=0)


def save(output, name, figure=None, table=None):
    output.mkdir(parents=True, exist_ok=True)
    if figure is not None:
        figure.savefig(output / f"{name}.png", dpi=120)
        plt.close(figure)
    if table is not None:
        table.to_csv(output / f"{name}.tsv", sep="\t", index=False, na_rep="n/a")
