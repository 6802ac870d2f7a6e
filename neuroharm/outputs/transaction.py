"""Outputs appear whole or not at all.

A run writes into a staging folder inside OUTPUT. To commit, it takes a lock, writes a journal, moves the
files that it replaces aside and its own into place, and deletes the journal. Whoever finds a journal puts
the earlier files back. A record of every file that we wrote keeps us away from all others.
"""

import errno
import hashlib
import json
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from neuroharm.errors import NeuroharmWarning, OutputError, WriteError, listing

_HOME = ".neuroharm"
_RECORD = f"{_HOME}/files.json"

IsReplaced = Callable[[PurePosixPath], bool]


@contextmanager
def staged(output: Path, is_replaced: IsReplaced, will_write: Iterable[str] = ()) -> Iterator[Path]:
    """A folder to write in. On success its files move into ``output``.

    Our earlier files for which ``is_replaced`` holds are then removed. ``will_write`` names files to check
    at once, so that a run does not learn of one in its way only at the end.
    """
    home = output / _HOME
    work = home / f"run-{uuid4().hex}"
    alive = FileLock(work / "alive.lock")
    try:
        with _locked(output):
            _refuse_foreign(output, will_write)
            (work / "new").mkdir(parents=True)
            alive.acquire()
        try:
            yield work / "new"
            checksums = _checksums(work / "new")
            with _locked(output):
                _commit(output, work, checksums, is_replaced)
        finally:
            alive.release()
            if not (work / "journal.json").exists():
                shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        kind = (
            WriteError if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO) else OutputError
        )
        raise kind(
            f"Cannot write the results in {output}: {error}. Any earlier results there are unchanged. "
            "Make room, or choose another OUTPUT."
        ) from error


def recover(output: Path) -> None:
    """Undo a commit that a kill cut short. Without one, this writes nothing."""
    if any((output / _HOME).glob("run-*/journal.json")):
        with _locked(output):
            pass


def written_files(output: Path) -> dict[str, str]:
    """The checksum of every file in ``output`` that we wrote, by relative path."""
    record = output / _RECORD
    return dict(_read_record(output, record, dict)) if record.exists() else {}


def _read_record(output: Path, path: Path, kind: type) -> Any:
    """A list of names within ``output``, or their checksums. Files are moved and deleted on its word."""
    with suppress(ValueError, TypeError):
        record = json.loads(path.read_bytes())
        names = map(PurePosixPath, record)
        if isinstance(record, kind) and all(
            n.parts and not n.is_absolute() and ".." not in n.parts for n in names
        ):
            return record
    raise OutputError(
        f"{path} is damaged, so neuroharm cannot tell its own files in {output} from anyone else's. Nothing "
        f"was changed. Choose another OUTPUT, or move the earlier results away together with {_HOME}."
    )


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    """Hold OUTPUT's lock, having cleared up after runs that were killed."""
    (output / _HOME).mkdir(parents=True, exist_ok=True)
    with FileLock(output / _HOME / "commit.lock"):
        for work in (output / _HOME).glob("run-*"):
            _roll_back(output, work)
            if _is_abandoned(work):
                shutil.rmtree(work, ignore_errors=True)
        yield


def _is_abandoned(work: Path) -> bool:
    # A run that has just ended may delete its folder under our hands.
    with suppress(Timeout, FileNotFoundError), FileLock(work / "alive.lock", timeout=0):
        return True
    return False


def _refuse_foreign(output: Path, names: Iterable[str]) -> None:
    ours = written_files(output)
    if foreign := [name for name in names if name not in ours and (output / name).exists()]:
        raise OutputError(
            f"{output} holds {listing(foreign)}, which neuroharm did not write and will not replace. "
            "Move that away, or choose another OUTPUT."
        )


def _commit(output: Path, work: Path, checksums: dict[str, str], is_replaced: IsReplaced) -> None:
    _refuse_foreign(output, checksums)
    record = written_files(output)
    kept = [_keep_edits(output, work, name, record[name]) for name in checksums if name in record]
    replaced = {name: record.pop(name) for name in list(record) if is_replaced(PurePosixPath(name))}
    # A stale file that the user has edited since is theirs now.
    stale = [
        name
        for name, checksum in replaced.items()
        if name not in checksums and (output / name).is_file() and _checksum(output / name) == checksum
    ]
    (work / "new" / _HOME).mkdir()
    (work / "new" / _RECORD).write_text(json.dumps(record | checksums, indent=0, sort_keys=True))
    incoming = [_RECORD, *checksums, *filter(None, kept)]
    (work / "journal.part").write_text(json.dumps(incoming))
    (work / "journal.part").replace(work / "journal.json")
    try:
        # All out before any in: not even a kill can leave two runs' files side by side.
        for name in (*incoming, *stale):
            if (output / name).exists():
                _move(output / name, work / "old" / name)
        for name in incoming:
            _move(work / "new" / name, output / name)
        (work / "journal.json").unlink()
    finally:
        _roll_back(output, work)
    for name in stale:
        for folder in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):
                (output / folder).rmdir()


def _keep_edits(output: Path, work: Path, name: str, written: str) -> str | None:
    """If the user has edited a file that is about to be replaced, the name of a copy, which is theirs."""
    if not (output / name).is_file() or (checksum := _checksum(output / name)) == written:
        return None
    path = PurePosixPath(name)
    copy = str(path.with_name(f"edited-{checksum[:8]}_{path.name}"))
    shutil.copy2(output / name, work / "new" / copy)
    warnings.warn(f"{name} had been edited, so it is kept as {copy}.", NeuroharmWarning, stacklevel=2)
    return copy


def _roll_back(output: Path, work: Path) -> None:
    journal = work / "journal.json"
    if not journal.exists():
        return
    for name in _read_record(output, journal, list):
        if not (work / "new" / name).exists() and (output / name).exists():
            _move(output / name, work / "new" / name)
    for name in _files(work / "old"):
        _move(work / "old" / name, output / name)
    journal.unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _checksums(folder: Path) -> dict[str, str]:
    return {name: _checksum(folder / name) for name in _files(folder)}


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
