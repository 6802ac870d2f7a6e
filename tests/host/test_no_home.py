"""The default run needs no home, and nowhere to write but OUTPUT and the temporary folder."""

import os
import subprocess
import sys

from neuroharm.simulate import Cohort, Disease, simulate_frame

# Root may write anywhere, so a read-only install is shown to numba as one with no place for a cache.
SCRIPT = """
import sys
from numba.core.caching import CacheImpl
CacheImpl._locator_classes = []
from neuroharm.cli import main
import neuroharm_plugins.group_sparse.decomposition
sys.exit(main(sys.argv[1:]))
"""


def test_a_run_without_a_home_or_a_cache_is_silent(tmp_path):
    frame = simulate_frame([Cohort("a", 30), Cohort("a", 10, Disease("ill", {}))], regions=4)
    frame.to_csv(tmp_path / "study.csv", index=False)
    (tmp_path / "temporary").mkdir()
    # Nothing can be made beneath a file.
    environment = {"HOME": str(tmp_path / "study.csv" / "home"), "TMPDIR": str(tmp_path / "temporary")}
    command = [
        sys.executable,
        "-c",
        SCRIPT,
        "study.csv",
        "out",
        "group",
        "--analysis",
        "normative",
        "--quiet",
    ]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment | {"PATH": os.environ["PATH"]}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (tmp_path / "out" / "report.html").exists()
    assert not list((tmp_path / "temporary").iterdir())
