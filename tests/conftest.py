import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# The tests run one process per core. Set here, this holds before any numerical library loads.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent


def find_shared_data():
    """The real data, or None. NEUROHARM_DATA may name the shared folder or the data folder within it."""
    named = Path(os.environ.get("NEUROHARM_DATA", ROOT.parent / "shared"))
    return next((folder for folder in (named / "data", named) if (folder / "tidy").is_dir()), None)


@pytest.fixture(scope="session")
def shared_data():
    folder = find_shared_data()
    if folder is None:
        pytest.skip("real data not found: put it in ../shared or set NEUROHARM_DATA")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NEUROHARM_FORBID_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"Skipped, although skips are forbidden: {report.longrepr}",
        )
    return report


@pytest.fixture(scope="session")
def with_example(tmp_path_factory):
    """Environment variables under which the example distribution is installed, and our command is on PATH."""
    site = tmp_path_factory.mktemp("example-site")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*pip, "--target", site, ROOT / "examples" / "neuroharm-example"], check=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {**os.environ, "PYTHONPATH": str(site), "PATH": path}


@pytest.fixture(autouse=True)
def advice_in_flags(request, monkeypatch):
    """Advice is checked as it is written, with flags, except in the tests that are marked ``keywords``."""
    if not request.node.get_closest_marker("keywords"):
        monkeypatch.setattr("neuroharm.keywords.with_keywords", str)


def pytest_collection_modifyitems(items):
    """The slowest files start first, so that no core waits for them at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_manual.py", "test_documented.py"))
