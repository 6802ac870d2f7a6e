import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest

from neuroharm import datasets
from neuroharm.errors import DataError, NoInputError, UsageError

FILES = {
    "Phenotypic_V1_0b_preprocessed1.csv": (
        "FILE_ID,SITE_ID,DX_GROUP,AGE_AT_SCAN,SEX,HANDEDNESS_CATEGORY\n"
        "no_filename,A,1,9,1,R\nA_2,A,2,10,2,-9999\nA_1,A,1,11,1,Ambi\n"
    ),
    "aseg_table.tsv": "Measure:volume\tLeft-Putamen\tIntraCranialVol\nA_1\t5000\t9\nA_2\t5100\t9\n",
    "lh.aparc_table_volume.tsv": "lh.aparc.volume\tlh_insula_volume\nA_2\t7100\nA_1\t7000\n",
    "rh.aparc_table_volume.tsv": "rh.aparc.volume\trh_insula_volume\nA_1\t6900\nA_2\t6800\n",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for name, text in FILES.items():
        (tmp_path / "data" / name).write_bytes(text.encode())
    return tmp_path / "data"


@pytest.fixture
def served(folder, monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        files = {
            name: (f"http://127.0.0.1:{server.server_port}/{name}", hashlib.sha256(text.encode()).hexdigest())
            for name, text in FILES.items()
        }
        monkeypatch.setattr(datasets, "ABIDE1_FILES", files)
        monkeypatch.setenv("NEUROHARM_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_further_phenotypes_come_without_their_missing_code(folder):
    frame = datasets.abide1(folder, phenotypes=["HANDEDNESS_CATEGORY"])
    assert frame["HANDEDNESS_CATEGORY"].fillna("").tolist() == ["", "Ambi"]
    with pytest.raises(UsageError, match="Did you mean 'SEX'"):
        datasets.abide1(folder, phenotypes=["SEXX"])


def test_a_local_folder_is_joined_by_id(folder):
    frame = datasets.abide1(folder.parent).set_index("participant_id")
    assert frame.loc["A_1"].tolist() == ["A", "autism", 11, "M", "mixed", 5000, 7000, 6900]
    assert frame["handedness"].isna().to_dict() == {"A_2": True, "A_1": False}


def test_downloads_are_cached(served):
    expected = datasets.abide1(served)
    assert datasets.abide1().equals(expected)
    (served / "aseg_table.tsv").unlink()
    assert datasets.abide1().equals(expected)


def test_a_changed_or_absent_download_is_refused(served):
    (served / "aseg_table.tsv").write_text("changed")
    with pytest.raises(DataError, match="checksum"):
        datasets.abide1()
    (served / "aseg_table.tsv").unlink()
    with pytest.raises(NoInputError, match="local folder"):
        datasets.abide1()


def test_bad_requests(folder):
    with pytest.raises(NoInputError, match=r"no lh\.aparc_table_area"):
        datasets.abide1(folder, ("area",))
    with pytest.raises(UsageError, match="Did you mean 'volume'"):
        datasets.abide1(folder, ("volumes",))


def test_checksums_are_those_of_the_real_files(shared_data):
    for name, (_, checksum) in datasets.ABIDE1_FILES.items():
        assert (
            hashlib.sha256((shared_data / "studies" / "abide1" / name).read_bytes()).hexdigest() == checksum
        )


def test_mnist_from_openml_is_laid_out_like_the_local_file(monkeypatch, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
    digits = np.array([7, 0, 4], dtype=np.uint8)
    np.savez(
        tmp_path / "mnist.npz", x_train=images[:2], y_train=digits[:2], x_test=images[2:], y_test=digits[2:]
    )
    openml = images.reshape(3, -1).astype(np.int64), digits.astype(str).astype(object)
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda *_, **__: openml)
    for found in (datasets.mnist(), datasets.mnist(tmp_path), datasets.mnist(tmp_path / "mnist.npz")):
        assert np.array_equal(found[0], images) and np.array_equal(found[1], digits)
