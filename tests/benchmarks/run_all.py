"""Times every feature through the API and the command, beside its peer, and rewrites the manual's table.

Give the start of features' names to time only those; then nothing is written.
"""

import harness  # isort: skip

import os
import platform
import re
import shutil
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
from feature_inputs import SIZES, write_inputs
from features import FEATURES

from neuroharm.errors import NeuroharmWarning

PAGE = harness.ROOT / "docs" / "benchmarks.md"
AREAS = (
    "readers",
    "harmonization",
    "classification",
    "normative",
    "heterogeneity",
    "report",
    "compare",
    "change",
)


def time_api(name, folder):
    """In a process of its own, so that its peak memory is this feature's. Quick calls are timed warm."""
    work = FEATURES[name].prepare(folder)
    seconds, _ = harness.best_time(work, 1)
    if seconds < 4:
        seconds, _ = harness.best_time(work, 5 if seconds < 0.5 else 1)
    (folder / "seconds").write_text(str(seconds))


def row(name, n_scans, frame, folder, peers):
    shutil.rmtree(folder / "out", ignore_errors=True)
    _, api_peak = harness.run_measured(sys.executable, Path(__file__).resolve(), "--api", name, folder)
    api = float((folder / "seconds").read_text())
    feature = FEATURES[name]
    arguments = [
        x
        for word in feature.arguments.split()
        for x in (sorted(Path().glob(word)) if "*" in word else [word])
    ]
    command, command_peak = harness.run_command(*arguments, *["--no-report"] * (not feature.draws))
    peer_name, time_peer = peers.get(name, ("", None))
    peer = time_peer(frame) if time_peer else None
    beside = [peer_name, figure(peer), figure(peer / api)] if peer else ["", "", ""]
    cells = [
        name,
        f"{n_scans:,}",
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
    rows = {name: [] for name in FEATURES if name.startswith(tuple(names) or "")}
    for n_scans, n_sites in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            frame = write_inputs(Path(folder), n_scans, n_sites)
            for name in rows:
                if n_scans <= FEATURES[name].most_scans:
                    rows[name].append(row(name, n_scans, frame, Path(folder), peers))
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
