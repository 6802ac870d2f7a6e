"""Inputs and their options, as one ``Study``."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from neuroharm.errors import Caution, NeuroharmError, NothingSelectedError, UsageError
from neuroharm.readers.assembly import assemble
from neuroharm.readers.combining import combine
from neuroharm.readers.covariates import with_covariates
from neuroharm.readers.exclusion import excluded
from neuroharm.readers.layouts.inputs import OtherFormats, Source, name_of, open_input, path_of
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.measures.region_groups import with_region_groups
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Study
from neuroharm.study.units import check_units

Inputs = Sequence[tuple[Source, ReadOptions]]


def read_study(inputs: Inputs, other_formats: OtherFormats | None = None) -> Study:
    demands = dict[str, NeuroharmError | None]() if len(inputs) > 1 else None
    ledgers, studies = [Ledger(options, demands) for _, options in inputs], {}
    for name, (source, _), ledger in zip(_names(inputs), inputs, ledgers, strict=True):
        if (study := assemble(open_input(source, ledger, other_formats), name)) is not None:
            studies[name] = study
    for error in filter(None, (demands or {}).values()):
        raise error
    if not studies:
        raise NothingSelectedError("--participant-label and --session-label select no scan.")

    def agreed(option: str) -> Any:
        unset = getattr(ReadOptions(), option)
        given = [value for _, options in inputs if (value := getattr(options, option)) != unset]
        if any(value != given[0] for value in given):
            raise UsageError(f"The inputs differ in {option}. Give it once, for the whole study.")
        return given[0] if given else None

    study = combine(studies)
    check_units(study)
    if groups := agreed("region_groups"):
        study = with_region_groups(study, groups)
    if order := agreed("session_order"):
        is_part = any(options.participant_label or options.session_label for _, options in inputs)
        study = study.with_session_order(order, is_part=is_part)
    study = replace(study, history=replace(study.history, n_unselected=sum(x.n_unselected for x in ledgers)))
    study = with_covariates(excluded(study, agreed("exclude") or []), agreed("covariates"))
    return study.with_history(notes=[Caution(question.text) for question in study.history.questions])


def _names(inputs: Inputs) -> list[str]:
    """Namesakes are told apart by their folders, so that a name does not depend on the inputs' order."""
    names = [options.name or name_of(source) for source, options in inputs]
    paths = [Path() if isinstance(x, pd.DataFrame) else Path(os.path.realpath(path_of(x))) for x, _ in inputs]
    reads = Counter((path, options.freesurfer_dir) for path, (_, options) in zip(paths, inputs, strict=True))
    for path in (path for (path, _), count in reads.items() if count > 1 and path.parts):
        raise UsageError(f"{path} is given twice, which would count its people twice. Give it once.")
    for name in [name for name, count in Counter(names).items() if count > 1]:
        namesakes = [index for index, other in enumerate(names) if other == name]
        levels = zip(*(reversed(paths[index].parts) for index in namesakes), strict=False)
        marks = next((x for x in levels if len(set(x)) == len(namesakes)), range(1, len(namesakes) + 1))
        for index, mark in zip(namesakes, marks, strict=True):
            names[index] = f"{name}-{mark}"
    return names
