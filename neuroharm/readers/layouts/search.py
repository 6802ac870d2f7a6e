"""One walk through a folder, which sorts every file that it meets."""

import os
import re
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neuroharm.errors import DataError, NeuroharmError
from neuroharm.readers.files.entities import entity_in
from neuroharm.readers.files.formats import TABLE_ENDING, read_sidecar
from neuroharm.readers.files.tables import absolute
from neuroharm.readers.ids import name_from_path
from neuroharm.readers.layouts.freesurfer import Subject
from neuroharm.readers.layouts.person_tables import PERSON_TABLE
from neuroharm.study import Account

_DEEPEST = 10
_DESCRIPTION = "dataset_description.json"
_BARREN = re.compile(
    r"\..*|code|stimuli|phenotype|func|dwi|fmap|perf|i?eeg|meg|beh|pet|figures|logs?|surf|label|touch|trash|scripts"
    r"|site-packages|__MACOSX|fsaverage.*|[lr]h\.EC_average|cvs_avg35.*|V1_average|sub-emptyroom"
)
_NOT_TABLES = re.compile(
    r"(?i).*\.(json|(?<!sv\.)zip|tar|tgz|nii|mg[zh]|gii|dcm|ima|h5|mat|np[yz]|pkl|png|jpe?g|svg|gif|pdf|html?|md|rst"
    r"|bib|tex|log|py|sh|r|m|ipynb|toml|ya?ml|xml|docx?|bvec|bval|annot|ctab|lta|stats)(\.gz)?"
    r"|(readme|licen[cs]e|changes|~\$|\.).*"
)


@dataclass
class Found:
    subjects: dict[Path, list[Subject]] = field(default_factory=dict)
    """By FreeSurfer folder."""
    person_tables: list[tuple[str, Path]] = field(default_factory=list)
    """With the name of each one's scan."""
    files: list[Path] = field(default_factory=list)
    """Whatever else might be a table."""
    accounts: list[Account] = field(default_factory=list)
    """The rest."""

    def pass_over(self, path: object, role: str, reason: str) -> None:
        self.accounts.append(Account(str(path), None, role, False, reason))


def search(top: Path, found: Found, deepest: int = _DEEPEST) -> Found:
    """``found``, with what is under ``top`` added."""
    seen, top_name = {os.path.realpath(top)}, absolute(top).name
    finished: list[tuple[str, ...]] = []
    unfinished: list[tuple[str, ...]] = []
    by_root: dict[tuple[str, ...], list[Subject]] = {}

    def add_subject(parts: tuple[str, ...], folder: str, files: frozenset[str]) -> None:
        name = name_from_path((top_name, *parts)) or (top_name, *parts)[-1]
        first = next((index for index, part in enumerate(parts) if part.startswith(("sub-", "ses-"))), -1)
        by_root.setdefault(parts[:first], []).append(Subject(name, f"{folder}/stats", files))

    def visit(folder: str, parts: tuple[str, ...]) -> None:
        if files := _stats_files(folder):
            finished.append(parts)
            return add_subject(parts, folder, files)
        entries = sorted(_entries(folder, found), key=lambda entry: entry.name)
        names = {entry.name for entry in entries}
        if parts and _is_our_output(folder, names):
            return found.pass_over(folder, "folder", "neuroharm's own output")
        if parts and (parts[-1].startswith("sub-") or "mri" in names or names == {"stats"}):
            unfinished.append(parts)
        for entry in entries:
            if not os.path.isdir(entry):  # noqa: PTH112 (a Path per file would triple the walk)
                _sort(entry, parts, names, found)
            elif len(parts) >= deepest or _BARREN.fullmatch(entry.name):
                found.pass_over(entry.path, "folder", "not searched for measures")
            elif entry.is_symlink() and os.path.realpath(entry) in seen:
                found.pass_over(entry.path, "folder", "a link to a folder that was searched")
            else:
                seen.update([os.path.realpath(entry)] if entry.is_symlink() else ())
                visit(entry.path, (*parts, entry.name))
        return None

    visit(str(top), ())
    ancestors = {parts[:depth] for parts in finished for depth in range(len(parts))}
    parents = {parts[:-1] for parts in finished}
    for parts in unfinished:
        # A folder among the subjects, with no stats of its own, is a run that failed.
        if parts[:-1] in parents and parts not in ancestors:
            add_subject(parts, str(top.joinpath(*parts)), frozenset())
    for root in sorted({os.path.realpath(top.joinpath(*root)): root for root in reversed(by_root)}.values()):
        found.subjects[top.joinpath(*root)] = sorted(by_root[root], key=lambda subject: subject[:2])
    return found


def check_unpacked(found: Found, near: set[Path], tables_matter: bool) -> None:
    """Stop at a zip file in a ``near`` folder that holds a subject or a table which was not found outside."""
    for path in (Path(x.file) for x in found.accounts if x.file.lower().endswith(".zip")):
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            subjects = {Path(x.stats_folder).parent.name for own in found.subjects.values() for x in own}
            tables = {(file.name, file.stat().st_size) for file in found.files if file.is_file()}
            for entry in archive.infolist() if path.parent in near else ():
                file = Path(entry.filename)
                if file.match("stats/[!.]*.stats"):
                    subject = file.parent.parent.name or path.stem
                    is_unread = subject not in subjects and not _BARREN.fullmatch(subject)
                else:
                    is_unread = bool(TABLE_ENDING.search(file.name) or file.suffix == ".txt")
                    is_unread &= tables_matter and not _NOT_TABLES.fullmatch(file.name)
                if is_unread and (file.name, entry.file_size) not in tables:
                    raise DataError(
                        f"{path} holds {file}, which may be part of the study. Unpack it there, or move it "
                        "out of the input."
                    )


def _sort(entry: os.DirEntry[str], parts: tuple[str, ...], siblings: set[str], found: Found) -> None:
    name, in_person = entry.name, any(part.startswith("sub-") for part in parts)
    if _NOT_TABLES.fullmatch(name):
        found.pass_over(entry.path, "other file", "hidden, or not a table")
    elif PERSON_TABLE.fullmatch(name) and (in_person or _names_a_person(name, siblings)):
        found.person_tables.append((name_from_path((*parts, name)) or name, Path(entry.path)))
    elif in_person:
        found.pass_over(entry.path, "other file", "not named like one scan's measures")
    else:
        found.files.append(Path(entry.path))


def _names_a_person(name: str, siblings: set[str]) -> bool:
    """Unlike ``sub-cortical_volumes.csv``, such a name has a number, or a like name for someone else."""
    if not (who := name.startswith("sub-") and entity_in(name, "subject")):
        return False
    rest = name.removeprefix(who)
    return bool(re.search(r"\d", who)) or any(
        x != name and x[:4] == "sub-" and x.endswith(rest) for x in siblings
    )


def _stats_files(folder: str) -> frozenset[str]:
    with suppress(OSError):
        names = os.listdir(f"{folder}/stats")  # noqa: PTH208
        if any(name.endswith(".stats") for name in names):
            return frozenset(names)
    return frozenset()


def _entries(folder: str, found: Found) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        found.pass_over(folder, "folder", f"it cannot be read: {error.strerror}")
        return []


def _is_our_output(folder: str, names: set[str]) -> bool:
    with suppress(NeuroharmError, KeyError, IndexError, TypeError):
        about = read_sidecar(Path(folder, _DESCRIPTION)) if _DESCRIPTION in names else {}
        return ".neuroharm" in names or about["GeneratedBy"][0]["Name"] == "neuroharm"
    return ".neuroharm" in names
