"""The manual's commands and snippets run, in order, in an empty folder."""

import re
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


PAGES = [page for page in sorted(DOCS.glob("*.md")) if blocks_of(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, with_example):
    run_blocks(blocks_of(page.read_text()), tmp_path, with_example)
