import nibabel as nib
import numpy as np
import pytest

from neuroharm.plotting import UserAtlas
from tests.report.browser import chromium, find_chromium


@pytest.fixture(scope="session")
def own_atlas(tmp_path_factory):
    """Two blobs, in a file whose first axis runs to the left and that has a fourth axis of length 1."""
    folder = tmp_path_factory.mktemp("atlas")
    labels = np.zeros((20, 16, 12, 1), dtype=np.int32)
    labels[14:18, 4:10, 3:8], labels[2:6, 4:10, 3:8] = 7, 900_000_000
    affine = np.array([[-2.0, 0, 0, 20], [0, 2, 0, -16], [0, 0, 3, -18], [0, 0, 0, 1]])
    nib.Nifti1Image(labels, affine).to_filename(folder / "blobs.nii.gz")
    (folder / "blobs.tsv").write_text("index\tname\n7\tBlob_L\n900000000\tBlob_R\n9\tAbsent\n")
    return UserAtlas(folder / "blobs.nii.gz", folder / "blobs.tsv")


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not on PATH")
    with chromium() as context:
        yield context
