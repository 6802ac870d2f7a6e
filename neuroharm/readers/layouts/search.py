"""One walk through a folder, for everything that might hold measures."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from neuroharm.errors import NeuroharmError
from neuroharm.readers.files.tables import absolute, read_sidecar
from neuroharm.readers.ids import name_from_path
from neuroharm.readers.layouts.freesurfer import Subject

_DEEPEST = 10
_DESCRIPTION = "dataset_description.json"
_BARREN = frozenset({
    "code", "stimuli", "phenotype", "func", "dwi", "fmap", "perf", "eeg", "meg", "ieeg", "beh", "pet",
    "figures", "log", "logs", "surf", "label", "touch", "trash", "scripts", "site-packages", "__MACOSX",
})  # fmt: skip
_NOT_PEOPLE = re.compile(r"fsaverage.*|[lr]h\.EC_average|cvs_avg35.*|V1_average|sub-emptyroom")
_NOT_TABLES = re.compile(
    r"(?i).*\.(json|gz|zip|tar|nii|mg[zh]|gii|dcm|ima|h5|mat|np[yz]|pkl|png|jpe?g|svg|gif|pdf|html?|md|rst|bib|tex"
    r"|log|py|sh|r|m|ipynb|toml|ya?ml|xml|docx?|bvec|bval|annot|ctab|lta|stats)|(readme|licen[cs]e|changes).*|~\$.*"
)
_PERSON_TABLE = re.compile(
    r"(?i).*(_morph|_segmentationVolumes|_parcellation-(desikan|destrieux|wm)_(volume|thickness|area))\.tsv"
    r"|.*vol.*\.csv"
)


@dataclass
class Found:
    subjects: dict[Path, list[Subject]] = field(default_factory=dict)
    """By FreeSurfer folder."""
    person_tables: list[tuple[str, Path]] = field(default_factory=list)
    """With the name of each one's scan."""
    files: list[Path] = field(default_factory=list)
    """Whatever else might be a table."""


def search(top: Path, deepest: int = _DEEPEST) -> Found:
    found, seen = Found(), {os.path.realpath(top)}
    finished: list[tuple[str, ...]] = []
    unfinished: list[tuple[str, ...]] = []
    by_root: dict[tuple[str, ...], list[Subject]] = {}
    top_name = absolute(top).name

    def add_subject(parts: tuple[str, ...], folder: str, files: frozenset[str]) -> None:
        name = name_from_path((top_name, *parts)) or (top_name, *parts)[-1]
        by_root.setdefault(_root_of(parts), []).append(Subject(name, f"{folder}/stats", files))

    def visit(folder: str, parts: tuple[str, ...], in_person: bool) -> None:
        if files := _stats_files(folder):
            finished.append(parts)
            return add_subject(parts, folder, files)
        entries = _entries(folder)
        names = {entry.name for entry in entries}
        if parts and _is_our_output(folder, names):
            return None
        if parts and (
            parts[-1].startswith("sub-") or ("mri" in names) or ("stats" in names and len(names) == 1)
        ):
            unfinished.append(parts)
        for entry in entries:
            name = entry.name
            if name.startswith("."):
                continue
            if not _is_folder(entry):
                scan = name_from_path((*parts, name)) if in_person or name.startswith("sub-") else None
                if scan and _PERSON_TABLE.fullmatch(name):
                    found.person_tables.append((scan, Path(entry.path)))
                elif not scan and not _NOT_TABLES.fullmatch(name):
                    found.files.append(Path(entry.path))
            elif len(parts) < deepest and name not in _BARREN and not _NOT_PEOPLE.fullmatch(name):
                if entry.is_symlink():
                    if (target := os.path.realpath(entry.path)) in seen:
                        continue
                    seen.add(target)
                visit(entry.path, (*parts, name), in_person or name.startswith("sub-"))
        return None

    visit(str(top), (), False)
    ancestors = {parts[:depth] for parts in finished for depth in range(len(parts))}
    parents = {parts[:-1] for parts in finished}
    for parts in unfinished:
        # A folder among the subjects, with no stats of its own, is a run that failed.
        if parts[:-1] in parents and parts not in ancestors:
            add_subject(parts, str(top.joinpath(*parts)), frozenset())
    roots = {os.path.realpath(top.joinpath(*root)): root for root in reversed(by_root)}
    found.subjects = {
        top.joinpath(*root): sorted(by_root[root], key=lambda s: s[:2]) for root in sorted(roots.values())
    }
    return found


def _root_of(parts: tuple[str, ...]) -> tuple[str, ...]:
    """The FreeSurfer folder: what comes before any subject's or session's folder."""
    first = next((index for index, part in enumerate(parts) if part.startswith(("sub-", "ses-"))), -1)
    return parts[:first]


def _stats_files(folder: str) -> frozenset[str]:
    try:
        names = os.listdir(f"{folder}/stats")  # noqa: PTH208 (a Path per file would triple the walk)
    except OSError:
        return frozenset()
    return frozenset(names) if any(name.endswith(".stats") for name in names) else frozenset()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_our_output(folder: str, names: set[str]) -> bool:
    with suppress(NeuroharmError, KeyError, IndexError, TypeError):
        about = read_sidecar(Path(folder, _DESCRIPTION)) if _DESCRIPTION in names else {}
        return ".neuroharm" in names or about["GeneratedBy"][0]["Name"] == "neuroharm"
    return ".neuroharm" in names
