"""Time for participant pages beside release 0.1.0's, and for the group report with all its imports.

Each version runs as a command, and scores with a model that it fitted to the same table. The time for each
further person counts all their work: reading, scoring, tables, map and page.
"""

import harness

# isort: split
import argparse
import io
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from neuroharm.plotting import brain_image
from neuroharm.regions.geometry import surfaces

TABLES = ("abide1", "fcon1000")
VERSIONS = {"release": harness.release_command, "ours": harness.run_command}


def nilearn_map(frame):
    """Seconds for nilearn to draw the same four surface views and one row of slices."""
    from matplotlib import pyplot
    from nilearn import plotting

    image = brain_image(frame.filter(regex="^(Left|Right)-").mean())

    def draw():
        figure = pyplot.figure()
        for index, side in enumerate(("left", "left", "right", "right")):
            mesh, labels = surfaces.mesh(side), surfaces.vertex_labels("desikan", side)
            axes = figure.add_subplot(2, 4, index + 1, projection="3d")
            view = ("lateral", "medial")[index % 2]
            plotting.plot_surf((mesh.inflated, mesh.faces), np.sin(labels), hemi=side, view=view, axes=axes)
        plotting.plot_stat_map(image, display_mode="z", cut_coords=6, axes=figure.add_subplot(2, 1, 2))
        figure.savefig(io.BytesIO(), format="png", dpi=200)
        pyplot.close(figure)

    return harness.best_time(draw, repeats=2)[0]


def cases():
    return [("brain map", "nilearn plot_surf and plot_stat_map", nilearn_map)]


def seconds(options, command, *arguments):
    """The least of a few runs, each into a new folder, which ``None`` stands for."""
    times = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as output:
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            wall, _ = command(*(output if word is None else word for word in arguments))
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        times.append(cpu if options.cpu else wall)
    return min(times)


def pages(options, command, frame, folder, *flags):
    """Seconds for one person alone, and for each further one."""
    people, times = frame["participant_id"].unique()[: options.people], []
    for chosen in (people[:1], people):
        frame[frame["participant_id"].isin(chosen)].to_csv(folder / "people.tsv", sep="\t", index=False)
        times.append(seconds(options, command, folder / "people.tsv", None, "participant", *flags))
    return times[0], (times[1] - times[0]) / (len(people) - 1)


def fitted(command, table, output, *analyses):
    command(table, output, "group", "--analysis", "normative", *analyses, "--resamples", 0, "--no-report")
    return "--model", output / "group/normative_model.npz"


def table_of(name):
    path = harness.data_folder() / f"tidy/{name}.tsv"
    return path, pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


def against_the_release(options, folder, name):
    (table, frame), times = table_of(name), {}
    frame = frame.sample(options.people, random_state=0)
    for version, command in VERSIONS.items():
        model = fitted(command, table, folder / name / version)
        times[version] = pages(options, command, frame, folder, *model)
    for index, (what, target) in enumerate((("one page, with start-up", 2), ("each further person", 4))):
        theirs, ours = (times[version][index] for version in VERSIONS)
        print(
            f"{name}, {what}: {ours:.3f} s; release {theirs:.3f} s; "
            f"{theirs / ours:.1f} times (target: {target})"
        )


def new_pages(options, folder):
    """The release has neither the lifespan norms nor a page of visits."""
    table, frame = table_of("qtim")
    frame = frame[frame["eTIV"] != "n/a"]
    first, repeated = (
        frame.drop_duplicates("participant_id"),
        frame[frame.duplicated("participant_id", False)],
    )
    model = fitted(harness.run_command, table, folder / "qtim", "change")
    for what, scans, flags in (("lifespan", first, ("--model", "lifespan")), ("two visits", repeated, model)):
        alone, further = pages(options, harness.run_command, scans, folder, *flags)
        print(f"qtim, {what}: {alone:.2f} s for one person, and {further:.3f} s for each further one")


def group(options, folder):
    table, _ = table_of("abide1")
    times = {}
    for version, command in VERSIONS.items():
        command(table, folder / version, "group", "--resamples", 19, "--no-report")
        times[version] = seconds(options, command, "--rebuild-report", folder / version)
    size = (folder / "ours/report.html").stat().st_size / 1e6
    print(
        f"abide1, --rebuild-report: {times['ours']:.2f} s and {size:.1f} MB; release {times['release']:.2f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="give CPU time, for a machine that is busy")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in TABLES:
            against_the_release(options, Path(scratch), name)
        new_pages(options, Path(scratch))
        group(options, Path(scratch))
