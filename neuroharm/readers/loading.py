"""Inputs and their options, as one ``Study``."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from neuroharm.errors import Caution, NothingSelectedError, UsageError
from neuroharm.readers.assembly import assemble
from neuroharm.readers.combining import combine
from neuroharm.readers.covariates import with_covariates
from neuroharm.readers.exclusion import excluded
from neuroharm.readers.layouts.inputs import OtherFormats, Source, name_of, open_input, path_of
from neuroharm.readers.measures.region_groups import with_region_groups
from neuroharm.readers.option_check import OptionCheck
from neuroharm.readers.options import ReadOptions
from neuroharm.study import Study
from neuroharm.study.units import check_units

T = TypeVar("T")


def read_study(
    inputs: Sequence[tuple[Source, ReadOptions]], other_formats: OtherFormats | None = None
) -> Study:
    check = OptionCheck(is_deferred=len(inputs) > 1)
    studies = {}
    for name, (source, options) in zip(_names(inputs), inputs, strict=True):
        if (study := assemble(open_input(source, options, other_formats), name, options, check)) is not None:
            studies[name] = study
    check.finish()
    if not studies:
        raise NothingSelectedError("--participant-label and --session-label select no scan.")
    study = combine(studies)
    check_units(study)
    if groups := _agreed("region_groups", [options.region_groups for _, options in inputs]):
        study = with_region_groups(study, groups)
    if order := _agreed("session_order", [options.session_order for _, options in inputs]):
        study = study.with_session_order(
            order, is_part=any(o.participant_label or o.session_label for _, o in inputs)
        )
    covariates = _agreed("covariates", [options.covariates for _, options in inputs])
    study = replace(study, history=replace(study.history, n_unselected=check.n_unselected))
    if rules := _agreed("exclude", [options.exclude or None for _, options in inputs]):
        study = excluded(study, rules)
    study = with_covariates(study, covariates)
    return study.with_history(notes=[Caution(question.text) for question in study.history.questions])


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
