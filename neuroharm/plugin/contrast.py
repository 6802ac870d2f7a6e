"""Which two groups a classifier separates."""

from typing import NamedTuple

import numpy as np

from neuroharm.errors import DesignError, UsageError, listing, suggestion
from neuroharm.study import BoolArray, IntArray, Study


class Contrast(NamedTuple):
    names: tuple[str, str]
    """Higher scores point to the second. Controls, if they are one of the two, come first."""
    labels: IntArray
    """For each scan 0 or 1, or -1 if it is in neither group."""


def contrast_of(study: Study, named: tuple[str, str] | None = None) -> Contrast:
    """The named groups; else controls and the only patient group; else the only two patient groups."""
    controls, patients = study.group[study.is_control].present, study.group[~study.is_control].present
    if named is not None:
        for name in named:
            if name not in study.group.present:
                raise UsageError(
                    f"--contrast names no group {name!r}. {suggestion(name, study.group.present)}"
                )
        if named[0] == named[1]:
            raise UsageError(f"--contrast needs two different groups, not {named[0]!r} twice.")
        first, second = sorted(named, key=lambda name: name not in controls)
        return _between((first, second), study.group.is_in(first), study.group.is_in(second))
    if len(patients) == 1 and controls:
        return _between((" + ".join(controls), patients[0]), study.is_control, study.group.is_in(*patients))
    if len(patients) == 2:
        return contrast_of(study, (patients[0], patients[1]))
    if len(patients) > 2:
        raise DesignError(
            f"There are {len(patients)} patient groups ({listing(patients)}), and a classifier separates two "
            "groups. Name them with --contrast A B, or merge groups with --recode."
        )
    raise DesignError(
        f"There are no {'controls' if patients else 'patients'}, so there is nothing to separate. "
        "Name the column of diagnoses with --group-column, or two groups with --contrast A B."
    )


def _between(names: tuple[str, str], first: BoolArray, second: BoolArray) -> Contrast:
    return Contrast(names, np.where(second, 1, np.where(first, 0, -1)))
