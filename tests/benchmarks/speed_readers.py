"""Reading speed: subject folders against a loop of pandas.read_csv, and DataFrames, tables and the audit."""

import harness  # noqa: I001

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import neuroharm
from neuroharm.readers.audit import audit, usable
from neuroharm.simulate import Cohort, simulate_frame, write_bids

# Real stats files have some twenty totals and fifty more header lines than simulated ones.
REAL_HEADER = "".join(
    [f"# Measure Total{n}, Total{n}Vol, A total that a real file reports, 1000.5, mm^3\n" for n in range(18)]
    + [f"# TableCol {n} FieldName of a column, as a real file describes it\n" for n in range(55)]
)


def seconds(work, repeats=3):
    """The least CPU time, system calls included."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def subject_folders(frame, folder):
    files = sorted(write_bids(frame, folder).rglob("*.stats"))
    for path in files:
        path.write_text(REAL_HEADER + path.read_text())
    return files


def pandas_loop(files):
    return [pd.read_csv(path, sep=r"\s+", comment="#", header=None) for path in files]


def cases():
    def peer(frame):
        with tempfile.TemporaryDirectory() as folder:
            files = subject_folders(frame, folder)
            return harness.best_time(lambda: pandas_loop(files), repeats=1)[0]

    return [("read stats files", "pandas.read_csv loop", peer)]


def time_folders(n):
    with tempfile.TemporaryDirectory() as folder:
        files = subject_folders(simulate_frame([Cohort("site", n)]), folder)
        assert neuroharm.load(folder).values.shape == (n, 100)
        ours, peer = seconds(lambda: neuroharm.load(folder)), seconds(lambda: pandas_loop(files), repeats=1)
    print(
        f"{n} subject folders: {ours:.2f} s; pandas loop {peer:.2f} s; {peer / ours:.1f}x (target 5x at 5000)"
    )
    return ours


def time_tables(frame, folder):
    path = folder / "table.tsv"
    blanks = np.random.default_rng(0).random(frame.shape) < 0.01 * (np.arange(frame.shape[1]) > 5)
    kinds = {"one decimal": frame.round(1), "every digit": frame, "1% blank": frame.round(1).mask(blanks)}
    for kind, table in kinds.items():
        table.to_csv(path, sep="\t", index=False)
        ours, peer = (
            seconds(work, 7) for work in (lambda: neuroharm.load(path), lambda: pd.read_csv(path, sep="\t"))
        )
        print(f"TSV of 10000 x 200, {kind}: {ours:.3f} s, {ours / peer:.2f}x pandas.read_csv (target 2x)")
    path = folder / "wide.csv"
    wide = pd.DataFrame(np.random.default_rng(0).random((20, 100_000)).round(3)).add_prefix("roi_")
    wide.to_csv(path, index=False)
    print(f"CSV of 20 x 100000: {seconds(lambda: neuroharm.load(path), repeats=1):.1f} s")


def main():
    few, many = time_folders(500), time_folders(5000)
    print(f"Ten times the folders take {many / few:.1f} times as long (linear: 10)")
    frame = simulate_frame([Cohort(f"site{site}", 500) for site in range(80)], regions=200)
    for rows in (100, 40_000):
        print(f"DataFrame of {rows} x 200: {1000 * seconds(lambda n=rows: neuroharm.load(frame[:n])):.0f} ms")
    study = neuroharm.load(frame)
    print(f"usable and audit, 40000 x 200: {seconds(lambda: audit(usable(study)), repeats=1):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        time_tables(frame[:10_000], Path(folder))


if __name__ == "__main__":
    main()
