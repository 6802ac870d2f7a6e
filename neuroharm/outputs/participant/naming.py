"""Where each scan's files go."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from neuroharm.errors import NeuroharmWarning, listing
from neuroharm.outputs.labels import bids_label
from neuroharm.study import Study


def file_stems(study: Study, qualify_by_dataset: bool) -> list[Path]:
    """``sub-X/[ses-Y/]anat/sub-X[_ses-Y][_run-N]`` for each scan, the same whoever else is selected."""
    ids, sessions, datasets = (study.factor(name) for name in ("participant_id", "session_id", "dataset"))
    qualified = qualify_by_dataset or len(datasets.present) > 1
    clashing, clashing_sessions = _clashing(ids.levels, "sub-"), _clashing(sessions.levels, "ses-")
    stems = []
    for name, session, dataset in zip(ids.labels, sessions.labels, datasets.labels, strict=True):
        subject = "sub-" + _label(name, "sub-", clashing, *[dataset] * qualified)
        entities = (
            [subject] if session is None else [subject, "ses-" + _label(session, "ses-", clashing_sessions)]
        )
        stems.append(Path(*entities, "anat", "_".join(entities)))
    return _with_runs(stems, Counter(stems))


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


def _with_runs(stems: Sequence[Path], totals: Mapping[Path, int]) -> list[Path]:
    seen: Counter[Path] = Counter()
    numbered = []
    for stem in stems:
        seen[stem] += 1
        numbered.append(stem.with_name(f"{stem.name}_run-{seen[stem]}") if totals[stem] > 1 else stem)
    return numbered
