import pytest

from neuroharm.simulate import Cohort, Disease, simulate_frame

REGIONS = [
    "Left-Hippocampus",
    "Right-Hippocampus",
    "3rd-Ventricle",
    "lh_insula_thickness",
    "rh_insula_thickness",
]


@pytest.fixture
def frame():
    """Twelve people at two sites, rounded as FreeSurfer rounds."""
    ill = Disease("autism", {"Hippocampus": 1})
    cohorts = [Cohort("Zürich", 5), Cohort("Oslo", 3, ill), Cohort("Oslo", 4)]
    return simulate_frame(cohorts, regions=REGIONS).round({r: 3 if "thick" in r else 1 for r in REGIONS})


@pytest.fixture
def measures(frame):
    return frame[["participant_id", *REGIONS]]


@pytest.fixture
def write(tmp_path):
    """Writes text or a DataFrame under the test's folder."""

    def written(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str):
            content = content.to_csv(sep="," if path.suffix == ".csv" else "\t", index=False, na_rep="n/a")
        path.write_bytes(content.encode())
        return path

    return written
