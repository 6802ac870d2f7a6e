"""Whom a model learnt from, in terms too coarse to be any one person's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neuroharm.plugin.report.wording import count
from neuroharm.study import AGE, FloatArray, Study
from neuroharm.study.columns import VERSION, as_factor

_AGE_STEP = 5


class ReferenceSample(NamedTuple):
    """The people that a model was fitted and adapted to. What is not known is ``None``."""

    people: int | None
    sites: tuple[str, ...]
    ages: tuple[int, int] | None
    """Multiples of five years, below the youngest and above the oldest."""
    atlases: tuple[str, ...]
    freesurfer_versions: tuple[str, ...] | None
    name: str | None = None
    """What published norms are called."""
    unnamed_sites: int = 0
    """The training sites of published norms, which ``sites`` leaves out."""

    @property
    def description(self) -> str:
        """Such as ``530 controls aged between 5 and 60, at 20 sites``."""
        people = "controls" if self.people is None else count(self.people, "control")
        ages = f" aged between {self.ages[0]} and {self.ages[1]}," if self.ages else ""
        return f"{people}{ages} at {count(len(self.sites) + self.unnamed_sites, 'site')}"

    def published(self, name: str) -> "ReferenceSample":
        return self._replace(name=name, sites=(), unnamed_sites=self.unnamed_sites + len(self.sites))

    @classmethod
    def of(cls, study: Study) -> "ReferenceSample":
        age, version = study.columns.get(AGE), study.columns.get(VERSION)
        return cls(
            int(study.person.max()) + 1,
            study.site.present,
            age_span(age[~np.isnan(age)]) if isinstance(age, np.ndarray) else None,
            tuple(sorted({region.atlas for region in study.regions if region.atlas})),
            None if version is None else as_factor(version).present or None,
        )

    def joined(self, controls: Study) -> "ReferenceSample":
        """This sample with the controls of adapted sites. The versions are those that are known."""
        new = ReferenceSample.of(controls)
        # A small site that a file left out is still counted, so its controls must not count again.
        added = int(controls.first_scans(~controls.site.is_in(*self.sites)).sum())
        versions = {*(self.freesurfer_versions or ()), *(new.freesurfer_versions or ())}
        return self._replace(
            people=self.people and self.people + added,
            sites=tuple(dict.fromkeys(self.sites + new.sites)),
            ages=self.ages and new.ages and (min(self.ages + new.ages), max(self.ages + new.ages)),
            freesurfer_versions=self.freesurfer_versions and tuple(sorted(versions)),
        )


def age_span(ages: FloatArray | Sequence[float]) -> tuple[int, int] | None:
    if not len(ages):
        return None
    low, high = np.ceil(np.min(ages) / _AGE_STEP) - 1, np.floor(np.max(ages) / _AGE_STEP) + 1
    return int(max(low, 0)) * _AGE_STEP, int(high) * _AGE_STEP
