"""Where each scan's files go."""

import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

from neuroharm.errors import NeuroharmWarning, listing
from neuroharm.outputs.labels import bids_label
from neuroharm.study import Study


def file_stems(study: Study, qualify_by_dataset: bool) -> list[Path]:
    """Each scan's path without its suffix, the same whoever else is selected."""
    ids, sessions, datasets = (study.factor(name) for name in ("participant_id", "session_id", "dataset"))
    qualified = qualify_by_dataset or len(datasets.present) > 1
    clashing, clashing_sessions = _clashing(ids.levels, "sub-"), _clashing(sessions.levels, "ses-")
    visits = [
        (
            _label(name, "sub-", clashing, *[dataset] * qualified),
            session and _label(session, "ses-", clashing_sessions),
        )
        for name, session, dataset in zip(ids.labels, sessions.labels, datasets.labels, strict=True)
    ]
    return [_stem(*visit, run) for visit, run in zip(visits, _runs(visits), strict=True)]


def _stem(subject: str, session: str | None, run: int | None) -> Path:
    folders = [f"sub-{subject}", *[f"ses-{session}"] * bool(session)]
    return Path(*folders, "anat", "_".join([*folders, *[f"run-{run}"] * bool(run)]))


def _label(name: str, prefix: str, clashing: set[str], *qualifiers: str) -> str:
    if name in clashing:
        return bids_label(*qualifiers, name, marked=True)
    return bids_label(*qualifiers, name.removeprefix(prefix))


def _clashing(names: Sequence[str], prefix: str) -> set[str]:
    """Names that differ only in case, which BIDS forbids and some file systems cannot tell apart."""
    labels = {name: bids_label(name.removeprefix(prefix)).lower() for name in names}
    counts = Counter(labels.values())
    clashing = {name for name, label in labels.items() if counts[label] > 1}
    if clashing:
        message = (
            "These names differ only in case or prefix, so their files get a suffix: "
            f"{listing(sorted(clashing))}."
        )
        warnings.warn(message, NeuroharmWarning, stacklevel=4)
    return clashing


def _runs(visits: Sequence[Hashable]) -> Iterator[int | None]:
    """Each scan's number within its visit, where that has several."""
    totals = Counter(visits)
    seen: Counter[Hashable] = Counter()
    for visit in visits:
        seen[visit] += 1
        yield seen[visit] if totals[visit] > 1 else None
