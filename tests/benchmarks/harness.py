"""What the benchmarks share: real data, timing with equal threads, and peers in an environment of their own.

Import this first: it limits every numerical library to one thread.
"""

import os

for _library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "NUMBA_NUM", "POLARS_MAX"):
    os.environ[f"{_library}_THREADS"] = "1"

import compileall  # noqa: E402
import functools  # noqa: E402
import json  # noqa: E402
import subprocess  # noqa: E402
import sys  # noqa: E402
import time  # noqa: E402
from pathlib import Path  # noqa: E402

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PEERS = Path(os.environ.get("NEUROHARM_PEERS", ROOT / ".venv-peers"))


def data_folder():
    named = Path(os.environ.get("NEUROHARM_DATA", ROOT.parent / "shared"))
    for folder in (named / "data", named):
        if (folder / "tidy").is_dir():
            return folder
    sys.exit("Skipped: real data not found. Put it in ../shared or set NEUROHARM_DATA.")


def best_time(work, repeats=3):
    """The shortest of a few wall-clock times, in seconds, and the last outcome."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = work()
        times.append(time.perf_counter() - start)
    return min(times), outcome


def peer_program(environment, name):
    """A program in ``models`` (PCNtoolkit, abess), ``combat`` (neuroHarmonize) or ``release`` (0.1.0)."""
    program = PEERS / environment / "bin" / name
    if not program.exists():
        sys.exit("Skipped: the peers are not installed. Run `make peers`.")
    return program


def run_peer(environment, script, *arguments):
    """Run ``peers/<script>``, and parse the JSON on its last line of output."""
    command = [peer_program(environment, "python"), HERE / "peers" / script, *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{script} failed:\n{finished.stderr[-3000:]}")
    return json.loads(finished.stdout.splitlines()[-1])


# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


def run_measured(*command):
    """The wall-clock seconds and peak gigabytes of a command."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


@functools.cache
def _compile_source():
    """As pip does for the peers. An editable install would otherwise count it in its first run, or in all."""
    for folder in ("neuroharm", "plugins"):
        compileall.compile_dir(ROOT / folder, quiet=2)


def run_command(*arguments):
    """:func:`run_measured` for neuroharm on one core."""
    _compile_source()
    return run_measured(Path(sys.executable).with_name("neuroharm"), *arguments, "--nprocs", "1")


def release_command(*arguments):
    """:func:`run_command` for release 0.1.0."""
    return run_measured(peer_program("release", "neuroharm"), *arguments, "--nprocs", "1")


def beside_release(label, source, folder, *options):
    """Print how a group-level run compares with the release's. Ours is left in ``folder/now``."""
    (seconds, peak), (then, peak_then) = (
        command(source, Path(folder, name), "group", *options)
        for command, name in ((run_command, "now"), (release_command, "then"))
    )
    print(
        f"{label}: {seconds:.1f} s, {peak:.2f} GB; the release {then:.1f} s, {peak_then:.2f} GB: "
        f"{then / seconds:.1f} times as fast",
        flush=True,
    )
