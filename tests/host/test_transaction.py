import errno
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from neuroharm.errors import OutputError, WriteError
from neuroharm.outputs.transaction import recover, staged, written_files

FIRST = {"report.html": "1", "group/a.tsv": "1", "figures/only_first.svg": "1"}
SECOND = {"report.html": "2", "group/a.tsv": "2", "group/only_second.tsv": "2"}


def write(output, files, is_replaced=lambda path: True):
    with staged(output, is_replaced) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)


def visible(output):
    files = (path for path in output.rglob("*") if path.is_file() and ".neuroharm" not in path.parts)
    return {path.relative_to(output).as_posix(): path.read_text() for path in files}


def test_a_rerun_leaves_no_stale_file_or_folder(tmp_path):
    write(tmp_path, FIRST)
    write(tmp_path, SECOND)
    assert visible(tmp_path) == SECOND
    assert not (tmp_path / "figures").exists()
    assert not list((tmp_path / ".neuroharm").glob("run-*"))


def test_files_of_the_user_survive_a_rerun(tmp_path):
    write(tmp_path, FIRST)
    theirs = {"group/notes.txt": "mine", "figures/only_first.svg": "retouched"}
    for name, text in theirs.items():
        (tmp_path / name).write_text(text)
    write(tmp_path, SECOND)
    assert visible(tmp_path) == SECOND | theirs


def test_a_foreign_file_is_never_replaced(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(OutputError, match=r"report\.html"):
        write(tmp_path, FIRST)
    assert visible(tmp_path) == {"report.html": "mine"}


def test_an_output_that_is_a_file_gets_a_clear_error(tmp_path):
    (tmp_path / "out").write_text("a file")
    with pytest.raises(OutputError, match="another OUTPUT"):
        write(tmp_path / "out", FIRST)


def test_a_full_disk_at_any_move_leaves_the_earlier_results(tmp_path, monkeypatch):
    write(tmp_path, FIRST)
    real_replace = Path.replace
    for failing in itertools.count():
        calls = itertools.count()

        def replace(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real_replace(source, target)

        monkeypatch.setattr(Path, "replace", replace)
        try:
            write(tmp_path, SECOND)
            break
        except WriteError:
            assert visible(tmp_path) == FIRST
            assert set(written_files(tmp_path)) == set(FIRST)
    assert failing > len(FIRST) + len(SECOND)
    assert visible(tmp_path) == SECOND


KILLED_RUN = """
import itertools, os, sys
from pathlib import Path
from neuroharm.outputs.transaction import staged
real_replace, calls = Path.replace, itertools.count()
Path.replace = lambda a, b: os._exit(9) if next(calls) == int(sys.argv[2]) else real_replace(a, b)
with staged(Path(sys.argv[1]), lambda path: True) as folder:
    (folder / "group").mkdir()
    for name in ("report.html", "group/a.tsv", "group/only_second.tsv"):
        (folder / name).write_text("2")
"""


@pytest.mark.parametrize("killed_at", [0, 1, 3, 6, 8])
def test_a_kill_never_mixes_two_runs_and_the_earlier_one_comes_back(tmp_path, killed_at):
    write(tmp_path, FIRST)
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, tmp_path, str(killed_at)]).returncode == 9
    assert len(set(visible(tmp_path).values())) <= 1
    recover(tmp_path)
    assert visible(tmp_path) == FIRST
    write(tmp_path, SECOND)
    assert visible(tmp_path) == SECOND
    assert not list((tmp_path / ".neuroharm").glob("run-*"))


def test_jobs_side_by_side_keep_each_others_files(tmp_path):
    def job(number):
        write(tmp_path, {f"sub-{number}/z.tsv": "z"}, lambda path: path.parts[0] == f"sub-{number}")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(job, range(18)))
    assert set(visible(tmp_path)) == set(written_files(tmp_path)) == {f"sub-{n}/z.tsv" for n in range(18)}
