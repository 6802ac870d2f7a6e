"""Which scans an analysis can use. Every scan that it cannot is recorded, with the reason."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from neuroharm.errors import count, listing
from neuroharm.study.columns import BoolArray, Factor, IntArray
from neuroharm.study.history import Exclusion
from neuroharm.study.study import Study

Levels = Mapping[str, tuple[str, ...] | None]
"""Each covariate's levels, or ``None`` for a number."""


def scans_only(study: Study) -> Study:
    """The scans with their first region alone, which are cheap to slice."""
    return replace(study, values=study.values[:, :1], regions=study.regions[:1], grid=None)


def levels_of(
    study: Study, rows: BoolArray | IntArray | slice = slice(None), names: Iterable[str] | None = None
) -> Levels:
    """The levels that the chosen scans have in these columns, by default the covariates."""
    columns = {name: study.columns[name] for name in (study.covariates if names is None else names)}
    return {name: c[rows].present if isinstance(c, Factor) else None for name, c in columns.items()}


def has_unknown_level(study: Study, levels: Levels) -> BoolArray:
    """The scans that a model which learnt from ``levels`` cannot score."""
    unknown = np.zeros(len(study), dtype=bool)
    for name, known in levels.items():
        if known is not None and isinstance(column := study.columns.get(name), Factor):
            unknown |= ~column.is_in(*known)
    return unknown


def people_at_site(study: Study, counted: BoolArray) -> IntArray:
    """For each scan, how many people have one of the ``counted`` scans at its site."""
    return study.site[study.first_scans(counted, per_site=True)].counts[study.site.codes]


class Selection:
    """Narrows a study to the scans that one analysis uses. ``title`` names that analysis in the record."""

    def __init__(self, study: Study, title: str) -> None:
        self.whole, self.title = study, title
        self.keep = np.ones(len(study), dtype=bool)
        self.exclusions: list[Exclusion] = []
        self.notes: list[str] = []

    @property
    def study(self) -> Study:
        """The scans that remain."""
        return self.whole if self.keep.all() else self.whole.take(self.keep)

    def leave_out(self, rows: BoolArray, reason: str, more: str | None = "") -> None:
        """Leave out ``rows``. The note ends with ``more``; with ``None``, there is no note."""
        rows = rows & self.keep
        self.keep = self.keep & ~rows
        self.exclusions += self.whole.exclusions_of(rows, f"{self.title}: {reason}")
        if rows.any() and more is not None:
            self.notes.append(
                f"{self.title} leaves out {count(rows.sum(), 'scan')}: {reason}. {more}".strip()
            )

    def keep_first_scans(self) -> None:
        self.leave_out(~self.whole.first_scans(self.keep), "only each person's first scan counts")

    def keep_sites(self, is_usable: BoolArray, lacking: str) -> None:
        """Leave out the scans whose site has ``lacking``, such as "no controls", and name those sites."""
        sites = listing(self.whole.site[self.keep & ~is_usable].present, most=20)
        self.leave_out(~is_usable, f"their site has {lacking}", f"That is site {sites}.")

    def keep_levels(self, levels: Levels) -> None:
        """Leave out the scans with a level of a covariate that is not among these, which were learnt from."""
        for name, known in levels.items():
            self.leave_out(
                has_unknown_level(self.whole, {name: known}),
                f"no training control has their level of {name}",
                "Merge rare levels with --recode, or name other covariates with --covariates.",
            )
