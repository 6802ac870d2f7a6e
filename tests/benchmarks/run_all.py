"""Times every feature through the API and the command, beside its peer, and rewrites the manual's table.

Name features to time only those; then nothing is written.
"""

import harness  # isort: skip

import os
import platform
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.errors import NeuroharmWarning
from neuroharm.simulate import Cohort, Disease, simulate_frame

# Scans and sites. Every study has 100 regions, and a quarter of its people are patients.
SIZES = [(100, 2), (1_000, 20), (10_000, 40)]
PAGE = harness.ROOT / "docs" / "benchmarks.md"
AREAS = ("readers", "harmonization", "classification", "normative", "heterogeneity", "report")


class Feature(NamedTuple):
    prepare: Callable
    """From the folder of inputs to the call that is timed."""
    arguments: str
    """Of the command, run in that folder."""
    most_scans: int = SIZES[-1][0]


def table(folder):
    return pd.read_csv(folder / "study.tsv", sep="\t")


def on_study(work):
    def prepare(folder):
        # As the peers get it: age, sex and site.
        study = neuroharm.load(table(folder), covariates=["age", "sex"])
        return lambda: work(study)

    return prepare


def harmonizer(name, arguments="", **options):
    def work(study):
        # The peers fit on everyone.
        everyone = study.with_groups(["control"] * len(study))
        return neuroharm.create(name, **options).fit(everyone).transform(everyone)

    return Feature(
        on_study(work), f"study.tsv out group --analysis harmonize --harmonizer {name} {arguments}"
    )


def classifier(name):
    def prepare(folder):
        features, labels, groups = import_module("speed_classification").standardized(
            neuroharm.load(table(folder))
        )
        model = neuroharm.create(name)
        return lambda: model.fit_grid(model.settings(), features, labels > 0, groups, features[:1])

    return Feature(prepare, f"study.tsv out group --analysis classify --classifier {name} --resamples 19")


def normative(name, **limit):
    arguments = f"study.tsv out group --analysis normative --normative-model {name} --resamples 0"
    return Feature(on_study(lambda study: neuroharm.create(name).fit(study)), arguments, **limit)


def endevs(folder):
    speed = import_module("speed_heterogeneity")
    z, subsets = speed.z_and_subsets(neuroharm.load(table(folder)), 400)
    return lambda: speed.ours(z, subsets)


def brain_map(folder):
    from neuroharm.plotting.matplotlib_figure import to_svg

    values = neuroharm.load(table(folder)).region_table().mean()
    return lambda: to_svg(neuroharm.plotting.plot_brain(values))


def run(folder, source="study.tsv", level="group", **options):
    return lambda: neuroharm.run(folder / source, folder / "api", level, nprocs=1, **options)


def participants(folder):
    return run(folder, level="participant", model=folder / "saved" / "group" / "normative_model.npz")


FEATURES = {
    "read stats files": Feature(
        lambda folder: lambda: neuroharm.load(folder / "bids"), "bids out group --dry-run"
    ),
    "read a table": Feature(
        lambda folder: lambda: neuroharm.load(folder / "study.tsv"), "study.tsv out group --dry-run"
    ),
    "compare": Feature(
        on_study(lambda study: neuroharm.analyse(study, "compare")), "study.tsv out group --analysis compare"
    ),
    "partial-pooling": harmonizer("partial-pooling"),
    "sequential": harmonizer("sequential"),
    "combat": harmonizer("combat"),
    "combat with smooth age": harmonizer("combat", "--set combat.smooth_age=true", smooth_age=True),
    "gp as harmonizer": harmonizer("gp"),
    "group-sparse": classifier("group-sparse"),
    "logistic": classifier("logistic"),
    "svm": classifier("svm"),
    "gp": normative("gp"),
    "gp-exact": normative("gp-exact", most_scans=100),
    "cvae": normative("cvae"),
    "endevs": Feature(endevs, "study.tsv out group --analysis normative"),
    "brain map": Feature(brain_map, "--rebuild-report saved"),
    "participant pages": Feature(
        participants, "study.tsv out participant --model saved/group/normative_model.npz", most_scans=100
    ),
    "whole run": Feature(run, "study.tsv out group"),
}


def write_inputs(folder, n_scans, n_sites):
    disease, per_site = Disease("patient", {"Hippocampus": -0.5}), n_scans // n_sites
    cohorts = [
        Cohort(f"site{index}", n, ill)
        for index in range(n_sites)
        for n, ill in [(per_site - per_site // 4, None), (per_site // 4, disease)]
    ]
    frame = simulate_frame(cohorts, seed=n_scans).round(1)
    frame.to_csv(folder / "study.tsv", sep="\t", index=False)
    import_module("speed_readers").subject_folders(frame, folder / "bids")
    neuroharm.run(folder / "study.tsv", folder / "saved", resamples=19, no_report=True, nprocs=1)
    return frame


def time_api(name, folder):
    """In a process of its own, so that its peak memory is this feature's. Quick calls are timed warm."""
    work = FEATURES[name].prepare(folder)
    seconds, _ = harness.best_time(work, 1)
    if seconds < 8:
        seconds, _ = harness.best_time(work, 5 if seconds < 0.5 else 1)
    (folder / "seconds").write_text(str(seconds))


def row(name, frame, folder, peers):
    _, api_peak = harness.run_measured(sys.executable, Path(__file__).resolve(), "--api", name, folder)
    api = float((folder / "seconds").read_text())
    arguments = FEATURES[name].arguments.split()
    draws = "--rebuild-report" in arguments or "participant" in arguments or name == "whole run"
    command, command_peak = harness.run_command(*arguments, *([] if draws else ["--no-report"]))
    peer_name, time_peer = peers.get(name, ("", None))
    peer = time_peer(frame) if time_peer else None
    beside = [peer_name, figure(peer), figure(peer / api)] if peer else ["", "", ""]
    cells = [
        name,
        f"{len(frame):,}",
        figure(api),
        f"{api_peak:.2f}",
        *beside,
        figure(command),
        f"{command_peak:.2f}",
    ]
    return f"| {' | '.join(cells)} |"


def figure(number):
    return (
        f"{number:,.0f}"
        if number >= 100
        else np.format_float_positional(number, 2, fractional=False, trim="-")
    )


def main(names):
    peers = {name: peer for area in AREAS for name, *peer in import_module(f"speed_{area}").cases()}
    rows = {name: [] for name in names or FEATURES}
    for n_scans, n_sites in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            frame = write_inputs(Path(folder), n_scans, n_sites)
            for name in rows:
                if n_scans <= FEATURES[name].most_scans:
                    rows[name].append(row(name, frame, Path(folder), peers))
                    print(rows[name][-1], flush=True)
            os.chdir(harness.ROOT)
    if not names:
        header = "| Feature | Scans | API, s | GB | Peer | Peer, s | Times as fast | Command, s | GB |"
        lines = [
            header,
            "|---|--:|--:|--:|---|--:|--:|--:|--:|",
            *(line for own in rows.values() for line in own),
        ]
        text = "\n".join(
            [f"Python {platform.python_version()} on {platform.machine()} {platform.system()}.", "", *lines]
        )
        marked = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)
        PAGE.write_text(marked.sub(lambda _: f"{text}\n\n", PAGE.read_text()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", NeuroharmWarning)
    if sys.argv[1:2] == ["--api"]:
        time_api(sys.argv[2], Path(sys.argv[3]))
    else:
        main(sys.argv[1:])
