"""``load``: any input to a ``Study``."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from neuroharm.errors import NothingSelectedError, UsageError
from neuroharm.readers.assembly import assemble
from neuroharm.readers.combining import combine
from neuroharm.readers.covariates import with_covariates
from neuroharm.readers.inputs import Source, name_of, open_input, path_of
from neuroharm.readers.options import ReadOptions
from neuroharm.readers.region_groups import with_region_groups
from neuroharm.readers.requests import Requests
from neuroharm.readers.units import check_units
from neuroharm.study import Study
from neuroharm.study.usability import without_unreliable_head_size

T = TypeVar("T")


def load(source: Source, *, add_input: Source | Sequence[Source] = (), **options: Any) -> Study:
    """Read a BIDS data set, a FreeSurfer folder, a folder of tables, one table or a DataFrame.

    ``options`` are the command's reading options (see ``ReadOptions``), and ``add_input`` holds more data
    sets. Rows keep their order. ``study.history`` says what was left out or assumed.
    """
    if isinstance(options.get("participants"), pd.DataFrame):
        raise UsageError("participants is a file's path. Save the DataFrame, or merge it with the measures.")
    first = ReadOptions.checked(options)
    added = [add_input] if isinstance(add_input, str | os.PathLike | pd.DataFrame) else add_input or ()
    return load_inputs([(source, first), *((other, first.for_added_input()) for other in added)])


def load_inputs(inputs: Sequence[tuple[Source, ReadOptions]]) -> Study:
    """Read each input with its own options, as one study."""
    if not inputs:
        raise UsageError("There is no input.")
    requests = Requests(has_other_inputs=len(inputs) > 1)
    studies = {}
    roles: dict[str, str] = {}
    for name, (source, options) in zip(_names(inputs), inputs, strict=True):
        if assembled := assemble(open_input(source, options), name, options, requests):
            studies[name] = assembled.study
            roles |= assembled.roles
    requests.check()
    if not studies:
        raise NothingSelectedError("--participant-label selects nobody.")
    study = combine(studies)
    check_units(study)
    if groups := _agreed("region_groups", [options.region_groups for _, options in inputs]):
        study = with_region_groups(study, groups)
    covariates = _agreed("covariates", [options.covariates for _, options in inputs])
    return without_unreliable_head_size(with_covariates(study, covariates, roles))


def _agreed(option: str, values: list[T | None]) -> T | None:
    given = [value for value in values if value is not None]
    if any(value != given[0] for value in given):
        raise UsageError(f"The inputs differ in {option}, which belongs to the whole study. Give it once.")
    return given[0] if given else None


def _names(inputs: Sequence[tuple[Source, ReadOptions]]) -> list[str]:
    """Namesakes are told apart by their folders, so that a name does not depend on the inputs' order."""
    names = [options.name or name_of(source) for source, options in inputs]
    if len(names) == 1:
        return names
    paths = [None if isinstance(s, pd.DataFrame) else Path(os.path.realpath(path_of(s))) for s, _ in inputs]
    reads = Counter((path, o.freesurfer_dir) for path, (_, o) in zip(paths, inputs, strict=True) if path)
    for (path, _), count in reads.items():
        if count > 1:
            raise UsageError(f"{path} is given twice, which would count its people twice. Give it once.")
    unique = list(names)
    for name in (name for name, count in Counter(names).items() if count > 1):
        namesakes = [index for index, other in enumerate(names) if other == name]
        own = [paths[index] for index in namesakes]
        depth = min(len(path.parts) if path else 0 for path in own)
        columns = ([path.parts[-up] for path in own if path] for up in range(1, depth + 1))
        marks = next((c for c in columns if len(set(c)) == len(own)), [str(n + 1) for n in range(len(own))])
        for index, mark in zip(namesakes, marks, strict=True):
            unique[index] = f"{name}-{mark}"
    return unique
