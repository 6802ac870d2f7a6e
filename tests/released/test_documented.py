"""A program that follows a release's manual keeps working."""

import json
from pathlib import Path
from pkgutil import resolve_name
from zipfile import ZipFile

import pytest

from tests.host.test_manual import DOCS, blocks_of, run_blocks

with ZipFile(Path(__file__).with_name("format_1.zip")) as archive:
    NAMES = json.loads(archive.read("manual/names.json"))
    PAGES = {
        Path(name).name: blocks_of(archive.read(name).decode())
        for name in sorted(archive.namelist())
        if name.endswith(".md")
    }


def is_still_in_the_manual(page):
    today = blocks_of((DOCS / page).read_text()) if (DOCS / page).exists() else []
    return today[: len(PAGES[page])] == PAGES[page]


# A page that still opens with the very same blocks is run with today's manual. One is always run here.
@pytest.mark.parametrize("page", [p for p in PAGES if p == "migrating.md" or not is_still_in_the_manual(p)])
def test_a_released_page_runs(page, tmp_path, with_example):
    run_blocks(PAGES[page], tmp_path, with_example)


def test_every_documented_name_exists():
    def exists(name):
        owner, _, member = name.rpartition(".")
        if member in getattr(resolve_name(owner), "__dataclass_fields__", ()):
            return True
        try:
            resolve_name(name)
        except AttributeError:
            return False
        return True

    assert len(NAMES) > 150
    assert [name for name in NAMES if not exists(name)] == []
