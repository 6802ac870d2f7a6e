"""One walk through a folder, which sorts every file that it meets."""

import os
import re
import zipfile
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neuroharm.errors import DataError, NeuroharmError
from neuroharm.readers.files.entities import entity_in
from neuroharm.readers.files.formats import absolute, read_sidecar
from neuroharm.readers.headers import FILES
from neuroharm.readers.ids import name_from_path
from neuroharm.readers.layouts.freesurfer import Subject
from neuroharm.readers.ledger import Ledger


@dataclass
class Found:
    ledger: Ledger
    """It has whatever is not listed here."""
    subjects: dict[Path, list[Subject]] = field(default_factory=dict)
    """By FreeSurfer folder."""
    person_tables: dict[Path, str] = field(default_factory=dict)
    """With the name of each one's scan."""
    files: list[Path] = field(default_factory=list)
    """Whatever else might be a table."""

    def search(self, top: Path, deepest: int = 10) -> None:
        seen, top_name = {os.path.realpath(top)}, absolute(top).name
        finished, unfinished = dict[tuple[str, ...], frozenset[str]](), list[tuple[str, ...]]()

        def visit(folder: str, parts: tuple[str, ...]) -> None:
            if files := _stats_files(folder):
                return finished.update({parts: files})
            try:
                entries = {entry.name: entry for entry in os.scandir(folder)}
            except OSError as error:
                return self.ledger.account(folder, None, "folder", f"it cannot be read: {error.strerror}")
            if parts and _is_ours(entries):
                return self.ledger.account(folder, None, "folder", "neuroharm's own output")
            if parts and (parts[-1].startswith("sub-") or "mri" in entries or list(entries) == ["stats"]):
                unfinished.append(parts)
            for name, entry in sorted(entries.items()):
                if not os.path.isdir(entry):  # noqa: PTH112 (a Path per file would triple the walk)
                    self._sort(entry.path, (*parts, name), entries)
                elif len(parts) >= deepest or FILES.barren.fullmatch(name):
                    self.ledger.account(entry.path, None, "folder", "not searched for measures")
                elif entry.is_symlink() and os.path.realpath(entry) in seen:
                    self.ledger.account(entry.path, None, "folder", "a link to a folder that was searched")
                else:
                    seen.update([os.path.realpath(entry)] if entry.is_symlink() else ())
                    visit(entry.path, (*parts, name))
            return None

        visit(str(top), ())
        # A folder among the subjects, with no stats of its own, is a run that failed.
        ancestors = {parts[:depth] for parts in finished for depth in range(len(parts))}
        parents = {parts[:-1] for parts in finished}
        failed = {x: frozenset[str]() for x in unfinished if x[:-1] in parents and x not in ancestors}
        by_root = defaultdict(list)
        for parts, files in (finished | failed).items():
            name = name_from_path((top_name, *parts)) or (top_name, *parts)[-1]
            first = next((index for index, part in enumerate(parts) if part.startswith(("sub-", "ses-"))), -1)
            by_root[parts[:first]].append(Subject(name, "/".join((str(top), *parts)), files))
        distinct = {os.path.realpath(top.joinpath(*root)): root for root in reversed(by_root)}
        self.subjects |= {top.joinpath(*root): sorted(by_root[root]) for root in sorted(distinct.values())}

    def _sort(self, path: str, parts: tuple[str, ...], siblings: dict) -> None:
        name, in_person = parts[-1], any(part.startswith("sub-") for part in parts[:-1])
        if FILES.not_tables.fullmatch(name):
            self.ledger.pass_over(path, (), "hidden, or not a table")
        elif FILES.one_scan.fullmatch(name) and (in_person or _names_a_person(name, siblings)):
            self.person_tables[Path(path)] = name_from_path(parts) or name
        elif in_person:
            self.ledger.pass_over(path, (), "not named like one scan's measures")
        else:
            self.files.append(Path(path))

    def check_unpacked(self, near: set[Path], tables_matter: bool) -> None:
        """Stop at a zip file in a ``near`` folder with a subject or a table that was not found outside."""
        zips = (Path(file) for file, _ in self.ledger.accounts if file.lower().endswith(".zip"))
        for path in (path for path in zips if path.parent in near):
            subjects = {Path(x.folder).name for own in self.subjects.values() for x in own}
            tables = {(file.name, file.stat().st_size) for file in self.files if file.is_file()}
            with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                for file, size in ((Path(x.filename), x.file_size) for x in archive.infolist()):
                    subject = file.match("stats/[!.]*.stats") and (file.parent.parent.name or path.stem)
                    is_scan = subject and subject not in subjects and not FILES.barren.fullmatch(subject)
                    is_table = FILES.table_ending.search(file.name) or file.suffix == ".txt"
                    is_new = (file.name, size) not in tables and not FILES.not_tables.fullmatch(file.name)
                    if is_scan or (tables_matter and is_table and is_new):
                        raise DataError(f"{path} holds {file}. Unpack it there, or move it out of the input.")


def _names_a_person(name: str, siblings: dict) -> bool:
    """Unlike ``sub-cortical_volumes.csv``, such a name has a number, or a like name for someone else."""
    who = (name.startswith("sub-") and entity_in(name, "subject")) or ""
    alike = (x != name and x.startswith("sub-") and x.endswith(name.removeprefix(who)) for x in siblings)
    return bool(who and (re.search(r"\d", who) or any(alike)))


def _stats_files(folder: str) -> frozenset[str]:
    with suppress(OSError):
        names = os.listdir(f"{folder}/stats")  # noqa: PTH208
        if any(name.endswith(".stats") for name in names):
            return frozenset(names)
    return frozenset()


def _is_ours(entries: dict[str, os.DirEntry]) -> bool:
    with suppress(NeuroharmError, LookupError, TypeError):
        if read_sidecar(Path(entries["dataset_description.json"]))["GeneratedBy"][0]["Name"] == "neuroharm":
            return True
    return ".neuroharm" in entries
