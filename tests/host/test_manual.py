"""The manual's commands and snippets run, in order, in an empty folder."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[2] / "docs"
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks_of(text):
    return BLOCK.findall(text)


def run_blocks(blocks, folder, environment):
    steps = [
        code if language == "python" else f"subprocess.run(['bash', '-ec', {code!r}], check=True)"
        for language, code in blocks
    ]
    (folder / "page.py").write_text("\n".join(["import subprocess", *steps]))
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=folder,
        env=environment | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


PAGES = [
    page for page in sorted(DOCS.glob("*.md")) if blocks_of(page.read_text()) and page.stem != "tutorial"
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, with_example):
    run_blocks(blocks_of(page.read_text()), tmp_path, with_example)


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path, with_example, shared_data):
    # With the files in its cache, nothing is downloaded.
    shutil.copytree(shared_data / "studies" / "abide1", tmp_path / "cache" / "abide1")
    text = (DOCS / "tutorial.md").read_text()
    printed = run_blocks(
        blocks_of(text), tmp_path, with_example | {"NEUROHARM_CACHE": str(tmp_path / "cache")}
    )
    shown = "".join(re.findall(r"^```text\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)).splitlines()
    assert shown and [line for line in shown if line not in printed.splitlines()] == []
