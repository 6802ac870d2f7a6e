"""Time for the group report, and per person for participant pages, beside nilearn's own plots."""

import harness

# isort: split
import cProfile
import io
import pstats
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import cpu_count

import neuroharm
from neuroharm.execution import Context
from neuroharm.outputs.participant import write_participants
from neuroharm.pipeline.scoring import scored
from neuroharm.plotting import brain_image, plot_brain
from neuroharm.plotting.matplotlib_figure import to_svg
from neuroharm.regions.geometry import surfaces, volumes
from neuroharm.simulate import Cohort, simulate_study

PEOPLE = 100
_REBUILD = """
import sys, time, pathlib
from neuroharm.execution import Context
from neuroharm.outputs.derivatives import read_results
folder = pathlib.Path(sys.argv[1])
results, start = read_results(folder), time.process_time()
from neuroharm.outputs.maps import write_maps
from neuroharm.outputs.report import write_report
write_maps(results, folder)
write_report(results, folder, Context())
print(time.process_time() - start)
"""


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


def participants():
    model = neuroharm.create("gp").fit(simulate_study([Cohort("north", 300)]))
    people = simulate_study([Cohort("north", PEOPLE)], seed=1)

    def write(study, nprocs):
        with tempfile.TemporaryDirectory() as folder:
            write_participants(
                study, scored(study, model, True), Path(folder), Context(nprocs=nprocs), report=True
            )

    start = time.process_time()
    wall, _ = harness.best_time(lambda: write(people, 1), repeats=1)
    cpu = (time.process_time() - start) / PEOPLE
    print(f"{PEOPLE} people, 1 process: {cpu:.3f} CPU-s and {wall / PEOPLE:.3f} s a person, atlases included")
    print(f"  Hemispheres read: {surfaces.mesh.cache_info().misses} (target 2)", end="; ")
    print(f"atlas volumes read: {len({id(volumes.freesurfer_volume(a)) for a in ('aseg', 'desikan')})}")
    wall, _ = harness.best_time(lambda: write(people, cpu_count()), repeats=1)
    print(f"{PEOPLE} people, {cpu_count()} processes: {wall / PEOPLE:.3f} s a person, their start included")

    with cProfile.Profile(time.process_time) as profile:
        write(people.take(slice(10)), 1)
    steps = r"_charts|draw_rows|draw_centiles|to_svg|write_image|_write_table|\(render\)|write_participants"
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(steps)

    frame = people.to_frame()
    values = pd.Series(people.values[0], people.region_names)
    ours, _ = harness.best_time(lambda: to_svg(plot_brain(values)))
    print(f"One brain map: {ours:.2f} s; by nilearn's plots {nilearn_map(frame):.2f} s")


def group():
    with tempfile.TemporaryDirectory() as folder:
        table = harness.data_folder() / "tidy/abide1.tsv"
        neuroharm.run(table, folder, resamples=19, no_report=True)
        cpu = float(subprocess.check_output([sys.executable, "-c", _REBUILD, folder]))
        size = Path(folder, "report.html").stat().st_size / 1e6
    print(f"abide1 maps and report in a new process: {cpu:.1f} CPU-s; {size:.1f} MB (target under 10)")


if __name__ == "__main__":
    participants()
    group()
