"""Which groups are compared, and on whom."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from neuroharm.plugin import BoolArray, DesignError, Study
from neuroharm.plugin.contrast import contrast_of
from neuroharm.plugin.stats import people_at_site


class Pair(NamedTuple):
    """Two groups, by each person's first scan at the sites that can tell the two apart."""

    name: str
    """A patient group's name if it is set against the controls, or else such as ``B vs A``."""
    groups: tuple[str, str]
    """The reference, then the group."""
    rows: BoolArray
    members: BoolArray
    reference: BoolArray

    @property
    def terms(self) -> tuple[BoolArray, ...]:
        """The model's columns for group. Two diseases' controls link their sites, and get a level."""
        compared = self.members | self.reference
        return (self.members,) if compared[self.rows].all() else (compared, self.members)


def pairs_of(study: Study, named: tuple[str, str] | None) -> Iterator[Pair]:
    """The study's main contrast first, then every other patient group against the controls."""
    controls = " + ".join(study.group[study.is_control].present)
    pairs = [(controls, group) for group in study.group[~study.is_control].present if controls]
    with suppress(DesignError):
        pairs.insert(0, contrast_of(study, named).names)
    for first, second in dict.fromkeys(pairs):
        members = study.group.is_in(second)
        reference = study.is_control if first == controls else study.group.is_in(first)
        links = study.is_control & (not study.is_control[members | reference].any())
        rows = study.first_scans(members | reference | links)
        rows &= (
            np.sum([people_at_site(study, rows & side) > 0 for side in (members, reference, links)], axis=0)
            > 1
        )
        name = second if first == controls else f"{second} vs {first}"
        yield Pair(name, (first, second), rows, members & rows, reference & rows)
