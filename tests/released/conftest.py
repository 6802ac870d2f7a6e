import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """What version 0.1.0 stored and documented. ``freeze.py`` made it, and it is never made again."""
    folder = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), folder)
    return folder
