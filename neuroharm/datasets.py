"""Public data for the examples: downloaded once and checked, or read from a local folder."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pooch
from numpy.typing import NDArray

from neuroharm.errors import DataError, NoInputError, UsageError, suggestion

Folder = str | os.PathLike[str]

_GITHUB = "https://raw.githubusercontent.com"
_TABLES = (
    f"{_GITHUB}/dfsp-spirit/abide_preproc_smri_freesurfer6/869ca75f49cd3e799035109819c43cc6a779156e/stats"
)
_PHENOTYPES = f"{_GITHUB}/preprocessed-connectomes-project/abide/fda1ec5d3f53eb97d94352e779f37c3ce46caee1"
_PHENOTYPE_FILE = "Phenotypic_V1_0b_preprocessed1.csv"
_CHECKSUMS = {
    _PHENOTYPE_FILE: "009f01a89697113e5375ded4fbcff4c85e89a4daa6d13e63c21ae5d57dda0865",
    "aseg_table.tsv": "72b8713a365badaf6d84310ed7d52cbc64c89315d543257304f6f0fb6d03f678",
    "lh.aparc_table_area.tsv": "5bce29ffd73c5308f04182a7dfb448dcb0e7c5a1a05f7a765ac763d6db36b97c",
    "lh.aparc_table_thickness.tsv": "3adfe188709d229523e2bab74514a7c9e992e56409b98471b1ab3a2f3935b622",
    "lh.aparc_table_volume.tsv": "2854b418bdd744348e96c1b0e4376e1e7dca21270b5a788462154da8fcc1895c",
    "rh.aparc_table_area.tsv": "7edfe226ff717c3f20ab3f7d74a60eb6855653a0a87d9ffd14a568087db6e66f",
    "rh.aparc_table_thickness.tsv": "cbc05573a508a3340074074308441cb4bbc741b13071cdcef4e0dac36894edf2",
    "rh.aparc_table_volume.tsv": "eba6611195dd68a467a44c70a0d95d52c99b291e0e44dc48bcb55df144b7eacc",
}
ABIDE1_FILES = {
    name: (f"{_PHENOTYPES if name == _PHENOTYPE_FILE else _TABLES}/{name}", checksum)
    for name, checksum in _CHECKSUMS.items()
}
"""Each file's address and SHA-256."""

_MEASURES = ("volume", "thickness", "area")
_HANDEDNESS = {"R": "right", "L": "left", "Ambi": "mixed", "Mixed": "mixed", "L->R": "mixed"}


def abide1(
    folder: Folder | None = None, measures: Sequence[str] = ("volume",), phenotypes: Sequence[str] = ()
) -> pd.DataFrame:
    """ABIDE I (Di Martino et al. 2014; CC BY-NC-SA) as one table for ``neuroharm.load``.

    Its columns are ``participant_id``, ``site``, ``group``, ``age``, ``sex`` and ``handedness``, any other
    of the source's ``phenotypes``, such as ``FIQ``, then the aseg volumes and the Desikan-Killiany
    ``measures``. Head size is left out: the source's is smaller than the brain in a third of people. With
    ``folder``, the files are sought in and below it, and nothing is downloaded.
    """
    if unknown := [measure for measure in measures if measure not in _MEASURES]:
        raise UsageError(f"ABIDE has no measure {unknown[0]!r}. {suggestion(unknown[0], _MEASURES)}")
    source = pd.read_csv(_abide1_file(_PHENOTYPE_FILE, folder), na_values=["-9999"])
    for name in (name for name in phenotypes if name not in source):
        raise UsageError(f"ABIDE has no phenotype {name!r}. {suggestion(name, source)}")
    people = pd.DataFrame(
        {
            "participant_id": source["FILE_ID"],
            "site": source["SITE_ID"],
            "group": source["DX_GROUP"].map({1: "autism", 2: "control"}),
            "age": source["AGE_AT_SCAN"],
            "sex": source["SEX"].map({1: "M", 2: "F"}),
            "handedness": source["HANDEDNESS_CATEGORY"].map(_HANDEDNESS),
            **{name: source[name] for name in phenotypes},
        }
    )
    names = ["aseg_table.tsv", *(f"{side}.aparc_table_{m}.tsv" for m in measures for side in ("lh", "rh"))]
    tables = pd.concat(
        [pd.read_csv(_abide1_file(name, folder), sep="\t", index_col=0) for name in names], axis=1
    )
    tables = tables.drop(columns="IntraCranialVol", errors="ignore").loc[:, lambda t: ~t.columns.duplicated()]
    return people.join(tables, on="participant_id", how="inner").reset_index(drop=True)


def mnist(folder: Folder | None = None) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    """MNIST (LeCun, Cortes and Burges): images x 28 x 28 from 0 to 255, and their digits.

    ``folder`` holds ``mnist.npz``, with ``x_train``, ``y_train``, ``x_test`` and ``y_test``. Without it, the
    images come from OpenML through scikit-learn, which checks and caches them.
    """
    if folder is not None:
        with np.load(_local("mnist.npz", folder)) as arrays:
            images, digits = (np.concatenate([arrays[f"{v}_train"], arrays[f"{v}_test"]]) for v in "xy")
        return images, digits
    from sklearn.datasets import fetch_openml

    try:
        images, digits = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    except OSError as error:
        raise NoInputError(
            f"MNIST could not be downloaded ({error}). Give a local folder instead."
        ) from error
    return images.reshape(-1, 28, 28).astype(np.uint8), digits.astype(np.uint8)


def _abide1_file(name: str, folder: Folder | None) -> Path:
    if folder is not None:
        return _local(name, folder)
    url, checksum = ABIDE1_FILES[name]
    cache = Path(os.environ.get("NEUROHARM_CACHE") or pooch.os_cache("neuroharm"), "abide1")
    try:
        return Path(pooch.retrieve(url, f"sha256:{checksum}", fname=name, path=cache))
    except OSError as error:
        raise NoInputError(
            f"{url} could not be downloaded ({error}). Give a local folder instead."
        ) from error
    except ValueError as error:
        raise DataError(f"{url} does not match its checksum, and was discarded. Try again.") from error


def _local(name: str, folder: Folder) -> Path:
    place = Path(folder)
    found = sorted(place.parent.glob(name) if place.name == name else place.rglob(name))
    if not found:
        raise NoInputError(f"There is no {name} in or below {folder}.")
    if len(found) > 1:
        raise DataError(
            f"{folder} holds {name} more than once: name the folder of one, such as {found[0].parent}."
        )
    return found[0]
